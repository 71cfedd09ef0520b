/* The parts of a vCPU's wall time. The kernel side includes this file too. */
#pragma once

enum state {
    /* On a CPU. */
    STATE_GUEST,  /* from an entry to the next exit */
    STATE_KERNEL, /* handling an exit other than a halt, in the kernel */
    STATE_VMM,    /* the same, from kvm_userspace_exit to the next entry */
    STATE_POLL,   /* during a halt: polling, going to sleep and waking up */
    /* Off it. */
    STATE_IDLE,    /* asleep during a halt */
    STATE_BLOCKED, /* asleep during any other exit */
    STATE_WAIT,    /* runnable */
    STATE_COUNT
};
