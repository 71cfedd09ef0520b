/* Gets an exit's code, as common/samples/exit_code.h defines it, from what a raw tracepoint has. On
 * x86 that is only the vCPU, and the reason lies beyond the part of it that the verifier knows. */
#pragma once

#include "agent/bpf/slots.bpf.h"
#include "common/samples/exit_code.h"

extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym __weak;

/* From Linux 6.2 on. Before, each read is a call of 76 instructions. */
static __always_inline bool has_plain_loads(void)
{
    return bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_rdonly_cast);
}

/* The cast takes no type of a module, so this borrows one of the kernel's that begins with a word.
 */
static __always_inline __u64 kernel_word(const void *address)
{
    if (has_plain_loads()) {
        const struct timespec64 *word =
            bpf_rdonly_cast(address, bpf_core_type_id_kernel(struct timespec64));
        return word->tv_sec;
    }
    __u64 word;
    bpf_probe_read_kernel(&word, sizeof word, address);
    return word;
}

/* Its low half. */
static __always_inline __u64 kernel_half_word(const void *address)
{
    if (has_plain_loads())
        return *(const __u32 *)bpf_rdonly_cast(address, bpf_core_type_id_kernel(struct timespec64));
    __u32 halves[2] __attribute__((aligned(8))); /* the helper is quickest with whole words */
    bpf_probe_read_kernel(halves, sizeof halves, address);
    __u64 half = halves[0];
    barrier_var(half); /* or the compiler widens it once more */
    return half;
}

static __always_inline __u32 arm_code(__u32 exception, __u32 trap_class)
{
    return exception == EXIT_ARM_TRAP ? trap_class : EXIT_CODE_ARM_NO_TRAP | exception;
}

static __always_inline __u32 intel_reason(const struct kvm_vcpu *vcpu)
{
    const struct vcpu_vmx *intel = (const void *)vcpu;
    if (bpf_core_field_exists(intel->exit_reason))
        return kernel_word(&intel->exit_reason.full);
    return kernel_word(&intel->vt.exit_reason.full);
}

/* Of the flags, only "entry failed" is kept. */
static __always_inline __u32 intel_code(__u32 reason)
{
    return reason & EXIT_CODE_INTEL_MASK;
}

static __always_inline const void *amd_code_address(const struct kvm_vcpu *vcpu)
{
    const struct vmcb *vmcb = (const void *)kernel_word(&((const struct vcpu_svm *)vcpu)->vmcb);
    return &vmcb->control.exit_code;
}

/* The setting is read only where the kernel has both vendors' code. */
static __always_inline bool is_intel(void)
{
    return bpf_core_type_exists(struct vcpu_vmx) &&
           (!bpf_core_type_exists(struct vcpu_svm) || settings.is_intel);
}

/* An AMD vCPU has one control block for its own life, and another for nested guests. */
static __always_inline bool has_own_amd_code(const struct kvm_vcpu *vcpu)
{
    return !vcpu->stat.guest_mode;
}

static __always_inline __u64 x86_code(const struct kvm_vcpu *vcpu, __u64 own_amd_code)
{
    if (is_intel())
        return intel_code(intel_reason(vcpu));
    return kernel_half_word(LIKELY(has_own_amd_code(vcpu)) ? (const void *)own_amd_code
                                                           : amd_code_address(vcpu));
}
