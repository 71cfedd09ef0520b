/* An answer's marks: reboots, upgrades, restarts, migrations and the life of a guest. */
#include "aggregator/cli/output/output.h"

#include <inttypes.h>
#include <string.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/paragraph.h"
#include "common/base/memory.h"
#include "common/base/text.h"

enum { SHOWN_MARKS = 10, TOPIC_WIDTH = 11 };

char mark_letter(const Wire__Mark *mark)
{
    static const struct {
        const char *kind;
        char letter;
    } letters[] = {{"reboot", 'B'},  {"kernel", 'K'},    {"agent_version", 'A'}, {"capture", 'C'},
                   {"restart", 'R'}, {"migration", 'M'}, {"started", 'S'},       {"paused", 'P'},
                   {"resumed", 'U'}, {"migrating", 'm'}, {"migrated", 'M'},      {"ballooned", 'L'},
                   {"reset", 'T'},   {"ended", 'E'}};
    for (size_t index = 0; index < LENGTH(letters); index++)
        if (strcmp(mark->kind, letters[index].kind) == 0)
            return letters[index].letter;
    return '*';
}

char *mark_remark(const Wire__Mark *mark)
{
    char *text = mark->detail ? text_copy(mark->detail) : NULL;
    if (mark->count > 1)
        text_join(&text, ", ", "%" PRIu64 " times", mark->count);
    if (mark->has_duration_ns)
        text_join(&text, ", ", "for %s%s", DURATION_TEXT(mark->duration_ns),
                  mark->is_ongoing ? " so far" : "");
    if (mark->has_count && !mark->count)
        text_join(&text, ", ", "began earlier");
    return text;
}

void marks_print_state(FILE *out, const Wire__Answer *answer, const Wire__Row *guest)
{
    for (size_t index = 0; guest->guest && index < answer->n_marks; index++) {
        const Wire__Mark *mark = answer->marks[index];
        if (!mark->is_ongoing || mark->pid != guest->pid ||
            strcmp(mark->host, guest->host ?: "") != 0)
            continue;
        paragraph_print(out, TOPIC_WIDTH, "%-*s%s since %s%s", TOPIC_WIDTH, "State", mark->kind,
                        mark->count ? "" : "before ", MOMENT_TEXT(mark->time_ns));
    }
}

void marks_print(FILE *out, const Wire__Answer *answer)
{
    if (!answer->n_marks)
        return;
    size_t first = answer->n_marks > SHOWN_MARKS ? answer->n_marks - SHOWN_MARKS : 0;
    fputs("\nChanges\n", out);
    if (first)
        fprintf(out, "  (%zu earlier; --format json lists them)\n", first);
    for (size_t index = first; index < answer->n_marks; index++) {
        const Wire__Mark *mark = answer->marks[index];
        SCOPED(scoped_free)
        char *what = text_format("%s: %s", mark->guest ?: mark->host, mark->kind);
        if (mark->before && mark->after)
            text_append(&what, " from %s to %s", mark->before, mark->after);
        else if (mark->guest)
            text_append(&what, " on %s", mark->host);
        SCOPED(scoped_free) char *remark = mark_remark(mark);
        if (remark)
            text_append(&what, " (%s)", remark);
        paragraph_print(out, 4, "  %c %s  %s", mark_letter(mark), MOMENT_TEXT(mark->time_ns), what);
    }
}

json_t *marks_json(const Wire__Answer *answer)
{
    json_t *marks = json_array();
    repeated_each(mark, answer, marks) {
        SCOPED(line_clear) struct line line = {0};
        line_add_integer(&line, "time", UNIT_MOMENT, true, mark->time_ns);
        line_add_text(&line, "kind", mark->kind);
        line_add_text(&line, "host", mark->host);
        line_add_text(&line, "guest", mark->guest);
        line_add_text(&line, "before", mark->before);
        line_add_text(&line, "after", mark->after);
        if (mark->has_count) {
            line_add_text(&line, "detail", mark->detail);
            line_add_integer(&line, "count", UNIT_COUNT, true, mark->count);
            line_add_integer(&line, "duration_ns", UNIT_NS, mark->has_duration_ns,
                             mark->duration_ns);
        }
        json_array_append_new(marks, fields_json(line.fields));
    }
    return marks;
}
