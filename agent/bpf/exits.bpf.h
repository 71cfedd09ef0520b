/* Exits, entries, and the accesses in between. Spans begin and end where perf kvm stat has them. */
#pragma once

#include "agent/bpf/cells.bpf.h"

enum { MMIO_READ_UNSATISFIED, MMIO_READ, MMIO_WRITE };
enum { INTEL_REASON_MASK = 0xffff, ARM_EXCEPTION_TRAP = 2 };
#define TOP_BIT 0x80000000U

/* Codes are those of common/trace/keys.h. Of Intel's flags, only "entry failed" is kept. */
static __always_inline __u32 x86_code(__u32 reason)
{
    return settings.is_intel ? reason & (TOP_BIT | INTEL_REASON_MASK) : reason;
}

static __always_inline void span_open(struct slot *slot, __u32 table, __u64 value, __u64 since_ns)
{
    slot->header.spans[table] =
        (struct span){KEY_OF(table, value), since_ns, slot->header.sequence};
}

/* A span that is not `completed` was cut short by the next of its kind, and is only counted. */
static __always_inline void span_close(struct slot *slot, __u32 index, __u32 table, __u64 now_ns,
                                       bool completed)
{
    struct span *span = &slot->header.spans[table];
    __u64 key = span->key;
    struct counters *counters = counters_find(slot, index, table, &key);
    counters->count++;
    span->key = 0;
    if (!settings.timing)
        return;
    if (table == TABLE_EXIT && completed)
        counters->part_ns += now_ns - span->since_ns - slot->header.off_cpu_ns;
    if (table != TABLE_EXIT && !completed)
        counters->part_ns += now_ns - span->since_ns;
    if (completed)
        counters_complete(slot, index, table, key, counters, now_ns - span->since_ns);
}

__noinline int access_close(__u32 index, __u64 table, __u64 now_ns, __u32 completed)
{
    struct slot *slot = slot_at(index);
    if (!slot || table >= SPAN_COUNT)
        return 0;
    barrier_var(
        table); /* or the compiler joins the tests in a way that the verifier cannot follow */
    if (table != TABLE_EXIT)
        span_close(slot, index, table, now_ns, completed);
    return 0;
}

/* The thread is about to enter a guest, which ends whatever its last exit began. */
static __always_inline void spans_complete(struct slot *slot, __u32 index, __u64 now_ns)
{
    if (slot->header.spans[TABLE_EXIT].key)
        span_close(slot, index, TABLE_EXIT, now_ns, true);
    if (!slot->header.accessing)
        return;
    slot->header.accessing = false;
#pragma unroll
    for (__u32 table = TABLE_EXIT + 1; table < SPAN_COUNT; table++)
        if (slot->header.spans[table].key)
            access_close(index, table, now_ns, true);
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
    __u64 now_ns = slot_begin_write(slot);
    slot_enter_state(slot, STATE_BLOCKED, now_ns);
    spans_complete(slot, previous, now_ns);
    slot_end_write(slot);
    __u32 *current = bpf_map_lookup_elem(&threads, &thread_id);
    if (current)
        *current = hints[thread_id % HINTS].slot = index;
    return index;
}

static __always_inline struct slot *vcpu_slot(__u32 vcpu, __u32 *index)
{
    __u32 thread_id = bpf_get_current_pid_tgid();
    *index = hints[thread_id % HINTS].slot;
    struct slot *slot = slot_at(*index);
    if (LIKELY(slot && slot->header.owner == owner_of(vcpu, thread_id)))
        return slot;
    *index = vcpu_switch(vcpu);
    return slot_at(*index);
}

static __always_inline enum state exit_state(__u64 code)
{
    barrier_var(code);
    return code < sizeof settings.exit_states ? settings.exit_states[code] : STATE_KERNEL;
}

static __always_inline void handle_exit(__u32 vcpu, __u32 code)
{
    __u32 index;
    struct slot *slot = vcpu_slot(vcpu, &index);
    if (!slot) {
        __sync_fetch_and_add(&homeless_exits, 1);
        return;
    }
    __u64 now_ns = slot_begin_write(slot);
    /* Without a probe on entries, each exit closes the one before. */
    if (slot->header.spans[TABLE_EXIT].key) {
        span_close(slot, index, TABLE_EXIT, now_ns, false);
        if (settings.timing)
            slot->header.missed++;
    }
    if (settings.timing) {
        slot_enter_state(slot, exit_state(code), now_ns);
        slot->header.off_cpu_ns = 0;
    }
    span_open(slot, TABLE_EXIT, code, now_ns);
    slot_end_write(slot);
}

static __always_inline void handle_entry(__u32 vcpu, bool can_miss)
{
    __u32 index;
    struct slot *slot = vcpu_slot(vcpu, &index);
    if (!slot)
        return;
    __u64 now_ns = slot_begin_write(slot);
    if (can_miss && slot->header.state == STATE_GUEST)
        slot->header.missed++;
    slot_enter_state(slot, STATE_GUEST, now_ns);
    spans_complete(slot, index, now_ns);
    slot_end_write(slot);
}

enum access_timing { FROM_NOW, FROM_EXIT, FROM_EXIT_UNTIL_NOW };

static __always_inline void access_record(struct slot *slot, __u32 index, __u32 table, __u64 value,
                                          enum access_timing timing, __u64 now_ns)
{
    const struct span *exit = &slot->header.spans[TABLE_EXIT];
    if (slot->header.spans[table].key)
        access_close(index, table, now_ns, false);
    span_open(slot, table, value, timing != FROM_NOW && exit->key ? exit->since_ns : now_ns);
    slot->header.accessing = true;
    /* An access whose exit came before the probes did has no known length. */
    if (timing == FROM_EXIT_UNTIL_NOW || (timing == FROM_EXIT && !exit->key))
        access_close(index, table, now_ns, exit->key != 0);
}

static __always_inline void handle_access(__u32 table, __u64 value, enum access_timing timing)
{
    __u32 index;
    struct slot *slot = thread_slot(bpf_get_current_pid_tgid(), &index);
    if (!slot)
        return;
    __u64 now_ns = slot_begin_write(slot);
    access_record(slot, index, table, value, timing, now_ns);
    if (table == TABLE_USERSPACE && slot->header.state != STATE_POLL)
        slot_enter_state(slot, STATE_VMM, now_ns);
    slot_end_write(slot);
}

/* An exit's reason does not tell MMIO from a memory fault, so exits alone need this probe too. */
static __always_inline void handle_mmio(__u32 type, __u64 address)
{
    __u32 index;
    struct slot *slot = thread_slot(bpf_get_current_pid_tgid(), &index);
    if (!slot)
        return;
    __u64 now_ns = slot_begin_write(slot);
    if (slot->header.spans[TABLE_EXIT].key)
        slot->header.spans[TABLE_EXIT].key |= KEY_FLAG;
    address &= KEY_VALUE;
    if (settings.io && type == MMIO_WRITE)
        access_record(slot, index, TABLE_MMIO, address | KEY_FLAG, FROM_NOW, now_ns);
    else if (settings.io && type == MMIO_READ)
        access_record(slot, index, TABLE_MMIO, address, FROM_EXIT_UNTIL_NOW, now_ns);
    slot_end_write(slot);
}
