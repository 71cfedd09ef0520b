/* The steps of a trace, from the choice of its hosts to its tables. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "aggregator/cli/query_options.h"
#include "aggregator/cli/source/source.h"
#include "aggregator/query/query.h"
#include "common/base/error.h"
#include "common/base/intern_table.h"
#include "common/model/event.h"
#include "common/model/trace_request.h"
#include "proto/trace.pb-c.h"

/* outcome.c. What became of it on its hosts. It starts as zeros. */
struct outcome {
    struct intern_table hosts; /* those on which it started */
    struct span *spans;        /* beside them: when it ran, by each host's clock */
    char **notices;            /* for the user, beside the result */
    char **failures;           /* what makes the result incomplete, and the command fail */
};

void outcome_note_span(struct outcome *outcome, const char *host, struct span span);
/* From the first start to the last end. */
struct span outcome_window(const struct outcome *outcome);
/* Logs the notices and all failures but the last, which becomes the error. */
bool outcome_report(const struct outcome *outcome, struct error *error);
/* The notices and failures, as a new array of texts. */
json_t *outcome_json(const struct outcome *outcome);
void outcome_clear(struct outcome *outcome);

/* hosts.c. What the archive knows of the hosts of a trace, before and after it. */

/* Adds the hosts that the filter means and that can be asked to a growable array. Each of the
 * others is a failure of the outcome. Fails on a host, guest or label that is not known. */
bool hosts_choose(const struct query_options *options, char ***chosen, struct outcome *outcome,
                  struct error *error);
/* Waits until the trace's last intervals can be queried. If that takes too long, it is a notice. */
bool hosts_await_archive(const struct source_options *source, struct outcome *outcome,
                         struct error *error);

struct timeline;

/* follow.c. Sees a trace through, from the request to each host's last report. */

/* Asks the aggregator or, with --local, the agent beside this program, whose host the request
 * names. Single events go to the timeline, which may be NULL. It fails only if it cannot ask. */
bool follow_trace(const struct source_options *source, const Wire__TraceRequest *request,
                  struct timeline *timeline, struct outcome *outcome, struct error *error);

/* tables.c. The result of a trace of probe sets: a table for each event, from one ordinary query.
 * It points into itself and into the options. */
struct tables {
    const struct query_options *options;
    Wire__Query query;
    Wire__Selection selections[EVENT_COUNT];
    Wire__Selection *pointers[EVENT_COUNT];
};

/* Fails on a question that could not be answered, so that no trace is spent on it. */
bool tables_prepare(struct tables *tables, const struct query_options *options, uint32_t events,
                    struct error *error);
/* Each asks and prints: of the archive, about what the outcome covers; or of files or this host. */
bool tables_show_archived(const struct tables *tables, struct outcome *outcome,
                          struct error *error);
bool tables_show_recorded(const struct tables *tables, struct error *error);

/* wait_loop.c. The loop on which a trace is waited for. It shows progress, and turns the first
 * Ctrl-C into a call. A second one ends the program. */
struct wait_loop {
    /* Set before wait_loop_open(). */
    void (*interrupt)(void *context);
    void *context;

    uv_loop_t loop;
    uv_signal_t signals[2];
    uv_timer_t tick;
    uint64_t began_ns;
    uint64_t duration_ns;
    size_t event_count; /* the owner may keep it up to date */
};

bool wait_loop_open(struct wait_loop *waiting, struct error *error);
/* Says that tracing has begun. On a terminal, a line then counts the seconds. */
void wait_loop_begin(struct wait_loop *waiting, const char *subject, uint64_t duration_ns);
/* Runs until the owner's handles have closed, and frees the loop. */
void wait_loop_run(struct wait_loop *waiting);
