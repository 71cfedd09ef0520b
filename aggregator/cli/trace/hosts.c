/* What the archive knows of the hosts of a trace, before and after it. */
#include "aggregator/cli/trace/trace.h"

#include <string.h>
#include <unistd.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/source/conversation.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"

#define RECENT_NS (120 * NS_PER_SECOND) /* two of the longest intervals */
#define PATIENCE_NS (10 * NS_PER_SECOND)
/* An interval's end is its start by one clock plus its duration by another. */
#define CLOCKS_DIFFER_NS (2 * NS_PER_MS)

enum { POLL_MS = 100 };
enum { HOSTS, GUESTS };

static Wire__Answer *ask(const struct source_options *source, Wire__Filter filter, uint64_t span_ns,
                         struct error *error)
{
    Wire__Selection *tables[] = {[HOSTS] = &SELECTION("host", BY("host"), .facts = true),
                                 [GUESTS] = &SELECTION("", BY("host", "guest"))};
    Wire__Query query = QUERY(.filter = &filter, .default_span_ns = span_ns, .tables = tables,
                              .n_tables = filter.n_guests || filter.n_pids ? 2 : 1);
    return source_ask_once(source, SOURCE_ONCE, &query, error);
}

static bool is(const char *text, const char *value)
{
    return text && strcmp(text, value) == 0;
}

static bool runs_a_wanted_guest(const Wire__Answer *answer, const char *host)
{
    for (size_t index = 0; answer->n_tables > GUESTS && index < answer->tables[GUESTS]->n_rows;
         index++)
        if (is(answer->tables[GUESTS]->rows[index]->host, host))
            return true;
    return answer->n_tables <= GUESTS;
}

/* Returns why the host cannot be asked, or NULL. */
static char *find_obstacle(const Wire__Row *row)
{
    if (is(row->state, "recorded"))
        return text_format(
            "%s: the archive holds only imported recordings of it, and it has no agent", row->host);
    const char *last = MOMENT_TEXT((int64_t)row->last_report_ns);
    if (is(row->connection, "down"))
        return text_format(
            "%s: it is silent, and its agent is not connected; it last reported at %s", row->host,
            last);
    if (is(row->state, "silent") && row->has_last_report_ns)
        log_warning("%s is connected, but silent since %s; asking it all the same", row->host,
                    last);
    return NULL;
}

bool hosts_choose(const struct query_options *options, char ***chosen, struct outcome *outcome,
                  struct error *error)
{
    SCOPED(scoped_message)
    Wire__Answer *answer = ask(&options->source, options->filter, RECENT_NS, error);
    if (!answer)
        return false;
    const Wire__Table *hosts = answer->tables[HOSTS];
    repeated_each(row, hosts, rows) {
        if (!row->host || (!options->filter.n_hosts && !runs_a_wanted_guest(answer, row->host)))
            continue;
        char *obstacle = find_obstacle(row);
        if (obstacle)
            arrput(outcome->failures, obstacle);
        else if (runs_a_wanted_guest(answer, row->host))
            arrput(*chosen, text_copy(row->host));
    }
    return *chosen || outcome->failures ||
           FAIL(error, "nothing that the filter names has run in the last 2 minutes; `kvmfleet "
                       "report --by guest` shows where each guest is");
}

/* Returns a host whose last interval is missing, or NULL. */
static const char *find_straggler(const Wire__Table *hosts, const struct outcome *outcome)
{
    repeated_each(row, hosts, rows) {
        uint32_t number = row->host
                              ? intern_table_find(&outcome->hosts, row->host, strlen(row->host))
                              : INTERN_TABLE_MISSING;
        if (number != INTERN_TABLE_MISSING && is(row->connection, "up") &&
            (int64_t)row->last_report_ns < outcome->spans[number].end_ns - CLOCKS_DIFFER_NS)
            return row->host;
    }
    return NULL;
}

bool hosts_await_archive(const struct source_options *source, struct outcome *outcome,
                         struct error *error)
{
    uint64_t deadline_ns = clock_monotonic_ns() + PATIENCE_NS;
    for (;; usleep(POLL_MS * 1000)) {
        SCOPED(scoped_message)
        Wire__Answer *answer = ask(source, (Wire__Filter)WIRE__FILTER__INIT, 1, error);
        if (!answer)
            return false;
        const char *straggler = find_straggler(answer->tables[HOSTS], outcome);
        if (straggler && clock_monotonic_ns() < deadline_ns)
            continue;
        if (straggler)
            arrput(outcome->notices,
                   text_format("%s: the end of the trace has not reached the archive", straggler));
        return true;
    }
}
