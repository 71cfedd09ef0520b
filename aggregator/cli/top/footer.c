/* The lines below the table. */
#include "aggregator/cli/top/draw.h"

#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/paragraph.h"
#include "aggregator/cli/screen/pen.h"
#include "common/base/text.h"

/* The names in full, since the table may have shortened them or left them out. */
static char *describe_row(const Wire__Row *row)
{
    static const char *const names[] = {"guest", "host", "pid", "key", "meaning", "uuid"};
    char *text = text_copy("");
    for (size_t index = 0; index < LENGTH(names); index++) {
        const struct column *column = column_named(names[index]);
        SCOPED(scoped_free) char *value = cell_text(column, row);
        if (column_value(column, row).kind != VALUE_NULL)
            text_append(&text, "%s%s %s", *text ? "  " : "", column->name, value);
    }
    return text;
}

/* The most pressing thing to say about the answer, or NULL. */
static char *warning_of(const struct top *top)
{
    char *probes = probes_notice(top);
    if (probes)
        return probes;
    if (top->answer->n_notices)
        return text_copy(top->answer->notices[0]);
    SCOPED(scoped_free) char *gaps = cell_of_gaps(top->answer->tables[0]);
    return gaps ? text_format("Incomplete: %s", gaps) : NULL;
}

/* A remedy tends to stand at the end of a message, so a long one takes more lines. */
static int write_wrapped(const struct top *top, int last_line, int spare, enum style style,
                         const char *text)
{
    SCOPED(text_free_all) char **lines = paragraph_lines(text, top->width, 0);
    int more = MIN((int)arrlen(lines) - 1, MAX(spare, 0));
    for (int index = 0; index <= more; index++)
        pen_write_line(last_line - more + index, style, "%s", lines[index]);
    return more;
}

int footer_draw_status(const struct top *top, int line, int spare)
{
    struct pen pen = pen_on_line(line);
    const struct view *view = top_view(top);
    if (top->is_searching) {
        pen_write(&pen, STYLE_STRONG, "Filter: %s_", view->search ? view->search : "");
        return 0;
    }
    if (top->message || top->failure)
        return write_wrapped(top, line, spare, STYLE_WARNING,
                             top->message ? top->message : top->failure);

    SCOPED(scoped_free) char *warning = top->answer ? warning_of(top) : NULL;
    SCOPED(scoped_free)
    char *names = arrlen(top->rows) ? describe_row(top->rows[view->cursor.place]) : text_copy("");
    /* A call chain can be read in full nowhere else. */
    if (!warning || (*names && view->selection->event == EVENT_SLEEP && view->cursor.was_moved))
        return write_wrapped(top, line, view->selection->event == EVENT_SLEEP ? spare : 0,
                             STYLE_FAINT, names);
    pen.column = pen_measure(warning) + 2;
    if (pen_measure(names) <= pen_room(&pen))
        pen_write(&pen, STYLE_FAINT, "%s", names);
    return write_wrapped(top, line, spare, STYLE_WARNING, warning);
}

static void write_hint(struct pen *pen, const char *label, const char *hint)
{
    if (pen_measure(label) + 1 + pen_measure(hint) > pen_room(pen))
        return;
    pen_write(pen, STYLE_STRONG, "%s", label);
    pen_write(pen, STYLE_ACCENT, " %s  ", hint);
}

void footer_draw_hints(const struct top *top, int line)
{
    struct pen pen = pen_on_line(line);
    if (top->menu.items || top->is_searching) {
        write_hint(&pen, "Type", "to narrow");
        write_hint(&pen, "Up Down", "select");
        write_hint(&pen, "Enter", "accept");
        write_hint(&pen, "Esc", "cancel");
        return;
    }
    /* Help comes first and then, away from the present, the way through time. */
    for (int is_urgent = true; is_urgent >= 0; is_urgent--)
        for (const struct binding *binding = bindings; binding->act; binding++) {
            bool is_timely = binding_moves_in_time(binding) && !period_is_live(&top->period);
            SCOPED(scoped_free) char *label = binding_label(binding);
            if (binding->hint && (binding == bindings || is_timely) == is_urgent)
                write_hint(&pen, label, binding->hint);
        }
}
