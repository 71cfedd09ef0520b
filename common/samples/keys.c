#include "common/samples/keys.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/memory.h"
#include "common/samples/symbols.h"

struct trace_keys {
    struct symbol *exits[ISA_ARM + 1];
    enum row_class *classes[ISA_ARM + 1]; /* beside the exits */
    struct symbol *userspace;
    char text[192];
};

/* Exits by the kernel's names for them, which differ between vendors: Intel's, then AMD's, then
 * arm64's. The first pattern that matches decides. */
static const struct {
    enum row_class row_class;
    const char *patterns;
} classes[] = {
    {CLASS_HALT, "HLT|hlt|idle-halt|vmgexit_ap_hlt_loop|WFx"},
    {CLASS_PORT_IO, "IO_INSTRUCTION|io"},
    {CLASS_MMIO, "EPT_MISCONFIG|vmgexit_mmio_*"},
    {CLASS_MEMORY_FAULT, "EPT_VIOLATION|PML_FULL|npf|PF excp|DABT_LOW|IABT_LOW"},
    {CLASS_FAILURE, "TRIPLE_FAULT|INVALID_STATE|MSR_LOAD_FAIL|MCE_DURING_VMENTRY|NOTIFY|"
                    "shutdown|invalid_guest_state|HYP_GONE|ILLEGAL|SERROR"},
    {CLASS_MSR, "MSR_READ*|MSR_WRITE*|msr|write_efer_trap|SYS64|CP1[045]_*"},
    {CLASS_INTERRUPT, "EXTERNAL_INTERRUPT|*_WINDOW|PENDING_INTERRUPT|*_SIGNAL|PREEMPTION_TIMER|"
                      "interrupt|nmi|smi|init|vintr|iret|vmgexit_nmi_complete|IRQ"},
    {CLASS_SPIN, "PAUSE_INSTRUCTION|pause"},
    {CLASS_HYPERCALL, "VMCALL|TDCALL|hypercall|vmgexit_*|HVC*|SMC*"},
    {CLASS_OTHER, "vmgexit"}, /* of a guest under SEV-ES, whose true reason was not seen */
    {CLASS_CPUID, "CPUID|cpuid"},
    {CLASS_APIC, "APIC_*|EOI_INDUCED|TPR_BELOW_THRESHOLD|avic_*"},
    {CLASS_REGISTER, "[CD]R_ACCESS|GDTR_IDTR|LDTR_TR|XSETBV|read_*|write_*|cr0_sel_write|xsetbv|"
                     "FP_ASIMD|SVE|SME|PAC"},
    {CLASS_EXCEPTION, "EXCEPTION_NMI|MONITOR_TRAP_FLAG|* excp|swint|icebp|UNKNOWN|*_ALIGN|FP_EXC*|"
                      "BREAKPT_*|SOFTSTP_*|WATCHPT_*|BKPT32|BRK64|VECTOR32"},
    {CLASS_NESTED, "VM*|INVEPT|INVVPID|vm*|stgi|clgi|skinit|invlpga|ERET"},
    {CLASS_INSTRUCTION, "INV*|WBINVD|RD*|*_INSTRUCTION|ENCLS|X*S|UMWAIT|TPAUSE|TASK_SWITCH|"
                        "inv*|wbinvd|rd*|monitor|mwait*|pushf|popf|rsm|task_switch"},
};

static bool matches_any(const char *patterns, const char *name)
{
    while (*patterns) {
        char pattern[32];
        int length = (int)strcspn(patterns, "|");
        if (*patterns == *name || *patterns == '*' || *patterns == '[') {
            snprintf(pattern, sizeof pattern, "%.*s", length, patterns);
            if (fnmatch(pattern, name, 0) == 0)
                return true;
        }
        patterns += length + (patterns[length] == '|');
    }
    return false;
}

static enum row_class class_of_name(const char *name)
{
    for (size_t index = 0; index < LENGTH(classes); index++)
        if (matches_any(classes[index].patterns, name))
            return classes[index].row_class;
    return CLASS_OTHER;
}

static struct symbol *arm_exits(const char *print_text)
{
    struct symbol *exits = symbols_parse(print_text, "esr_ec", 0);
    struct symbol *others = symbols_parse(print_text, "ret", 0);
    array_each(other, others) {
        other->value |= EXIT_CODE_ARM_NO_TRAP;
        arrput(exits, *other);
    }
    arrfree(others);
    return exits;
}

struct trace_keys *trace_keys_new(const struct formats *formats)
{
    struct trace_keys *keys = NEW(struct trace_keys);
    /* x86 prints `(REC->isa == 1) ? INTEL_TABLE : AMD_TABLE`. */
    const char *exit_text = formats_print_text(formats, "kvm", "kvm_exit");
    keys->exits[ISA_INTEL] = symbols_parse(exit_text, "exit_reason", 0);
    keys->exits[ISA_AMD] = symbols_parse(exit_text, "exit_reason", 1);
    keys->exits[ISA_ARM] = arm_exits(exit_text);
    for (size_t isa = 0; isa < LENGTH(keys->exits); isa++)
        array_each(symbol, keys->exits[isa])
            arrput(keys->classes[isa], class_of_name(symbol->name));
    keys->userspace =
        symbols_parse(formats_print_text(formats, "kvm", "kvm_userspace_exit"), "reason", 0);
    return keys;
}

void trace_keys_free(struct trace_keys *keys)
{
    if (!keys)
        return;
    for (size_t isa = 0; isa < LENGTH(keys->exits); isa++) {
        symbols_free(keys->exits[isa]);
        arrfree(keys->classes[isa]);
    }
    symbols_free(keys->userspace);
    free(keys);
}

static const struct symbol *exits_of(const struct trace_keys *keys, enum isa isa)
{
    return (size_t)isa < LENGTH(keys->exits) ? keys->exits[isa] : NULL;
}

static bool is_failed_entry(enum isa isa, uint32_t code)
{
    return isa == ISA_INTEL && (code & EXIT_CODE_INTEL_FAILED);
}

static bool is_suspend(enum isa isa, uint32_t code)
{
    return isa == ISA_ARM && code == EXIT_CODE_ARM_SUSPEND;
}

static const char *number_text(struct trace_keys *keys, uint64_t value, const char *suffix)
{
    snprintf(keys->text, sizeof keys->text, "0x%" PRIx64 "%s", value, suffix);
    return keys->text;
}

static const char *exit_text(struct trace_keys *keys, enum isa isa, uint32_t code)
{
    const char *suffix = is_failed_entry(isa, code) ? " FAILED_VMENTRY" : "";
    if (isa == ISA_INTEL)
        code &= EXIT_CODE_INTEL_MASK & ~EXIT_CODE_INTEL_FAILED;
    if (is_suspend(isa, code))
        code = EXIT_ARM_HVC64;
    const char *name = symbols_name(exits_of(keys, isa), code);
    if (!name)
        return number_text(keys, code, suffix);
    if (!*suffix)
        return name;
    snprintf(keys->text, sizeof keys->text, "%s%s", name, suffix);
    return keys->text;
}

static const char *userspace_text(struct trace_keys *keys, uint64_t value, bool failed)
{
    static const char prefix[] = "KVM_EXIT_";
    if (failed)
        return value == EINTR ? "restart" : "error";
    const char *name = symbols_name(keys->userspace, value);
    if (!name)
        return number_text(keys, value, "");
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

const char *trace_keys_text(struct trace_keys *keys, enum event event, enum isa isa, uint64_t value,
                            bool flag)
{
    switch (event) {
    case EVENT_VMEXIT:
        return exit_text(keys, isa, value);
    case EVENT_USERSPACE:
        return userspace_text(keys, value, flag);
    case EVENT_IOPORT:
        return number_text(keys, value, flag ? ":POUT" : ":PIN");
    default:
        return number_text(keys, value, flag ? ":W" : ":R");
    }
}

enum row_class trace_keys_class(const struct trace_keys *keys, enum isa isa, uint32_t code)
{
    if (is_failed_entry(isa, code))
        return CLASS_FAILURE;
    if (is_suspend(isa, code))
        return CLASS_HALT;
    const struct symbol *exits = exits_of(keys, isa);
    array_each(symbol, exits)
        if (symbol->value == code)
            return keys->classes[isa][symbol - exits];
    return CLASS_OTHER;
}

bool trace_keys_is_undecided(const struct trace_keys *keys, enum isa isa, uint32_t code)
{
    return (isa == ISA_AMD && code == EXIT_AMD_VMGEXIT) ||
           (isa == ISA_ARM && code == EXIT_ARM_HVC64) ||
           trace_keys_class(keys, isa, code) == CLASS_MEMORY_FAULT;
}
