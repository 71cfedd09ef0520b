/* Chooses guests to move within one migration domain. It does no I/O.
 *
 * To rebalance, it takes the hosts with sustained overload in turn, worst first, and makes the best
 * move off each until no host has one left. So it finds nothing in the placement that it ends with.
 * To drain, it gives each guest, largest first, the host that it overloads least. If one is left
 * over, it tries the tightest packing instead. docs/reference/rebalance.md gives the rules.
 *
 * A host's exact load is slow to read once guests have come or gone, and a drain uses few hosts.
 * So it takes estimates too. Where its plan would use one, it makes no move and gives a shortlist
 * of hosts, which the caller reads before it asks again. */
#pragma once

#include "aggregator/analysis/fit.h"
#include "aggregator/analysis/placement/replay.h"

struct placement_rules {
    struct fit_ratios ratios;
    double steal;  /* the share of demand from which steal is overload */
    double memory; /* the share of a host's memory that may be in use after a move */
};

#define PLACEMENT_DEFAULT_RULES ((struct placement_rules){FIT_DEFAULT_RATIOS, 0.05, 0.9})

/* Why a guest stays where it is. */
enum obstacle {
    OBSTACLE_NONE,
    /* The caller finds these. A drain overrides the first three. */
    OBSTACLE_MOVED_LATELY,
    OBSTACLE_NEW,
    OBSTACLE_CONFINED,
    OBSTACLE_KEPT,
    OBSTACLE_PASSTHROUGH,
    OBSTACLE_PINNED,
    OBSTACLE_UNKNOWN,
    /* A host's refusals, in the order in which they are checked. */
    OBSTACLE_NO_HOST,
    OBSTACLE_CPU_MODEL,
    OBSTACLE_APART,
    OBSTACLE_ALLOCATION,
    OBSTACLE_MEMORY_USE,
    OBSTACLE_OVERLOAD,
    OBSTACLE_SMALL_GAIN,
    OBSTACLE_COUNT
};

/* Each series has a value for each step, in cores. All pointers are borrowed. */
struct placement_host {
    struct fit_size size;
    double used_bytes; /* moves change it */
    const char *vendor;
    const char *cpu_model;
    bool is_drained;
    bool is_closed;       /* it neither takes nor gives guests */
    const double *demand; /* as measured; NaN is a gap */
    const double *steal;
    double *load;      /* its demand with the guests that it has now. Moves change it */
    bool is_estimated; /* that load */

    bool is_shortlisted; /* a result of a drain */
    /* Results: as measured, and with the guests that it has before and after the moves. */
    struct strain measured;
    struct strain before;
    struct strain after;
};

struct placement_guest {
    size_t host; /* a move changes it */
    struct fit_size size;
    double used_bytes;
    const char *cpu_model; /* NULL if it has its host's, or if that is not known */
    const double *demand;  /* without gaps; NULL if it is not known */
    double blame;          /* the share of its neighbours' steal in which it ran instead */
    size_t *apart;         /* a growable array of the guests whose hosts it must not join */
    enum obstacle hold;

    /* A result, if it is left on a host that is overloaded or drained. */
    enum obstacle obstacle;
};

struct placement {
    struct placement_rules rules;
    size_t step_count;
    bool has_read_shortlist; /* so an estimate wins only by less overload, not by a lower peak */
    struct placement_host *hosts; /* growable arrays */
    struct placement_guest *guests;
};

/* Before and after it, with all earlier moves made. */
struct move {
    size_t guest;
    struct move_end {
        size_t host;
        struct strain before;
        struct strain after;
    } from, to;
};

/* Turns a host's demand into an estimate of its load, where the guests that came and went change
 * its mean by `change`. */
void placement_estimate_load(double *demand, size_t step_count, double change);

/* Each returns a growable array of moves, in the order in which to make them. */
struct move *placement_rebalance(struct placement *placement);
struct move *placement_drain(struct placement *placement);
