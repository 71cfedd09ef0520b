/* A host, or a group of hosts: its size, its load and its outlook. NaN is not known. */
#pragma once

#include "aggregator/analysis/forecast.h"
#include "aggregator/analysis/levels.h"
#include "aggregator/cli/capacity/figure.h"
#include "common/base/clock.h"

#define HOUR_NS (3600 * NS_PER_SECOND)
#define DAY_NS (24 * HOUR_NS)
#define WEEK_NS (7 * DAY_NS)

#define OVERLOADED_WAIT 0.05
#define NEARLY_IDLE_CPU 0.1

/* What all places share. */
struct terms {
    int64_t first_step_ns;
    int64_t step_ns;
    size_t step_count;
    double thresholds[RESOURCE_COUNT];
};

enum condition {
    CONDITION_OVERLOADED,
    CONDITION_SILENT,
    CONDITION_IDLE,
    CONDITION_UNKNOWN,
    CONDITION_NORMAL,
    CONDITION_GONE, /* it has left the group, or has been silent for a day */
};
extern const char *const condition_names[];

struct outlook {
    double headroom;
    double headroom_without_largest;
    /* The rest is of groups alone. */
    enum { OUTLOOK_UNKNOWN, OUTLOOK_TOO_LITTLE, OUTLOOK_REACHED, OUTLOOK_FORECAST } state;
    struct forecast *forecast;
    int days[EDGE_COUNT]; /* until that edge of the forecast reaches the threshold, or -1 */
};

struct place {
    const Wire__Row *row; /* borrowed: the host's, or that of the group's first host */
    char *group;
    const char *origin;
    enum condition condition;
    double coverage; /* of a group, the part of its steps that are known */

    /* Without the hosts that are gone. */
    unsigned hosts;
    double cores;
    double size[RESOURCE_COUNT]; /* threads and bytes */
    double largest[RESOURCE_COUNT];

    struct levels levels[FIGURE_COUNT];
    double recent[FIGURE_COUNT];       /* the p95 of the last week */
    double worst_second[FIGURE_COUNT]; /* of a host */
    struct outlook outlooks[RESOURCE_COUNT];

    /* A group's, for each step. */
    struct step_sums *sums;
    double *used[RESOURCE_COUNT];
};

/* A host's row, whose load is not needed once it has been added. */
struct member {
    const Wire__Row *row;
    size_t first_step;   /* where the terms' steps begin in its load */
    size_t silent_steps; /* at the start, for which it is known to have been silent */
    bool is_gone;
};

void place_add_host(struct place *group, struct place *host, const struct member *member,
                    const struct terms *terms);
/* After its last host. */
void place_finish_group(struct place *group, const struct terms *terms);
void place_clear(struct place *place);

/* The resource that is likely to reach its threshold first, or else the first that may.
 * RESOURCE_COUNT if neither is foreseen to. */
enum resource place_first_to_run_out(const struct place *group);
/* The time that a forecast's day stands for. */
int64_t terms_day_ns(const struct terms *terms, int day);
