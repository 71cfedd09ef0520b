/* The lines above the table. */
#include "aggregator/cli/top/draw.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/ledger_bar.h"
#include "aggregator/cli/screen/pen.h"
#include "common/base/text.h"

enum { DATE_LENGTH = sizeof "2026-03-01", LEAST_SOURCE_WIDTH = 8, WIDEST_BAR = 50 };

char *header_span_text(int64_t span_ns)
{
    static const struct {
        int64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}};
    int64_t seconds = (span_ns + NS_PER_SECOND / 2) / NS_PER_SECOND;
    for (size_t index = 0; index < LENGTH(units); index++) {
        double count = (double)seconds / (double)units[index].seconds;
        if (count >= 2)
            return text_format("%.*f%c", seconds % units[index].seconds != 0, count,
                               units[index].letter);
    }
    return text_format("%" PRId64 "s", MAX(seconds, 1));
}

static const char *mode_of(const struct top *top, enum style *style)
{
    *style = STYLE_WARNING;
    if (top->stale_ns) {
        *style = STYLE_ALARM;
        return "STALE";
    }
    if (!top->answer)
        return top->failure ? "FAILED" : "WAITING";
    if (top->period.is_paused)
        return "PAUSED";
    if (top->period.has_ended)
        return "RECORDED";
    if (top->period.end_ns)
        return "PAST";
    *style = STYLE_GOOD;
    return "LIVE";
}

/* "60s to 14:00:05 CET", with the date unless it is the present. */
static char *window_text(const struct top *top)
{
    if (!top->answer || !top->answer->has_end_ns)
        return text_copy("");
    SCOPED(scoped_free) char *span = header_span_text(top->answer->end_ns - top->answer->start_ns);
    return text_format(" %s%s to %s", period_is_whole(&top->period) ? "all " : "", span,
                       MOMENT_TEXT(top->answer->end_ns) +
                           (period_is_live(&top->period) ? DATE_LENGTH : 0));
}

/* What says whether to trust the figures comes first, so that it is the last to be cut off. */
void header_draw_title(const struct top *top, int line)
{
    struct pen pen = pen_on_line(line);
    enum style style;
    const char *mode = mode_of(top, &style);
    const char *origin = top->answer ? summary_origin(top->answer) : NULL;
    SCOPED(scoped_free) char *window = window_text(top);
    pen_write(&pen, style, "%s", mode);
    bool is_tight = origin && pen_measure(window) + pen_measure(origin) + 4 > pen_room(&pen);
    pen_write(&pen, STYLE_PLAIN, "%s ", is_tight ? "" : window);
    if (origin) {
        pen_write(&pen, STYLE_PLAIN, " ");
        pen_write(&pen, STYLE_BADGE, " %s ", origin);
    }
    const char *source = source_name(top->source);
    SCOPED(scoped_free) char *titled = text_format("kvmfleet top: %s", source);
    int room = pen_room(&pen) - 1;
    pen.column++;
    if (room >= LEAST_SOURCE_WIDTH)
        pen_write_cell(&pen, STYLE_ACCENT, pen_measure(titled) <= room ? titled : source, room,
                       FIT_RIGHT);
}

/* Returns whether it had room. */
static bool write_phrase(struct pen *pen, struct phrase phrase)
{
    if (pen_measure(phrase.before) + pen_measure(phrase.figure) > pen_room(pen))
        return false;
    pen_write(pen, STYLE_PLAIN, "%s", phrase.before);
    pen_write(pen, phrase.is_worrying ? STYLE_WARNING : STYLE_STRONG, "%s", phrase.figure);
    pen_write(pen, phrase.is_worrying ? STYLE_WARNING : STYLE_PLAIN, "%s", phrase.after);
    return true;
}

static void write_coverage(struct pen pens[SUMMARY_LINES], const Wire__Table *table)
{
    enum style style = table->gap_count ? STYLE_WARNING : STYLE_STRONG;
    if (table->has_coverage &&
        pen_room(&pens[SUMMARY_HOSTS]) >= (int)strlen("   Coverage 100.0%")) {
        pen_write(&pens[SUMMARY_HOSTS], STYLE_PLAIN, "   Coverage ");
        pen_write(&pens[SUMMARY_HOSTS], style, "%.4g%%", cell_coverage_percent(table->coverage));
    }
    SCOPED(scoped_free) char *count = text_format("%" PRIu64, table->gap_count);
    write_phrase(&pens[SUMMARY_EXITS],
                 (struct phrase){"   Gaps ", count, "", table->gap_count > 0});
}

/* Stale totals would read as the present, so the reason takes their place. */
void header_draw_summary(const struct top *top, const int lines[SUMMARY_LINES])
{
    struct pen pens[SUMMARY_LINES];
    for (size_t line = 0; line < SUMMARY_LINES; line++)
        pens[line] = pen_on_line(lines[line]);
    if (top->stale_ns) {
        pen_write(&pens[SUMMARY_HOSTS], STYLE_WARNING, "No news from %s for %s.",
                  source_name(top->source), BRIEF(header_span_text(top->stale_ns)));
        pen_write(&pens[SUMMARY_EXITS], STYLE_PLAIN, "The rows below are old.");
    } else if (top->answer) {
        SCOPED(summary_clear)
        struct summary summary =
            summary_of(top_view(top), top->answer, period_is_momentary(&top->period));
        for (size_t line = 0; line < SUMMARY_LINES; line++)
            array_each(phrase, summary.lines[line])
                if (!write_phrase(&pens[line], *phrase))
                    break;
        write_coverage(pens, top->answer->tables[0]);
    }
}

static void write_legend(struct pen *pen, const Wire__Row *row, bool with_shares)
{
    for (unsigned state = 0; state < STATE_COUNT; state++) {
        pen_write(pen, STYLE_STATE + state, "%s%c", with_shares ? "  " : " ",
                  ledger_bar_glyphs[state]);
        pen_write(pen, STYLE_PLAIN, " %s", state_names[state]);
        SCOPED(scoped_free) char *share = cell_text(column_of_state(state), row);
        if (with_shares)
            pen_write(pen, STYLE_STRONG, " %s", share);
    }
}

static int legend_width(const Wire__Row *row, bool with_shares)
{
    struct pen dry = {0};
    write_legend(&dry, row, with_shares);
    return dry.column;
}

/* Of all that the table holds. */
void header_draw_ledger(const struct top *top, int line)
{
    const Wire__Row *total = top->answer ? top->answer->tables[0]->total : NULL;
    if (!total || !total->has_guest_share || top->stale_ns)
        return;
    struct pen pen = pen_on_line(line);
    pen_write(&pen, STYLE_PLAIN, "Time [");
    bool with_shares = pen_room(&pen) - legend_width(total, true) > WIDEST_BAR / 3;
    int room = pen_room(&pen) - legend_width(total, with_shares) - 1;
    pen_write_ledger(&pen, total, MIN(MAX(room, LEAST_SOURCE_WIDTH), WIDEST_BAR));
    pen_write(&pen, STYLE_PLAIN, "]");
    write_legend(&pen, total, with_shares);
}

static char *describe_rows(const struct top *top)
{
    const struct view *view = top_view(top);
    const char *name = view->preset ? view->preset->view : NULL;
    char *text = text_format("  %s by ", name ?: event_kinds[view->selection->event].name);
    for (size_t index = 0; index < view->selection->n_by; index++)
        text_append(&text, "%s%s", index ? "," : "", view->selection->by[index]);
    if (view->search)
        text_append(&text, ", filter \"%s\"", view->search);
    if (arrlen(top->rows)) {
        uint64_t count = top->answer->tables[0]->row_count;
        bool is_thinned = arrlenu(top->rows) < top->answer->tables[0]->n_rows;
        text_append(&text, ", row %zu of %" PRIu64, view->cursor.place + 1,
                    is_thinned ? arrlenu(top->rows) : count);
    }
    return text;
}

void header_draw_path(const struct top *top, int line)
{
    struct pen pen = pen_on_line(line);
    const char *path = top_view(top)->path;
    SCOPED(scoped_free) char *rows = describe_rows(top);
    int room = MAX(pen_room(&pen) - pen_measure(rows), MIN(pen_measure(path), pen_room(&pen) / 2));
    pen_write_cell(&pen, STYLE_STRONG, path, room, FIT_LEFT);
    pen_write(&pen, STYLE_ACCENT, "%s", rows);
}
