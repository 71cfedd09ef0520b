#include "aggregator/cli/top/summary.h"

#include <string.h>

#include "aggregator/cli/output/cell.h"
#include "common/base/memory.h"
#include "common/base/text.h"

enum { WIDEST_NAME = 24 };

static const struct figure {
    size_t line;
    const char *before;
    const char *column;
    const char *momentary_column;
    const char *after;
    const char *momentary_after;
} figures[] = {
    {SUMMARY_HOSTS, "   Guests ", "guests", "current_guests", "", ""},
    {SUMMARY_HOSTS, "   vCPUs ", "vcpus", "current_vcpus", "", ""},
    {SUMMARY_EXITS, "Exits ", "rate", "current_rate", "/s (mean)", "/s"},
    {SUMMARY_EXITS, "   Cores ", "cores", "current_cores", " on exits", " on exits"},
    {SUMMARY_EXITS, ", ", "poll_cores", "current_poll_cores", " on halt polling",
     " on halt polling"},
};

static void add_sufferers(struct phrase **phrases, const struct suffering *suffering,
                          const Wire__Table *table)
{
    const struct column *column = column_named(suffering->column);
    if (!table->n_rows || column_value(column, table->rows[0]).kind == VALUE_NULL)
        return;
    if (*phrases)
        arrlast(*phrases).after = "   ";
    size_t named = 0;
    for (; named < table->n_rows; named++) {
        const Wire__Row *row = table->rows[named];
        struct value value = column_value(column, row);
        if (value.kind == VALUE_NULL || value.real < suffering->least)
            break;
        SCOPED(scoped_free) char *whole = cell_text(column_named("guest"), row);
        SCOPED(scoped_free) char *name = cell_shorten(whole, WIDEST_NAME, "~", false);
        SCOPED(scoped_free) char *figure = cell_of_value(column->unit, value);
        arrput(*phrases, ((struct phrase){named ? ", " : suffering->title,
                                          text_format("%s %s", name, figure), "", true}));
    }
    if (!named)
        arrput(*phrases, ((struct phrase){suffering->title,
                                          text_format("none over %s",
                                                      FIGURE_TEXT(column->unit, suffering->least)),
                                          "", false}));
}

struct summary summary_of(const struct view *view, const Wire__Answer *answer, bool is_momentary)
{
    const Wire__Totals *totals = answer->totals;
    struct summary summary = {0};
    arrput(summary.lines[SUMMARY_HOSTS],
           ((struct phrase){"Hosts ", text_format("%u", totals->hosts_reporting), " reporting",
                            false}));
    arrput(summary.lines[SUMMARY_HOSTS],
           ((struct phrase){", ", text_format("%u", totals->hosts_silent), " silent",
                            totals->hosts_silent > 0}));
    for (const struct figure *figure = figures; figure < figures + LENGTH(figures); figure++) {
        const char *name = is_momentary ? figure->momentary_column : figure->column;
        struct phrase phrase = {figure->before, cell_text(column_named(name), totals->row),
                                is_momentary ? figure->momentary_after : figure->after, false};
        arrput(summary.lines[figure->line], phrase);
    }
    const struct suffering *sufferings[MOST_SUFFERINGS];
    size_t count = view_sufferings(view, sufferings);
    for (size_t index = 0; index < count && index + 1 < answer->n_tables; index++)
        add_sufferers(&summary.lines[SUMMARY_SUFFERERS], sufferings[index],
                      answer->tables[index + 1]);
    return summary;
}

void summary_clear(struct summary *summary)
{
    for (size_t line = 0; line < SUMMARY_LINES; line++) {
        array_each(phrase, summary->lines[line])
            free(phrase->figure);
        arrfree(summary->lines[line]);
    }
}

const char *summary_origin(const Wire__Answer *answer)
{
    const char *origin = answer->totals->row->origin;
    if (!origin)
        return NULL;
    if (!strstr(origin, "generated"))
        return "REPLAYED DATA";
    return strstr(origin, "replayed") ? "REPLAYED AND GENERATED DATA" : "GENERATED DATA";
}
