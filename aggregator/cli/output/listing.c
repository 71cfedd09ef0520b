#include "aggregator/cli/output/listing.h"

#include <string.h>
#include <strings.h>

#include "aggregator/cli/output/ledger_bar.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/event.h"

enum { BAR_WIDTH = 20, KEPT_FIGURES = 2 };

/* The columns that say what a row of each grouping stands for. People tell guests apart by host
 * and pid, and see a child's parent by its indent. */
static const struct naming {
    const char *by;
    enum event event; /* EVENT_COUNT for any */
    const char *for_people;
    const char *for_scripts;
} namings[] = {
    {"guest", EVENT_COUNT, "guest,host,pid", "guest,host,pid,uuid"},
    {"pid", EVENT_COUNT, "pid,guest,host", "pid,guest,host,uuid"},
    {"vcpu", EVENT_COUNT, "guest,host,pid,vcpu", "guest,host,pid,uuid,vcpu"},
    {"key", EVENT_MMIO, "key,meaning", "key,meaning"},
    {"key", EVENT_IOPORT, "key,meaning", "key,meaning"},
    {"key", EVENT_MSR, "key,meaning", "key,meaning"},
    {"key", EVENT_TRACEPOINT, "key", "key,parent"},
    {"key", EVENT_WAIT, "key,peer_pid", "key,peer,peer_pid"},
};

static const char *naming_of(const Wire__Selection *selection, const char *by, enum format format)
{
    for (const struct naming *row = namings; row < namings + LENGTH(namings); row++)
        if (strcasecmp(by, row->by) == 0 &&
            (row->event == EVENT_COUNT || row->event == selection->event))
            return format == FORMAT_TABLE ? row->for_people : row->for_scripts;
    return by;
}

static bool has_values(const struct column *column, const Wire__Table *table)
{
    repeated_each(row, table, rows)
        if (column_value(column, row).kind != VALUE_NULL)
            return true;
    return false;
}

static bool has_partial_row(const Wire__Table *table)
{
    repeated_each(row, table, rows)
        if (row_is_partial(row))
            return true;
    return false;
}

struct field *listing_add_cell(struct line *line, const struct column *column, const Wire__Row *row)
{
    struct field *field = line_add_column(line, column, row);
    if (strcmp(column->name, LEDGER_BAR) == 0)
        field->words = line_keep(line, ledger_bar_text(row, BAR_WIDTH));
    if (row->parent && strcmp(column->name, "key") == 0)
        field->words = line_keep(line, text_format("  %s", row->key ?: "-"));
    if (row->fallback_reason && strcmp(column->name, "capture") == 0)
        field->words = line_keep(line, text_format("%s (fallback)", row->capture ?: "-"));
    return field;
}

/* Returns the field of a column or label. If it is new, it gets that style. */
static struct field *offer(struct line *line, const char *name, unsigned style)
{
    const struct column *known = column_named(name);
    struct column column = known ? *known : column_of_label(line_keep(line, text_copy(name)));
    array_each(field, line->fields)
        if (strcmp(field->column.name, column.name) == 0)
            return field;
    struct field *field = line_add_column(line, &column, &(Wire__Row)WIRE__ROW__INIT);
    bool is_whole = strcmp(name, LEDGER_BAR) == 0 || strcmp(name, "origin") == 0;
    field->style |= style | (is_whole ? FIELD_ESSENTIAL : column_is_text(&column) ? FIELD_NAME : 0);
    return field;
}

static void offer_entry(struct line *line, const struct sheet *sheet, const char *entry)
{
    const struct listing *listing = sheet->context;
    SCOPED(text_free_all) char **parts = text_split(entry + (*entry == '-'), "?=");
    struct field *field = offer(line, parts[0], 0);
    bool is_bar = strcmp(entry, LEDGER_BAR) == 0;
    bool may_go = sheet->format == FORMAT_TABLE && (is_bar || strchr(entry, '?'));
    if (is_bar || arrlen(parts) > 1)
        field->column.title = is_bar ? "vCPU-time" : line_keep(line, text_copy(parts[1]));
    if (*entry == '-' ||
        (may_go &&
         !has_values(is_bar ? column_of_state(STATE_GUEST) : &field->column, listing->table)))
        field->style |= FIELD_EXTRA;
}

static void offer_columns(const struct sheet *sheet, struct line *line)
{
    const struct listing *listing = sheet->context;
    const Wire__Selection *selection = listing->selection;
    repeated_each(by, selection, by) {
        SCOPED(text_free_all)
        char **names = text_split(naming_of(selection, by, sheet->format), ",");
        array_each(name, names)
            offer(line, *name, FIELD_KEY);
    }
    SCOPED(text_free_all) char **entries = text_split(listing->columns, ",");
    array_each(entry, entries)
        offer_entry(line, sheet, *entry);
    unsigned figures = 0;
    array_each(field, line->fields) {
        figures += !(field->style & FIELD_EXTRA) && (column_is_figure(&field->column) || figures);
        field->style |= figures <= KEPT_FIGURES ? FIELD_ESSENTIAL : 0;
    }
    const struct column *sort = column_typed(selection->sort, &(struct error){0});
    if (sort) {
        struct field *field = offer(line, sort->name, 0);
        field->style =
            (field->style & ~FIELD_EXTRA) | (sheet->format == FORMAT_TABLE ? FIELD_MARK : 0);
    }
    if (has_values(column_named("origin"), listing->table))
        offer(line, "origin", FIELD_MARK);
    if (has_partial_row(listing->table))
        offer(line, "presence", FIELD_MARK);
    char **chosen = listing->choice ? listing->choice->names : NULL;
    array_each(name, chosen)
        offer(line, *name, FIELD_EXTRA);
}

static void fill(const struct sheet *sheet, size_t row, struct line *line)
{
    const struct listing *listing = sheet->context;
    if (row == SHEET_BLANK)
        offer_columns(sheet, line);
    else
        array_each(field, sheet->blank.fields)
            listing_add_cell(line, &field->column, listing->table->rows[row]);
}

struct sheet listing_sheet(const struct listing *listing, enum format format)
{
    return (struct sheet){
        fill, listing, NULL, listing->table->n_rows, format, .choice = listing->choice};
}
