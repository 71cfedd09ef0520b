// A tiny x86 KVM guest with a known number of exits.
// usage: guest KINDS LOOPS [VCPUS] [any VMM's arguments, ignored]
//
// Each vCPU runs the letters of KINDS in order, LOOPS times. Exits per letter, as AMD names them:
//   c  1 cpuid
//   i  1 io     out to port 0x3f8
//   t  1 io     in from port 0x608
//   s  1 io     in from port LOOPS, LOOPS - 1, ..., 1 (modulo 65,536): 65,536 loops sweep them all
//   u  1 io     in from port 0x1234, where no device is
//   m  1 npf    write to 0xd0000 (MMIO)
//   a  1 npf    write to 0xd0000 plus the number that s would use (MMIO)
//   r  1 msr    read of 0x1b
//   h  1 hlt    goes to the VMM, which sleeps 1 ms
//   b  none     spins for ever
//   w  none     spins 262,144 times
//   n  1 vmrun and 1 cpuid, the latter made by a nested guest (AMD only; not with capitals)
// A capital gives the VM an in-kernel x2APIC, and so does not go with h:
//   H  1 hlt and 2 msr: writes 0x838 to start the timer, halts for GUEST_HALT_US (default 1,000,
//      at most 137 s), and writes 0x80b (EOI). Another vCPU's I ends the halt early
//   F  1 hlt    a halt that never ends
//   D  1 msr    write to 0x6e0 (TSC deadline)
//   I  1 msr    write to 0x830: an IPI to the next vCPU, or to itself if alone. Each IPI that is
//               taken adds a write to 0x80b: all of them if alone, else a varying number
// On top come one final out to port 0xf4 per vCPU, a few first memory faults (npf), and a varying
// number of host interrupts (interrupt) and, with capitals, interrupt windows (vintr).
// With GUEST_KEEPS_HLT=1, a halt makes no exit.
// With GUEST_AGAIN=N and GUEST_ONE_THREAD=1, the thread then ends its VM and runs a new one, N
// times. b and F end with a signal or GUEST_LIFETIME_MS. vmm.h lists that and further settings.
#define _GNU_SOURCE
#include "vmm.h"

#include <string.h>

// Guest addresses. Interrupt vectors are at 0, and each vCPU has a stack and a nested VMCB.
enum {
    HANDLER = 0x800,
    NESTED_ENTRY = 0x900,
    ENTRY = 0x1000,
    HOST_SAVE_AREA = 0x4000,
    PAGE_DIRECTORY = 0x5000,
    STACKS = 0x8000,
    STACK_BYTES = 0x100,
    VMCBS = 0x10000,
    VMCB_BYTES = 0x1000,
    RAM_BYTES = VMCBS + MAX_VCPUS * VMCB_BYTES,
    DEVICE = 0xd0000,
};
enum { MAX_KINDS = 256, DONE_PORT = 0xf4, VECTOR = 0x30, TIMER_TICK_NS = 32 };

struct program {
    uint8_t *ram;
    bool apic, nested;
    uint32_t halt_ticks;
};

struct code {
    const char *bytes;
    size_t size;
};
// clang-format off
#define CODE(bytes) {bytes, sizeof(bytes) - 1}

// 16-bit code. esi counts the loops down, edi is the next vCPU, and ebp is the VMCB if there is a
// nested guest, else the length of a halt in timer ticks.
static const struct code kind_code[128] = {
    ['c'] = CODE("\x66\x31\xc0\x0f\xa2"),             // xor eax, eax; cpuid
    ['i'] = CODE("\xba\xf8\x03\xee"),                 // mov dx, 0x3f8; out dx, al
    ['t'] = CODE("\xba\x08\x06\x66\xed"),             // mov dx, 0x608; in eax, dx
    ['s'] = CODE("\x89\xf2\xec"),                     // mov dx, si; in al, dx
    ['u'] = CODE("\xba\x34\x12\xec"),                 // mov dx, 0x1234; in al, dx
    ['m'] = CODE("\x26\xa2\x00\x00"),                 // mov [es:0], al
    ['a'] = CODE("\x26\x88\x04"),                     // mov [es:si], al
    ['r'] = CODE("\x66\xb9\x1b\x00\x00\x00\x0f\x32"), // mov ecx, 0x1b; rdmsr
    ['h'] = CODE("\xf4"),                             // hlt
    ['b'] = CODE("\xfb\xeb\xfe"),                     // sti, or Bochs starves the host; jmp $
    ['w'] = CODE("\x66\xb9\x00\x00\x04\x00"           // mov ecx, 0x40000
                 "\x67\xe2\xfd"),                     // loop $
    ['n'] = CODE("\x66\x89\xe8\x67\x0f\x01\xd8"),     // mov eax, ebp; vmrun eax
    ['H'] = CODE("\x66\xb9\x38\x08\x00\x00"           // mov ecx, 0x838
                 "\x66\x89\xe8\x66\x31\xd2\x0f\x30"   // mov eax, ebp; xor edx, edx; wrmsr
                 "\xfb\xf4\xfa"),                     // sti; hlt; cli
    ['F'] = CODE("\xf4"),                             // hlt, with interrupts off
    ['D'] = CODE("\x66\xb9\xe0\x06\x00\x00"           // mov ecx, 0x6e0
                 "\x66\x31\xc0\x66\x31\xd2\x0f\x30"), // xor eax, eax; xor edx, edx; wrmsr
    ['I'] = CODE("\x66\xb9\x30\x08\x00\x00"           // mov ecx, 0x830
                 "\x66\xb8\x30\x00\x00\x00"           // mov eax, VECTOR
                 "\x66\x89\xfa\x0f\x30"               // mov edx, edi; wrmsr
                 "\xfb\x90\x90\xfa"),                 // sti; nop; nop; cli
};
// With several host CPUs, QEMU 7.2 now and then delivers an injected interrupt twice. The copy
// arrives with interrupts off, and gets no EOI, so that the counts stay exact.
// It also forgets that sti holds interrupts back, if the host interrupts just there. A timer that is
// due by then comes before its hlt, which would never end and is skipped. So whoever counts halts
// makes them much longer than an exit takes.
static const struct code handler =
    CODE("\x89\xe3\x36\xf6\x47\x05\x02\x74\x1b"       // if the saved IF is clear, go to the iret
         "\x36\x8b\x1f\x80\x3f\xf4\x75\x05"           // if the saved IP is at a hlt,
         "\x89\xe3\x36\xff\x07"                       // move it on
         "\x66\xb9\x0b\x08\x00\x00"                   // mov ecx, 0x80b
         "\x66\x31\xc0\x66\x31\xd2\x0f\x30\xcf");     // xor eax, eax; xor edx, edx; wrmsr; iret
static const struct code loop_end = CODE("\x66\x4e\x0f\x85"); // dec esi; jnz
static const struct code finish = CODE("\xe6\xf4");           // out DONE_PORT, al
// clang-format on

static uint8_t *emit(uint8_t *at, struct code code)
{
    return mempcpy(at, code.bytes, code.size);
}

// Stores the low bytes of a value, in x86's byte order.
static void store(void *base, size_t offset, uint64_t value, size_t size)
{
    memcpy((uint8_t *)base + offset, &value, size);
}

static void assemble(uint8_t *ram, const char *kinds)
{
    uint8_t *at = ram + ENTRY;
    for (const unsigned char *kind = (const unsigned char *)kinds; *kind; kind++) {
        if (*kind >= 128 || !kind_code[*kind].bytes)
            errx(2, "unknown kind '%c'; the top of guest.c lists them", *kind);
        at = emit(at, kind_code[*kind]);
    }
    at = emit(at, loop_end);
    store(at, 0, ram + ENTRY - (at + 2), 2);
    emit(at + 2, finish);

    store(ram, VECTOR * 4, HANDLER, 4);
    emit(ram + HANDLER, handler);
    store(ram, NESTED_ENTRY, 0xa20f, 2); // cpuid
    store(ram, PAGE_DIRECTORY, 0xe3, 4); // the first 4 MiB, one to one
}

// KVM allows x2APIC and SVM only to a vCPU whose CPUID has them.
static void offer_all_features(const struct vcpu *vcpu)
{
    enum { MAX_LEAVES = 256 };
    struct kvm_cpuid2 *cpuid = calloc(1, sizeof *cpuid + MAX_LEAVES * sizeof cpuid->entries[0]);
    if (!cpuid)
        err(1, "calloc");
    cpuid->nent = MAX_LEAVES;
    KVM(vcpu->machine->kvm, KVM_GET_SUPPORTED_CPUID, cpuid);
    KVM(vcpu->fd, KVM_SET_CPUID2, cpuid);
    free(cpuid);
}

// The VMM sets the APIC up, so that the guest makes no exits for it.
static void enable_apic(const struct vcpu *vcpu, struct kvm_sregs *special)
{
    struct kvm_lapic_state apic = {0};
    KVM(vcpu->fd, KVM_GET_LAPIC, &apic);
    store(apic.regs, 0xf0, 0x1ff, 4);   // spurious vector register: enabled
    store(apic.regs, 0x320, VECTOR, 4); // timer: one shot
    store(apic.regs, 0x3e0, 8, 4);      // divide KVM's 1 GHz clock by TIMER_TICK_NS
    KVM(vcpu->fd, KVM_SET_LAPIC, &apic);
    // All but vCPU 0 would wait for a start-up IPI.
    KVM(vcpu->fd, KVM_SET_MP_STATE, &(struct kvm_mp_state){KVM_MP_STATE_RUNNABLE});
    special->apic_base |= 0xc00; // x2APIC mode
}

// The nested guest is one intercepted cpuid. Nobody moves it on, so each vmrun runs it again.
// The offsets are those of the VMCB in the AMD manual, volume 2, appendix B.
static void enable_nesting(const struct vcpu *vcpu, struct kvm_sregs *special, uint8_t *vmcb)
{
    enum { CR4_PSE = 1 << 4, EFER_SVME = 1 << 12 };
    special->cr0 |= 0x80000001; // KVM allows vmrun only in protected mode, with paging
    special->cr3 = PAGE_DIRECTORY;
    special->cr4 |= CR4_PSE;
    special->efer |= EFER_SVME;
    union {
        struct kvm_msrs list;
        char space[sizeof(struct kvm_msrs) + sizeof(struct kvm_msr_entry)];
    } msrs = {.space = {0}};
    msrs.list.nmsrs = 1;
    msrs.list.entries[0].index = 0xc0010117; // VM_HSAVE_PA
    msrs.list.entries[0].data = HOST_SAVE_AREA;
    if (KVM(vcpu->fd, KVM_SET_MSRS, &msrs) != 1)
        errx(1, "kind n needs an AMD host with nested virtualization");

    store(vmcb, 0x00c, 1 << 18, 4);      // intercept cpuid
    store(vmcb, 0x010, 1, 4);            // intercept vmrun, as the architecture demands
    store(vmcb, 0x058, 1, 4);            // ASID
    store(vmcb, 0x412, 0x9b, 2);         // cs attributes
    store(vmcb, 0x414, 0xffff, 4);       // cs limit
    store(vmcb, 0x4d0, EFER_SVME, 8);    // efer
    store(vmcb, 0x558, 0x10, 8);         // cr0
    store(vmcb, 0x570, 2, 8);            // rflags
    store(vmcb, 0x578, NESTED_ENTRY, 8); // rip
}

static void reset(const struct vcpu *vcpu)
{
    const struct program *program = vcpu->machine->context;
    unsigned vmcb = VMCBS + vcpu->id * VMCB_BYTES;
    struct kvm_sregs special = {0};
    KVM(vcpu->fd, KVM_GET_SREGS, &special);
    special.cs.base = special.cs.selector = 0;
    special.es.base = DEVICE;
    special.es.selector = DEVICE >> 4;
    if (program->apic || program->nested)
        offer_all_features(vcpu);
    if (program->apic)
        enable_apic(vcpu, &special);
    if (program->nested)
        enable_nesting(vcpu, &special, program->ram + vmcb);
    KVM(vcpu->fd, KVM_SET_SREGS, &special);

    struct kvm_regs registers = {
        .rip = ENTRY,
        .rflags = 2,
        .rsp = STACKS + (vcpu->id + 1) * STACK_BYTES,
        .rsi = vcpu->loops,
        .rdi = (vcpu->id + 1) % vcpu->machine->vcpu_count,
        .rbp = program->nested ? vmcb : program->halt_ticks,
    };
    KVM(vcpu->fd, KVM_SET_REGS, &registers);
}

static bool handle_exit(const struct vcpu *vcpu)
{
    const struct kvm_run *run = vcpu->run;
    switch (run->exit_reason) {
    case KVM_EXIT_IO:
        return run->io.port == DONE_PORT && run->io.direction == KVM_EXIT_IO_OUT;
    case KVM_EXIT_MMIO:
        return false;
    case KVM_EXIT_HLT:
        usleep(1000);
        return false;
    default:
        errx(1, "unexpected exit %u", run->exit_reason);
    }
}

static uint32_t halt_ticks(void)
{
    const char *text = getenv("GUEST_HALT_US");
    uint64_t halt_us = text ? parse_number(text, "GUEST_HALT_US", 1, 137000000) : 1000;
    return (uint32_t)(halt_us * 1000 / TIMER_TICK_NS);
}

// `arguments` begins with KINDS.
static void run_machine(struct program *program, char **arguments)
{
    struct machine machine = {.reset = reset, .handle_exit = handle_exit, .context = program};
    machine_open(&machine, arguments + 1);
    struct kvm_enable_cap keep_hlt = {KVM_CAP_X86_DISABLE_EXITS,
                                      .args = {KVM_X86_DISABLE_EXITS_HLT}};
    if (setting("GUEST_KEEPS_HLT"))
        KVM(machine.vm, KVM_ENABLE_CAP, &keep_hlt);
    if (program->apic)
        KVM(machine.vm, KVM_CREATE_IRQCHIP, 0);
    program->ram = machine_add_memory(&machine, RAM_BYTES);
    assemble(program->ram, arguments[0]);
    machine_run(&machine);
    for (unsigned id = 0; setting("GUEST_AGAIN") && id < machine.vcpu_count; id++) {
        munmap(machine.vcpus[id].run, KVM(machine.kvm, KVM_GET_VCPU_MMAP_SIZE, 0));
        close(machine.vcpus[id].fd);
    }
    if (setting("GUEST_AGAIN"))
        close(machine.vm);
}

int main(int argc, char **argv)
{
    if (argc < 3 || strlen(argv[1]) > MAX_KINDS)
        errx(2, "usage: guest KINDS LOOPS [VCPUS] [ignored arguments]");
    const char *kinds = argv[1];
    struct program program = {
        .apic = strpbrk(kinds, "HFDI"),
        .nested = strchr(kinds, 'n'),
        .halt_ticks = halt_ticks(),
    };
    if (program.apic && strpbrk(kinds, "hn"))
        errx(2, "kinds h and n do not go with the in-kernel APIC of H, F, D and I");

    for (uint32_t round = 0; round <= setting("GUEST_AGAIN"); round++)
        run_machine(&program, argv + 1);
    return 0;
}
