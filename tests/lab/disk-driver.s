# The firmware of a QEMU guest that only drives a legacy virtio disk in PCI slot 4, with MSI-X.
#
# It writes one byte to the debug console and ticks until an NMI comes. Then it makes READS reads,
# WRITES writes and FLUSHES flushes, DEPTH at a time, and writes the 8 bytes of the TSC's advance.
# DEPTH is a power of two up to 64. Each request moves 4 KiB, STRIDE sectors after the one before
# it in its batch.
#
# With CANCELS the device is virtio-scsi. It writes a sector, begins a flush, and resets the device.
ROM = 0xf0000
PORTS = 0xc000
MSIX_TABLE = 0xfeb00000
DESCRIPTORS = 0x10000
AVAILABLE = 0x11000
USED = 0x12000
HEADERS = 0x13000
STATUS = 0x14000
BUFFERS = 0x100000
QUEUE = 2*CANCELS
QUEUE_SIZE = 256
NEXT = 1
DEVICE_WRITES = 2

.macro send port, value, register=%eax
    mov $\port, %dx
    mov $\value, %eax
    out \register, %dx
.endm
.macro configure offset, value
    send 0xcf8, 0x80002000+\offset
    send 0xcfc, \value
.endm
.macro apic register, value
    mov $0x800+\register, %ecx
    mov $\value, %eax
    xor %edx, %edx
    wrmsr
.endm
.macro gate handler
    .word \handler-start, 8, 0x8e00, ROM>>16
.endm

.macro requests type, count, data_flags
    xor %ecx, %ecx
1:  mov %ecx, %ebx                          # each has four descriptors, of which it uses three
    shl $6, %ebx
    add $DESCRIPTORS, %ebx
    mov %ecx, %eax
    shl $4, %eax
    movl $\type, HEADERS(%eax)
    imul $STRIDE, %ecx, %edx
    add $1024, %edx
    mov %edx, HEADERS+8(%eax)               # its sector
    add $HEADERS, %eax
    mov %eax, (%ebx)
    movl $16, 8(%ebx)
    movw $NEXT, 12(%ebx)
    lea 1+(\type/4)(,%ecx,4), %eax          # a flush has no data
    mov %ax, 14(%ebx)
    mov %ecx, %eax
    shl $12, %eax
    add $BUFFERS, %eax
    mov %eax, 16(%ebx)
    movl $4096, 24(%ebx)
    movw $NEXT|\data_flags, 28(%ebx)
    lea 2(,%ecx,4), %eax
    mov %ax, 30(%ebx)
    movl $STATUS, 32(%ebx)
    movl $1, 40(%ebx)
    movw $DEVICE_WRITES, 44(%ebx)
    inc %ecx
    cmp $DEPTH, %ecx
    jb 1b
    mov $\count/DEPTH, %edi
    call batches
.endm

.macro cancelled_flush
    movl $HEADERS, DESCRIPTORS
    movl $51, DESCRIPTORS+8
    movl $1<<16|NEXT, DESCRIPTORS+12
    movl $BUFFERS, DESCRIPTORS+16
    movl $512, DESCRIPTORS+24
    movl $2<<16|NEXT, DESCRIPTORS+28
    movl $STATUS, DESCRIPTORS+32
    movl $108, DESCRIPTORS+40
    movl $DEVICE_WRITES, DESCRIPTORS+44
    movb $1, HEADERS                        # the first target
    mov $1, %edi                            # TEST UNIT READY takes the news of the power-on
    call batches
    movb $0x2a, HEADERS+19                  # WRITE
    movb $1, HEADERS+19+8
    mov $1, %edi
    call batches
    movb $0x35, HEADERS+19                  # SYNCHRONIZE CACHE
    incw AVAILABLE+2
    send PORTS+16, QUEUE, %ax
    send PORTS+18, 0, %al
.endm

.code16
start:
    cli
    lgdtl %cs:segments_pointer-start
    lidtl %cs:gates_pointer-start
    mov $0x11, %eax
    mov %eax, %cr0
    ljmpl $8, $ROM+protected-start
.code32
protected:
    mov $16, %eax
    mov %eax, %ds
    mov %eax, %ss
    mov $0x7000, %esp
    send 0x21, 0xff, %al                    # masks the PIC
    mov $0x1b, %ecx                         # x2APIC
    rdmsr
    or $0xc00, %eax
    wrmsr
    apic 0x0f, 0x1ff
    apic 0x36, 0x400                        # LINT1 is the NMI

    configure 0x10, PORTS
    configure 0x14, MSIX_TABLE
    configure 0x04, 7
    configure 0x40, 0x80000000              # turns MSI-X on
    movl $0xfee00000, MSIX_TABLE
    movl $32, MSIX_TABLE+8
    movl $0, MSIX_TABLE+12
    send PORTS+18, 3, %al                   # the status
    send PORTS+4, 1<<9                      # it knows of flushes
    send PORTS+14, QUEUE, %ax
    send PORTS+8, DESCRIPTORS>>12
    send PORTS+22, 0, %ax                   # the queue's vector
    send PORTS+18, 7, %al
    xor %ecx, %ecx
1:  lea (,%ecx,4), %eax
    and $4*DEPTH-1, %eax
    mov %ax, AVAILABLE+4(,%ecx,2)
    inc %ecx
    cmp $QUEUE_SIZE, %ecx
    jb 1b

    apic 0x32, 0x20000+32                   # ten ticks a second
    apic 0x38, 50000000
    send 0xe9, '\n', %al
1:  call sleep
    jmp 1b

run:
    apic 0x38, 0
    apic 0x0b, 0                            # the NMI may have come in a tick's handler
    rdtsc
    mov %eax, %esi
    mov %edx, %ebp
.if CANCELS
    cancelled_flush
.endif
    requests 0, READS, DEVICE_WRITES
    requests 1, WRITES, 0
    requests 4, FLUSHES, 0
    rdtsc
    sub %esi, %eax
    sbb %ebp, %edx
    mov $8, %ecx
1:  out %al, $0xe9
    shrd $8, %edx, %eax
    shr $8, %edx
    loop 1b
1:  hlt
    jmp 1b

batches:
    sub $1, %edi
    jb 2f
    addw $DEPTH, AVAILABLE+2
    send PORTS+16, QUEUE, %ax
1:  call sleep
    mov USED+2, %ax
    cmp AVAILABLE+2, %ax
    jne 1b
    jmp batches
2:  ret

# Returns after an interrupt, with interrupts off.
sleep:
    sti
    hlt
    jmp sleep
interrupt:
    add $12, %esp
    apic 0x0b, 0
    ret

.balign 8
segments:
    .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
gates:
    .skip 2*8
    gate run
    .skip 29*8
    gate interrupt
segments_pointer:
    .word gates-segments-1
    .long ROM+segments-start
gates_pointer:
    .word segments_pointer-gates-1
    .long ROM+gates-start

.org 0xfff0
.code16
    ljmp $ROM>>4, $0
.org 0x10000
