/* Starting chooses from the table the programs that the probe sets and this kernel call for,
 * finds their fields in the tracepoints' formats, sizes the maps, and loads and attaches the
 * programs. Last it looks for vCPUs that are already running.
 *
 * A probe whose tracepoint the kernel lacks is left out. Missing BTF, an unknown layout, or a
 * refusal to load or attach fails the start, and leaves nothing attached. */
#include "agent/capture/bpf/loader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <traceevent/event-parse.h>
#include <unistd.h>

/* When a program is loaded. One without a condition always is. */
enum condition {
    RAW_EXITS = 1 << 0,
    CLASSIC_EXITS = 1 << 1,
    /* Of the tracepoints that fire with interrupts on. */
    RAW_OTHERS = 1 << 2,
    CLASSIC_OTHERS = 1 << 3,
    /* On x86, raw exits that are only counted have a shorter program. */
    ANY_EXIT = 1 << 4,
    UNTIMED_EXIT = 1 << 5,
};

enum { CULPRIT_NAMES = 4096 };

/* The ledger needs it too, to tell the VMM's time from the kernel's. */
#define USERSPACE_SETS (PROBES_IO | PROBES_SCHED)

/* In the order of attachment: whatever ends a span or a slot comes before what begins one. */
/* clang-format off */
static const struct probe {
    const char *program;
    uint32_t set;
    enum condition condition;
    const char *tracepoint; /* the probe is left out where the kernel lacks it */
    /* Of a raw program: the first fields of the record, which must mirror its arguments. */
    const char *arguments[2];
    /* Of a classic program: the fields that it reads. */
    struct field {
        const char *name;
        enum record_field place;
    } fields[2];
} probes[] = {
    {"thread_exit", PROBES_EXITS, RAW_OTHERS, .tracepoint = NULL},
    {"classic_thread_exit", PROBES_EXITS, CLASSIC_OTHERS, .tracepoint = "sched_process_exit"},
    {"thread_exec", PROBES_EXITS, RAW_OTHERS, .tracepoint = NULL},
    {"classic_thread_exec", PROBES_EXITS, CLASSIC_OTHERS, "sched_process_exec",
     .fields = {{"old_pid", FIELD_EXEC_THREAD}}},
    {"context_switch", PROBES_SCHED, .tracepoint = NULL},
    {"wakeup", PROBES_SCHED, .tracepoint = NULL},
    {"migration", PROBES_SCHED, .tracepoint = NULL},
    {"raw_entry", PROBES_TIMING, RAW_EXITS, .tracepoint = "kvm_entry"},
    {"classic_entry", PROBES_TIMING, CLASSIC_EXITS, "kvm_entry",
     .fields = {{"vcpu_id", FIELD_ENTRY_VCPU}}},
    {"mmio", PROBES_EXITS, RAW_OTHERS, "kvm_mmio", .arguments = {"type", "len"}},
    {"classic_mmio", PROBES_EXITS, CLASSIC_OTHERS, "kvm_mmio",
     .fields = {{"type", FIELD_MMIO_TYPE}, {"gpa", FIELD_MMIO_ADDRESS}}},
    {"fast_mmio", PROBES_EXITS, RAW_OTHERS, "kvm_fast_mmio", .arguments = {"gpa"}},
    {"classic_fast_mmio", PROBES_EXITS, CLASSIC_OTHERS, "kvm_fast_mmio",
     .fields = {{"gpa", FIELD_FAST_MMIO_ADDRESS}}},
    {"pio", PROBES_IO, RAW_OTHERS, "kvm_pio", .arguments = {"rw", "port"}},
    {"classic_pio", PROBES_IO, CLASSIC_OTHERS, "kvm_pio",
     .fields = {{"rw", FIELD_PIO_WRITES}, {"port", FIELD_PIO_PORT}}},
    {"msr", PROBES_IO, RAW_OTHERS, "kvm_msr", .arguments = {"write", "ecx"}},
    {"classic_msr", PROBES_IO, CLASSIC_OTHERS, "kvm_msr",
     .fields = {{"write", FIELD_MSR_WRITES}, {"ecx", FIELD_MSR_NUMBER}}},
    {"userspace_exit", USERSPACE_SETS, RAW_OTHERS, "kvm_userspace_exit",
     .arguments = {"reason", "errno"}},
    {"classic_userspace_exit", USERSPACE_SETS, CLASSIC_OTHERS, "kvm_userspace_exit",
     .fields = {{"reason", FIELD_USERSPACE_REASON}, {"errno", FIELD_USERSPACE_RESULT}}},
    {"vmgexit", PROBES_EXITS, RAW_OTHERS, "kvm_vmgexit_enter", .arguments = {"vcpu_id"}},
    {"classic_vmgexit", PROBES_EXITS, CLASSIC_OTHERS, "kvm_vmgexit_enter",
     .fields = {{"exit_reason", FIELD_VMGEXIT_REASON}}},
    {"hvc", PROBES_EXITS, RAW_OTHERS, "kvm_hvc_arm64", .arguments = {"vcpu_pc", "r0"}},
    {"classic_hvc", PROBES_EXITS, CLASSIC_OTHERS, "kvm_hvc_arm64",
     .fields = {{"r0", FIELD_HVC_FUNCTION}}},
    {"raw_exit", PROBES_EXITS, RAW_EXITS | ANY_EXIT, .tracepoint = "kvm_exit"},
#ifndef __aarch64__
    {"untimed_exit", PROBES_EXITS, RAW_EXITS | UNTIMED_EXIT, .tracepoint = "kvm_exit"},
#endif
    {"classic_exit", PROBES_EXITS, CLASSIC_EXITS, "kvm_exit",
     .fields = {{"exit_reason", FIELD_EXIT_REASON}, {"vcpu_id", FIELD_EXIT_VCPU}}},
    {"check_exit", PROBES_EXITS, CLASSIC_EXITS, .tracepoint = "kvm_exit"},
};
/* clang-format on */

static const char *system_of(const struct probe *probe)
{
    return strncmp(probe->tracepoint, "kvm_", strlen("kvm_")) == 0 ? "kvm" : "sched";
}

static const struct tep_event *event_of(const struct formats *formats, const struct probe *probe)
{
    return formats_find(formats, system_of(probe), probe->tracepoint);
}

static struct bpf_program *program_of(const struct vcpus_bpf *skeleton, const struct probe *probe)
{
    return bpf_object__find_program_by_name(skeleton->obj, probe->program);
}

static bool check_arguments(const struct formats *formats, const struct probe *probe,
                            struct error *error)
{
    const struct tep_format_field *field = event_of(formats, probe)->format.fields;
    for (size_t index = 0; index < LENGTH(probe->arguments) && probe->arguments[index]; index++) {
        if (!field || strcmp(field->name, probe->arguments[index]) != 0)
            return FAIL(error, "%s has a layout that this version does not know",
                        probe->tracepoint);
        field = field->next;
    }
    return true;
}

/* A wider field would do: the low half comes first on every architecture that is supported. */
static bool find_offsets(const struct formats *formats, const struct probe *probe,
                         struct kernel_settings *settings, struct error *error)
{
    for (size_t index = 0; index < LENGTH(probe->fields) && probe->fields[index].name; index++) {
        const struct field *field = &probe->fields[index];
        struct trace_field found;
        if (!formats_field(formats, system_of(probe), probe->tracepoint, field->name, &found) ||
            found.size < sizeof(uint32_t))
            return FAIL(error, "%s has no field %s on this kernel", probe->tracepoint, field->name);
        settings->offsets[field->place] = found.offset;
    }
    return true;
}

static bool choose_probe(struct vcpus_bpf *skeleton, const struct capture_context *context,
                         const struct probe *probe, unsigned conditions, struct error *error)
{
    bool wanted = (context->settings->probes & probe->set) && !(probe->condition & ~conditions);
    if (wanted && probe->tracepoint) {
        wanted = formats_load(context->formats, context->tracefs_path, system_of(probe),
                              probe->tracepoint, error);
        if (!wanted && error->code != ENOENT)
            return false;
        if (wanted && !(check_arguments(context->formats, probe, error) &&
                        find_offsets(context->formats, probe, &skeleton->rodata->settings, error)))
            return false;
    }
    bpf_program__set_autoload(program_of(skeleton, probe), wanted);
    return true;
}

static void fill_settings(const struct capture_context *context, struct kernel_settings *settings)
{
    uint32_t sets = context->settings->probes;
    settings->timing = (sets & PROBES_TIMING) != 0;
    settings->io = (sets & PROBES_IO) != 0;
    settings->sched = (sets & PROBES_SCHED) != 0;
    settings->is_intel = context->isa == ISA_INTEL;

    for (uint32_t code = 0; code < LENGTH(settings->exit_states); code++) {
        bool is_halt = trace_keys_class(context->keys, context->isa, code) == CLASS_HALT;
        settings->exit_states[code] = is_halt ? STATE_POLL : STATE_KERNEL;
    }

    for (uint32_t step = 0; step < QUICK_STEPS; step++)
        settings->quick_buckets[step] =
            histogram_bucket((QUICK_FIRST + step) << QUICK_SHIFT) * sizeof(uint32_t);
}

static bool load(struct vcpus_bpf *skeleton, const struct capture_context *context,
                 unsigned conditions, struct error *error)
{
    for (size_t index = 0; index < LENGTH(probes); index++)
        if (!choose_probe(skeleton, context, &probes[index], conditions, error))
            return false;
    fill_settings(context, &skeleton->rodata->settings);

    uint32_t slots = context->settings->max_vcpus;
    bpf_map__set_max_entries(skeleton->maps.slots, slots);
    bpf_map__set_max_entries(skeleton->maps.claimed, slots);
    bpf_map__set_max_entries(skeleton->maps.free_slots, slots);
    bpf_map__set_max_entries(skeleton->maps.threads, slots);
    bpf_map__set_max_entries(skeleton->maps.run_logs, libbpf_num_possible_cpus());
    bpf_map__set_max_entries(skeleton->maps.announced, lru_map_size(slots));
    bpf_map__set_max_entries(skeleton->maps.culprit_names, lru_map_size(CULPRIT_NAMES));
    if (vcpus_bpf__load(skeleton) != 0)
        return programs_fail(error);

    while (slots--)
        if (!program_call(skeleton->progs.free_slot, slots))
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
        const struct bpf_program *program = program_of(skeleton, probe);
        if (!bpf_program__autoload(program))
            continue;
        struct bpf_link **link = link_of(skeleton, program);
        *link = bpf_program__type(program) == BPF_PROG_TYPE_TRACEPOINT
                    ? attach_classic(program, event_of(formats, probe))
                    : bpf_program__attach(program);
        if (!*link)
            return FAIL_ERRNO(error, "cannot attach the %s probe", probe->program);
    }
    skeleton->links.end_gone =
        program_attach_to_map(skeleton->progs.end_gone, skeleton->maps.threads);
    return skeleton->links.end_gone || FAIL_ERRNO(error, "cannot attach the end_gone probe");
}

/* check_exit counts in place of the kernel for the classic exits. */
uint64_t loader_skipped(const struct vcpus_bpf *skeleton)
{
    uint64_t skipped = __atomic_load_n(&skeleton->bss->skipped_events, __ATOMIC_RELAXED);
    for (const struct probe *probe = probes; probe < probes + LENGTH(probes); probe++) {
        const struct bpf_program *program = program_of(skeleton, probe);
        if (bpf_program__autoload(program) && program != skeleton->progs.classic_exit)
            skipped += program_misses(program);
    }
    return skipped;
}

static bool find_vcpus(struct vcpus_bpf *skeleton, struct error *error)
{
    skeleton->links.find_vcpus = bpf_program__attach_iter(skeleton->progs.find_vcpus, NULL);
    return (skeleton->links.find_vcpus && program_iterate(skeleton->links.find_vcpus)) ||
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
    bool raw_is_preemptible;
    if (!types_find_kernel(error) ||
        (attachment == ATTACH_RAW && !types_find_module(context->isa, error)) ||
        !programs_ask_preemption(&raw_is_preemptible, error))
        return NULL;
    unsigned conditions =
        (attachment == ATTACH_RAW ? RAW_EXITS : CLASSIC_EXITS) |
        (raw_is_preemptible ? CLASSIC_OTHERS : RAW_OTHERS) |
        (context->settings->probes & PROBES_TIMING || context->isa == ISA_ARM ? ANY_EXIT
                                                                              : UNTIMED_EXIT);
    struct vcpus_bpf *skeleton = vcpus_bpf__open();
    if (!programs_are_open(skeleton, error))
        return NULL;
    if (load(skeleton, context, conditions, error) && attach(skeleton, context->formats, error) &&
        find_vcpus(skeleton, error))
        return skeleton;
    vcpus_bpf__destroy(skeleton);
    return NULL;
}
