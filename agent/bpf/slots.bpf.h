/* Finds, claims and ends the slot of a thread's vCPU.
 *
 * A function that is not static is verified once, on its own, and may only take numbers. The
 * slow paths are such functions, which keeps the fast ones short and the verifier quick. */
#pragma once

#include "agent/bpf/kernel_types.h"
#include "agent/bpf/slot.h"

enum { HINTS = 8192, TASK_HINTS = 16384, MAX_SIBLINGS = 64 };
#define NO_SLOT 0xffffffffU

#define LIKELY(condition) __builtin_expect(!!(condition), 1)

const volatile struct kernel_settings settings;

/* The agent sets the number of entries of each map but the ring. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct slot);
} slots SEC(".maps");

/* Nonzero once a slot has an owner, so that the agent maps only those. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, __u64);
} claimed SEC(".maps");

/* The agent puts a slot back, zeroed, after its last read. */
struct {
    __uint(type, BPF_MAP_TYPE_STACK);
    __type(value, __u32);
} free_slots SEC(".maps");

/* From a thread id to the slot of the vCPU that it ran last. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u32);
    __type(value, __u32);
} threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 << 10);
} announcements SEC(".maps");

/* From a pid to the key of the process that was announced under it. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, __u32);
    __type(value, __u64);
} announced SEC(".maps");

/* A direct-mapped cache in front of `threads`. Without users it also answers "not a vCPU", which
 * is what nearly every context switch asks. */
static struct hint {
    __u32 slot;
    __u32 users;
} hints[HINTS];

/* The same by the task's address, which is quicker to get than its id. If the kernel skips the end
 * of a thread, another may soon have its address. So this alone never keeps a vCPU from claiming a
 * slot, and each claim puts it right. */
static __u32 task_hints[TASK_HINTS];

/* Exits of vCPUs that found no slot. */
__u64 homeless_exits;
/* Exits and ends of threads that were found to have passed without their probe. */
__u64 skipped_events;

static __always_inline struct slot *slot_at(__u32 index)
{
    return bpf_map_lookup_elem(&slots, &index);
}

/* The compiler would add to a copy of the pointer, which takes one instruction more. */
static __always_inline void *bytes_after(const volatile void *start, __u64 offset)
{
    asm("%0 += %1" : "+r"(offset) : "r"(start));
    return (void *)offset;
}

static __always_inline __u32 *task_hint(__u64 task)
{
    return (__u32 *)((char *)task_hints + (task >> 4 & (sizeof task_hints - sizeof *task_hints)));
}

/* Orders the stores on either side of it, as seen from the agent's CPU. */
#ifdef __TARGET_ARCH_x86
#define publish(field, value)                                                                      \
    do {                                                                                           \
        __typeof__(*(field)) published = (value);                                                  \
        barrier();                                                                                 \
        *(volatile __typeof__(published) *)(field) = published;                                    \
        barrier();                                                                                 \
    } while (0)
#else /* BPF's only barrier is an atomic operation */
#define publish(field, value) __sync_lock_test_and_set(field, value)
#endif

static __always_inline void slot_order_stores(struct slot *slot)
{
#ifdef __TARGET_ARCH_x86
    (void)slot;
    barrier();
#else
    publish(&slot->header.sequence, slot->header.sequence);
#endif
}

/* Returns the time, if that is wanted. It is read inside the write, so that no change can turn out
 * to lie before a moment at which the agent saw the slot unchanged. */
static __always_inline __u64 slot_begin_write(struct slot *slot, bool timing)
{
#ifdef __TARGET_ARCH_x86
    publish((__u8 *)&slot->header.sequence, 1);
#else
    publish(&slot->header.sequence, slot->header.sequence | 1);
#endif
    return timing ? bpf_ktime_get_ns() : 0;
}

static __always_inline void slot_end_write(struct slot *slot)
{
    publish(&slot->header.sequence, slot->header.sequence + 255);
}

/* elapsed_ns(), as a branch: the compiler's form without one is twice as long. */
static __always_inline __u64 time_since(__u64 from_ns, __u64 now_ns)
{
    __s64 length_ns = now_ns - from_ns;
    if (!LIKELY(length_ns >= 0)) {
        length_ns = 0;
        barrier_var(length_ns);
    }
    return length_ns;
}

/* Ends the present state, which the caller knows. */
static __always_inline void ledger_charge(struct slot_header *header, __u64 state, __u64 now_ns)
{
    __u64 length_ns = time_since(header->since_ns, now_ns);
    header->since_ns = now_ns;
    header->ledger_ns[state] += length_ns;
    if (state >= STATE_IDLE)
        header->off_cpu_ns += length_ns;
}

static __always_inline void slot_leave_state(struct slot *slot, __u64 now_ns)
{
    __u64 state = *(volatile __u8 *)&slot->header.state;
    if (state < STATE_COUNT)
        ledger_charge(&slot->header, state, now_ns);
    barrier(); /* or the compiler joins this with the way for a known state */
}

static __always_inline void slot_enter_state(struct slot *slot, enum state state, __u64 now_ns)
{
    if (LIKELY(slot->header.state == STATE_KERNEL))
        ledger_charge(&slot->header, STATE_KERNEL, now_ns);
    else
        slot_leave_state(slot, now_ns);
    slot->header.course = state | EVENTFUL;
}

/* Whether KVM_RUN has failed since the last entry, as it does when the VMM signals the thread. */
static __always_inline bool slot_was_kicked(const struct slot *slot)
{
    return *(const volatile __u64 *)&slot->header.spans[TABLE_USERSPACE].key & KEY_FLAG;
}

__noinline __u32 thread_find_slot(__u32 thread_id)
{
    __u32 *index = bpf_map_lookup_elem(&threads, &thread_id);
    if (!index)
        return NO_SLOT;
    hints[thread_id % HINTS].slot = *index;
    return *index;
}

/* The slot that the hint names, if it is the thread's. */
static __always_inline struct slot *hinted_slot(const struct hint *hint, __u32 thread_id)
{
    struct slot *slot = bpf_map_lookup_elem(&slots, &hint->slot);
    return LIKELY(slot && slot->header.owner == thread_id) ? slot : NULL;
}

/* The slot of the vCPU that a thread ran last, or NULL. */
static __always_inline struct slot *thread_slot(__u32 thread_id)
{
    const struct hint *hint = &hints[thread_id % HINTS];
    if (!hint->users)
        return NULL;
    struct slot *slot = hinted_slot(hint, thread_id);
    return LIKELY(slot) ? slot : slot_at(thread_find_slot(thread_id));
}

/* Works only on the current task, whose memory is the one that can be read. */
static __always_inline void announce(const struct task_struct *task, const struct slot *slot)
{
    __u32 pid = slot->header.thread >> 32;
    __u64 key = process_key(pid, slot->header.process_start_ns, slot->header.process_execs);
    const __u64 *known = bpf_map_lookup_elem(&announced, &pid);
    if (known && *known == key)
        return;
    struct announcement *message = bpf_ringbuf_reserve(&announcements, sizeof *message, 0);
    if (!message)
        return;

    __u64 address = BPF_CORE_READ(task, mm, arg_start);
    __u64 size = BPF_CORE_READ(task, mm, arg_end) - address;
    message->process_start_ns = slot->header.process_start_ns;
    message->process_execs = slot->header.process_execs;
    message->pid = pid;
    message->size = size;
    barrier_var(size);
    if (size > sizeof message->command_line)
        size = sizeof message->command_line;
    barrier_var(size);
    if (bpf_probe_read_user(message->command_line, size, (const void *)address) != 0) {
        bpf_ringbuf_discard(message, 0);
        return;
    }
    bpf_ringbuf_submit(message, 0);
    bpf_map_update_elem(&announced, &pid, &key, BPF_ANY);
}

/* Gives a task's vCPU a slot, which is the thread's first unless `is_sibling`. */
__noinline __u32 slot_claim(__u64 task_address, __u32 vcpu, __u32 state, __u32 is_sibling)
{
    const struct task_struct *task = (const void *)task_address;
    __u32 index = NO_SLOT;
    if (bpf_map_pop_elem(&free_slots, &index) != 0)
        return NO_SLOT;
    struct slot *slot = slot_at(index);
    __u64 *flag = bpf_map_lookup_elem(&claimed, &index);
    if (!slot || !flag)
        return NO_SLOT;

    struct slot_header *header = &slot->header;
    const struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    header->index = index;
    header->vcpu = vcpu;
    header->epoch = FIRST_EPOCH;
    header->state = state;
    header->eventful = true;
    header->resumes = state == STATE_IDLE ? STATE_POLL : STATE_KERNEL;
    header->claimed_ns = header->since_ns = bpf_ktime_get_ns();
    header->wait_since_ns = 0;
    header->sibling = index;
    header->process_start_ns = task_process_start_ns(task);
    header->process_execs = task_execs(task);
    bpf_core_read(header->process_name, sizeof header->process_name, &leader->comm);
    header->thread = task_thread(task);
    header->task = task_address;
    header->task_start_ns = BPF_CORE_READ(task, start_time);
    header->idles_in_guest = vcpu_idles_in_guest(task_vcpu(task));

    __u32 thread_id = header->thread;
    header->owner = thread_id;
    if (!is_sibling) {
        /* The search for sleeping vCPUs can race with the thread itself. */
        if (bpf_map_update_elem(&threads, &thread_id, &index, BPF_NOEXIST) != 0) {
            header->owner = 0;
            bpf_map_push_elem(&free_slots, &index, 0);
            return thread_find_slot(thread_id);
        }
        __sync_fetch_and_add(&hints[thread_id % HINTS].users, 1);
    }
    *task_hint(task_address) = index;
    if (task_address == bpf_get_current_task())
        announce(task, slot);
    publish(flag, 1);
    return index;
}

/* Finds or adds a vCPU in the ring of the current thread's slots. */
__noinline __u32 slot_sibling(__u32 first, __u32 vcpu)
{
    __u32 index = first;
    for (int step = 1; step < MAX_SIBLINGS; step++) {
        struct slot *slot = slot_at(index);
        if (!slot)
            break;
        if (slot->header.vcpu == NO_VCPU)
            slot->header.vcpu = vcpu;
        if (slot->header.vcpu == vcpu)
            return index;
        index = slot->header.sibling;
        if (index != first)
            continue;

        __u32 added = slot_claim(bpf_get_current_task(), vcpu, STATE_KERNEL, true);
        struct slot *sibling = slot_at(added);
        if (sibling) {
            sibling->header.sibling = first;
            slot->header.sibling = added;
        }
        return added;
    }
    return NO_SLOT;
}

/* After `ended` is set the agent may zero a slot at any moment, so that is the last access.
 * Returns whether the thread had one. */
__noinline int thread_end(__u32 thread_id)
{
    __u32 first = thread_find_slot(thread_id);
    if (first == NO_SLOT || bpf_map_delete_elem(&threads, &thread_id) != 0)
        return false;
    __sync_fetch_and_add(&hints[thread_id % HINTS].users, -1);

    __u32 index = first;
    for (int step = 0; step < MAX_SIBLINGS; step++) {
        struct slot *slot = slot_at(index);
        if (!slot)
            break;
        index = slot->header.sibling;
        slot_enter_state(slot, STATE_BLOCKED, slot_begin_write(slot, settings.timing));
        slot->header.owner = 0;
        slot->header.seen_address = slot->header.task = 0;
        slot->header.ended = true;
        slot_end_write(slot);
        if (index == first)
            break;
    }
    return true;
}
