/* The default probe sets: exits, timing, io and sched. This file ties tracepoints to their
 * handlers; slot.h describes what they write. The agent loads only the programs that it needs. */
#include "agent/bpf/exits.bpf.h"
#include "agent/bpf/reasons.bpf.h"
#include "agent/bpf/waits.bpf.h"

/* The kernel lets only programs under a GPL-compatible licence read its memory. */
char licence[] SEC("license") = "Dual BSD/GPL";

/* While a thread is inside KVM_RUN, its vCPU is on its list of preempt notifiers. */
static __always_inline __u32 loaded_vcpu(const struct task_struct *task)
{
    const char *link = (const char *)BPF_CORE_READ(task, preempt_notifiers.first);
    if (!link || !settings.knows_vcpu_layout)
        return NO_VCPU;
    link -= bpf_core_field_offset(struct kvm_vcpu, preempt_notifier.link);
    return BPF_CORE_READ((const struct kvm_vcpu *)link, vcpu_id);
}

#ifdef __TARGET_ARCH_arm64

/* These tracepoints name no vCPU. */
SEC("tp_btf/kvm_exit")
int BPF_PROG(raw_exit, int exception, unsigned int trap_class)
{
    struct slot *slot = exit_slot(likely_slot(), loaded_vcpu(bpf_get_current_task_btf()));
    if (slot)
        handle_exit(slot, arm_code(exception, trap_class));
    return 0;
}

SEC("tp_btf/kvm_entry")
int BPF_PROG(raw_entry)
{
    handle_entry(vcpu_slot(likely_slot(), loaded_vcpu(bpf_get_current_task_btf())), false);
    return 0;
}

#else

static __always_inline bool was_seen(const struct slot *slot, const struct kvm_vcpu *vcpu)
{
    return slot && slot->header.seen.address == (__u64)vcpu;
}

/* A thread may end one VM and start another, whose vCPU lands at the same address. */
static __always_inline struct slot *raw_exit_slot(const struct kvm_vcpu *vcpu)
{
    struct slot *slot = likely_slot();
    __u64 exits = vcpu->stat.exits;
    if (LIKELY(was_seen(slot, vcpu) && exits - slot->header.seen.exits <= 1)) {
        slot->header.seen.exits = exits;
        return slot;
    }
    slot = exit_slot(slot, vcpu->vcpu_id);
    if (slot) /* a count of zero would match that of a newborn */
        slot->header.seen = (struct sighting){.address = exits ? (__u64)vcpu : 0, .exits = exits};
    return slot;
}

/* Before Linux 5.16 the first argument is a number. The verifier then refuses this program, and
 * the agent takes the classic one. */
SEC("tp_btf/kvm_exit")
int BPF_PROG(raw_exit, const struct kvm_vcpu *vcpu)
{
    if (!vcpu) /* newer verifiers take a module's arguments to be possibly NULL */
        return 0;
    struct slot *slot = raw_exit_slot(vcpu);
    if (slot)
        handle_exit(slot, settings.is_intel ? intel_code(intel_reason(vcpu))
                                            : amd_code(vcpu, &slot->header.seen));
    return 0;
}

SEC("tp_btf/kvm_entry")
int BPF_PROG(raw_entry, const struct kvm_vcpu *vcpu)
{
    if (!vcpu)
        return 0;
    struct slot *slot = likely_slot();
    handle_entry(LIKELY(was_seen(slot, vcpu)) ? slot : vcpu_slot(slot, vcpu->vcpu_id), false);
    return 0;
}

#endif

static __always_inline __u32 record_field(const char *record, __u32 offset)
{
    __u32 value;
    bpf_probe_read_kernel(&value, sizeof value, record + offset);
    return value;
}

/* A classic program that returns 0 hides the event from every perf user on the host. */
enum { PASS_EVENT_ON = 1 };

SEC("tracepoint")
int classic_exit(void *record)
{
    struct slot *slot = exit_slot(likely_slot(), record_field(record, settings.exit_vcpu_offset));
    __u32 reason = record_field(record, settings.exit_reason_offset);
    if (slot)
        handle_exit(slot, settings.is_intel ? intel_code(reason) : reason);
    return PASS_EVENT_ON;
}

SEC("tracepoint")
int classic_entry(void *record)
{
    handle_entry(vcpu_slot(likely_slot(), record_field(record, settings.entry_vcpu_offset)), true);
    return PASS_EVENT_ON;
}

/* The arguments of these five are plain numbers, so they need no module BTF. The kernel widens
 * each to 64 bits with zeros. */

SEC("raw_tp/kvm_mmio")
int BPF_PROG(mmio, int type, int length, __u64 address)
{
    (void)length;
    handle_mmio(type, address);
    return 0;
}

SEC("raw_tp/kvm_fast_mmio")
int BPF_PROG(fast_mmio, __u64 address)
{
    handle_mmio(MMIO_WRITE, address);
    return 0;
}

SEC("raw_tp/kvm_pio")
int BPF_PROG(pio, __u64 is_write, __u64 port)
{
    handle_access(TABLE_IOPORT, port | is_write * KEY_FLAG, FROM_NOW);
    return 0;
}

SEC("raw_tp/kvm_msr")
int BPF_PROG(msr, unsigned int is_write, __u32 number)
{
    handle_access(TABLE_MSR, number | (is_write ? KEY_FLAG : 0), FROM_EXIT);
    return 0;
}

SEC("raw_tp/kvm_userspace_exit")
int BPF_PROG(userspace_exit, __u64 reason, __u64 result)
{
    if (!LIKELY(!result) && (int)result < 0) {
        reason = (__u32)-result | KEY_FLAG;
        barrier_var(reason);
    }
    handle_access(TABLE_USERSPACE, reason, FROM_NOW);
    return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(context_switch, bool preempted, const struct task_struct *previous,
             const struct task_struct *next)
{
    log_switch(previous, next);
    handle_switch_out(previous, preempted);
    handle_switch_in(next);
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(wakeup, const struct task_struct *task)
{
    handle_wakeup(task);
    return 0;
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(migration, const struct task_struct *task, int cpu)
{
    handle_migration(task, cpu);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(thread_exit, const struct task_struct *task)
{
    return thread_end(task->pid);
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(thread_exec, const struct task_struct *task, int old_thread_id)
{
    (void)task;
    return thread_end(old_thread_id);
}

static __always_inline enum state state_of(const struct task_struct *task)
{
    if (task->on_cpu)
        return task->flags & PF_VCPU ? STATE_GUEST : STATE_KERNEL;
    if (task_state(task) == TASK_RUNNING)
        return STATE_WAIT;
    /* A halt is the only interruptible sleep inside KVM_RUN. */
    return task_state(task) == TASK_INTERRUPTIBLE ? STATE_IDLE : STATE_BLOCKED;
}

/* Runs once, for the vCPUs that were there first and may not fire a tracepoint for a long time.
 * KVM is the only user of preempt notifiers. */
SEC("iter/task")
int find_vcpus(const struct bpf_iter__task *context)
{
    const struct task_struct *task = context->task;
    if (!task || !task->preempt_notifiers.first || thread_find_slot(task->pid) != NO_SLOT)
        return 0;
    __u64 address;
    bpf_probe_read_kernel(&address, sizeof address, &task);
    slot_claim(address, loaded_vcpu(task), state_of(task), false);
    barrier();
    if (task->flags & PF_EXITING)
        thread_end(task->pid);
    return 0;
}
