/* What the stages of a diagnosis run share. Each stage asks a question, and names the function that
 * goes on from its answer. */
#pragma once

#include "aggregator/analysis/diagnosis/diagnosis_run.h"
#include "aggregator/analysis/diagnosis/examination.h"
#include "aggregator/analysis/diagnosis/party.h"

enum { MINUTE = 60, HOUR = 3600, DAY = 86400 };
/* A closer look has up to that many times the steps, and so that many times fewer guests. */
enum { CLOSER = 12 };

typedef void next_step(struct diagnosis_run *run);

/* A guest of the screening. */
struct screened {
    const struct subject_guest *guest;
    double baseline; /* by its past, or NaN */
    struct suspicion suspicion;
};

struct diagnosis_run {
    struct diagnosis_run_options options;
    Wire__Query *request;
    struct diagnosis diagnosis;
    struct span window;
    int64_t step_ns;
    int64_t closer_step_ns; /* zero if shorter steps would show no more */
    uint32_t events;        /* those that a rule which is on reads, and that were measured */

    Wire__Query *question;
    next_step *take; /* goes on from `latest` */
    next_step *skip; /* goes on after a failure; NULL if that is the end */
    struct error failure;
    struct survey latest;
    struct survey hosts;
    struct survey screening;
    struct survey served;     /* the services of the suspects */
    struct survey sharers;    /* the devices of all guests of some of their hosts */
    uint32_t measured_events; /* those that some guest had */
    size_t screened_guests;
    size_t reported[MOST_RULES]; /* those that had the figure of a rule without signals */
    bool lacks_past;
    struct screened *screened;
    /* Those whose past or closer look is still to come, and those of the open question. */
    struct screened **wanted;
    struct screened **asked;

    size_t hosts_done; /* rows of the scope */
    size_t batch_start;
    size_t booting_before_batch;
    size_t alone_until;   /* the hosts before this one are a batch each */
    size_t first_symptom; /* of this batch */
    int64_t step_back_ns; /* of the next trace, or zero after the last */
    int64_t traced_to_ns;
    int64_t tracing_to_ns; /* once the open question is answered */
};

/* diagnosis_run.c */
Wire__Filter run_filter(const struct diagnosis_run *run, const struct party *party);
/* A plan without a window is about the run's own. */
void run_ask(struct diagnosis_run *run, struct survey_plan plan, next_step *take, next_step *skip);
void run_keep_latest(struct diagnosis_run *run, struct survey *place);
int64_t run_choose_step(struct span window, uint64_t resolution_ns);

/* run_scope.c */
Wire__Query *scope_question(const struct diagnosis_run *run);
void scope_take(struct diagnosis_run *run, const Wire__Query *question, Wire__Answer *answer);

/* run_batches.c */
void batches_go_on(struct diagnosis_run *run);
next_step batches_take_failure;
/* NULL if there is no other host to go on with, or if the hosts must be asked about together. */
next_step *batches_failure_step(const struct diagnosis_run *run);
/* By a survey in which the guest may be missing. */
struct examination batches_examination(struct diagnosis_run *run, const struct survey *survey,
                                       const struct screened *screened);
void batches_examine_vcpus(struct diagnosis_run *run);

/* run_services.c */
int64_t services_step_ns(const struct diagnosis_run *run);
/* It goes on to the vCPUs. */
void services_examine(struct diagnosis_run *run);

/* run_onsets.c. The symptoms that are found after a reset are traced, and the batches go on. */
void onsets_reset(struct diagnosis_run *run);
void onsets_trace(struct diagnosis_run *run);
