/* Cuts one host's data into periods, and hands over the answer for each as soon as it is whole.
 *
 * Time is the host's own: a period is due when the host has reported up to its end. An interval
 * belongs to the period that holds its middle, so none is counted twice or left out. The first
 * answer covers all that a recording, a pipe or the local agent has given so far, or an
 * aggregator's latest period. */
#pragma once

#include "aggregator/cli/source/source.h"
#include "aggregator/cli/stat/options.h"

enum pace {
    PACE_ONCE,     /* only the first answer, for which the local host is watched for one period */
    PACE_STEPS,    /* then one period at a time; a recording or a pipe starts again at its start */
    PACE_CATCH_UP, /* then all that is new, once a period has passed */
};

struct sampler_events {

    /* The answer has counts_tables, and lasts for the call. Returning false fails the sampler. */
    bool (*take)(void *context, const Wire__Answer *answer, struct error *error);
    /* Nothing more comes. `error` is NULL if the data has ended or sampler_finish() was called. */
    void (*end)(void *context, const struct error *error);
    /* An aggregator that has answered before cannot be asked. The sampler keeps trying. */
    void (*stall)(void *context, const struct error *error);
    /* This host's clock has stepped. The period under way is lost, and a short one follows. */
    bool (*skip)(void *context, const char *reason, struct error *error);
};

struct sampler;

/* It copies the source, the host and the period from the options. `events` must outlive it. */
struct sampler *sampler_open(uv_loop_t *loop, const struct stat_options *options, enum pace pace,
                             const struct sampler_events *events, void *context,
                             struct error *error);
/* The shortest period that this source can give. */
uint64_t sampler_step_ns(const struct sampler *sampler);
void sampler_set_period(struct sampler *sampler, uint64_t period_ns);
/* With PACE_CATCH_UP: hands over what is new without waiting for the period's end. */
void sampler_hurry(struct sampler *sampler);
/* Hands over the periods that are whole by now, and ends. */
void sampler_finish(struct sampler *sampler);
/* Not from within take(). Run the loop afterwards, to free it all. */
void sampler_close(struct sampler *sampler);

/* What the answer lacks, or NULL if it is whole. The caller frees the text. */
char *sample_gaps(const Wire__Answer *answer);
/* "replayed" or "generated", or NULL if it was measured. */
const char *sample_origin(const Wire__Answer *answer);
/* Only for the first answer. */
const char *sample_host(const Wire__Answer *answer);
