/* The lines below the table. */
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/cell.h"
#include "aggregator/cli/top/keys.h"
#include "aggregator/cli/top/pen.h"
#include "aggregator/cli/top/probes.h"
#include "aggregator/cli/top/screen.h"
#include "common/base/text.h"

enum { MOST_EXTRA_LINES = 3 };

/* The names in full, since the table may have shortened them or left them out. */
static char *describe_row(const Wire__Row *row)
{
    static const char *const names[] = {"guest", "host", "pid", "key", "meaning", "uuid"};
    char *text = text_copy("");
    for (size_t index = 0; index < LENGTH(names); index++) {
        const struct column *column = column_named(names[index]);
        SCOPED(scoped_free) char *value = cell_text(column, row);
        if (column_value(column, row).kind != VALUE_NULL)
            text_append(&text, "%s %s  ", column->name, value);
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

/* A remedy tends to stand at the end of a message, so a long one grows upwards, over the rows. */
static void write_wrapped(int last_line, const char *text)
{
    SCOPED(scoped_free) char *printable = text_printable(text, text_locale_repertoire());
    SCOPED(scoped_array) const char **starts = NULL;
    const char *rest = printable;
    while (*rest && arrlenu(starts) <= MIN(screen_page() / 2, MOST_EXTRA_LINES)) {
        arrput(starts, rest);
        size_t length = text_prefix_for_width(rest, screen_width());
        const char *space = rest[length] ? memrchr(rest, ' ', length) : NULL;
        rest = space ? space + 1 : rest + length;
    }
    for (ptrdiff_t index = arrlen(starts) - 1; index >= 0; rest = starts[index--]) {
        struct pen pen = pen_on_line(last_line--);
        pen_write(&pen, STYLE_WARNING, "%.*s", (int)(rest - starts[index]), starts[index]);
        pen_fill(&pen, STYLE_PLAIN);
    }
}

void footer_draw_status(const struct top *top, int line)
{
    struct pen pen = pen_on_line(line);
    const struct view *view = top_view(top);
    if (top->is_searching) {
        pen_write(&pen, STYLE_STRONG, "Filter: %s_", view->search ? view->search : "");
        return;
    }
    if (top->message || top->failure) {
        write_wrapped(line, top->message ? top->message : top->failure);
        return;
    }
    SCOPED(scoped_free) char *warning = top->answer ? warning_of(top) : NULL;
    if (warning) {
        write_wrapped(line, warning);
        pen.column = pen_measure(warning) + 2;
    }
    SCOPED(scoped_free)
    char *names = arrlen(top->rows) ? describe_row(top->rows[view->cursor.place]) : text_copy("");
    if (!warning || pen_measure(names) <= pen_room(&pen))
        pen_write(&pen, STYLE_FAINT, "%s", names);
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
    for (const struct binding *binding = bindings; binding->act; binding++)
        if (binding->hint)
            write_hint(&pen, binding->label, binding->hint);
}
