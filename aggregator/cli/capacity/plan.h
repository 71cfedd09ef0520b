/* A capacity plan, from its questions to its output. */
#pragma once

#include "aggregator/cli/capacity/place.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/query_options.h"
#include "aggregator/query/query.h"

/* usage.c. What the guests with the same labels have and use, and how fast that grows. NaN is not
 * known. */
enum usage_figure {
    USAGE_GUESTS,
    USAGE_VCPUS,
    USAGE_CORES,
    USAGE_ALLOCATED,
    USAGE_RESIDENT,
    USAGE_COUNT
};

extern const struct usage_kind {
    const char *name;
    char *metric; /* the query's column */
    enum unit unit;
} usage_kinds[USAGE_COUNT];

struct usage {
    const Wire__Row *row;       /* borrowed; it has the labels */
    char *name;                 /* its owner frees it */
    double now[USAGE_COUNT];    /* cores are the mean of the last week */
    double growth[USAGE_COUNT]; /* in a month */
};

/* The row has a history for each figure, in the answer's steps. `group` has the guests' hosts, and
 * tells a step without guests from one without data. */
struct usage usage_of_history(const char *name, const Wire__Row *row, struct terms steps,
                              const struct place *group, const struct terms *terms);
/* A guest of the inventory. */
void usage_add_guest(struct usage *usage, const Wire__Row *guest);

/* what_if.c. Changes that an operator tries out. Each applies to every group, but for the retired
 * hosts. */

/* It starts as zeros. */
struct what_if {
    struct fit_size host_size; /* of new hosts; zeros for each group's most common */
    uint32_t added_hosts;
    char **retired; /* a growable array, which the command frees */
    struct added_guests {
        uint32_t count;
        struct fit_size size;
    } added_guests;
    struct growth {
        const char *typed; /* NULL leaves the forecast as it is */
        double daily_factor;
    } growth;
};

option_parser what_if_parse_count;  /* uint32_t */
option_parser what_if_parse_size;   /* struct fit_size, from 64:512G */
option_parser what_if_parse_guests; /* struct added_guests, from 20x4:16G */
option_parser what_if_parse_growth; /* struct growth, from 3%/month */

/* Fails on a retired host that no group has. `groups` is a growable array. */
bool what_if_check(const struct what_if *what_if, const struct place *groups, struct error *error);
/* Chooses the group's new host, and changes its machines, demand and forecasts. */
void what_if_apply(const struct what_if *what_if, struct place *group);

/* A guest with far more vCPUs than it uses. */
enum { OVERSIZED_FEWEST_VCPUS = 4 };
#define OVERSIZED_MEAN 0.1
#define OVERSIZED_WORST_SECOND 0.5

struct oversized {
    const Wire__Row *row;
    double vcpus;
    double mean_cores; /* running, handling exits or waiting for a CPU */
};

struct capacity_plan {
    struct query_options options;
    struct terms terms;
    /* A growable array. The survey leaves only those of hosts in the options' selection. */
    char **by;
    struct what_if what_if;
    int last_day; /* of the purchase plan; zero for none */
    uint64_t lead_time_ns;

    /* Growable arrays. The others borrow from the answers, of which the first gives the window. */
    Wire__Answer **answers;
    struct place *groups;
    struct place *hosts;
    struct oversized *oversized;
    char **host_labels;
    struct usage *usages;
    struct inventory inventory;
    struct span guests_window;
    Wire__Table gaps; /* of all hosts, with no rows */
    const char *origin;
};

static inline bool plan_is_by_guests(const struct capacity_plan *plan)
{
    return plan->options.selection.n_by < arrlenu(plan->by);
}

/* Negative if that day has passed. */
static inline int plan_order_day(const struct capacity_plan *plan, const struct order *order)
{
    return order->days[EDGE_HIGH] - (int)((plan->lead_time_ns + NS_PER_DAY - 1) / NS_PER_DAY);
}

/* survey.c. Asks the source, and fills in the terms' steps and all from the answers on. */
bool plan_survey(struct capacity_plan *plan, struct error *error);
/* What the row has for one word of --by, or NULL. */
const char *plan_label_value(const Wire__Row *row, const char *by);

/* tables.c. The check needs only the options. */
bool plan_check_columns(const struct capacity_plan *plan, struct error *error);
/* Gets each table for people that has rows. The sheet's context is the plan. */
typedef void section_printer(const char *title, struct sheet *sheet, const char *note);
void tables_print_demand(const struct capacity_plan *plan, section_printer *print);
void tables_print_hosts(const struct capacity_plan *plan, section_printer *print);

/* Each prints the plan: text.c, page.c and tables.c. */
void plan_print_text(const struct capacity_plan *plan);
void plan_print_page(const struct capacity_plan *plan);
void plan_print_json(const struct capacity_plan *plan);
void plan_print_csv(const struct capacity_plan *plan);
