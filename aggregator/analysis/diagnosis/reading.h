/* What one rule measures of one subject, in a step or in the whole window. */
#pragma once

#include "aggregator/analysis/diagnosis/thresholds.h"

/* Seconds a second. A smaller cost is not worth a warning, on a guest or on one of its vCPUs. */
#define NOTABLE_COST 0.05
/* The part of one vCPU's time from which a harm needs less time to count. */
#define HEAVY_PART 0.5
/* A smaller part of a guest's loss may go without a finding of its own. */
#define NOTABLE_PART 0.1
#define ROUNDING 1e-6

/* Readings add up. One without seconds is not known. */
struct reading {
    double seconds;
    double amount; /* divided by `extent`, it is the figure that the rule's level is of */
    double extent;
    double cost_seconds;     /* NaN if it is not known */
    bool cost_is_cpu;        /* and not time that the guest lost */
    double ordinary_seconds; /* the part of the cost that does not count against the guest */
    double wanted_seconds;   /* the time that its vCPUs wanted to run */

    /* The vCPU that has the most of it. */
    int worst_vcpu; /* negative if it is not known which */
    double worst_amount;
    double worst_cost_seconds;
    double worst_wanted_seconds;
};

/* The worst vCPU, as parts of a reading's amount and of its seconds. */
struct worst_vcpu {
    int number;
    double part;
    double wanted_part; /* zero if the ledger is to tell */
};

struct taken_key {
    const struct key *key;
    const struct signal *signal;
};

/* A rule, pointed at a subject. It borrows the accounts and its rivals. */
struct meter {
    const struct rule *rule;
    const struct accounts *accounts;
    const struct meter *rivals; /* those that have taken their part of the harm before it */
    size_t rival_count;
    struct taken_key *keys; /* a growable array */
    double baseline;        /* for a rule that has one */
    struct worst_vcpu worst;
    enum harm harm; /* that of its rule, except in a total */
    bool is_total;
    bool is_raised; /* by the user, so a total leaves its part out */
};

struct meter meter_new(const struct rule *rule, const struct accounts *accounts,
                       const struct meter *rivals, size_t rival_count);
void meter_clear(struct meter *meter);
/* All that the guest lost, whatever the cause, by the threshold of `steal`. It has the rivals of
 * `last`, and needs no clearing. */
struct meter meter_of_total_loss(const struct meter *last, const struct thresholds *thresholds);
/* Whether it measures what the rules leave of a loss, and is judged by the total too. */
bool meter_goes_with_total(const struct meter *meter, const struct thresholds *thresholds);

struct reading meter_read(const struct meter *meter, int step);
/* One key's part of a reading's amount, and of its cost. */
double meter_amount_of(const struct meter *meter, const struct key *key, int step);
double meter_cost_of(const struct meter *meter, const struct key *key, int step);
/* Without a test, it does. */
bool meter_passes(const struct meter *meter, step_test *test, const struct reading *reading,
                  int step);
/* Whether the step is known, reaches the threshold at a real cost, and meets the rule's other
 * conditions. */
bool meter_fires(const struct meter *meter, const struct reading *reading, int step,
                 const struct thresholds *thresholds);
/* In a screening: whether it could fire in steps that make up this part of the window. */
bool meter_may_fire(const struct meter *meter, const struct thresholds *thresholds, double part);

void reading_add(struct reading *sum, struct reading added);
