/* `kvmfleet events`. docs/reference/life.md describes it.
 *
 * Lists the marks of a query for the event `life`. Its table gives only the coverage and the gaps.
 * A host whose agent did not watch is a gap, so an empty list is never taken for a quiet time. */
#include <string.h>
#include <strings.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/commands.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/query_options.h"
#include "aggregator/cli/source/conversation.h"
#include "common/base/clock.h"
#include "common/base/order.h"
#include "common/base/text.h"
#include "common/model/event.h"
#include "common/model/message.h"

#define DEFAULT_SPAN_NS NS_PER_HOUR

enum order { BY_TIME, BY_HOST_NAME, BY_GUEST_NAME, BY_EVENT, BY_DURATION, ORDERS };

static const char *const order_names[ORDERS][2] = {{"time", ""},
                                                   {"host", "host"},
                                                   {"guest", "guest"},
                                                   {"event", "event"},
                                                   {"duration", "duration_ns"}};

/* It takes places in the answer's list, which is in order of time. */
static int compare(const void *left, const void *right, void *order)
{
    Wire__Mark *const *first = *(Wire__Mark *const *const *)left;
    Wire__Mark *const *second = *(Wire__Mark *const *const *)right;
    const Wire__Mark *one = *first;
    const Wire__Mark *other = *second;
    const int results[ORDERS] = {[BY_HOST_NAME] = strcmp(one->host, other->host),
                                 [BY_GUEST_NAME] = strcmp(one->guest, other->guest),
                                 [BY_EVENT] = strcmp(one->kind, other->kind),
                                 [BY_DURATION] = COMPARE(other->duration_ns, one->duration_ns)};
    return results[*(enum order *)order] ?: COMPARE(first, second);
}

static void fill(const struct sheet *sheet, size_t row, struct line *line)
{
    static const Wire__Mark blank = WIRE__MARK__INIT;
    Wire__Mark **const *places = sheet->context;
    const Wire__Mark *mark = row == SHEET_BLANK ? &blank : *places[row];
    line_add_integer(line, "time", UNIT_MOMENT, true, mark->time_ns)->style = FIELD_KEY;
    line_add_text(line, "host", mark->host)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "guest", mark->guest)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "uuid", mark->uuid);
    line_add_integer(line, "pid", UNIT_NUMBER, mark->has_pid, mark->pid);
    line_add_text(line, "event", mark->kind)->style = FIELD_KEY;
    const char *origin =
        mark->before ? line_keep(line, text_format("from %s", mark->before)) : NULL;
    struct field *detail = line_add_text(line, "detail", origin ?: mark->detail);
    detail->style = FIELD_ESSENTIAL;
    if (sheet->format == FORMAT_TABLE)
        detail->words = line_keep(line, mark_remark(mark));
    line_add_integer(line, "count", UNIT_COUNT, true, mark->has_count ? mark->count : 1);
    line_add_integer(line, "duration_ns", UNIT_NS, mark->has_duration_ns, mark->duration_ns);
    line_add_text(line, "state", mark->is_ongoing ? "ongoing" : NULL);
    line_add_integer(line, "within_ns", UNIT_NS, mark->has_within_ns, mark->within_ns);
}

static struct sheet sheet_of(const struct query_options *options, Wire__Mark ***places)
{
    return query_options_sheet(options, fill, places, arrlenu(places), 0,
                               "time,host,guest,pid,event,detail");
}

static bool check(const struct query_options *options, enum order *order, struct error *error)
{
    const char *sort = options->selection.sort;
    while (*order < ORDERS && strcasecmp(sort, order_names[*order][0]) != 0 &&
           strcasecmp(sort, order_names[*order][1]) != 0)
        ++*order;
    if (*order == ORDERS)
        return FAIL_WRONG_CALL(
            error, "events sort by time, host, guest, event or duration, not by '%s'", sort);
    return !options->filter.n_vcpus ||
           FAIL_WRONG_CALL(error, "events are those of whole guests; leave out --vcpu");
}

bool events_command(int argc, char **argv, struct error *error)
{
    static const struct query_command command = {
        .usage =
            "usage: kvmfleet events [OPTION...]\n\n"
            "Lists when guests started, paused, resumed, migrated, were ballooned or reset,\n"
            "and ended: over an aggregator's last hour, or a whole file. --key chooses events.",
        .columns = COLUMNS_OF_SHEET};
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_start(&options, &command, argc, argv, error))
        return options.parsed.answered;
    enum order order = BY_TIME;
    SCOPED(sheet_clear)
    struct sheet blank = sheet_of(&options, NULL);
    if (!check(&options, &order, error) || !sheet_check(&blank, error))
        return false;

    Wire__Selection coverage = SELECTION("", .event = EVENT_LIFE, .without_percentiles = true);
    Wire__Query query = options.query;
    query.tables = (Wire__Selection *[]){&coverage};
    query.marks = true;
    query.default_span_ns = DEFAULT_SPAN_NS;
    SCOPED(scoped_message)
    Wire__Answer *answer = source_ask_once(&options.source, SOURCE_ONCE, &query, error);
    if (!answer)
        return false;

    /* A restart is an end and a start. */
    SCOPED(scoped_array) Wire__Mark ***places = NULL;
    for (size_t index = 0; index < answer->n_marks; index++)
        if (answer->marks[index]->guest && strcmp(answer->marks[index]->kind, "restart") != 0)
            arrput(places, &answer->marks[index]);
    if (places)
        qsort_r(places, arrlenu(places), sizeof *places, compare, &order);
    SCOPED(sheet_clear) struct sheet sheet = sheet_of(&options, places);
    const char *none = answer->tables[0]->coverage > 0 ? "(no events)" : "(not measured)";
    output_notices(answer);
    output_sheet(answer, answer->tables[0], &sheet,
                 json_pack("{sI}", "row_count", (json_int_t)arrlen(places)), places ? NULL : none);
    return true;
}
