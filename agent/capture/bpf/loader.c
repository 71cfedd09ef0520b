#include "agent/capture/bpf/loader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <traceevent/event-parse.h>
#include <unistd.h>

#include "agent/capture/bpf/types.h"
#include "common/base/file.h"

enum { RAW = 1 << ATTACH_RAW, CLASSIC = 1 << ATTACH_CLASSIC, ANY = RAW | CLASSIC };

/* In the order of attachment: whatever ends a span or a slot comes before what begins one. */
static const struct probe {
    const char *program;
    uint32_t set;
    unsigned attachments;
    const char *tracepoint; /* in the kvm system; the probe is left out where the kernel lacks it */
    const char *arguments[2]; /* the fields that must mirror the raw arguments, in this order */
} probes[] = {
    {"thread_exit", PROBES_EXITS, ANY, NULL, {0}},
    {"thread_exec", PROBES_EXITS, ANY, NULL, {0}},
    {"context_switch", PROBES_SCHED, ANY, NULL, {0}},
    {"wakeup", PROBES_SCHED, ANY, NULL, {0}},
    {"migration", PROBES_SCHED, ANY, NULL, {0}},
    {"raw_entry", PROBES_TIMING, RAW, "kvm_entry", {0}},
    {"classic_entry", PROBES_TIMING, CLASSIC, "kvm_entry", {0}},
    {"mmio", PROBES_EXITS, ANY, "kvm_mmio", {"type", "len"}},
    {"fast_mmio", PROBES_EXITS, ANY, "kvm_fast_mmio", {"gpa"}},
    {"pio", PROBES_IO, ANY, "kvm_pio", {"rw", "port"}},
    {"msr", PROBES_IO, ANY, "kvm_msr", {"write", "ecx"}},
    /* The ledger needs it too, to tell the VMM's time from the kernel's. */
    {"userspace_exit", PROBES_IO | PROBES_SCHED, ANY, "kvm_userspace_exit", {"reason", "errno"}},
    {"raw_exit", PROBES_EXITS, RAW, "kvm_exit", {0}},
    {"classic_exit", PROBES_EXITS, CLASSIC, "kvm_exit", {0}},
};

static bool has_arguments(const struct tep_event *event, const struct probe *probe)
{
    const struct tep_format_field *field = event->format.fields;
    for (size_t index = 0; index < LENGTH(probe->arguments) && probe->arguments[index]; index++) {
        if (!field || strcmp(field->name, probe->arguments[index]) != 0)
            return false;
        field = field->next;
    }
    return true;
}

static bool choose_probe(const struct capture_context *context, const struct probe *probe,
                         struct bpf_program *program, enum attachment attachment,
                         struct error *error)
{
    bool wanted = (context->settings->probes & probe->set) && probe->attachments & 1 << attachment;
    if (wanted && probe->tracepoint) {
        wanted =
            formats_load(context->formats, context->tracefs_path, "kvm", probe->tracepoint, error);
        if (!wanted && error->code != ENOENT)
            return false;
        if (wanted &&
            !has_arguments(formats_find(context->formats, "kvm", probe->tracepoint), probe))
            return FAIL(error, "%s has a layout that this version does not know",
                        probe->tracepoint);
    }
    bpf_program__set_autoload(program, wanted);
    return true;
}

static bool find_offset(const struct formats *formats, const char *tracepoint, const char *field,
                        __u32 *offset, struct error *error)
{
    /* A wider field would do: the low half comes first on every architecture that is supported. */
    struct trace_field found;
    if (!formats_field(formats, "kvm", tracepoint, field, &found) || found.size < sizeof *offset)
        return FAIL(error, "%s has no field %s on this kernel", tracepoint, field);
    *offset = found.offset;
    return true;
}

static bool fill_settings(const struct capture_context *context, enum attachment attachment,
                          struct kernel_settings *settings, struct error *error)
{
    uint32_t sets = context->settings->probes;
    settings->timing = (sets & PROBES_TIMING) != 0;
    settings->io = (sets & PROBES_IO) != 0;
    settings->sched = (sets & PROBES_SCHED) != 0;
    settings->is_intel = context->isa == ISA_INTEL;
    settings->knows_vcpu_layout = attachment == ATTACH_RAW;

    for (uint32_t code = 0; code < LENGTH(settings->exit_states); code++) {
        bool is_halt = trace_keys_class(context->keys, context->isa, code) == CLASS_HALT;
        settings->exit_states[code] = is_halt ? STATE_POLL : STATE_KERNEL;
    }

    for (uint32_t value = 0; value < LENGTH(settings->buckets); value++)
        settings->buckets[value] = histogram_bucket(value);

    const struct formats *formats = context->formats;
    return attachment == ATTACH_RAW ||
           (find_offset(formats, "kvm_exit", "exit_reason", &settings->exit_reason_offset, error) &&
            find_offset(formats, "kvm_exit", "vcpu_id", &settings->exit_vcpu_offset, error) &&
            find_offset(formats, "kvm_entry", "vcpu_id", &settings->entry_vcpu_offset, error));
}

bool loader_fail(struct error *error)
{
    /* From the verifier, EACCES says nothing about privileges. */
    if (errno == EPERM)
        return FAIL_ERRNO(error, "BPF is not allowed");
    return FAIL(error, "the kernel refused the BPF programs, and --verbose shows why");
}

static bool load(struct vcpus_bpf *skeleton, const struct capture_context *context,
                 enum attachment attachment, struct error *error)
{
    for (size_t index = 0; index < LENGTH(probes); index++) {
        struct bpf_program *program =
            bpf_object__find_program_by_name(skeleton->obj, probes[index].program);
        if (!choose_probe(context, &probes[index], program, attachment, error))
            return false;
    }
    if (!fill_settings(context, attachment, &skeleton->rodata->settings, error))
        return false;

    uint32_t slots = context->settings->max_vcpus;
    bpf_map__set_max_entries(skeleton->maps.slots, slots);
    bpf_map__set_max_entries(skeleton->maps.claimed, slots);
    bpf_map__set_max_entries(skeleton->maps.free_slots, slots);
    bpf_map__set_max_entries(skeleton->maps.threads, slots);
    bpf_map__set_max_entries(skeleton->maps.run_logs, libbpf_num_possible_cpus());
    skeleton->bss->epoch = 1;
    if (vcpus_bpf__load(skeleton) != 0)
        return loader_fail(error);

    while (slots--)
        if (bpf_map_update_elem(bpf_map__fd(skeleton->maps.free_slots), NULL, &slots, 0) != 0)
            return FAIL_ERRNO(error, "cannot list the free slots");
    return true;
}

/* The program runs on every CPU, whichever event carries it. One that follows this process, and
 * not a CPU, is safe from CPUs going offline. */
static struct bpf_link *attach_classic(const struct bpf_program *program,
                                       const struct tep_event *event)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof attributes, .config = event->id};
    int descriptor =
        (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    struct bpf_link *link = bpf_program__attach_perf_event(program, descriptor);
    if (!link)
        close(descriptor);
    return link;
}

/* The skeleton destroys the links that are stored beside its programs. */
static struct bpf_link **link_of(struct vcpus_bpf *skeleton, const struct bpf_program *program)
{
    struct bpf_prog_skeleton *entry = skeleton->skeleton->progs;
    while (*entry->prog != program)
        entry++;
    return entry->link;
}

static bool attach(struct vcpus_bpf *skeleton, const struct formats *formats, struct error *error)
{
    for (const struct probe *probe = probes; probe < probes + LENGTH(probes); probe++) {
        const struct bpf_program *program =
            bpf_object__find_program_by_name(skeleton->obj, probe->program);
        if (!bpf_program__autoload(program))
            continue;
        struct bpf_link **link = link_of(skeleton, program);
        *link = probe->attachments == CLASSIC
                    ? attach_classic(program, formats_find(formats, "kvm", probe->tracepoint))
                    : bpf_program__attach(program);
        if (!*link)
            return FAIL_ERRNO(error, "cannot attach the %s probe", probe->program);
    }
    return true;
}

/* The program prints nothing, so a read returns when everything was visited. After a million, the
 * kernel asks for another. */
bool loader_iterate(const struct bpf_link *iterator)
{
    SCOPED(scoped_close) int walk = bpf_iter_create(bpf_link__fd(iterator));
    char nothing;
    while (walk < 0 || read(walk, &nothing, sizeof nothing) < 0)
        if (walk < 0 || (errno != EAGAIN && errno != EINTR))
            return false;
    return true;
}

static bool find_vcpus(struct vcpus_bpf *skeleton, struct error *error)
{
    skeleton->links.find_vcpus = bpf_program__attach_iter(skeleton->progs.find_vcpus, NULL);
    return (skeleton->links.find_vcpus && loader_iterate(skeleton->links.find_vcpus)) ||
           FAIL_ERRNO(error, "cannot look for running vCPUs");
}

__attribute__((format(printf, 2, 0))) static int
print_verbose(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

struct vcpus_bpf *loader_start(const struct capture_context *context, enum attachment attachment,
                               struct error *error)
{
    libbpf_set_print(context->settings->verbose ? print_verbose : NULL);
    if (!types_find_kernel(error) ||
        (attachment == ATTACH_RAW && !types_find_module(context->isa, error)))
        return NULL;
    struct vcpus_bpf *skeleton = vcpus_bpf__open();
    if (!skeleton) {
        error_set_errno(error, "cannot open the BPF programs");
        return NULL;
    }
    if (load(skeleton, context, attachment, error) && attach(skeleton, context->formats, error) &&
        find_vcpus(skeleton, error))
        return skeleton;
    vcpus_bpf__destroy(skeleton);
    return NULL;
}
