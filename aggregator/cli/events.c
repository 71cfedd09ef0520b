/* `kvmfleet events`. docs/reference/life.md describes it.
 *
 * Lists the marks of a query for the event `life`. Its table gives only the coverage and the gaps.
 * A host whose agent did not watch is a gap, so an empty list is never taken for a quiet time. */
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/commands.h"
#include "aggregator/cli/output/marks.h"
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
    const struct query_options *options = sheet->context;
    Wire__Mark **const *places = sheet->rows;
    const Wire__Mark *mark =
        row == SHEET_BLANK ? &blank
                           : *places[options->selection.reverse ? arrlenu(places) - 1 - row : row];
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

static void print(const struct query_options *options, const Wire__Answer *answer,
                  struct sheet *sheet)
{
    const Wire__Table *table = answer->tables[0];
    size_t count = arrlenu((Wire__Mark ***)sheet->rows);
    sheet->row_count = MIN(count, options->selection.limit ?: SIZE_MAX);
    output_notices(answer);
    if (options->format == FORMAT_JSON) {
        json_t *head = output_json_window(answer, table);
        json_object_set_new(head, "row_count", json_integer((json_int_t)count));
        sheet_print_json(sheet, head);
    } else if (options->format == FORMAT_CSV) {
        output_sheet_csv(answer, table, sheet);
    } else {
        output_window(stdout, answer);
        sheet_print_text(stdout, sheet);
        if (!count)
            puts(table->coverage > 0 ? "(no events)" : "(not measured)");
        if (sheet->row_count < count)
            printf("(%zu more)\n", count - sheet->row_count);
        if (table->total->origin)
            printf("(%s data)\n", table->total->origin);
        output_gaps(stdout, table);
    }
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
    if (!query_options_parse(&options, &command, argc, argv, error))
        return false;
    if (options.parsed.answered)
        return true;
    enum order order = BY_TIME;
    SCOPED(sheet_clear)
    struct sheet sheet = {fill, &options, .format = options.format, .choice = &options.columns};
    if (options.format == FORMAT_TABLE)
        sheet.columns = text_copy("time,host,guest,pid,event,detail");
    if (!check(&options, &order, error) || !sheet_check(&sheet, error))
        return false;

    Wire__Selection coverage = SELECTION("", .event = EVENT_LIFE, .without_percentiles = true);
    Wire__Query query = options.query;
    query.tables = (Wire__Selection *[]){&coverage};
    query.marks = true;
    query.default_span_ns = DEFAULT_SPAN_NS;
    SCOPED(scoped_conversation)
    struct conversation *conversation = conversation_open(&options.source, SOURCE_ONCE, error);
    SCOPED(scoped_message)
    Wire__Answer *answer = conversation ? conversation_ask(conversation, &query, error) : NULL;
    if (!answer)
        return false;

    /* A restart is an end and a start. */
    SCOPED(scoped_array) Wire__Mark ***places = NULL;
    for (size_t index = 0; index < answer->n_marks; index++)
        if (answer->marks[index]->guest && strcmp(answer->marks[index]->kind, "restart") != 0)
            arrput(places, &answer->marks[index]);
    if (places)
        qsort_r(places, arrlenu(places), sizeof *places, compare, &order);
    sheet.rows = places;
    print(&options, answer, &sheet);
    return true;
}
