#include "aggregator/cli/stat/sampler.h"

#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/stat/counts.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/model/message.h"

enum { POLL_MS = 50, REMOTE_POLL_MS = 500 };

/* After this long, an aggregator reports as a gap what its host has not sent. */
#define PATIENCE_NS (6 * NS_PER_SECOND)

struct sampler {
    const struct sampler_events *events;
    void *context;
    struct source_options options;
    const char *host; /* may be NULL if the source has only one */
    enum pace pace;
    uint64_t period_ns; /* whole seconds, unless the source is the local host */
    struct source *source;
    uv_timer_t timer;
    int64_t step_ns;        /* intervals end at its multiples */
    int64_t clock_ns;       /* the host has reported up to here */
    int64_t cursor_ns;      /* the end of the last answer; zero before the first */
    int64_t wall_offset_ns; /* from the monotonic clock, when the source was opened */
    bool data_has_ended;
    bool is_hurried;
    bool is_finishing;
    bool is_stalled;
};

static bool is_remote(const struct sampler *sampler)
{
    return source_is_remote(&sampler->options);
}

static int64_t round_down(const struct sampler *sampler, int64_t time_ns)
{
    return time_ns - time_ns % sampler->step_ns;
}

static void ask(struct sampler *sampler, Wire__Query query, source_callback *callback)
{
    Wire__Filter filter = WIRE__FILTER__INIT;
    filter.hosts = (char **)&sampler->host;
    filter.n_hosts = sampler->host != NULL;
    query.filter = &filter;
    query.tables = (Wire__Selection **)counts_tables;
    source_ask(sampler->source, &query, callback, sampler);
}

static void end(struct sampler *sampler, const struct error *error)
{
    sampler->events->end(sampler->context, error);
}

static void ask_clock(uv_timer_t *timer);

static void wait_for_data(struct sampler *sampler)
{
    uv_timer_start(&sampler->timer, ask_clock, is_remote(sampler) ? REMOTE_POLL_MS : POLL_MS, 0);
}

static void on_failure(struct sampler *sampler, const struct error *error)
{
    if (!is_remote(sampler) || !sampler->cursor_ns || sampler->is_finishing) {
        end(sampler, error);
        return;
    }
    if (!sampler->is_stalled)
        sampler->events->stall(sampler->context, error);
    sampler->is_stalled = true;
    wait_for_data(sampler);
}

static bool check_hosts(const Wire__Answer *answer, struct error *error)
{
    size_t count = answer->tables[TABLE_OF_HOSTS]->n_rows;
    if (count > 1)
        return FAIL_WRONG_CALL(error,
                               "stat shows one host, and this source has %zu; name one with "
                               "--host, or use `kvmfleet top --event tracepoint`",
                               count);
    return count || FAIL(error, "the source has no data of any host");
}

static bool check_first(const Wire__Answer *answer, struct error *error)
{
    if (!check_hosts(answer, error))
        return false;
    if (answer->tables[TABLE_OF_TRACEPOINTS]->n_rows)
        return true;
    return FAIL(error,
                "%s has no counts of tracepoints; its agent must be running, with tracepoints "
                "among its --probes",
                sample_host(answer));
}

static void advance(struct sampler *sampler);

static void on_period(void *context, Wire__Answer *received, const struct error *failure)
{
    struct sampler *sampler = context;
    SCOPED(scoped_message) Wire__Answer *answer = received;
    if (!answer) {
        on_failure(sampler, failure);
        return;
    }
    bool is_first = !sampler->cursor_ns;
    bool rewinds = is_first && sampler->pace == PACE_STEPS && sampler->options.inputs;
    sampler->cursor_ns = rewinds ? MAX(round_down(sampler, answer->start_ns), 1) : answer->end_ns;
    sampler->is_hurried = false;

    /* A period that holds no interval's middle, and lacks nothing, has nothing to tell. */
    bool is_void = !is_first && !answer->tables[TABLE_OF_TRACEPOINTS]->has_coverage;
    struct error error = {0};
    if ((is_first && !check_first(answer, &error)) ||
        (!is_void && !sampler->events->take(sampler->context, answer, &error)))
        end(sampler, &error);
    else if (sampler->pace == PACE_ONCE)
        end(sampler, NULL);
    else
        advance(sampler);
}

/* Either end may be zero, which leaves it open. */
static void ask_period(struct sampler *sampler, int64_t start_ns, int64_t end_ns)
{
    ask(sampler,
        QUERY(.since = start_ns ? MOMENT_AT(start_ns) : NULL,
              .until = end_ns ? MOMENT_AT(end_ns) : NULL, .n_tables = COUNTS_TABLES),
        on_period);
}

static void advance(struct sampler *sampler)
{
    int64_t clock_ns = sampler->clock_ns;
    int64_t cursor_ns = sampler->cursor_ns;
    int64_t due_ns = round_down(sampler, cursor_ns) + (int64_t)sampler->period_ns;
    bool takes_rest = sampler->is_hurried || (sampler->data_has_ended && !sampler->options.local);
    struct error error = {0};

    if (!cursor_ns) {
        ask_period(sampler, is_remote(sampler) ? clock_ns - (int64_t)sampler->period_ns : 0,
                   clock_ns);
    } else if (clock_ns >= due_ns || (takes_rest && clock_ns > cursor_ns)) {
        ask_period(sampler, cursor_ns, sampler->pace == PACE_STEPS ? due_ns : clock_ns);
    } else if (sampler->is_finishing || (sampler->data_has_ended && !sampler->options.local)) {
        end(sampler, NULL);
    } else if (sampler->data_has_ended) {
        error_set(&error, "kvmfleet-agent was stopped, so nothing more is counted");
        end(sampler, &error);
    } else {
        wait_for_data(sampler);
    }
}

/* How far the wall clock is ahead of the monotonic one. Being preempted here would spoil it. */
static int64_t wall_offset_ns(void)
{
    for (;;) {
        uint64_t before_ns = clock_monotonic_ns();
        int64_t wall_ns = clock_wall_ns();
        if (clock_monotonic_ns() - before_ns < NS_PER_MS)
            return wall_ns - (int64_t)before_ns;
    }
}

static bool open_source(struct sampler *sampler, uv_loop_t *loop, struct error *error)
{
    enum source_mode mode = sampler->pace == PACE_ONCE ? SOURCE_GLANCE : SOURCE_LIVE;
    sampler->wall_offset_ns = wall_offset_ns();
    sampler->source = source_open(loop, &sampler->options, mode, error);
    return sampler->source;
}

/* Periods go by the wall clock. After a step backwards none would be due until it had caught up,
 * and after one forwards all those in between. So the agent starts afresh. */
static void follow_step(struct sampler *sampler)
{
    struct error error = {0};
    source_close(sampler->source);
    bool had_begun = sampler->cursor_ns;
    sampler->cursor_ns = 0;
    if (open_source(sampler, sampler->timer.loop, &error) &&
        (!had_begun || sampler->events->skip(sampler->context, "the clock was set", &error)))
        wait_for_data(sampler);
    else
        end(sampler, &error);
}

static void on_clock(void *context, Wire__Answer *received, const struct error *failure)
{
    struct sampler *sampler = context;
    SCOPED(scoped_message) Wire__Answer *answer = received;
    struct error error = {0};
    if (!answer) {
        on_failure(sampler, failure);
        return;
    }
    if (sampler->options.local &&
        llabs(wall_offset_ns() - sampler->wall_offset_ns) > sampler->step_ns / 4) {
        follow_step(sampler);
        return;
    }
    if (!check_hosts(answer, &error)) {
        end(sampler, &error);
        return;
    }
    int64_t reported_ns = (int64_t)answer->tables[TABLE_OF_HOSTS]->rows[0]->last_report_ns;
    sampler->clock_ns = MIN(reported_ns, answer->end_ns);
    if (is_remote(sampler))
        sampler->clock_ns =
            round_down(sampler, MAX(sampler->clock_ns, answer->end_ns - PATIENCE_NS));
    sampler->data_has_ended = source_has_ended(sampler->source);
    sampler->is_stalled = false;
    advance(sampler);
}

static void ask_clock(uv_timer_t *timer)
{
    ask(timer->data, QUERY(.since = MOMENT_NOW, .n_tables = TABLE_OF_HOSTS + 1), on_clock);
}

/* The local agent's intervals divide the period, and last at most a second. */
static void plan_agent(struct sampler *sampler)
{
    uint64_t steps = howmany(sampler->period_ns, NS_PER_SECOND);
    sampler->options.interval_ns = sampler->period_ns / steps;
    sampler->period_ns = sampler->options.interval_ns * steps;
    sampler->step_ns = (int64_t)sampler->options.interval_ns;
    if (sampler->pace == PACE_ONCE)
        sampler->options.for_ns = sampler->period_ns;
}

struct sampler *sampler_open(uv_loop_t *loop, const struct stat_options *options, enum pace pace,
                             const struct sampler_events *events, void *context,
                             struct error *error)
{
    struct sampler *sampler = NEW(struct sampler);
    *sampler = (struct sampler){events,
                                context,
                                options->source,
                                options->host,
                                pace,
                                pace == PACE_ONCE ? NS_PER_SECOND : options->delay_ns,
                                .step_ns = NS_PER_SECOND};
    if (sampler->options.local)
        plan_agent(sampler);
    if (!open_source(sampler, loop, error)) {
        free(sampler);
        return NULL;
    }
    uv_timer_init(loop, &sampler->timer);
    sampler->timer.data = sampler;
    if (sampler->pace == PACE_ONCE && !is_remote(sampler))
        ask_period(sampler, 0, 0);
    else
        ask_clock(&sampler->timer);
    return sampler;
}

uint64_t sampler_step_ns(const struct sampler *sampler)
{
    return sampler->step_ns;
}

void sampler_set_period(struct sampler *sampler, uint64_t period_ns)
{
    sampler->period_ns = period_ns;
}

void sampler_hurry(struct sampler *sampler)
{
    sampler->is_hurried = true;
}

void sampler_finish(struct sampler *sampler)
{
    sampler->is_finishing = true;
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void sampler_close(struct sampler *sampler)
{
    if (!sampler)
        return;
    source_close(sampler->source);
    uv_close((uv_handle_t *)&sampler->timer, on_closed);
}

char *sample_gaps(const Wire__Answer *answer)
{
    return cell_of_gaps(answer->tables[TABLE_OF_TRACEPOINTS]);
}

const char *sample_origin(const Wire__Answer *answer)
{
    return answer->tables[TABLE_OF_HOSTS]->total->origin;
}

const char *sample_host(const Wire__Answer *answer)
{
    return answer->tables[TABLE_OF_HOSTS]->rows[0]->host;
}
