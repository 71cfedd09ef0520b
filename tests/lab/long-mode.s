# Stands in for the kernel's decompressor on Bochs: enters long mode and jumps to ENTRY.
# It leaves %esi, the address of the boot parameters, alone.
    lgdt gdtr
    mov $0x20, %eax             # CR4.PAE
    mov %eax, %cr4
    mov $pml4, %eax
    mov %eax, %cr3
    mov $0xc0000080, %ecx       # EFER.LME
    rdmsr
    bts $8, %eax
    wrmsr
    mov $0x80050033, %eax       # CR0.PG
    mov %eax, %cr0
    ljmp $0x10, $ENTRY

gdtr:
    .word 31
    .long gdt
gdt:
    .quad 0, 0, 0x00af9a000000ffff, 0x00cf92000000ffff

# Page tables that map the first GiB one to one.
    .balign 4096, 0
pml4:
    .long pdpt + 3
    .balign 4096, 0
pdpt:
    .long pd + 3
    .balign 4096, 0
pd:
    .rept 512
    .quad (. - pd) / 8 * 0x200000 + 0x83
    .endr
