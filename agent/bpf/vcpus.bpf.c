/* The default probe sets: exits, timing, io and sched. This file ties tracepoints to their
 * handlers; slot.h describes what they write. The agent loads only the programs that it needs.
 *
 * A handler must not be preempted: the scheduler's probes would write the slot that it is writing,
 * and the kernel would skip its program on that CPU meanwhile. Some kernels let raw programs be
 * preempted. There, each tracepoint that fires with interrupts on has a classic program instead. */
#include "agent/bpf/apicv.bpf.h"
#include "agent/bpf/exits.bpf.h"
#include "agent/bpf/reasons.bpf.h"
#include "agent/bpf/waits.bpf.h"

/* The kernel lets only programs under a GPL-compatible licence read its memory. */
char licence[] SEC("license") = "Dual BSD/GPL";

static __always_inline __u32 loaded_vcpu(const struct task_struct *task)
{
    const struct kvm_vcpu *vcpu = task_vcpu(task);
    return vcpu && bpf_core_type_exists(struct kvm_vcpu) ? BPF_CORE_READ(vcpu, vcpu_id) : NO_VCPU;
}

#ifdef __TARGET_ARCH_arm64

/* These tracepoints name no vCPU. */
SEC("tp_btf/kvm_exit")
int BPF_PROG(raw_exit, int exception, unsigned int trap_class)
{
    struct slot *slot =
        exit_slot(vcpu_slot(likely_slot(), loaded_vcpu(bpf_get_current_task_btf())));
    if (slot)
        handle_exit(slot, arm_code(exception, trap_class));
    return 0;
}

SEC("tp_btf/kvm_entry")
int BPF_PROG(raw_entry)
{
    handle_entry(vcpu_slot(likely_slot(), loaded_vcpu(bpf_get_current_task_btf())));
    return 0;
}

#else

/* The slot in which the current thread last counted an exit of this vCPU, if it is at hand. */
static __always_inline struct slot *seen_slot(const struct kvm_vcpu *vcpu)
{
    __u64 task = bpf_get_current_task();
    __u32 runner = task;
    struct slot *slot = bpf_map_lookup_elem(&slots, task_hint(task));
    if (!LIKELY(slot && slot->header.runner == runner && slot->header.seen_address == (__u64)vcpu))
        return NULL;
    struct slot *found;
    asm("%0 = %1" : "=r"(found) : "r"(slot)); /* which can take over the register of `runner` */
    __builtin_assume(found != NULL);
    return found;
}

/* It is a function of its own so that the usual way needs no stack. */
static __noinline struct slot *runner_find_slot(__u32 vcpu)
{
    struct slot *slot = vcpu_slot(likely_slot(), vcpu);
    if (!slot)
        return NULL;
    __u64 task = bpf_get_current_task();
    slot->header.runner = task;
    *task_hint(task) = slot->header.index;
    return slot;
}

/* It is a function of its own so that the usual way has fewer registers to save. */
static __noinline struct slot *see_vcpu(const struct kvm_vcpu *vcpu)
{
    struct slot *slot = exit_slot(runner_find_slot(vcpu->vcpu_id));
    if (!slot)
        return NULL;
    if (!is_intel())
        slot->header.seen_amd_code = (__u64)amd_code_address(vcpu);
    slot->header.seen_address = is_intel() || has_own_amd_code(vcpu) ? (__u64)vcpu : 0;
    return slot;
}

/* A thread may end one VM and start another, whose vCPU lands at the same address. So a vCPU is
 * looked at anew for its first exits, of which KVM's fast path may hide a few. */
static __always_inline struct slot *raw_exit_slot(const struct kvm_vcpu *vcpu)
{
    enum { FIRST_EXITS = 64 };
    struct slot *slot = seen_slot(vcpu);
    return LIKELY(slot && vcpu->stat.exits > FIRST_EXITS) ? slot : see_vcpu(vcpu);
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
        handle_exit(slot, x86_code(vcpu, slot->header.seen_amd_code));
    return 0;
}

SEC("tp_btf/kvm_exit")
int BPF_PROG(untimed_exit, const struct kvm_vcpu *vcpu)
{
    if (!vcpu)
        return 0;
    struct slot *slot = raw_exit_slot(vcpu);
    if (slot)
        handle_untimed_exit(slot, x86_code(vcpu, slot->header.seen_amd_code));
    return 0;
}

SEC("tp_btf/kvm_entry")
int BPF_PROG(raw_entry, const struct kvm_vcpu *vcpu)
{
    if (!vcpu)
        return 0;
    struct slot *slot = seen_slot(vcpu);
    handle_entry(LIKELY(slot) ? slot : runner_find_slot(vcpu->vcpu_id));
    return 0;
}

#endif

/* The caller drops what lies beyond a narrower field. */
static __always_inline __u64 record_field(const char *record, enum record_field field)
{
    return kernel_word(record + settings.offsets[field]);
}

/* A classic program that returns 0 hides the event from every perf user on the host. */
enum { PASS_EVENT_ON = 1 };

/* Whether classic_exit has run on this CPU since check_exit last did. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} exit_delivered SEC(".maps");

SEC("tracepoint")
int classic_exit(void *record)
{
    __u64 *delivered = bpf_map_lookup_elem(&exit_delivered, &(__u32){0});
    if (delivered)
        *delivered = true;
    struct slot *slot = exit_slot(vcpu_slot(likely_slot(), record_field(record, FIELD_EXIT_VCPU)));
    __u32 reason = record_field(record, FIELD_EXIT_REASON);
    if (slot)
        handle_exit(slot, settings.is_intel ? intel_code(reason) : reason);
    return PASS_EVENT_ON;
}

/* The kernel skips classic programs on a CPU where a task was preempted inside a call on a BPF map,
 * and before Linux 6.7 does not count that. This one is attached later, so it runs next. */
SEC("raw_tp/kvm_exit")
int check_exit(void *context)
{
    __u64 *delivered = bpf_map_lookup_elem(&exit_delivered, &(__u32){0});
    if (!delivered)
        return 0;
    if (!*delivered)
        __sync_fetch_and_add(&skipped_events, 1);
    *delivered = false;
    return 0;
}

SEC("tracepoint")
int classic_entry(void *record)
{
    handle_entry(vcpu_slot(likely_slot(), record_field(record, FIELD_ENTRY_VCPU)));
    return PASS_EVENT_ON;
}

/* The raw programs of these pairs need no module BTF. The kernel widens each argument to 64 bits
 * with zeros. */

SEC("raw_tp/kvm_mmio")
int BPF_PROG(mmio, int type, int length, __u64 address)
{
    (void)length;
    handle_mmio(type, address);
    return 0;
}

SEC("tracepoint")
int classic_mmio(void *record)
{
    handle_mmio(record_field(record, FIELD_MMIO_TYPE), record_field(record, FIELD_MMIO_ADDRESS));
    return PASS_EVENT_ON;
}

SEC("raw_tp/kvm_fast_mmio")
int BPF_PROG(fast_mmio, __u64 address)
{
    handle_mmio(MMIO_WRITE, address);
    return 0;
}

SEC("tracepoint")
int classic_fast_mmio(void *record)
{
    handle_mmio(MMIO_WRITE, record_field(record, FIELD_FAST_MMIO_ADDRESS));
    return PASS_EVENT_ON;
}

SEC("raw_tp/kvm_pio")
int BPF_PROG(pio, __u64 is_write, __u64 port)
{
    handle_pio(is_write, port);
    return 0;
}

SEC("tracepoint")
int classic_pio(void *record)
{
    handle_pio((__u32)record_field(record, FIELD_PIO_WRITES),
               (__u32)record_field(record, FIELD_PIO_PORT));
    return PASS_EVENT_ON;
}

SEC("raw_tp/kvm_msr")
int BPF_PROG(msr, unsigned int is_write, __u32 number)
{
    handle_msr(is_write, number);
    return 0;
}

SEC("tracepoint")
int classic_msr(void *record)
{
    handle_msr(record_field(record, FIELD_MSR_WRITES), record_field(record, FIELD_MSR_NUMBER));
    return PASS_EVENT_ON;
}

SEC("raw_tp/kvm_userspace_exit")
int BPF_PROG(userspace_exit, __u64 reason, __u64 result)
{
    handle_userspace_exit(reason, result);
    return 0;
}

SEC("tracepoint")
int classic_userspace_exit(void *record)
{
    handle_userspace_exit((__u32)record_field(record, FIELD_USERSPACE_REASON),
                          (__u32)record_field(record, FIELD_USERSPACE_RESULT));
    return PASS_EVENT_ON;
}

SEC("raw_tp/kvm_vmgexit_enter")
int BPF_PROG(vmgexit, __u32 vcpu, const char *ghcb)
{
    enum { SW_EXIT_CODE = 0x390 }; /* AMD's GHCB specification fixes it */
    handle_vmgexit(kernel_word(ghcb + SW_EXIT_CODE));
    return 0;
}

SEC("tracepoint")
int classic_vmgexit(void *record)
{
    handle_vmgexit(record_field(record, FIELD_VMGEXIT_REASON));
    return PASS_EVENT_ON;
}

SEC("raw_tp/kvm_hvc_arm64")
int BPF_PROG(hvc, __u64 address, __u32 function)
{
    handle_hvc(function);
    return 0;
}

SEC("tracepoint")
int classic_hvc(void *record)
{
    handle_hvc(record_field(record, FIELD_HVC_FUNCTION));
    return PASS_EVENT_ON;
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
    thread_end(task->pid);
    return 0;
}

SEC("tracepoint")
int classic_thread_exit(void *record)
{
    thread_end(bpf_get_current_pid_tgid());
    return PASS_EVENT_ON;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(thread_exec, const struct task_struct *task, int old_thread_id)
{
    (void)task;
    thread_end(old_thread_id);
    return 0;
}

SEC("tracepoint")
int classic_thread_exec(void *record)
{
    thread_end(record_field(record, FIELD_EXEC_THREAD));
    return PASS_EVENT_ON;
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

/* Runs at each boundary, for threads whose end the kernel skipped. It walks `threads` and not the
 * tasks, of which a pid namespace hides some. Of the others it notes what has no probe. */
SEC("iter/bpf_map_elem")
int end_gone(const struct bpf_iter__bpf_map_elem *context)
{
    __u32 thread_id;
    if (!context->key || bpf_probe_read_kernel(&thread_id, sizeof thread_id, context->key))
        return 0;
    const __u32 *index = bpf_map_lookup_elem(&threads, &thread_id);
    struct slot *slot = index ? slot_at(*index) : NULL;
    if (!slot)
        return 0;
    const struct task_struct *task = (const void *)slot->header.task;
    bool is_gone = task_thread(task) != slot->header.thread ||
                   BPF_CORE_READ(task, start_time) != slot->header.task_start_ns ||
                   task_is_dead(task);
    if (is_gone && thread_end(thread_id))
        __sync_fetch_and_add(&skipped_events, 1);
    __u32 inhibits = is_gone ? 0 : vcpu_apicv_inhibits(task_vcpu(task));
    if (inhibits)
        slot->header.apicv_inhibits = inhibits;
    return 0;
}

/* The agent runs these two in place of calls on the maps. If it were preempted inside such a call,
 * the kernel would skip the classic programs on that CPU. */

SEC("raw_tp")
int BPF_PROG(free_slot, __u32 index)
{
    return bpf_map_push_elem(&free_slots, &index, 0) != 0;
}

struct process_name culprit_name;

SEC("raw_tp")
int BPF_PROG(name_culprit, __u64 process)
{
    const struct process_name *name = bpf_map_lookup_elem(&culprit_names, &process);
    if (name)
        culprit_name = *name;
    return !name;
}

__u64 thread_cpu_ns, thread_wait_ns;

/* The figures of a vCPU thread's schedstat file, for a fifth of the work of reading that. */
SEC("raw_tp")
int BPF_PROG(time_thread, __u64 thread)
{
    const struct slot *slot = slot_at(thread_find_slot(thread));
    if (!slot || !bpf_core_field_exists(struct task_struct, sched_info.run_delay))
        return 1;
    const struct task_struct *task = (const void *)slot->header.task;
    thread_cpu_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    thread_wait_ns = BPF_CORE_READ(task, sched_info.run_delay);
    return task_thread(task) != thread;
}
