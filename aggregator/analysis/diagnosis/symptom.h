/* One rule, fired on one host or guest. */
#pragma once

#include "aggregator/analysis/diagnosis/clues.h"

enum onset {
    ONSET_OR_EARLIER, /* nothing is known of the time before */
    ONSET_SEEN,
    ONSET_WITH_GUEST,
};

enum severity { SEVERITY_NOTICE, SEVERITY_WARNING, SEVERITY_CRITICAL };

struct symptom {
    const struct rule *rule;
    Wire__Row *subject; /* with facts */
    double figure;      /* while it fired; for a rule with a baseline, not yet divided by that */
    struct reading while_fired; /* its worst vCPU is known if it stands out, and is mostly one */
    double baseline;
    Wire__Host *peer;  /* the host that is the baseline, or NULL */
    Wire__Clue *clues; /* the largest few */
    unsigned notes;    /* a bit for each */
    double cost;       /* seconds a second, over the whole window; NaN if not known */
    bool cost_is_cpu;
    enum severity severity;
    enum confidence confidence;
    const struct rule **rivals; /* those of its meter, to measure the same in the past */

    enum onset onset;
    int64_t began_ns;
    int64_t blur_ns;  /* how far off that may be */
    int calm_steps;   /* those seen so far just before it began */
    int64_t ended_ns; /* zero if it lasts to the end of the window */
    struct advice *advice;
};

/* Needs a survey with steps. `hosts` is one of the same window. Returns whether the rule fires. */
bool symptom_find(struct symptom *symptom, const struct meter *meter, const struct survey *hosts,
                  const struct thresholds *thresholds);
/* Follows an onset that is ONSET_OR_EARLIER back through the meter's steps. */
void symptom_walk_back(struct symptom *symptom, const struct meter *meter,
                       const struct thresholds *thresholds);
/* From its rule, notes and subject. Returns a growable array, for advice_free(). */
struct advice *symptom_advise(const struct symptom *symptom);
void symptom_clear(struct symptom *symptom);
/* Of a growable array. */
void symptoms_drop_from(struct symptom **symptoms, size_t first);
const char *severity_name(enum severity severity);
