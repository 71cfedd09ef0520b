/* All the rules, on one guest. They look at it in turns. Each that fires takes its keys, and with
 * them its part of the harm. What is left of each harm is judged last, so none goes unreported for
 * want of a rule. */
#pragma once

#include "aggregator/analysis/diagnosis/findings.h"

/* It borrows all. */
struct examination {
    const struct thresholds *thresholds;
    struct diagnosis *diagnosis; /* says which rules are checked, and takes the symptoms */
    const struct survey *survey;
    const struct subject_guest *guest;
    double baseline;     /* by its past, or NaN */
    bool is_of_losses;   /* alone */
    bool is_of_services; /* and not of its vCPUs */
};

/* The kinds of rules that may fire on a guest. */
struct suspicion {
    bool of_vcpus;
    bool of_past;
    bool of_services;
};

/* The survey is a screening. A rule must fire in steps that make up that part of the window. */
struct suspicion examination_screen(const struct examination *examination, double part,
                                    double part_for_services);
/* `hosts` is a survey of the same window. Returns whether steps of `closer_ns`, unless that is
 * zero, may show a graver loss. */
bool examination_run(const struct examination *examination, const struct survey *hosts,
                     int64_t closer_ns);
/* Judges the guest's losses again, by a survey with such steps, and keeps the graver result. */
void examination_look_closer(const struct examination *examination, const struct survey *hosts);

/* The same for the rules of services, which take their turns only once. */
void examination_run_services(const struct examination *examination, const struct survey *hosts);

/* A bit for each event that it takes to trace the symptom back. */
uint32_t examination_events(const struct symptom *symptom);
/* Follows an onset that is ONSET_OR_EARLIER back through a survey of an earlier time. */
void examination_trace_back(struct symptom *symptom, const struct survey *survey,
                            const struct thresholds *thresholds);
