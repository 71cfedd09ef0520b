/* Answers for people. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/cell.h"
#include "aggregator/cli/facts.h"
#include "aggregator/cli/output.h"
#include "aggregator/cli/stacks.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/event.h"

enum { SHOWN_GAPS = 5, NAME_WIDTH = 24, WIDEST_PADDING = 64 };

static char *duration_text(int64_t duration_ns)
{
    return cell_of_value(UNIT_NS,
                         (struct value){VALUE_INTEGER, NULL, duration_ns, (double)duration_ns});
}

void output_window(const Wire__Answer *answer)
{
    if (!answer->has_start_ns)
        return;
    SCOPED(scoped_free) char *start = cell_of_moment(answer->start_ns);
    SCOPED(scoped_free) char *end = cell_of_moment(answer->end_ns);
    SCOPED(scoped_free) char *length = duration_text(answer->end_ns - answer->start_ns);
    printf("%s to %s (%s)\n\n", start, end, length);
}

/* With the row NULL, the column's title. */
static char *make_cell(const struct column *column, const Wire__Row *row)
{
    if (!row) {
        char *title = text_copy(column->title);
        for (char *letter = title; *letter; letter++)
            *letter = (char)toupper((unsigned char)*letter);
        SCOPED(scoped_free) char *upper = title;
        return text_printable(upper, text_locale_repertoire());
    }
    SCOPED(scoped_free) char *text = cell_text(column, row);
    return text_format("%s%s", row->parent && strcmp(column->name, "key") == 0 ? "  " : "", text);
}

static void print_line(const struct column *columns, const size_t *widths, const Wire__Row *row)
{
    for (size_t index = 0; index < arrlenu(columns); index++) {
        SCOPED(scoped_free) char *text = make_cell(&columns[index], row);
        int padding = (int)(widths[index] - MIN(widths[index], text_width(text)));
        bool is_last = index + 1 == arrlenu(columns);
        if (cell_is_right_aligned(&columns[index]))
            printf("%*s%s", padding, "", text);
        else
            printf("%s%*s", text, is_last ? 0 : padding, "");
        fputs(is_last ? "\n" : "  ", stdout);
    }
}

static void print_total(const Wire__Row *total)
{
    static const struct part {
        const char *column;
        const char *words;
        bool even_if_zero;
    } parts[] = {
        {"count", " samples", true},           {"rate", " a second", true},
        {"time_ns", " of time", true},         {"cores", " cores", true},
        {"halt_ns", " halted besides", false},
    };
    SCOPED(scoped_free) char *line = NULL;
    for (const struct part *part = parts; part < parts + LENGTH(parts); part++) {
        const struct column *column = column_named(part->column);
        struct value value = column_value(column, total);
        SCOPED(scoped_free) char *text = cell_of_value(column->unit, value);
        if (value.kind != VALUE_NULL && (value.real > 0 || part->even_if_zero))
            text_append(&line, "%s%s%s", line ? ", " : "", text, part->words);
    }
    if (line)
        printf("\nTotal: %s\n", line);
}

static void print_columns(const struct listing *listing)
{
    const Wire__Table *table = listing->table;
    SCOPED(catalog_clear) struct catalog names = {0};
    SCOPED(scoped_array) struct column *columns = listing_columns(listing, FORMAT_TABLE, &names);
    SCOPED(scoped_free) size_t *widths = memory_zeroed(arrlenu(columns) + 1, sizeof *widths);
    /* One very long name sticks out, and does not widen every line. */
    for (size_t line = 0; line <= table->n_rows; line++)
        for (size_t index = 0; index < arrlenu(columns); index++) {
            SCOPED(scoped_free)
            char *text = make_cell(&columns[index], line ? table->rows[line - 1] : NULL);
            widths[index] = MAX(widths[index], MIN(text_width(text), WIDEST_PADDING));
        }
    for (size_t line = 0; line <= table->n_rows; line++)
        print_line(columns, widths, line ? table->rows[line - 1] : NULL);
}

void output_rows(const struct listing *listing)
{
    const Wire__Table *table = listing->table;
    if (listing->selection->event == EVENT_SLEEP && table->n_rows && table->rows[0]->key)
        stacks_print_tree(listing);
    else
        print_columns(listing);
    if (!table->n_rows)
        puts("(no rows)");
    if (table->row_count > table->n_rows)
        printf("(%" PRIu64 " more)\n", table->row_count - table->n_rows);
    if (listing->with_total && table->n_rows)
        print_total(table->total);
}

void output_gaps(const Wire__Table *table)
{
    SCOPED(scoped_free) char *summary = cell_of_gaps(table);
    if (!summary)
        return;
    printf("\nIncomplete: %s\n", summary);
    for (size_t index = 0; index < MIN(table->n_gaps, SHOWN_GAPS); index++) {
        const Wire__Hole *gap = table->gaps[index];
        SCOPED(scoped_free) char *start = cell_of_moment(gap->start_ns);
        SCOPED(scoped_free) char *length = duration_text(gap->end_ns - gap->start_ns);
        SCOPED(scoped_free)
        char *line = text_format("  %s: %s for %s from %s", gap->host, gap->kind, length, start);
        if (gap->has_count)
            text_append(&line, ", count %" PRIu64, gap->count);
        SCOPED(scoped_free) char *printable = text_printable(line, text_locale_repertoire());
        puts(printable);
    }
    if (table->gap_count > SHOWN_GAPS)
        puts("  --format json lists the others");
}

static void print_field(const char *name, enum unit unit, struct value value)
{
    if (value.kind == VALUE_NULL)
        return;
    SCOPED(scoped_free) char *title = text_printable(name, text_locale_repertoire());
    SCOPED(scoped_free) char *text = cell_of_value(unit, value);
    printf("%s%*s %s\n", title, (int)(NAME_WIDTH - MIN(text_width(title), NAME_WIDTH)), "", text);
}

static void print_labels(Wire__Label *const *labels, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        SCOPED(scoped_free)
        char *text = text_format("%s=%s", labels[index]->name, labels[index]->value);
        print_field("label", UNIT_TEXT, (struct value){.kind = VALUE_TEXT, .text = text});
    }
}

void output_facts(const Wire__Host *facts)
{
    for (const struct fact *fact = fact_table; fact->name; fact++)
        print_field(fact->name, fact->unit, fact_value(fact, facts));
    print_labels(facts->labels, facts->n_labels);
}

void output_fields(const Wire__Row *row, const char *columns)
{
    SCOPED(scoped_free) char *list = text_copy(columns);
    char *rest;
    for (char *name = strtok_r(list, ",?", &rest); name; name = strtok_r(NULL, ",?", &rest)) {
        const struct column *column = column_named(name);
        if (column)
            print_field(name, column->unit, column_value(column, row));
        else if (strcmp(name, "labels") == 0)
            print_labels(row->labels, row->n_labels);
    }
}
