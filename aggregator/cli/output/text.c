/* Answers for people. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/ledger_bar.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/output/paragraph.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/event.h"

enum { SHOWN_GAPS = 5, SHOWN_FALLBACKS = 5 };

/* What is left of --at when no interval holds that moment. */
static bool is_moment(int64_t start_ns, int64_t end_ns)
{
    return end_ns - start_ns == 1;
}

void output_window(FILE *out, const Wire__Answer *answer)
{
    if (!answer->has_start_ns)
        return;
    if (is_moment(answer->start_ns, answer->end_ns))
        paragraph_print(out, 2, "At %s", MOMENT_TEXT(answer->start_ns));
    else
        paragraph_put(out, 2, cell_of_window(answer));
    fputc('\n', out);
}

void output_title(FILE *out, const char *title, const char *origin)
{
    fputc('\n', out);
    paragraph_print(out, 2, "%s%s%s%s", title, origin ? " (" : "", origin ?: "", origin ? ")" : "");
}

static void print_total(FILE *out, const Wire__Row *total)
{
    static const struct part {
        const char *column;
        const char *words;
        bool even_if_zero;
    } parts[] = {
        {"count", " samples", true},           {"rate", " a second", true},
        {"time_ns", " of time", true},         {"cores", " cores", true},
        {"halt_ns", " halted besides", false}, {"bytes", " moved", true},
        {"drops", " dropped", false},
    };
    SCOPED(scoped_free) char *line = NULL;
    for (const struct part *part = parts; part < parts + LENGTH(parts); part++) {
        const struct column *column = column_named(part->column);
        struct value value = column_value(column, total);
        SCOPED(scoped_free) char *text = cell_of_value(column->unit, value);
        if (value.kind != VALUE_NULL && (value.real > 0 || part->even_if_zero))
            text_join(&line, ", ", "%s%s", text, part->words);
    }
    if (line) {
        fputc('\n', out);
        paragraph_print(out, 2, "Total: %s", line);
    }
}

static void print_fallbacks(FILE *out, const Wire__Table *table)
{
    size_t count = 0;
    repeated_each(row, table, rows)
        if (row->fallback_reason && count++ < SHOWN_FALLBACKS)
            paragraph_print(out, 2, "%s fell back to %s: %s", row->host ?: "-", row->capture ?: "-",
                            row->fallback_reason);
    if (count > SHOWN_FALLBACKS)
        fputs("--format json gives the reasons of the others\n", out);
}

static void print_columns(FILE *out, const struct listing *listing)
{
    const Wire__Table *table = listing->table;
    SCOPED(sheet_clear) struct sheet sheet = listing_sheet(listing, FORMAT_TABLE);
    sheet_print_text(out, &sheet);
    const struct field *fields = sheet_row(&sheet, SHEET_BLANK);
    array_each(field, fields) {
        if (strcmp(field->column.name, LEDGER_BAR) == 0)
            paragraph_put(out, 0, ledger_bar_legend());
        if (strcmp(field->column.name, "capture") == 0)
            print_fallbacks(out, table);
        if (strcmp(field->column.name, "p99_ns") == 0 && table->percentiles_lack)
            paragraph_print(out, 2, "Percentiles are left out (-) where %s.",
                            table->percentiles_lack);
    }
}

void output_rows(FILE *out, const struct listing *listing)
{
    const Wire__Table *table = listing->table;
    if (listing->selection->event == EVENT_SLEEP && table->n_rows && table->rows[0]->key &&
        !(listing->choice && listing->choice->names))
        stacks_print_tree(out, listing);
    else
        print_columns(out, listing);
    if (!table->n_rows)
        fputs("(no rows)\n", out);
    if (table->row_count > table->n_rows)
        fprintf(out, "(%" PRIu64 " more)\n", table->row_count - table->n_rows);
    if (listing->with_total && table->n_rows)
        print_total(out, table->total);
}

void output_gaps(FILE *out, const Wire__Table *table)
{
    SCOPED(scoped_free) char *summary = cell_of_gaps(table);
    if (!summary)
        return;
    fputc('\n', out);
    paragraph_print(out, 2, "Incomplete: %s", summary);
    for (size_t index = 0; index < MIN(table->n_gaps, SHOWN_GAPS); index++) {
        const Wire__Hole *gap = table->gaps[index];
        char *line = text_format("  %s: %s ", gap->host, gap->kind);
        if (is_moment(gap->start_ns, gap->end_ns))
            text_append(&line, "at %s", MOMENT_TEXT(gap->start_ns));
        else
            text_append(&line, "for %s from %s", DURATION_TEXT(gap->end_ns - gap->start_ns),
                        MOMENT_TEXT(gap->start_ns));
        if (gap->has_count)
            text_append(&line, ", count %" PRIu64, gap->count);
        paragraph_put(out, 4, line);
    }
    if (table->gap_count > SHOWN_GAPS)
        fputs("  --format json lists the others\n", out);
}
