/* What the kernel side and the agent share through memory maps.
 *
 * Each vCPU owns a slot. Only one CPU writes it at a time: the one that runs the vCPU's thread or,
 * while the thread is off a CPU, the one that holds its run queue. Counters only grow, and the
 * agent subtracts.
 *
 * A slot is a header, a table of cells, and the lines of their histograms. The header says what the
 * vCPU is doing now. A span, such as an exit, stays in the header while it is open and goes into
 * its key's cell when it closes. Cells and lines are claimed on first use. The agent retires one
 * that has been idle for an interval, which hides it from lookups, and frees it one interval later,
 * when no probe can still be writing it. */
#pragma once

#include <linux/types.h>

#include "common/model/state.h"

#define NO_VCPU 0xffffffffU

enum table {
    /* These have spans. */
    TABLE_EXIT,
    TABLE_MMIO,
    TABLE_IOPORT,
    TABLE_MSR,
    TABLE_USERSPACE,
    SPAN_COUNT,
    TABLE_WAIT = SPAN_COUNT,
    TABLE_COUNT
};

/* A cell's key. Zero marks a free cell. */
#define KEY_VALUE                                                                                  \
    ((1ULL << 52) - 1)            /* an exit code, an address, a port, an MSR or a process_key() */
#define KEY_FLAG (1ULL << 52)     /* an exit did MMIO; an access writes; KVM_RUN failed */
#define KEY_OVERFLOW (1ULL << 53) /* stands for the keys that found no cell */
#define KEY_TABLE_SHIFT 54        /* three bits: the table plus one */
#define KEY_RETIRED (1ULL << 63)
#define KEY_OF(table, value) (((table) + 1ULL) << KEY_TABLE_SHIFT | (value))
#define KEY_TABLE(key) (((key) >> KEY_TABLE_SHIFT & 7) - 1)

/* Culprits of a wait that are not a process. The idle task is pid 0. */
#define CULPRIT_THROTTLING KEY_FLAG

/* The first cells belong to the tables' overflow keys. Of the other cells, and of the lines, a
 * table may take those from its own first to the slot's last. So no sweep of ports can push out an
 * exit reason. Culprits stop short of the end, so that a crowd of them leaves accesses some room.
 */
enum {
    EXIT_CELLS_FIRST = TABLE_COUNT,
    WAIT_CELLS_FIRST = EXIT_CELLS_FIRST + 32,
    ACCESS_CELLS_FIRST = WAIT_CELLS_FIRST + 16,
    SLOT_CELLS = ACCESS_CELLS_FIRST + 32,
    WAIT_CELLS_END = SLOT_CELLS - 16,
    WAIT_LINES_FIRST = 48,
    ACCESS_LINES_FIRST = WAIT_LINES_FIRST + 24,
    SLOT_LINES = ACCESS_LINES_FIRST + 64,
    WAIT_LINES_END = SLOT_LINES - 32,
    SLOT_BYTES = 12288,
};

enum {
    LINE_BUCKETS = 8,
    /* A cell links to this many lines, which reach 8.6 s. Each longer span claims a new one. */
    CELL_LINKS = 16,
    /* The link to the slot's first line. The last is 255, so one test bounds a link. */
    FIRST_LINK = 256 - SLOT_LINES,
};

/* Whose line it is, and which of its histogram. Zero marks a free line. */
#define LINE_OWNER(cell, number) (((cell) + 1) << 5 | (number))
#define LINE_CELL(owner) (((owner) >> 5 & 0xff) - 1)
#define LINE_NUMBER(owner) ((owner)&31)
#define LINE_RETIRED 0x8000

enum { FIRST_EPOCH = 1 }; /* a new cell has none */

struct extremes {
    __u64 min_ns;
    __u64 max_ns;
};

struct sums {
    /* Of the completed spans. That of exits leaves out part_ns. */
    __u64 completed_ns;
    /* Of an exit: the time off a CPU. Of an access: the time of those that a later one cut short.
     * Of a wait: the time blamed on this culprit. */
    __u64 part_ns;
};

/* One cache line. Spans that completed are counted by the histogram alone. */
struct cell {
    __u64 key;
    __u32 untimed; /* spans that have no known length */
    __u32 epoch;   /* of the extremes, which cannot be subtracted */
    struct sums sums;
    struct extremes extremes;
    __u8 links[CELL_LINKS];
};

struct line {
    __u32 buckets[LINE_BUCKETS];
};

struct span {
    __u64 key; /* zero when closed */
    /* It also tells one span from the next. Without timing, it is the header's sequence. */
    __u64 since_ns;
};

/* Zero if the two are out of order, as they can be after events were skipped. */
static inline __attribute__((always_inline)) __u64 elapsed_ns(__u64 from_ns, __u64 until_ns)
{
    return until_ns >= from_ns ? until_ns - from_ns : 0;
}

enum { EVENTFUL = 1 << 8 };

/* A plain exit is one that the kernel handles with no access and no change of state. Of the header,
 * it touches only the first cache line, which ends with its span. */
struct slot_header {
    __u32
        sequence; /* its low byte is 1 while a probe writes the slot, and the rest counts writes */
    __u32 runner; /* the low half of `task`, once a raw exit or entry has found the slot */
    __u32 epoch;  /* the agent advances it before each reading */
    union {
        struct {
            __u8 state;    /* enum state */
            __u8 eventful; /* more than an exit has happened since the last entry */
        };
        __u16 course; /* STATE_KERNEL during a plain exit; see EVENTFUL */
    };
    __u64 seen_address;  /* the kernel's struct for the vCPU, as the last raw exit found it */
    __u64 seen_amd_code; /* where its exit code is, outside nested guests */
    __u64 since_ns;      /* when `state` began */
    __u64 plain_ns;      /* the time in plain exits, which ledger_ns leaves out */
    struct span spans[SPAN_COUNT];

    /* That of STATE_GUEST is not kept up. It is what the others leave of the slot's life. */
    __u64 ledger_ns[STATE_COUNT];
    __u64 off_cpu_ns; /* of the open exit, up to since_ns */

    __u64 thread; /* the pid in the high half and the thread id in the low, of the root namespace */
    __u32 owner;  /* the thread id; zero once ended */
    __u32 index;  /* its own */
    __u32 vcpu;
    __u8 resumes; /* the state that the thread takes up when it gets a CPU back */
    __u8 ended;
    __u64 msr_ns; /* of the last access to one */

    __u64 wait_since_ns;
    __u64 wait_culprit; /* of the longest stretch of this wait so far */
    __u64 wait_stretch_ns;
    __u64 throttled_clock_ns;
    __u32 wait_cpu;

    __u32 sibling; /* the vCPUs that one thread runs in turn form a ring */
    __u64 missed;  /* entries that the kernel did not deliver */
    __u64 claimed_ns;
    __u64 process_start_ns;
    __u64 process_execs;
    char process_name[16];
    __u64
        task; /* its address, or zero once ended; with its start, it tells if the thread is there */
    __u64 task_start_ns;
    __u8 idles_in_guest;
    __u32 apicv_inhibits; /* bits of `enum apicv_bit`, from the last boundary that could tell */
};

struct slot {
    struct slot_header header;
    struct cell cells[SLOT_CELLS] __attribute__((aligned(64)));
    struct line lines[SLOT_LINES];
    /* By cell: its extremes in the epoch just before its own, or zeros. */
    struct extremes former[SLOT_CELLS];
    __u32 unbucketed[SLOT_CELLS]; /* by cell: completed spans that found no line */
    __u16 line_owners[SLOT_LINES];
} __attribute__((aligned(512)));

_Static_assert(__builtin_offsetof(struct slot_header, spans[TABLE_EXIT + 1]) == 64,
               "a plain exit touches one cache line of the header");
_Static_assert(sizeof(struct cell) == 64, "a cell is a cache line");
_Static_assert(sizeof(struct slot) == SLOT_BYTES, "a vCPU takes 12 KiB");

struct process_name {
    __u64 words[2];
};

/* Sent when a process first runs a vCPU, so that even the briefest guest has a name. */
struct announcement {
    __u64 process_start_ns;
    __u64 process_execs;
    __u32 pid;
    __u32 size; /* of the whole command line, which may be more than was copied */
    char command_line[4096];
};

/* What the classic programs read from their tracepoints' records. */
enum record_field {
    FIELD_EXIT_REASON,
    FIELD_EXIT_VCPU,
    FIELD_ENTRY_VCPU,
    FIELD_MMIO_TYPE,
    FIELD_MMIO_ADDRESS,
    FIELD_FAST_MMIO_ADDRESS,
    FIELD_PIO_WRITES,
    FIELD_PIO_PORT,
    FIELD_MSR_WRITES,
    FIELD_MSR_NUMBER,
    FIELD_USERSPACE_REASON,
    FIELD_USERSPACE_RESULT,
    FIELD_VMGEXIT_REASON,
    FIELD_HVC_FUNCTION,
    FIELD_EXEC_THREAD,
    FIELD_COUNT
};

/* Lengths from 128 ns to 131 us find their bucket in a table, in steps of 32 ns. */
enum { QUICK_SHIFT = 5, QUICK_FIRST = 4, QUICK_STEPS = 4092 };

/* Constant once loaded, so the verifier drops the paths that are off. */
struct kernel_settings {
    __u8 timing;
    __u8 io;
    __u8 sched;
    __u8 is_intel;
    __u8 exit_states[256];           /* by exit code: the state in which it is handled */
    __u8 quick_buckets[QUICK_STEPS]; /* four times the bucket, which is its offset in bytes */
    __u32 offsets[FIELD_COUNT];
};
