/* A comparison of windows or of groups of hosts, from its question to its output. */
#pragma once

#include "aggregator/analysis/comparison.h"
#include "aggregator/cli/output.h"

struct diff {
    struct query_options options;
    Wire__Label **groups[SIDE_COUNT];   /* growable arrays; the name "host" stands for a host's */
    Wire__Answer *answers[PHASE_COUNT]; /* the one before is NULL without periods */
    const char *by;                     /* key or class */
    struct comparison *comparison;
    struct outcome *outcome;
    char **warnings;
};

/* The tables of each answer: every incarnation's amounts, and its time and its host's facts. */
enum { DIFF_AMOUNTS, DIFF_GUESTS, DIFF_TABLES };

/* diff_evidence.c. Fills in the comparison, the outcome and the warnings from the answers. */
bool diff_weigh(struct diff *diff, struct error *error);
/* "ring=canary"; the caller frees it. */
char *diff_group_name(const struct diff *diff, enum side side);

/* diff_output.c */
bool diff_check_sort(const char *sort, struct error *error);
void diff_print(const struct diff *diff);
