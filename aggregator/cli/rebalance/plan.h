/* A plan of moves, from its questions to its output. Each series has a value for each step, in
 * cores or bytes, and NaN in a gap. Rows are borrowed from the answers. */
#pragma once

#include <math.h>

#include "aggregator/analysis/placement/placement.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/query_options.h"
#include "common/base/clock.h"

/* A guest's time on one host. */
struct stay {
    const Wire__Row *row;
    bool is_current; /* it lasts to the window's end */
    double *running; /* the two series are NULL unless they were needed */
    double *waiting;
    /* Its waits, the part of them that a quota caused, and its neighbours' waits for it. */
    double waited_ns;
    double throttled_ns;
    double caused_ns;
    const char *victim; /* the neighbour that waited longest for it, or NULL */
};

struct plan_host {
    const Wire__Row *row;
    uint32_t domain;
    bool is_drained;
    bool is_silent;    /* at the window's end */
    bool is_crowded;   /* by its own figures, before its guests are looked at */
    bool has_steal;    /* sustained, whatever the cause */
    bool needs_series; /* of its guests */
    bool has_series;
    bool is_estimated; /* its load, in a drain: guests came or went, and are not all read */
    double *demand;
    double *steal;
    double *measured_bytes;
    double *load;               /* these two are with the guests that it has now */
    double *used_bytes;         /* only its last two steps count */
    struct plan_host **origins; /* a growable array: where those guests ran before */
    struct stay *stays;         /* a growable array */

    struct placement_host planned;
    size_t moves_off;
    size_t guests_left;
};

/* One that runs at the window's end. */
struct plan_guest {
    const struct stay *stay;
    struct plan_host *host;
    double *demand; /* on whichever host it was; NULL if it was not needed or is not known */
    double blame;   /* the share of its host's waits in which it ran instead of a neighbour */
    enum obstacle hold;
    size_t *apart;          /* a growable array of indexes into the plan's guests */
    enum obstacle obstacle; /* a result */
};

struct plan_move {
    const struct plan_guest *guest;
    const struct plan_host *target;
    struct move move;
};

struct rebalance_plan {
    struct query_options options;
    struct placement_rules rules;
    /* The rest of the options, as growable arrays. */
    char **by;
    const char **drain;
    const char **keep;
    const char **apart;

    int64_t first_step_ns;
    int64_t step_ns;
    size_t step_count;
    bool has_read_shortlist;
    struct intern_table domains; /* their names */
    Wire__Answer *window;        /* one of the answers */
    Wire__Table gaps;            /* of all hosts, with no rows */
    const char *origin;

    /* Growable arrays. */
    Wire__Answer **answers;
    struct plan_host *hosts;
    struct plan_guest *guests;
    struct plan_move *moves;
};

static inline double stay_memory_bytes(const struct stay *stay)
{
    return stay->row->has_memory_bytes ? (double)stay->row->memory_bytes : NAN;
}

static inline double stay_used_bytes(const struct stay *stay)
{
    return stay->row->has_resident_bytes ? (double)stay->row->resident_bytes
                                         : stay_memory_bytes(stay);
}

/* survey.c. It calls the next two, of guests.c and domain.c. */
bool rebalance_survey(struct rebalance_plan *plan, struct error *error);
bool rebalance_follow_guests(struct rebalance_plan *plan, struct error *error);
void rebalance_choose_moves(struct rebalance_plan *plan);
/* guests.c. It forgets what those two have worked out. */
void rebalance_start_over(struct rebalance_plan *plan);

/* print.c. The check needs only the options. */
bool rebalance_check_columns(const struct rebalance_plan *plan, struct error *error);
void rebalance_print(const struct rebalance_plan *plan);
