/* A plan's numbers and verdicts in words, for the terminal and the page alike. The caller frees
 * each text, which is untrusted where it holds a name. */
#pragma once

#include "aggregator/cli/capacity/plan.h"
#include "aggregator/cli/output/cell.h"

/* The local date of a forecast's day. */
#define DAY_TEXT(terms, day) BRIEF(wording_day(terms, day))
char *wording_day(const struct terms *terms, int day);
/* A share is in percent, without the sign. NaN is "-". */
char *wording_number(enum unit unit, double value);

/* The window, the steps and the thresholds. */
char *wording_terms(const struct capacity_plan *plan);
/* The changes that are tried out, as a sentence, or NULL. */
char *wording_what_if(const struct capacity_plan *plan);
/* A constant, or NULL for none. */
const char *wording_limit(struct limit limit);
/* "the last 7 days", or "the window" if that is shorter. It is a constant. */
const char *wording_recently(const struct capacity_plan *plan);
/* Sentences about one resource, and about all of a group. */
char *wording_outlook(const struct capacity_plan *plan, const struct place *group,
                      enum resource resource);
char *wording_verdict(const struct capacity_plan *plan, const struct place *group);
/* NULL without a purchase plan. */
char *wording_purchase(const struct capacity_plan *plan, const struct place *group);
/* A growable array of sentences about what stands in the way of losing a host. */
char **wording_losses(const struct capacity_plan *plan, const struct place *group);
