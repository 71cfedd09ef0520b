/* A host, or a group of hosts: its size, its load and its outlook. NaN is not known. */
#pragma once

#include "aggregator/analysis/forecast.h"
#include "aggregator/analysis/levels.h"
#include "aggregator/cli/capacity/figure.h"
#include "aggregator/cli/capacity/inventory.h"
#include "common/base/clock.h"

#define WEEK_NS (7 * NS_PER_DAY)

enum { DAYS_A_MONTH = 30 };

#define OVERLOADED_WAIT 0.05
#define NEARLY_IDLE_CPU 0.1

/* What all places share. */
struct terms {
    int64_t first_step_ns;
    int64_t step_ns;
    size_t step_count;
    double thresholds[HARDWARE_COUNT];
    struct fit_ratios ratios;
};

enum condition {
    CONDITION_OVERLOADED,
    CONDITION_OVERALLOCATED,
    CONDITION_SILENT,
    CONDITION_IDLE,
    CONDITION_UNKNOWN,
    CONDITION_NORMAL,
    CONDITION_GONE, /* it has left the group, or has been silent for a day */
};
extern const char *const condition_names[];

enum loss { LOSS_NONE, LOSS_LARGEST, LOSS_COUNT }; /* of hosts */

struct outlook {
    double headroom;
    /* The rest is of groups alone. */
    enum { OUTLOOK_UNKNOWN, OUTLOOK_TOO_LITTLE, OUTLOOK_REACHED, OUTLOOK_FORECAST } state;
    int days[EDGE_COUNT]; /* until that edge of the forecast reaches the limit, or -1 */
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
    double size[HARDWARE_COUNT]; /* threads and bytes */
    double largest[HARDWARE_COUNT];

    struct levels levels[FIGURE_COUNT];
    double recent[FIGURE_COUNT];       /* the p95 of the last week */
    double worst_second[FIGURE_COUNT]; /* of a host */
    double demand[RESOURCE_COUNT];     /* the recent use, and the latest allocation */
    struct outlook outlooks[RESOURCE_COUNT][LOSS_COUNT];

    /* The rest is of groups alone. */
    struct step_sums *sums;               /* for each step */
    const double *series[RESOURCE_COUNT]; /* likewise, inside those */
    struct forecast *forecasts[RESOURCE_COUNT];
    struct machine *machines;     /* a growable array of the hosts that are not gone */
    struct sized_guest *homeless; /* likewise, of guests that a what-if leaves without a host */
    bool is_fit_known;
    struct failover failover;
    struct machine new_host;   /* an empty one of the kind that it would get */
    struct purchase *purchase; /* NULL unless a plan was asked for */
};

/* A host's row, whose load is not needed once it has been added. */
struct member {
    const Wire__Row *row;
    size_t first_step;   /* where the terms' steps begin in its load */
    size_t silent_steps; /* at the start, for which it is known to have been silent */
    bool is_gone;
    struct machine machine;
};

void place_add_host(struct place *group, struct place *host, const struct member *member,
                    const struct terms *terms);
/* After its last host.  */
void place_finish_group(struct place *group, const struct terms *terms);
/* Sets a group's size from its machines. */
void place_measure_group(struct place *group);
/* Sets the headroom and the condition from the size and the demand. */
void place_judge(struct place *place, const struct terms *terms);
void place_clear(struct place *place);

/* The part of a size that the resource is about. */
double size_in(struct fit_size size, enum resource resource);
/* The most that may be used or allocated: of each unit of hardware, and of the place. */
double terms_limit(const struct terms *terms, enum resource resource);
double place_limit(const struct place *place, enum resource resource, enum loss loss,
                   const struct terms *terms);
/* The time that a forecast's day stands for. */
int64_t terms_day_ns(const struct terms *terms, int day);

/* outlook.c. When a group reaches each of its limits, and which it reaches first. */

/* Makes the forecasts of a finished group. */
void outlook_forecast(struct place *group, const struct terms *terms);
/* Holds the demand and the forecasts against the limits, and tries each host's failure. */
void outlook_judge(struct place *group, const struct terms *terms);

struct limit {
    enum { LIMIT_NONE, LIMIT_RESOURCE, LIMIT_GUEST_FIT } kind;
    enum resource resource;
    enum loss loss;
};

/* Of the limits that are reached, the gravest. Otherwise the one that is likely to be reached
 * first, or else the first that may be. A group of one host has no margin for losing it. */
struct limit outlook_first_limit(const struct place *group);
/* The same of CPU and memory in use, with every host up. */
struct limit outlook_first_used_up(const struct place *group);
/* NULL unless the limit is a resource's. */
const struct outlook *outlook_of(const struct place *group, struct limit limit);
/* For scripts. NULL for none. */
const char *limit_name(struct limit limit);

enum answer { ANSWER_UNKNOWN, ANSWER_NO, ANSWER_YES };
enum answer outlook_can_lose_host(const struct place *group);

/* purchase.c. How many new hosts a group needs, and from when, to hold every limit with one host
 * lost. */

/* The hosts that may be needed within a month of each other. */
struct order {
    double hosts;
    int days[EDGE_COUNT]; /* until that edge of the forecast needs the first of them, or -1 */
    struct limit limit;   /* that calls for the first */
};

struct purchase {
    enum { PURCHASE_UNKNOWN, PURCHASE_HOST_TOO_SMALL, PURCHASE_PLANNED } state;
    int last_day; /* the one that was asked for, unless a forecast ends before it */
    double hosts[EDGE_COUNT];
    struct order *orders; /* a growable array, in order of time */
};

/* The group has been judged. A limit that is not known is left out. */
struct purchase *purchase_plan(const struct place *group, const struct terms *terms, int last_day);

/* page_chart.c. A group's use of one resource, past and forecast, as SVG. It holds no untrusted
 * text. */

/* Prints nothing if the use or the size is not known. */
void page_chart_print(const struct terms *terms, const struct place *group, enum resource resource);
