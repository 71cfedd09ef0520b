/* At each boundary, slots that were newly claimed are mapped and their guests identified. Then
 * each slot is read into rows, and freed if its thread has ended.
 *
 * A slot that cannot be mapped or read keeps its counts for a later boundary. Exits that found
 * no slot, and events that the kernel skipped, are declared as gaps. */
#include "agent/capture/bpf/vcpus.h"

#include <errno.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/bpf/process_key.h"
#include "agent/capture/bpf/rows.h"
#include "agent/privilege/privileged_helper.h"
#include "common/base/intern_table.h"
#include "common/base/log.h"

struct vcpu {
    uint32_t index;
    struct slot *slot;
    struct slot_reader reader;
    const struct guest *guest;
    uint32_t number;
    uint32_t apicv_inhibits; /* as last noted */
};

struct vcpus {
    const struct capture_context *context;
    struct vcpus_bpf *skeleton;
    struct ring_buffer *announcements;
    uint64_t *claimed;
    struct vcpu **by_index;
    struct slot_reading *reading;
    uint64_t homeless_exits;
    uint64_t skipped;
    struct vcpu_activity *activities;

    /* The threads of the last interval, and the vCPU of each. */
    struct intern_table threads;
    uint32_t *thread_vcpus;
};

static size_t claimed_bytes(const struct vcpus *vcpus)
{
    return arrlenu(vcpus->by_index) * sizeof *vcpus->claimed;
}

struct vcpus *vcpus_open(const struct capture_context *context, struct vcpus_bpf *skeleton,
                         struct ring_buffer *announcements, struct error *error)
{
    struct vcpus *vcpus = NEW(struct vcpus);
    vcpus->context = context;
    vcpus->skeleton = skeleton;
    vcpus->announcements = announcements;
    vcpus->reading = NEW(struct slot_reading);
    for (uint32_t index = 0; index < context->settings->max_vcpus; index++)
        arrput(vcpus->by_index, NULL);
    vcpus->claimed = mmap(NULL, claimed_bytes(vcpus), PROT_READ | PROT_WRITE, MAP_SHARED,
                          bpf_map__fd(skeleton->maps.claimed), 0);
    if (vcpus->claimed != MAP_FAILED)
        return vcpus;
    error_set_errno(error, "cannot map the list of slots");
    vcpus_close(vcpus);
    return NULL;
}

/* How far into its page a slot begins. Some hosts have pages larger than a slot. */
static size_t page_offset(uint32_t index)
{
    return (size_t)index * SLOT_BYTES % sysconf(_SC_PAGESIZE);
}

/* Slots are mapped one by one, since the kernel counts all of a mapping as resident. */
static struct vcpu *vcpu_map(const struct vcpus *vcpus, uint32_t index)
{
    size_t offset = page_offset(index);
    char *mapping = mmap(NULL, offset + SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                         bpf_map__fd(vcpus->skeleton->maps.slots),
                         (off_t)((size_t)index * SLOT_BYTES - offset));
    if (mapping == MAP_FAILED)
        return NULL;
    struct vcpu *vcpu = NEW(struct vcpu);
    vcpu->index = index;
    vcpu->slot = (struct slot *)(mapping + offset);
    vcpu->number = NONE;
    return vcpu;
}

static void vcpu_unmap(struct vcpu **place)
{
    struct vcpu *vcpu = *place;
    size_t offset = page_offset(vcpu->index);
    munmap((char *)vcpu->slot - offset, offset + SLOT_BYTES);
    slot_reader_clear(&vcpu->reader);
    free(vcpu);
    *place = NULL;
}

void vcpus_close(struct vcpus *vcpus)
{
    if (!vcpus)
        return;
    if (vcpus->claimed != MAP_FAILED)
        munmap(vcpus->claimed, claimed_bytes(vcpus));
    array_each(place, vcpus->by_index)
        if (*place)
            vcpu_unmap(place);
    arrfree(vcpus->by_index);
    slot_reading_clear(vcpus->reading);
    free(vcpus->reading);
    intern_table_clear(&vcpus->threads);
    arrfree(vcpus->thread_vcpus);
    arrfree(vcpus->activities);
    free(vcpus);
}

static void release(struct vcpus *vcpus, uint32_t index)
{
    struct slot *slot = vcpus->by_index[index]->slot;
    memset(slot, 0, sizeof *slot);
    __atomic_store_n(&vcpus->claimed[index], 0, __ATOMIC_SEQ_CST);
    vcpu_unmap(&vcpus->by_index[index]);
    program_call(vcpus->skeleton->progs.free_slot, index);
}

/* These fields were set before the slot was marked as claimed. Only the vCPU's number may come
 * later, when a thread that was found asleep first runs. */
static void identify(const struct vcpus *vcpus, struct vcpu *vcpu)
{
    const struct slot_header *header = &vcpu->slot->header;
    char program[sizeof header->process_name + 1] = "";
    memcpy(program, header->process_name, sizeof header->process_name);
    uint32_t pid = header->thread >> 32;
    struct guest_process process = {pid, header->process_start_ns, header->process_execs};
    vcpu->guest = guests_identify(vcpus->context->guests, process, program);
    guests_note_vcpu_thread(vcpus->context->guests, vcpu->guest, (uint32_t)header->thread);
    if (header->idles_in_guest)
        guests_note_idling(vcpus->context->guests, vcpu->guest);
    if (header->apicv_inhibits != vcpu->apicv_inhibits)
        guests_note_apicv(vcpus->context->guests, vcpu->guest, header->apicv_inhibits);
    vcpu->apicv_inhibits = header->apicv_inhibits;

    uint32_t number = __atomic_load_n(&header->vcpu, __ATOMIC_RELAXED);
    if (number != NO_VCPU)
        vcpu->number = number;
    else if (vcpu->number == NONE && vcpu->guest->in_proc)
        privileged_helper_thread_vcpu(pid, (uint32_t)header->thread, &vcpu->number);
}

/* A thread that runs several vCPUs stands for none of them. */
static void note_thread(struct vcpus *vcpus, const struct vcpu *vcpu)
{
    const struct guest_process *process = &vcpu->guest->process;
    uint64_t thread[] = {process_key(process->pid, process->start_ns, process->execs),
                         (uint32_t)vcpu->slot->header.thread};
    uint32_t position = intern_table_add(&vcpus->threads, thread, sizeof thread);
    if (position == arrlenu(vcpus->thread_vcpus))
        arrput(vcpus->thread_vcpus, vcpu->number);
    else
        vcpus->thread_vcpus[position] = NONE;
}

void vcpus_find_new(struct vcpus *vcpus)
{
    for (uint32_t index = 0; index < arrlenu(vcpus->by_index); index++) {
        struct vcpu **place = &vcpus->by_index[index];
        if (*place || !__atomic_load_n(&vcpus->claimed[index], __ATOMIC_ACQUIRE))
            continue;
        *place = vcpu_map(vcpus, index);
        if (!*place) {
            log_warning("cannot map a vCPU's counters, which are kept until that works: %s",
                        strerrordesc_np(errno));
            continue;
        }
        /* Its guest was announced before the slot was claimed, and may be gone from /proc. */
        ring_buffer__consume(vcpus->announcements);
        identify(vcpus, *place);
        note_thread(vcpus, *place);
    }
}

/* All guests are known before any row is made, since one may be the culprit of another's wait. */
static void find_claimed(struct vcpus *vcpus)
{
    intern_table_clear(&vcpus->threads);
    array_reset(vcpus->thread_vcpus);
    array_each(place, vcpus->by_index)
        if (*place) {
            identify(vcpus, *place);
            note_thread(vcpus, *place);
        }
    vcpus_find_new(vcpus);
}

static void declare_homeless(struct vcpus *vcpus)
{
    uint64_t total = __atomic_load_n(&vcpus->skeleton->bss->homeless_exits, __ATOMIC_RELAXED);
    if (total && !vcpus->homeless_exits)
        log_warning("this host runs more than %u vCPUs, so some exits show as a gap; raise "
                    "--max-vcpus",
                    vcpus->context->settings->max_vcpus);
    builder_gap(vcpus->context->builder, WIRE__GAP__KIND__TABLE_FULL,
                total - vcpus->homeless_exits);
    vcpus->homeless_exits = total;
}

static void declare_skipped(struct vcpus *vcpus)
{
    uint64_t total = MAX(loader_skipped(vcpus->skeleton), vcpus->skipped);
    builder_gap(vcpus->context->builder, WIRE__GAP__KIND__LOST_EVENTS, total - vcpus->skipped);
    vcpus->skipped = total;
}

static bool is_undecided(const void *context, uint32_t code)
{
    const struct capture_context *capture = context;
    return trace_keys_is_undecided(capture->keys, capture->isa, code);
}

/* A VMM stops a vCPU with a signal, or leaves it stopped after one of these exits. */
static bool is_stopped(const struct slot_header *header)
{
    uint64_t key = header->spans[TABLE_USERSPACE].key;
    uint64_t reason = key & KEY_VALUE;
    return header->state == STATE_BLOCKED &&
           (key & KEY_FLAG || reason == KVM_EXIT_SHUTDOWN || reason == KVM_EXIT_SYSTEM_EVENT ||
            reason == KVM_EXIT_INTERNAL_ERROR || reason == KVM_EXIT_FAIL_ENTRY ||
            reason == KVM_EXIT_DEBUG);
}

/* Of a slot that could not be read, nothing is known but that it is there. */
static void note_activity(struct vcpus *vcpus, const struct vcpu *vcpu, bool was_read)
{
    const struct slot_header *header = &vcpus->reading->copy.header;
    const uint64_t *ledger_ns = vcpus->reading->ledger_ns;
    struct vcpu_activity activity = {.guest = vcpu->guest};
    if (was_read) {
        activity.stopped_ns = is_stopped(header) ? header->since_ns : 0;
        for (enum state state = 0; state < STATE_COUNT; state++)
            activity.awake_ns += state == STATE_BLOCKED ? 0 : ledger_ns[state];
        activity.claimed_ns = header->claimed_ns;
        activity.has_run = ledger_ns[STATE_GUEST] || ledger_ns[STATE_IDLE];
        activity.has_ended = header->ended;
    }
    arrput(vcpus->activities, activity);
}

const struct vcpu_activity *vcpus_activities(const struct vcpus *vcpus)
{
    return vcpus->activities;
}

void vcpus_collect(struct vcpus *vcpus, struct boundary boundary)
{
    const struct kernel_settings *settings = &vcpus->skeleton->rodata->settings;
    struct slot_moment moment = {boundary, settings->timing, settings->sched, is_undecided,
                                 vcpus->context};

    program_iterate(vcpus->skeleton->links.end_gone); /* or else at the next boundary */
    find_claimed(vcpus);
    array_reset(vcpus->activities);
    struct row_names names = {0};
    array_each(place, vcpus->by_index) {
        struct vcpu *vcpu = *place;
        if (!vcpu)
            continue;
        bool was_read = slot_read(&vcpu->reader, vcpu->slot, moment, vcpus->reading);
        note_activity(vcpus, vcpu, was_read);
        if (!was_read)
            continue;
        rows_add_reading(vcpus->context, vcpus->skeleton, &names, vcpu->guest, vcpu->number,
                         vcpus->reading);
        if (vcpus->reading->copy.header.ended)
            release(vcpus, vcpu->index);
    }
    declare_homeless(vcpus);
    declare_skipped(vcpus);
}

struct row_key vcpus_attribute(const struct vcpus *vcpus, uint64_t process, uint32_t thread_id,
                               enum event event, uint32_t key)
{
    const struct guest *guest = guests_find(vcpus->context->guests, process);
    if (!guest)
        return row_key_of(event, NONE, NONE, key);
    uint64_t thread[] = {process, thread_id};
    uint32_t position = intern_table_find(&vcpus->threads, thread, sizeof thread);
    return row_key_of(event, builder_guest(vcpus->context->builder, &guest->facts),
                      position == INTERN_TABLE_MISSING ? NONE : vcpus->thread_vcpus[position], key);
}
