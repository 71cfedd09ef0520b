/* One question about hosts or guests, and its answer sorted by whom each row is about. */
#pragma once

#include "aggregator/query/query.h"
#include "common/base/catalog.h"
#include "common/model/event.h"

/* The figures of a row. Those from FIGURE_VCPUS on are a subject's alone, and from FIGURE_CORES on
 * a host's. */
enum figure {
    FIGURE_COUNT,
    FIGURE_TIME_NS,
    FIGURE_CPU_NS,
    FIGURE_VCPU_SECONDS,
    FIGURE_VCPUS,
    FIGURE_CORES,
    FIGURE_RATE,
    FIGURE_BLOCKED_SHARE,
    FIGURE_MEMORY_PRESSURE,
    FIGURE_IO_PRESSURE,
    FIGURES
};

/* In place of a step's number. */
enum { WHOLE_WINDOW = -1 };

struct survey_plan {
    bool of_hosts;
    uint32_t events; /* a bit for each whose keys are wanted */
    struct span window;
    int64_t step_ns; /* zero for no steps */
    uint64_t resolution_ns;
    const Wire__Filter *filter;
};

/* A host, or one run of a guest. It borrows from the answer. */
struct examinee {
    const Wire__Row *row;                /* of all its exits, with facts */
    const Wire__Row **keys[EVENT_COUNT]; /* growable arrays */
};

/* It starts as zeros. */
struct survey {
    Wire__Answer *answer;
    int64_t step_ns;
    const Wire__Table *tables[EVENT_COUNT];
    struct examinee *subjects;
    struct catalog names;
};

/* Free it with message_free(). */
Wire__Query *survey_question(const struct survey_plan *plan);
/* Takes the answer to that question over. */
void survey_take(struct survey *survey, const Wire__Query *question, Wire__Answer *answer);
void survey_clear(struct survey *survey);

/* The subject that a row of any answer is about, or NULL. */
const struct examinee *survey_find(const struct survey *survey, const Wire__Row *row);
int survey_steps(const struct survey *survey);
/* The part of the window that the step covers. */
struct span survey_span(const struct survey *survey, int step);
/* NaN if it is not known. */
double row_figure(const Wire__Row *row, enum figure figure, int step);
