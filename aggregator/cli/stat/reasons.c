/* kvm_stat's names for the parts of kvm_exit and kvm_userspace_exit. It has a fixed list for each
 * vendor, and scripts count on the columns that follow from it. */
#include "aggregator/cli/stat/counts.h"

#include <ctype.h>
#include <string.h>

#include "common/base/memory.h"
#include "common/base/text.h"

/* Numbered as an enum is: a name without a code follows the one before it. The codes identify
 * reasons for which the host's kernel has no name. */
static const char intel_exits[] =
    "EXCEPTION_NMI EXTERNAL_INTERRUPT TRIPLE_FAULT INIT_SIGNAL SIPI_SIGNAL 7=INTERRUPT_WINDOW "
    "NMI_WINDOW TASK_SWITCH CPUID 12=HLT INVD INVLPG RDPMC RDTSC 18=VMCALL VMCLEAR VMLAUNCH "
    "VMPTRLD VMPTRST VMREAD VMRESUME VMWRITE VMOFF VMON CR_ACCESS DR_ACCESS IO_INSTRUCTION "
    "MSR_READ MSR_WRITE INVALID_STATE MSR_LOAD_FAIL 36=MWAIT_INSTRUCTION MONITOR_TRAP_FLAG "
    "39=MONITOR_INSTRUCTION PAUSE_INSTRUCTION MCE_DURING_VMENTRY 43=TPR_BELOW_THRESHOLD "
    "APIC_ACCESS EOI_INDUCED GDTR_IDTR LDTR_TR EPT_VIOLATION EPT_MISCONFIG INVEPT RDTSCP "
    "PREEMPTION_TIMER INVVPID WBINVD XSETBV APIC_WRITE RDRAND INVPCID VMFUNC ENCLS RDSEED "
    "PML_FULL XSAVES XRSTORS 67=UMWAIT TPAUSE 74=BUS_LOCK NOTIFY";

static const char amd_exits[] =
    "READ_CR0 0x2=READ_CR2 READ_CR3 READ_CR4 0x8=READ_CR8 0x10=WRITE_CR0 0x12=WRITE_CR2 WRITE_CR3 "
    "WRITE_CR4 0x18=WRITE_CR8 0x20=READ_DR0 READ_DR1 READ_DR2 READ_DR3 READ_DR4 READ_DR5 READ_DR6 "
    "READ_DR7 0x30=WRITE_DR0 WRITE_DR1 WRITE_DR2 WRITE_DR3 WRITE_DR4 WRITE_DR5 WRITE_DR6 "
    "WRITE_DR7 0x40=EXCP_BASE 0x5f=LAST_EXCP INTR NMI SMI INIT VINTR CR0_SEL_WRITE IDTR_READ "
    "GDTR_READ LDTR_READ TR_READ IDTR_WRITE GDTR_WRITE LDTR_WRITE TR_WRITE RDTSC RDPMC PUSHF POPF "
    "CPUID RSM IRET SWINT INVD PAUSE HLT INVLPG INVLPGA IOIO MSR TASK_SWITCH FERR_FREEZE SHUTDOWN "
    "VMRUN VMMCALL VMLOAD VMSAVE STGI CLGI SKINIT RDTSCP ICEBP WBINVD MONITOR MWAIT MWAIT_COND "
    "XSETBV RDPRU EFER_WRITE_TRAP CR0_WRITE_TRAP CR1_WRITE_TRAP CR2_WRITE_TRAP CR3_WRITE_TRAP "
    "CR4_WRITE_TRAP CR5_WRITE_TRAP CR6_WRITE_TRAP CR7_WRITE_TRAP CR8_WRITE_TRAP CR9_WRITE_TRAP "
    "CR10_WRITE_TRAP CR11_WRITE_TRAP CR12_WRITE_TRAP CR13_WRITE_TRAP CR14_WRITE_TRAP "
    "CR15_WRITE_TRAP 0xa2=INVPCID 0x400=NPF AVIC_INCOMPLETE_IPI AVIC_UNACCELERATED_ACCESS VMGEXIT";

static const char arm_exits[] =
    "UNKNOWN WFx 0x3=CP15_32 CP15_64 CP14_MR CP14_LS FP_ASIMD CP10_ID PAC 0xc=CP14_64 BTI ILL "
    "0x11=SVC32 HVC32 SMC32 0x15=SVC64 HVC64 SMC64 SYS64 SVE ERET 0x1c=FPAC SME 0x1f=IMP_DEF "
    "IABT_LOW IABT_CUR PC_ALIGN 0x24=DABT_LOW DABT_CUR SP_ALIGN 0x28=FP_EXC32 0x2c=FP_EXC64 "
    "0x2f=SERROR BREAKPT_LOW BREAKPT_CUR SOFTSTP_LOW SOFTSTP_CUR WATCHPT_LOW WATCHPT_CUR "
    "0x38=BKPT32 0x3a=VECTOR32 0x3c=BRK64";

static const char userspace_exits[] =
    "UNKNOWN EXCEPTION IO HYPERCALL DEBUG HLT MMIO IRQ_WINDOW_OPEN SHUTDOWN FAIL_ENTRY INTR "
    "SET_TPR TPR_ACCESS S390_SIEIC S390_RESET DCR NMI INTERNAL_ERROR OSI PAPR_HCALL S390_UCONTROL "
    "WATCHDOG S390_TSCH EPR SYSTEM_EVENT S390_STSI IOAPIC_EOI HYPERV ARM_NISV X86_RDMSR X86_WRMSR "
    "DIRTY_RING_FULL AP_RESET_HOLD X86_BUS_LOCK XEN RISCV_SBI RISCV_CSR NOTIFY";

/* Keys that differ from kvm_stat's names by more than their case. */
struct alias {
    const char *key;
    const char *name;
};

static const struct alias intel_aliases[] = {
    {"PENDING_INTERRUPT", "INTERRUPT_WINDOW"},
    {"INVALID_STATE FAILED_VMENTRY", "INVALID_STATE"},
    {"MSR_LOAD_FAIL FAILED_VMENTRY", "MSR_LOAD_FAIL"},
    {"MCE_DURING_VMENTRY FAILED_VMENTRY", "MCE_DURING_VMENTRY"},
    {0},
};

static const struct alias amd_aliases[] = {
    {"DE excp", "EXCP_BASE"},
    {"interrupt", "INTR"},
    {"read_idtr", "IDTR_READ"},
    {"read_gdtr", "GDTR_READ"},
    {"read_ldtr", "LDTR_READ"},
    {"read_rt", "TR_READ"},
    {"write_idtr", "IDTR_WRITE"},
    {"write_gdtr", "GDTR_WRITE"},
    {"write_ldtr", "LDTR_WRITE"},
    {"write_rt", "TR_WRITE"},
    {"io", "IOIO"},
    {"hypercall", "VMMCALL"},
    {"write_efer_trap", "EFER_WRITE_TRAP"},
    {"write_cr0_trap", "CR0_WRITE_TRAP"},
    {"write_cr4_trap", "CR4_WRITE_TRAP"},
    {"write_cr8_trap", "CR8_WRITE_TRAP"},
    {0},
};

/* kvm_stat looks only at the exception class, which is zero for an exit that is no trap. */
static const struct alias arm_aliases[] = {{"IRQ", "UNKNOWN"}, {"HYP_GONE", "UNKNOWN"}, {0}};

static const struct alias userspace_aliases[] = {{"restart", "INTR"}, {0}};

static const struct split {
    const char *parent;
    const char *vendor; /* NULL for all */
    const char *names;
    const struct alias *aliases;
} splits[] = {
    {"kvm_exit", "intel", intel_exits, intel_aliases},
    {"kvm_exit", "amd", amd_exits, amd_aliases},
    {"kvm_exit", "arm", arm_exits, arm_aliases},
    {"kvm_userspace_exit", NULL, userspace_exits, userspace_aliases},
};

static struct split find_split(const char *vendor, const char *parent)
{
    static const struct alias none[] = {{0}};
    for (const struct split *split = splits; split < splits + LENGTH(splits); split++)
        if (strcmp(split->parent, parent) == 0 &&
            (!split->vendor || strcmp(split->vendor, vendor) == 0))
            return *split;
    return (struct split){.names = "", .aliases = none};
}

/* Walks a list of names. It starts with `name` at the list and `code` at -1. */
struct reason {
    const char *name;
    int length;
    long code;
};

static bool next_reason(struct reason *reason)
{
    reason->name += reason->length;
    reason->name += *reason->name == ' ';
    reason->code++;
    if (isdigit(*reason->name)) {
        reason->code = strtol(reason->name, NULL, 0);
        reason->name = strchr(reason->name, '=') + 1;
    }
    reason->length = (int)strcspn(reason->name, " ");
    return reason->length > 0;
}

void reasons_list(const char *vendor, const char *parent, struct intern_table *fields)
{
    for (struct reason reason = {find_split(vendor, parent).names, 0, -1}; next_reason(&reason);) {
        SCOPED(scoped_free)
        char *field = text_format("%s(%.*s)", parent, reason.length, reason.name);
        intern_table_add_text(fields, field);
    }
}

static char *respell(struct split split, const char *key)
{
    for (const struct alias *alias = split.aliases; alias->key; alias++)
        if (strcmp(alias->key, key) == 0)
            return text_copy(alias->name);
    if (strncmp(key, "0x", 2) == 0) {
        for (struct reason reason = {split.names, 0, -1}; next_reason(&reason);)
            if (reason.code == strtol(key, NULL, 0))
                return text_format("%.*s", reason.length, reason.name);
        return text_copy(key);
    }
    char *name = text_copy(key);
    /* arm64's WFx is the one name in mixed case. */
    for (char *letter = name; *letter && strcmp(key, "WFx") != 0; letter++)
        *letter = (char)(*letter == ' ' ? '_' : toupper((unsigned char)*letter));
    return name;
}

char *reasons_respell(const char *vendor, const char *parent, const char *key)
{
    const char *opening = strchr(key, '(');
    const char *inside = opening ? opening + 1 : key;
    SCOPED(scoped_free) char *reason = text_format("%.*s", (int)strcspn(inside, ")"), inside);
    SCOPED(scoped_free) char *name = respell(find_split(vendor, parent), reason);
    return text_format("%s(%s)", parent, name);
}
