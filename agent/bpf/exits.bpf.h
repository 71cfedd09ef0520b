/* Exits, entries, and the accesses in between. Spans begin and end where perf kvm stat has them. */
#pragma once

#include "agent/bpf/cells.bpf.h"
#include "common/samples/exit_code.h"

enum { MMIO_READ_UNSATISFIED, MMIO_READ, MMIO_WRITE };

static __always_inline void span_open(struct slot *slot, __u32 table, __u64 value, __u64 since_ns,
                                      bool timing)
{
    slot->header.spans[table] =
        (struct span){KEY_OF(table, value), timing ? since_ns : slot->header.sequence};
}

/* Counts the open span as one that has no known length. */
static __always_inline struct cell *span_count(struct slot *slot, __u32 table)
{
    struct cell *cell = cell_find(slot, table, slot->header.spans[table].key);
    cell->untimed++;
    return cell;
}

static __always_inline void span_complete(struct slot *slot, __u32 table, __u64 now_ns)
{
    struct span *span = &slot->header.spans[table];
    if (!span->key)
        return;
    struct cell *cell = cell_find(slot, table, span->key);
    span->key = 0;
    cell_complete(slot, cell, now_ns - span->since_ns,
                  table == TABLE_EXIT ? slot->header.off_cpu_ns : 0);
}

/* The thread is about to enter a guest, which ends whatever its last exit began. */
static __always_inline void spans_complete(struct slot *slot, __u64 now_ns)
{
#pragma unroll
    for (__u32 table = 0; table < SPAN_COUNT; table++)
        span_complete(slot, table, now_ns);
}

/* The current thread runs its first vCPU, or another one than before. */
__noinline __u32 vcpu_switch(__u32 vcpu)
{
    __u32 thread_id = bpf_get_current_pid_tgid();
    __u32 previous = thread_find_slot(thread_id);
    struct slot *slot = slot_at(previous);
    if (!slot)
        return slot_claim(bpf_get_current_task(), vcpu, STATE_KERNEL, false);

    __u32 index = slot_sibling(previous, vcpu);
    if (index == previous || index == NO_SLOT)
        return index;
    if (settings.timing) {
        __u64 now_ns = slot_begin_write(slot, true);
        slot_enter_state(slot, STATE_BLOCKED, now_ns);
        spans_complete(slot, now_ns);
        slot_end_write(slot);
    }
    __u32 *current = bpf_map_lookup_elem(&threads, &thread_id);
    if (current)
        *current = hints[thread_id % HINTS].slot = *task_hint(bpf_get_current_task()) = index;
    return index;
}

static __always_inline struct slot *likely_slot(void)
{
    __u32 thread_id = bpf_get_current_pid_tgid();
    return hinted_slot(&hints[thread_id % HINTS], thread_id);
}

__noinline __u32 current_find_slot(void)
{
    __u32 index = thread_find_slot(bpf_get_current_pid_tgid());
    if (index != NO_SLOT)
        *task_hint(bpf_get_current_task()) = index;
    return index;
}

/* Whoever fires one of KVM's tracepoints is nearly always a vCPU. */
static __always_inline struct slot *current_slot(void)
{
    __u64 task = bpf_get_current_task();
    struct slot *slot = bpf_map_lookup_elem(&slots, task_hint(task));
    return LIKELY(slot && slot->header.task == task) ? slot : slot_at(current_find_slot());
}

static __always_inline struct slot *vcpu_slot(struct slot *likely, __u32 vcpu)
{
    return LIKELY(likely && likely->header.vcpu == vcpu) ? likely : slot_at(vcpu_switch(vcpu));
}

/* An exit that has no slot is a gap. */
static __always_inline struct slot *exit_slot(struct slot *slot)
{
    if (!slot)
        __sync_fetch_and_add(&homeless_exits, 1);
    return slot;
}

static __always_inline void exit_set_state(struct slot_header *header, __u64 code)
{
    if (LIKELY(code < sizeof settings.exit_states)) {
        header->state = settings.exit_states[code];
        barrier(); /* or the compiler joins the two ways */
    } else {
        header->state = STATE_KERNEL;
    }
}

/* An exit has followed an exit. If the guest was entered by the fast path, that was right after the
 * write of an MSR, or at a moment that nothing marks. */
__noinline int entry_unseen(__u32 index)
{
    struct slot *slot = slot_at(index);
    if (!slot)
        return 0;
    struct slot_header *header = &slot->header;
    struct span *exit = &header->spans[TABLE_EXIT];
    if (settings.is_intel && intel_exit_can_be_fast(exit->key & KEY_VALUE) &&
        header->state == STATE_KERNEL) {
        __u64 msr_ns = header->msr_ns;
        if (msr_ns > exit->since_ns) {
            slot_enter_state(slot, STATE_GUEST, msr_ns);
            spans_complete(slot, msr_ns);
            return 0;
        }
        header->state = STATE_GUEST;
    } else {
        header->missed++;
    }
    span_count(slot, TABLE_EXIT);
    return 0;
}

/* Begins the write of an exit, and settles what has happened since the last entry. The slot stays
 * eventful. */
__noinline int exit_prepare(__u32 index)
{
    struct slot *slot = slot_at(index);
    if (!slot)
        return 0;
    __u64 now_ns = slot_begin_write(slot, true);
    if (slot->header.spans[TABLE_EXIT].key)
        entry_unseen(index);
    slot_enter_state(slot, STATE_GUEST, now_ns);
    slot->header.off_cpu_ns = 0;
    return 0;
}

/* Without a probe on entries, each exit closes the one before. */
static __always_inline void handle_untimed_exit(struct slot *slot, __u64 code)
{
    slot_begin_write(slot, false);
    if (LIKELY(slot->header.spans[TABLE_EXIT].key))
        span_count(slot, TABLE_EXIT);
    span_open(slot, TABLE_EXIT, code, 0, false);
    slot_end_write(slot);
}

/* Only an entry leaves the course at STATE_GUEST, so most exits need not read the setting. */
static __always_inline void handle_exit(struct slot *slot, __u64 code)
{
    barrier_var(code); /* so that the verifier sees its bounds on the register that is used */
    struct slot_header *header = &slot->header;
    __u64 now_ns;
    if (LIKELY(header->course == STATE_GUEST)) {
        now_ns = slot_begin_write(slot, true);
    } else if (settings.timing) {
        exit_prepare(header->index);
        now_ns = header->since_ns;
    } else {
        handle_untimed_exit(slot, code);
        return;
    }
    header->since_ns = now_ns;
    exit_set_state(header, code);
    span_open(slot, TABLE_EXIT, code, now_ns, true);
    slot_end_write(slot);
}

static __always_inline void plain_exit_complete(struct slot *slot)
{
    struct slot_header *header = &slot->header;
    __u64 now_ns = slot_begin_write(slot, true);
    __u64 since_ns = header->since_ns;
    header->since_ns = now_ns;
    __u64 length_ns = now_ns - since_ns;
    struct cell *cell = cell_find(slot, TABLE_EXIT, header->spans[TABLE_EXIT].key);
    __u64 zero = 0;
    barrier_var(zero); /* or the compiler makes one for each size */
    header->spans[TABLE_EXIT].key = zero;
    header->course = STATE_GUEST + zero;
    if (LIKELY(cell_note_quickly(slot, cell, length_ns))) {
        header->plain_ns += length_ns;
        barrier(); /* or the compiler joins the two ways */
        return;
    }
    header->plain_ns += time_since(0, length_ns);
    cell_note(header->index, cell_index(slot, cell), length_ns, 0);
}

static __always_inline void handle_entry(struct slot *slot)
{
    if (!slot)
        return;
    if (LIKELY(slot->header.course == STATE_KERNEL)) {
        plain_exit_complete(slot);
    } else {
        barrier(); /* or the compiler reads the clock before the test */
        __u64 now_ns = slot_begin_write(slot, true);
        if (LIKELY(slot->header.course == (STATE_VMM | EVENTFUL)))
            ledger_charge(&slot->header, STATE_VMM, now_ns);
        else
            slot_leave_state(slot, now_ns);
        spans_complete(slot, now_ns);
        slot->header.off_cpu_ns = 0;
        slot->header.course = STATE_GUEST;
    }
    slot_end_write(slot);
}

/* Ends an access that has no known length. */
static __always_inline void access_cut_short(struct slot *slot, __u32 table, __u64 now_ns)
{
    struct span *span = &slot->header.spans[table];
    struct cell *cell = span_count(slot, table);
    cell->sums.part_ns += time_since(span->since_ns, now_ns);
    span->key = 0;
}

enum extent { FROM_NOW, FROM_EXIT, FROM_EXIT_UNTIL_NOW };

static __always_inline void access_record(struct slot *slot, __u32 table, __u64 value,
                                          enum extent extent, __u64 now_ns, bool timing)
{
    const struct span *exit = &slot->header.spans[TABLE_EXIT];
    if (!LIKELY(!slot->header.spans[table].key))
        access_cut_short(slot, table, now_ns);
    span_open(slot, table, value, extent != FROM_NOW && exit->key ? exit->since_ns : now_ns,
              timing);
    if (table != TABLE_USERSPACE)
        slot->header.eventful = true;
    /* Its exit may have come before the probes did. */
    if (extent != FROM_NOW && (!exit->key || !timing))
        access_cut_short(slot, table, now_ns);
    else if (extent == FROM_EXIT_UNTIL_NOW)
        span_complete(slot, table, now_ns);
}

static __always_inline void access_note(struct slot *slot, __u32 table, __u64 value,
                                        enum extent extent, bool timing)
{
    __u64 now_ns = slot_begin_write(slot, timing);
    access_record(slot, table, value, extent, now_ns, timing);
    if (table == TABLE_MSR)
        slot->header.msr_ns = now_ns;
    if (table == TABLE_USERSPACE) {
        if (LIKELY(slot->header.state == STATE_KERNEL) || slot->header.state != STATE_POLL ||
            slot_was_kicked(slot))
            slot_enter_state(slot, STATE_VMM, now_ns);
        else
            slot->header.eventful = true;
    }
    slot_end_write(slot);
}

/* A setting costs a load and a test wherever it is read, so each case has its own copy. */
static __always_inline void handle_access(__u32 table, __u64 value, enum extent extent)
{
    barrier_var(value); /* or the compiler keeps its parts, in a register each */
    struct slot *slot = current_slot();
    if (!slot)
        return;
    if (LIKELY(settings.timing))
        access_note(slot, table, value, extent, true);
    else
        access_note(slot, table, value, extent, false);
}

static __always_inline void mmio_record(struct slot *slot, __u32 type, __u64 address, bool io,
                                        bool timing)
{
    __u64 now_ns = slot_begin_write(slot, timing);
    if (slot->header.spans[TABLE_EXIT].key)
        slot->header.spans[TABLE_EXIT].key |= KEY_FLAG;
    if (io && LIKELY(type == MMIO_WRITE))
        access_record(slot, TABLE_MMIO, address | KEY_FLAG, FROM_NOW, now_ns, timing);
    else if (io && type == MMIO_READ)
        access_record(slot, TABLE_MMIO, address, FROM_EXIT_UNTIL_NOW, now_ns, timing);
    slot_end_write(slot);
}

/* An exit's reason does not tell MMIO from a memory fault, so exits alone need this probe too. */
static __always_inline void handle_mmio(__u32 type, __u64 address)
{
    struct slot *slot = current_slot();
    if (!slot)
        return;
    address &= KEY_VALUE;
    if (!settings.io)
        mmio_record(slot, type, address, false, false);
    else if (LIKELY(settings.timing))
        mmio_record(slot, type, address, true, true);
    else
        mmio_record(slot, type, address, true, false);
}

static __always_inline void handle_pio(__u64 is_write, __u64 port)
{
    handle_access(TABLE_IOPORT, port | is_write * KEY_FLAG, FROM_NOW);
}

static __always_inline void handle_msr(__u32 is_write, __u32 number)
{
    handle_access(TABLE_MSR, number | (is_write ? KEY_FLAG : 0), FROM_EXIT);
}

static __always_inline void handle_userspace_exit(__u64 reason, __u64 result)
{
    if (!LIKELY(!result) && (int)result < 0) {
        reason = (__u32)-result | KEY_FLAG;
        barrier_var(reason);
    }
    handle_access(TABLE_USERSPACE, reason, FROM_NOW);
}

/* A later tracepoint has told what the open exit is for. */
static __always_inline void exit_rename(__u32 code, enum state state)
{
    struct slot *slot = current_slot();
    if (!slot || !slot->header.spans[TABLE_EXIT].key)
        return;
    __u64 now_ns = slot_begin_write(slot, settings.timing);
    slot->header.spans[TABLE_EXIT].key = KEY_OF(TABLE_EXIT, code);
    slot_enter_state(slot, state, now_ns);
    slot_end_write(slot);
}

/* Under SEV-ES the CPU gives one reason for most exits, and the guest writes down the true one. */
static __always_inline void handle_vmgexit(__u32 code)
{
    exit_rename(code, code == EXIT_AMD_AP_HALT ? STATE_POLL : STATE_KERNEL);
}

static __always_inline void handle_hvc(__u32 function)
{
    if (arm_call_suspends(function))
        exit_rename(EXIT_CODE_ARM_SUSPEND, STATE_POLL);
}
