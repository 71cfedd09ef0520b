/* The few kernel fields that the probes read. libbpf finds their real offsets in the running
 * kernel's BTF, so a build needs no kernel headers. A name that ends in ___suffix is another
 * layout of the same type. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "agent/bpf/process_key.h"

enum { TASK_RUNNING = 0, TASK_INTERRUPTIBLE = 1, TASK_DEAD = 0x80 };
enum { PF_VCPU = 0x1, PF_EXITING = 0x4 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct preempt_notifier {
    struct hlist_node link;
};

struct mm_struct {
    unsigned long arg_start;
    unsigned long arg_end;
    void *notifier_subscriptions;
};

struct cfs_rq {
    __u64 throttled_clock_pelt_time;
    __u64 throttled_clock_task_time;
};

struct sched_info {
    __u64 run_delay;
};

struct sched_entity {
    __u64 sum_exec_runtime;
    struct cfs_rq *cfs_rq;
};

struct task_struct {
    unsigned int __state;
    unsigned int flags;
    unsigned int on_cpu; /* a byte in some kernels, and libbpf narrows only unsigned loads */
    unsigned short migration_disabled;
    int wake_cpu;
    struct sched_entity se;
    struct sched_info sched_info;
    struct hlist_head preempt_notifiers;
    struct mm_struct *mm;
    unsigned int sched_contributes_to_load : 1;
    unsigned int in_iowait : 1;
    int pid;
    int tgid;
    struct task_struct *group_leader;
    __u64 start_time;
    __u64 start_boottime;
    __u32 self_exec_id; /* its low half, since Linux 5.7 */
    char comm[16];
};

struct task_struct___before_5_14 {
    long state;
};

struct task_struct___rhel_8 {
    __u64 real_start_time;
};

struct bpf_iter__task {
    struct task_struct *task;
};

struct bpf_iter_meta {
    void *seq;
};

struct bpf_iter__bpf_map_elem {
    struct bpf_iter_meta *meta;
    void *key;
    void *value;
};

struct kernfs_node {
    __u64 id;
};

struct cgroup {
    struct kernfs_node *kn;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
};

struct blkcg {
    struct cgroup_subsys_state css;
};

struct blkcg_gq {
    struct blkcg *blkcg;
};

struct gendisk {
    char disk_name[32];
};

struct block_device {
    struct gendisk *bd_disk;
};

struct bvec_iter {
    __u64 bi_sector;
    unsigned int bi_size;
};

struct bio {
    struct bio *bi_next;
    struct block_device *bi_bdev;
    unsigned int bi_opf;
    struct bvec_iter bi_iter;
    struct blkcg_gq *bi_blkg;
};

struct bio___before_5_12 {
    struct gendisk *bi_disk;
};

struct request_queue {
    void *queuedata;
};

struct request {
    unsigned int __data_len;
    struct bio *bio;
};

struct irqaction {
    const char *name;
};

struct work_struct {
    void *func;
};

struct kvm_vcpu_stat {
    __u64 exits;
    __u64 guest_mode;
};

struct kvm_arch {
    bool mwait_in_guest;
    bool hlt_in_guest;
    __u64 disabled_exits;
    unsigned long apicv_inhibit_reasons;
};

struct kvm {
    struct kvm_arch arch;
};

struct kvm_vcpu {
    struct kvm *kvm;
    struct preempt_notifier preempt_notifier;
    int vcpu_id;
    struct kvm_vcpu_stat stat;
};

/* Both vendors' structs begin with the kvm_vcpu. */
struct vmcb_control_area {
    __u32 exit_code;
};

struct vmcb {
    struct vmcb_control_area control;
};

struct vcpu_svm {
    struct vmcb *vmcb;
};

union vmx_exit_reason {
    __u32 full;
};

struct vcpu_vt {
    union vmx_exit_reason exit_reason;
};

struct vcpu_vmx {
    union vmx_exit_reason exit_reason;
    struct vcpu_vt vt;
};

struct timespec64 {
    __s64 tv_sec;
};

enum special_kfunc_type { KF_bpf_rdonly_cast };

#pragma clang attribute pop

static __always_inline __u64 task_thread(const struct task_struct *task)
{
    return (__u64)BPF_CORE_READ(task, tgid) << 32 | (__u32)BPF_CORE_READ(task, pid);
}

/* When its process started, counted from boot. */
static __always_inline __u64 task_process_start_ns(const struct task_struct *task)
{
    const struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    if (bpf_core_field_exists(leader->start_boottime))
        return BPF_CORE_READ(leader, start_boottime);
    return BPF_CORE_READ((const struct task_struct___rhel_8 *)leader, real_start_time);
}

/* Each exec raises it by one. */
static __always_inline __u32 task_execs(const struct task_struct *task)
{
    return bpf_core_field_exists(task->self_exec_id) ? BPF_CORE_READ(task, self_exec_id) : 0;
}

static __always_inline __u64 task_process_key(const struct task_struct *task)
{
    return process_key(BPF_CORE_READ(task, tgid), task_process_start_ns(task), task_execs(task));
}

/* These two take only a pointer whose type the verifier knows, and so need no call for a read. */
static __always_inline __u64 typed_task_process_key(const struct task_struct *task)
{
    const struct task_struct *leader = task->group_leader;
    __u64 start_ns = bpf_core_field_exists(leader->start_boottime)
                         ? leader->start_boottime
                         : ((const struct task_struct___rhel_8 *)leader)->real_start_time;
    return process_key(task->tgid, start_ns,
                       bpf_core_field_exists(task->self_exec_id) ? (__u32)task->self_exec_id : 0);
}

static __always_inline __u32 task_state(const struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return task->__state;
    return ((const struct task_struct___before_5_14 *)task)->state;
}

/* Whether it has left its CPU for the last time. Its memory may have been freed. */
static __always_inline bool task_is_dead(const struct task_struct *task)
{
    __u32 state = bpf_core_field_exists(task->__state)
                      ? BPF_CORE_READ(task, __state)
                      : BPF_CORE_READ((const struct task_struct___before_5_14 *)task, state);
    return state == TASK_DEAD && !BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

/* While a thread is inside KVM_RUN, its vCPU is on its list of preempt notifiers. NULL otherwise,
 * and where the kernel does not describe KVM's types. */
static __always_inline const struct kvm_vcpu *task_vcpu(const struct task_struct *task)
{
    const char *link = (const char *)BPF_CORE_READ(task, preempt_notifiers.first);
    if (!link || !bpf_core_type_exists(struct kvm_vcpu))
        return NULL;
    return (const void *)(link - bpf_core_field_offset(struct kvm_vcpu, preempt_notifier.link));
}

/* Whether its VMM has turned off the exits on HLT or MWAIT. */
static __always_inline bool vcpu_idles_in_guest(const struct kvm_vcpu *vcpu)
{
    enum { DISABLE_EXITS_MWAIT = 1, DISABLE_EXITS_HLT = 2 };
    if (bpf_core_field_exists(struct kvm, arch.disabled_exits))
        return BPF_CORE_READ(vcpu, kvm, arch.disabled_exits) &
               (DISABLE_EXITS_MWAIT | DISABLE_EXITS_HLT);
    if (bpf_core_field_exists(struct kvm, arch.hlt_in_guest))
        return BPF_CORE_READ(vcpu, kvm, arch.hlt_in_guest) ||
               BPF_CORE_READ(vcpu, kvm, arch.mwait_in_guest);
    return false;
}
