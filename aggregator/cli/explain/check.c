/* One line and an exit status, as Nagios and its kin expect of a plugin. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/explain/verdict.h"
#include "aggregator/cli/output/cell.h"
#include "common/base/text.h"

enum { MOST_NAMED = 3 };
/* With less data, finding nothing says little. */
#define LEAST_COVERAGE 0.5

const char *check_status_name(enum check_status status)
{
    static const char *const names[] = {"OK", "WARNING", "CRITICAL", "UNKNOWN"};
    return names[status];
}

static double coverage_of(const struct verdict *verdict)
{
    return verdict->diagnosis->hosts ? verdict->diagnosis->scope->tables[0]->coverage : 0;
}

enum check_status verdict_status(const struct verdict *verdict)
{
    enum severity gravest = SEVERITY_NOTICE;
    array_each(finding, verdict->findings)
        gravest = MAX(gravest, finding->severity);
    if (gravest != SEVERITY_NOTICE)
        return gravest == SEVERITY_CRITICAL ? CHECK_CRITICAL : CHECK_WARNING;
    return coverage_of(verdict) < LEAST_COVERAGE || verdict->diagnosis->lapses ? CHECK_UNKNOWN
                                                                               : CHECK_OK;
}

/* A host's pressure costs the time that its vCPUs were blocked, which their guests' findings may
 * count too. */
static double lost_in_all(const struct verdict *verdict)
{
    double waited = 0;
    double blocked = 0;
    double under_pressure = 0;
    array_each(finding, verdict->findings) {
        double lost = fmax(finding->lost_cost, 0);
        if (finding->rule->harm == HARM_NONE)
            under_pressure = fmax(under_pressure, lost);
        else
            *(finding->rule->harm == HARM_BLOCKED ? &blocked : &waited) += lost;
    }
    return waited + fmax(blocked, under_pressure);
}

/* A bar would begin the performance data. */
static void print_summary(enum check_status status, const char *text)
{
    SCOPED(scoped_free) char *printable = text_printable(text, text_locale_repertoire());
    for (char *bar = printable; (bar = strchr(bar, '|'));)
        *bar = '/';
    printf("KVMFLEET %s - %s", check_status_name(status), printable);
}

void verdict_print_check(const struct verdict *verdict)
{
    SCOPED(scoped_free) char *text = NULL;
    double cores = 0;
    array_each(finding, verdict->findings) {
        cores += fmax(finding->cpu_cost, 0);
        SCOPED(scoped_free) char *who = words_who(finding);
        SCOPED(scoped_free)
        char *cost = words_cost(finding->rule, finding->cpu_cost, finding->lost_cost);
        if (finding - verdict->findings < MOST_NAMED)
            text_join(&text, "; ", "%s: %s%s%s", finding->rule->name, who, cost ? ", " : "",
                      cost ?: "");
    }
    if (arrlen(verdict->findings) > MOST_NAMED)
        text_append(&text, "; and %zu more", arrlenu(verdict->findings) - MOST_NAMED);
    double percent = cell_coverage_percent(coverage_of(verdict));
    if (!text)
        text = text_format("nothing found, with data for %.1f%% of the window", percent);
    const struct lapse *lapses = verdict->diagnosis->lapses;
    if (lapses)
        text_append(&text, "; could not check %s%s: %s", lapses->host,
                    arrlen(lapses) > 1 ? " and others" : "", lapses->why);
    const char *origin = verdict->diagnosis->scope->tables[0]->total->origin;
    if (origin)
        text_append(&text, " (%s data)", origin);
    print_summary(verdict_status(verdict), text);
    printf(" | findings=%zu cores=%.3f lost=%.3f coverage=%.1f%%\n", arrlenu(verdict->findings),
           cores, lost_in_all(verdict), percent);
}

void check_print_failure(const struct error *error)
{
    print_summary(CHECK_UNKNOWN, error->message);
    putchar('\n');
}
