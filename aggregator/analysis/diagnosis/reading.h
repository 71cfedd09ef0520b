/* What one rule measures of one subject, in a step or in the whole window. */
#pragma once

#include "aggregator/analysis/diagnosis/rules.h"
#include "aggregator/analysis/diagnosis/survey.h"

/* Readings add up. One without seconds is not known. */
struct reading {
    double seconds;
    double amount; /* divided by `extent`, it is the figure that the rule's level is of */
    double extent;
    double cost_seconds;
    bool cost_is_cpu; /* and not time that the guest lost */
};

/* A rule, pointed at a subject. It borrows from the survey. */
struct meter {
    const struct rule *rule;
    const struct survey *survey;
    const struct examinee *subject;
    const Wire__Row **rows[MOST_SIGNALS]; /* those that each signal takes */
    double baseline;                      /* for a rule that has one */
};

struct meter meter_new(const struct rule *rule, const struct survey *survey,
                       const struct examinee *subject, double baseline);
void meter_clear(struct meter *meter);

struct reading meter_read(const struct meter *meter, int step);
/* One row's part of a reading's amount. */
double meter_amount(const struct meter *meter, const Wire__Row *row, int step);
/* What is compared with the threshold. */
double meter_level(const struct meter *meter, struct reading reading);
/* Whether the step is known, reaches the threshold and meets the rule's other conditions. */
bool meter_fires(const struct meter *meter, int step, double threshold);

void reading_add(struct reading *sum, struct reading added);
