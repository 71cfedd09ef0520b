/* Single events as a sheet. */
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/trace/timeline.h"
#include "common/base/text.h"
#include "common/samples/observer.h"

static void add_text(struct line *line, const char *name, const char *text)
{
    line_add_text(line, name, text && *text ? text : NULL);
}

const char *timeline_text(const struct timeline *timeline, uint32_t number)
{
    return number == NONE ? NULL : intern_table_key(&timeline->roster.texts, number);
}

/* The date stands above the table. */
static char *time_of_day(int64_t time_ns)
{
    char *text = cell_of_time("%T", time_ns);
    text_append(&text, ".%06" PRId64, time_ns % NS_PER_SECOND / 1000);
    return text;
}

static void fill(const struct sheet *sheet, size_t row, struct line *line)
{
    static const struct entry blank = {.host = NONE, .key = NONE, .guest = NONE};
    const struct timeline *timeline = sheet->context;
    const struct entry *entry = row == SHEET_BLANK ? &blank : &timeline->entries[row];
    struct field *start = line_add_integer(line, "start", UNIT_MOMENT, true, entry->start_ns);
    start->style = FIELD_KEY;
    if (sheet->format == FORMAT_TABLE)
        start->words = line_keep(line, time_of_day(entry->start_ns));
    line_add_integer(line, "start_ns", UNIT_COUNT, true, entry->start_ns);
    line_add_text(line, "host", timeline_text(timeline, entry->host))->style = FIELD_KEY;
    line_add_integer(line, "cpu", UNIT_NUMBER, entry->cpu != NONE, entry->cpu);
    add_text(line, "guest", timeline_text(timeline, entry->guest));
    line_add_integer(line, "pid", UNIT_NUMBER, entry->pid != NONE, entry->pid);
    line_add_integer(line, "vcpu", UNIT_NUMBER, entry->vcpu != NONE, entry->vcpu);
    line_add_integer(line, "delay_ns", UNIT_NS, entry->delay_ns != TIME_UNKNOWN, entry->delay_ns);
    line_add_integer(line, "run_ns", UNIT_NS, entry->run_ns != TIME_UNKNOWN, entry->run_ns);
    add_text(line, "event", event_kinds[entry->event].name);
    add_text(line, "class", row_class_name(entry->row_class));
    add_text(line, "key", timeline_text(timeline, entry->key));
    /* A call chain comes last, and may run past the terminal's edge. */
    array_each(field, line->fields)
        field->style |= FIELD_ESSENTIAL;
}

struct sheet timeline_sheet(const struct timeline *timeline, bool has_one_host)
{
    SCOPED(scoped_free)
    char *columns =
        text_format("start,%scpu,guest,pid,vcpu,delay_ns=delay,run_ns=run,event,class,key",
                    has_one_host ? "" : "host,");
    return query_options_sheet(timeline->options, fill, timeline, arrlenu(timeline->entries), 0,
                               columns);
}

/* The window and the gaps, in the form that an answer's printers take. */
static Wire__Table table_of(const struct timeline *timeline, const struct outcome *outcome)
{
    double watched_ns = 0;
    array_each(span, outcome->spans)
        watched_ns += (double)(span->end_ns - span->start_ns);
    Wire__Table table = WIRE__TABLE__INIT;
    SET_REPEATED(&table, gaps, timeline->gaps);
    table.gap_count = timeline->gap_count;
    table.has_coverage = watched_ns > 0;
    table.coverage = watched_ns > 0 ? MAX(1 - (double)timeline->paused_ns / watched_ns, 0) : 0;
    return table;
}

void timeline_print_sheet(const struct timeline *timeline, const struct outcome *outcome,
                          struct sheet *sheet, const char *summary)
{
    struct span window = outcome_window(outcome);
    Wire__Answer answer = WIRE__ANSWER__INIT;
    answer.has_start_ns = answer.has_end_ns = true;
    answer.start_ns = MAX(window.start_ns, timeline->window.start_ns);
    answer.end_ns = MAX(MIN(window.end_ns, timeline->window.end_ns), answer.start_ns);
    Wire__Table table = table_of(timeline, outcome);

    output_sheet(&answer, &table, sheet, json_pack("{so}", "notices", outcome_json(outcome)),
                 summary);
}
