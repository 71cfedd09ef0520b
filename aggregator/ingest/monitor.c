#include "aggregator/ingest/monitor.h"

#include <math.h>
#include <string.h>

#include "aggregator/ingest/inquirer.h"
#include "aggregator/ingest/roll_call.h"
#include "aggregator/metrics/endpoint.h"
#include "common/base/clock.h"
#include "common/base/log.h"

/* An agent gives its connection up after as long without an acknowledgement. */
enum { LONGEST_COMMIT_DELAY_SECONDS = 30 };

struct monitor {
    struct monitor_source source;
    int64_t started_ns;
    struct board *board;
    struct roll_call *roll_call;
    struct inquirer *inquirer;
    struct endpoint *endpoint;
};

static double seconds(int64_t time_ns)
{
    return (double)time_ns / NS_PER_SECOND;
}

static double commit_delay_seconds(const struct committer *committer)
{
    uint64_t since_ns = committer->waiting_since_ns;
    return since_ns ? seconds((int64_t)(clock_monotonic_ns() - since_ns)) : 0;
}

static bool check(void *context, struct error *error)
{
    const struct committer *committer = ((const struct monitor *)context)->source.committer;
    if (committer->failures)
        return FAIL(error, "%s", committer->last_failure.message);
    double delay = commit_delay_seconds(committer);
    return delay < LONGEST_COMMIT_DELAY_SECONDS ||
           FAIL(error, "data has waited %.0f seconds for a commit; %s", delay,
                store_is_crowded(committer->store) ? "the archive is over --max-disk"
                                                   : "look at the archive's disk");
}

/* Returns a growable array of each host that is connected or stored, once. */
static struct board_host *list_hosts(const struct monitor *monitor, const struct board_host *agents)
{
    SCOPED(catalog_clear) struct catalog names = {0};
    struct board_host *hosts = NULL;
    array_each(agent, agents)
        if (catalog_add_text(&names, agent->name) == arrlenu(hosts))
            arrput(hosts, ((struct board_host){agent->name, NULL, NAN, agent->agent}));
    int64_t now_ns = clock_wall_ns();
    const struct stored_host *all_stored = roll_call_hosts(monitor->roll_call);
    array_each(stored, all_stored) {
        uint32_t number = catalog_add_text(&names, stored->facts->name);
        if (number == arrlenu(hosts))
            arrput(hosts,
                   ((struct board_host){stored->facts->name, .agent = {0, NAN, NAN, NAN, NAN}}));
        hosts[number].facts = stored->facts;
        hosts[number].lag_seconds = fmax(seconds(now_ns - stored->last_ns), 0);
    }
    return hosts;
}

static void fill(void *context, struct snapshot *snapshot, struct aggregator_figures *figures)
{
    const struct monitor *monitor = context;
    const struct monitor_source *source = &monitor->source;
    const struct committer *committer = source->committer;
    *figures = (struct aggregator_figures){
        .commits = (double)committer->total_attempts,
        .commit_failures = (double)committer->total_failures,
        .commit_seconds = seconds((int64_t)committer->total_ns),
        .commit_delay_seconds = commit_delay_seconds(committer),
        .queued_bytes = (double)committer->intake->queued_bytes,
        .upkeep_failures = (double)keeper_total_failures(source->keeper),
        .inquiry = inquirer_figures(monitor->inquirer),
        .start_seconds = seconds(monitor->started_ns),
    };
    SCOPED(scoped_array) struct board_host *agents = NULL;
    source->describe(source->context, figures, &agents);
    SCOPED(scoped_array) struct board_host *hosts = list_hosts(monitor, agents);
    SCOPED(catalog_clear) struct catalog reporting = {0};
    int64_t now_ns = (int64_t)clock_monotonic_ns();
    array_each(host, hosts)
        if (board_show(monitor->board, host, now_ns, snapshot))
            catalog_add_text(&reporting, host->name);
    verdict_show(inquirer_verdict(monitor->inquirer), &reporting, snapshot);
}

struct monitor *monitor_open(uv_loop_t *loop, struct monitor_source source, struct error *error)
{
    struct monitor *monitor = NEW(struct monitor);
    monitor->source = source;
    monitor->started_ns = clock_wall_ns();
    monitor->board = board_new(&source.settings->guests, (int64_t)clock_monotonic_ns());
    monitor->roll_call = roll_call_open(loop, source.committer->store, error);
    if (monitor->roll_call)
        monitor->inquirer = inquirer_open(loop, source.committer->store, source.settings, error);
    struct address address = source.settings->listen;
    if (monitor->inquirer)
        monitor->endpoint = endpoint_open(
            loop, &address, (struct endpoint_source){check, fill, monitor, source.archive_folder},
            error);
    if (monitor->endpoint) {
        log_line("serving metrics on %s", address.text);
        return monitor;
    }
    error_add_context(error, "--metrics-listen");
    monitor_close(monitor);
    return NULL;
}

void monitor_close(struct monitor *monitor)
{
    if (!monitor)
        return;
    endpoint_close(monitor->endpoint);
    inquirer_close(monitor->inquirer);
    roll_call_close(monitor->roll_call);
    board_free(monitor->board);
    free(monitor);
}

void monitor_add(struct monitor *monitor, const struct interval *interval,
                 const struct contents *contents, int64_t clock_offset_ns)
{
    if (monitor)
        board_add(
            monitor->board, interval, contents,
            (struct board_time){(int64_t)clock_monotonic_ns(), clock_wall_ns() + clock_offset_ns});
}
