/* Counts by guest and field. A field is a tracepoint, a child such as kvm_exit(HLT), or one of
 * KVM's statistics. */
#pragma once

#include "common/base/error.h"
#include "common/base/intern_table.h"
#include "proto/answer.pb-c.h"
#include "proto/query.pb-c.h"

/* statistics.c. KVM's own statistics, which kvm_stat reads with -d. debugfs has a folder for each
 * VM, with a file for each statistic. They go with their VM, so what it did since the last reading
 * is then lost. */
struct vm_statistics {
    uint64_t inode; /* of its folder; unlike the name, it is not used again */
    uint32_t pid;
    uint64_t *values;  /* by field */
    uint64_t *changes; /* since the reading before; a fall wraps around */
};

struct statistics {
    struct intern_table fields;
    bool *is_gauge; /* by field: it is a level, such as pages_2m, and no count of events */
    struct vm_statistics *vms;
    uint64_t read_ns;     /* by the monotonic clock */
    uint64_t duration_ns; /* of the changes */
};

/* Takes the first reading. */
struct statistics *statistics_open(struct error *error);
void statistics_close(struct statistics *statistics);
void statistics_read(struct statistics *statistics);

/* Takes NULL too. */
bool statistics_has(const struct statistics *statistics, const char *field);

/* counts.c */
struct guest_counts {
    uint64_t incarnation;
    uint32_t pid;
    char *name;         /* untrusted; NULL for the events that belong to no guest */
    uint64_t *by_field; /* a growable array, which may end early */
};

/* Starts as zeros. */
struct counts {
    struct intern_table fields; /* those that kvm_stat lists, then any others that were seen */
    uint32_t listed_fields;
    struct guest_counts *guests;
    bool lacks_statistics; /* a chosen guest has ended, and taken its last ones with it */
};

/* What is counted: -t and -d. */
struct providers {
    bool tracepoints;
    struct statistics *statistics; /* NULL unless they are */
};

/* Which guests to look at. All zeros is the whole host. */
struct guest_choice {
    uint32_t pid;
    const char *name;
};

/* The tables of a question whose answer can be added. The first alone describes the hosts. */
enum { TABLE_OF_HOSTS, TABLE_OF_TRACEPOINTS, TABLE_OF_GUESTS, TABLE_OF_COUNTS, COUNTS_TABLES };
extern const Wire__Selection *const counts_tables[COUNTS_TABLES];

/* Gauges fall, and so does a count that someone resets. */
enum falls { FALLS_WRAP_AROUND, FALLS_LEFT_OUT };

/* Guests that the answer lacks have ended. Unless `choice` names them, their counts stay as
 * the host's, so memory does not grow as guests come and go. */
void counts_add(struct counts *counts, const Wire__Answer *answer, struct providers providers,
                struct guest_choice choice);
/* After that, adds the latest changes of the statistics, times `scale`. */
void counts_add_statistics(struct counts *counts, const struct statistics *statistics,
                           struct guest_choice choice, enum falls falls, double scale);
void counts_clear(struct counts *counts);

uint64_t counts_of_guest(const struct counts *counts, const struct guest_counts *guest,
                         const char *field);
uint64_t counts_sum(const struct counts *counts, struct guest_choice choice, const char *field);
/* Whether a child may be short, because a chosen guest had more reasons than there is room for. */
bool counts_overflowed(const struct counts *counts, struct guest_choice choice, const char *field);

bool guest_is_chosen(const struct guest_counts *guest, struct guest_choice choice);
/* Fails unless the choice is the whole host or exactly one of the guests. */
bool counts_check_choice(const struct counts *counts, struct guest_choice choice,
                         struct error *error);

/* Per second, rounded. */
uint64_t rate_of(uint64_t count, int64_t duration_ns);

/* reasons.c. kvm_stat's names for the parts of kvm_exit and kvm_userspace_exit. It has a fixed list
 * for each vendor, and scripts count on the columns that follow from it. */

/* Adds every "PARENT(REASON)" that kvm_stat lists on a host of this vendor, if it splits PARENT. */
void reasons_list(const char *vendor, const char *parent, struct intern_table *fields);

/* Respells a child row's key, such as "kvm_exit(io)", as "kvm_exit(IOIO)". A reason that kvm_stat
 * lacks only goes into upper case. The caller frees the result. */
char *reasons_respell(const char *vendor, const char *parent, const char *key);

/* fields.c. The choice of fields by a regular expression, which must match at the start of a name.
 */
struct field_filter;

/* An empty pattern lets everything through. A bad one is a wrong call. */
struct field_filter *field_filter_new(const char *pattern, struct error *error);
void field_filter_free(struct field_filter *filter);
const char *field_filter_pattern(const struct field_filter *filter);

/* Of the first `limit` fields, those that match and their parents, in alphabetical order. The
 * caller frees the growable array, which borrows the names. */
const char **fields_choose(const struct counts *counts, uint32_t limit,
                           const struct field_filter *filter);
/* The fields of batch and log output. Fails if there are none. */
const char **fields_to_print(const struct counts *counts, const struct field_filter *filter,
                             struct error *error);

bool field_is_child(const char *field);
