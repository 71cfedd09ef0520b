/* Watching a tracepoint looks it up in the table of meanings, and finds its fields by name in
 * its format. Its records can then be decoded. The probe sets of a recording follow from which
 * tracepoints were understood.
 *
 * One that has no format, or fits no meaning, is ignored. An event that then lacks a tracepoint
 * is missing, and not zero. */
#include "common/samples/decoder.h"

#include <event-parse.h>
#include <sys/param.h>

#include "common/samples/keys.h"

enum { LIMIT_TRACEPOINTS = 4096, LIMIT_ADDRESSES = 1 << 18 };

struct meaning {
    const char *system;
    const char *name;
    uint32_t probes; /* the sets that need it */
    enum trace_kind kind;
    const char *value_field;
    const char *detail_field;
    enum refinement refinement;
};

struct tracepoint {
    const struct tep_event *format;
    const struct meaning *meaning;
    struct record_layout layout;
};

struct decoder {
    const struct formats *formats;
    struct tracepoint *tracepoints;
    uint64_t kinds; /* bit N: a tracepoint of `enum trace_kind` N is watched */
    struct interned_keys *interned_keys;
    struct exit_addresses *addresses;
    bool has_chains;
    bool big_endian;
};

/* The first row whose fields a tracepoint has is its meaning. MMIO also decides an exit's class. */
static const struct meaning meanings[] = {
    {"kvm", "kvm_entry", PROBES_EXITS, TRACE_ENTRY, NULL, NULL, REFINE_NOTHING},
    {"kvm", "kvm_exit", PROBES_EXITS, TRACE_EXIT, "exit_reason", "isa", REFINE_X86_EXIT},
    {"kvm", "kvm_exit", PROBES_EXITS, TRACE_EXIT, "esr_ec", "ret", REFINE_ARM_EXIT},
    {"kvm", "kvm_vmgexit_enter", PROBES_EXITS, TRACE_EXIT_CAUSE, "exit_reason", NULL,
     REFINE_VMGEXIT},
    {"kvm", "kvm_hvc_arm64", PROBES_EXITS, TRACE_EXIT_CAUSE, "r0", NULL, REFINE_HVC},
    {"kvm", "kvm_mmio", PROBES_EXITS, TRACE_MMIO, "gpa", "type", REFINE_MMIO},
    {"kvm", "kvm_fast_mmio", PROBES_EXITS, TRACE_MMIO, "gpa", NULL, REFINE_FAST_MMIO},
    {"kvm", "kvm_pio", PROBES_IO, TRACE_IOPORT, "port", "rw", REFINE_DIRECTION},
    {"kvm", "kvm_msr", PROBES_IO, TRACE_MSR, "ecx", "write", REFINE_DIRECTION},
    {"kvm", "kvm_userspace_exit", PROBES_IO | PROBES_SCHED, TRACE_USERSPACE, "reason", "errno",
     REFINE_USERSPACE},
    {"sched", "sched_switch", PROBES_SWITCHES | PROBES_SLEEPS, TRACE_SWITCH, "next_pid",
     "prev_state", REFINE_SWITCH},
    {"sched", "sched_waking", 0, TRACE_WAKING, "pid", "target_cpu", REFINE_PLACEMENT},
    {"sched", "sched_wakeup", PROBES_SCHED | PROBES_SLEEPS, TRACE_WAKEUP, "pid", "target_cpu",
     REFINE_PLACEMENT},
    {"sched", "sched_migrate_task", PROBES_SCHED, TRACE_MIGRATION, "pid", "dest_cpu",
     REFINE_PLACEMENT},
    {"irq", "irq_handler_entry", PROBES_HOSTWORK, TRACE_IRQ_BEGINS, "irq", "name", REFINE_NOTHING},
    {"irq", "irq_handler_exit", PROBES_HOSTWORK, TRACE_IRQ_ENDS, "irq", NULL, REFINE_NOTHING},
    {"irq", "softirq_raise", PROBES_HOSTWORK, TRACE_SOFTIRQ_RAISED, "vec", NULL, REFINE_NOTHING},
    {"irq", "softirq_entry", PROBES_HOSTWORK, TRACE_SOFTIRQ_BEGINS, "vec", NULL, REFINE_NOTHING},
    {"irq", "softirq_exit", PROBES_HOSTWORK, TRACE_SOFTIRQ_ENDS, "vec", NULL, REFINE_NOTHING},
    {"workqueue", "workqueue_activate_work", PROBES_HOSTWORK, TRACE_WORK_ACTIVATED, "work", NULL,
     REFINE_NOTHING},
    {"workqueue", "workqueue_execute_start", PROBES_HOSTWORK, TRACE_WORK_BEGINS, "work", "function",
     REFINE_NOTHING},
    {"workqueue", "workqueue_execute_end", PROBES_HOSTWORK, TRACE_WORK_ENDS, "work", NULL,
     REFINE_NOTHING},
    {"kvm", NULL, 0, TRACE_OTHER, NULL, NULL, REFINE_NOTHING},
};

struct decoder *decoder_new(const struct formats *formats)
{
    struct decoder *decoder = NEW(struct decoder);
    decoder->formats = formats;
    decoder->interned_keys = NEW(struct interned_keys);
    decoder->addresses = NEW(struct exit_addresses);
    decoder->big_endian = formats_are_big_endian(formats);
    return decoder;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    arrfree(decoder->tracepoints);
    interned_keys_clear(decoder->interned_keys);
    free(decoder->interned_keys);
    intern_table_clear(&decoder->addresses->numbers);
    free(decoder->addresses);
    free(decoder);
}

bool decoder_wanted(uint32_t probes, size_t index, const char **system, const char **name)
{
    for (size_t row = 0; row < LENGTH(meanings); row++)
        if ((meanings[row].probes & probes) && index-- == 0) {
            *system = meanings[row].system;
            *name = meanings[row].name;
            return true;
        }
    return false;
}

/* Asking for no field succeeds. */
static bool find_field(const struct decoder *decoder, struct tracepoint *tracepoint,
                       const char *name, struct record_field *out)
{
    const struct tep_event *format = tracepoint->format;
    struct trace_field field;
    if (!name)
        return true;
    if (!formats_field(decoder->formats, format->system, format->name, name, &field) ||
        field.size == 0 || field.size > sizeof(uint64_t))
        return false;
    size_t field_end = (size_t)field.offset + field.size;
    size_t word_end = MAX(field_end, sizeof(uint64_t));
    out->word_place = word_end - sizeof(uint64_t);
    out->shift = 8 * (decoder->big_endian ? word_end - field_end : field.offset - out->word_place);
    out->place = field.offset;
    out->mask = UINT64_MAX >> (64 - 8 * field.size);
    tracepoint->layout.fields_end = MAX(tracepoint->layout.fields_end, word_end);
    return true;
}

/* perf pads a record so that, with its 32-bit length, it fills whole 64-bit words. The result is
 * the larger of the sizes that this gives with and without padding at the end of the struct. */
static size_t padded_size(const struct tep_event *format)
{
    size_t end = 0;
    for (const struct tep_format_field *field = format->format.fields; field; field = field->next)
        end = MAX(end, (size_t)field->offset + (size_t)field->size);
    return roundup(end, sizeof(uint64_t)) + sizeof(uint32_t);
}

static bool bind_fields(const struct decoder *decoder, struct tracepoint *tracepoint)
{
    const struct meaning *meaning = tracepoint->meaning;
    if (strcmp(meaning->system, tracepoint->format->system) != 0 ||
        (meaning->name && strcmp(meaning->name, tracepoint->format->name) != 0))
        return false;
    struct record_layout *layout = &tracepoint->layout;
    *layout = (struct record_layout){.refinement = meaning->refinement,
                                     .tracepoint = decoder_count(decoder),
                                     .kind = meaning->kind};
    if (meaning->kind == TRACE_IRQ_BEGINS || meaning->kind == TRACE_WORK_BEGINS)
        layout->interned_keys = decoder->interned_keys;
    /* Elsewhere a vcpu_id may be that of another vCPU, such as the target of an interrupt. */
    if (meaning->kind == TRACE_ENTRY || meaning->kind == TRACE_EXIT)
        find_field(decoder, tracepoint, "vcpu_id", &layout->vcpu);
    layout->absent_vcpu = layout->vcpu.mask ? 0 : NONE;
    if (meaning->kind == TRACE_EXIT &&
        (find_field(decoder, tracepoint, "guest_rip", &layout->address) ||
         find_field(decoder, tracepoint, "vcpu_pc", &layout->address)))
        layout->addresses = decoder->addresses;
    return find_field(decoder, tracepoint, "common_pid", &layout->kernel_tid) &&
           find_field(decoder, tracepoint, meaning->value_field, &layout->value) &&
           find_field(decoder, tracepoint, meaning->detail_field, &layout->detail);
}

uint32_t decoder_watch(struct decoder *decoder, const char *system, const char *name)
{
    const struct tep_event *format = formats_find(decoder->formats, system, name);
    if (!format || decoder_count(decoder) == LIMIT_TRACEPOINTS)
        return DECODER_IGNORED;
    array_each(watched, decoder->tracepoints)
        if (watched->format == format)
            return DECODER_IGNORED;
    for (size_t row = 0; row < LENGTH(meanings); row++) {
        struct tracepoint tracepoint = {.format = format, .meaning = &meanings[row]};
        if (bind_fields(decoder, &tracepoint)) {
            arrput(decoder->tracepoints, tracepoint);
            decoder->kinds |= UINT64_C(1) << meanings[row].kind;
            return decoder_count(decoder) - 1;
        }
    }
    return DECODER_IGNORED;
}

uint32_t decoder_count(const struct decoder *decoder)
{
    return arrlenu(decoder->tracepoints);
}

const char *decoder_kvm_name(const struct decoder *decoder, uint32_t tracepoint)
{
    const struct tep_event *format = decoder->tracepoints[tracepoint].format;
    return strcmp(format->system, "kvm") == 0 ? format->name : NULL;
}

static bool understands(const struct decoder *decoder, const char *name)
{
    array_each(tracepoint, decoder->tracepoints)
        if (tracepoint->meaning->name && strcmp(tracepoint->meaning->name, name) == 0)
            return true;
    return false;
}

static bool watches(const struct decoder *decoder, enum trace_kind kind)
{
    return decoder->kinds >> kind & 1;
}

enum trace_kind decoder_wakeup_kind(const struct decoder *decoder)
{
    return watches(decoder, TRACE_WAKEUP) ? TRACE_WAKEUP : TRACE_WAKING;
}

bool decoder_sees_run_queues(const struct decoder *decoder)
{
    return watches(decoder, TRACE_WAKEUP) && watches(decoder, TRACE_MIGRATION);
}

static uint32_t accesses_known(const struct decoder *decoder)
{
    return (uint32_t)understands(decoder, "kvm_mmio") << EVENT_MMIO |
           (uint32_t)understands(decoder, "kvm_pio") << EVENT_IOPORT |
           (uint32_t)understands(decoder, "kvm_msr") << EVENT_MSR |
           (uint32_t)understands(decoder, "kvm_userspace_exit") << EVENT_USERSPACE;
}

static uint32_t host_work_known(const struct decoder *decoder)
{
    bool irq = watches(decoder, TRACE_IRQ_BEGINS) && watches(decoder, TRACE_IRQ_ENDS);
    bool softirq = watches(decoder, TRACE_SOFTIRQ_BEGINS) && watches(decoder, TRACE_SOFTIRQ_ENDS);
    bool work = watches(decoder, TRACE_WORK_BEGINS) && watches(decoder, TRACE_WORK_ENDS);
    return (uint32_t)irq << EVENT_IRQ | (uint32_t)softirq << EVENT_SOFTIRQ |
           (uint32_t)work << EVENT_WORKQUEUE;
}

uint32_t decoder_probes(const struct decoder *decoder)
{
    uint32_t probes = accesses_known(decoder) ? PROBES_IO : 0;
    for (uint32_t tracepoint = 0; tracepoint < decoder_count(decoder); tracepoint++)
        if (decoder_kvm_name(decoder, tracepoint))
            probes |= PROBES_TRACEPOINTS;
    if (understands(decoder, "kvm_exit"))
        probes |= PROBES_EXITS;
    if ((probes & PROBES_EXITS) && understands(decoder, "kvm_entry"))
        probes |= PROBES_TIMING;
    if ((probes & PROBES_TIMING) && understands(decoder, "sched_switch"))
        probes |= PROBES_SWITCHES;
    if ((probes & PROBES_SWITCHES) && watches(decoder, decoder_wakeup_kind(decoder)))
        probes |= PROBES_SCHED;
    if ((probes & PROBES_EXITS) && decoder->has_chains &&
        watches(decoder, decoder_wakeup_kind(decoder)))
        probes |= PROBES_SLEEPS;
    if (host_work_known(decoder))
        probes |= PROBES_HOSTWORK;
    return probes;
}

uint32_t decoder_events_missing(const struct decoder *decoder, uint32_t probes)
{
    uint32_t accesses = events_counted_by(PROBES_IO);
    uint32_t host_work = events_counted_by(PROBES_HOSTWORK);
    return (probes & (PROBES_IO | PROBES_SCHED) ? accesses & ~accesses_known(decoder) : 0) |
           (probes & PROBES_HOSTWORK ? host_work & ~host_work_known(decoder) : 0);
}

struct interned_keys *decoder_interned_keys(const struct decoder *decoder)
{
    return decoder->interned_keys;
}

bool decoder_uses_chains(const struct decoder *decoder, uint32_t tracepoint)
{
    return tracepoint != DECODER_IGNORED &&
           decoder->tracepoints[tracepoint].meaning->kind == TRACE_SWITCH;
}

void decoder_expect_chains(struct decoder *decoder)
{
    decoder->has_chains = true;
}

void decoder_keep_addresses(const struct decoder *decoder)
{
    decoder->addresses->are_kept = true;
}

bool decoder_keeps_addresses(const struct decoder *decoder)
{
    return decoder->addresses->are_kept;
}

uint64_t decoder_address(const struct decoder *decoder, uint32_t number)
{
    const struct intern_table *numbers = &decoder->addresses->numbers;
    return number ? *(const uint64_t *)intern_table_key(numbers, number - 1) : 0;
}

uint64_t exit_addresses_number(struct exit_addresses *addresses, uint64_t address)
{
    struct intern_table *numbers = &addresses->numbers;
    if (intern_table_size(numbers) < LIMIT_ADDRESSES)
        return intern_table_add(numbers, &address, sizeof address) + 1;
    uint32_t number = intern_table_find(numbers, &address, sizeof address);
    return number == INTERN_TABLE_MISSING ? 0 : number + 1;
}

void decoder_distrust_formats(struct decoder *decoder)
{
    array_each(tracepoint, decoder->tracepoints)
        if (tracepoint->meaning->name)
            tracepoint->layout.exact_size = padded_size(tracepoint->format);
}

const struct record_layout *decoder_layout(const struct decoder *decoder, uint32_t tracepoint)
{
    return &decoder->tracepoints[tracepoint].layout;
}
