#include "aggregator/cli/output/sheet.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/base/memory.h"
#include "common/base/text.h"

static struct field *add(struct line *line, const char *name, enum unit unit, struct value value)
{
    unsigned style = unit_kinds[unit].is_text || unit_kinds[unit].is_moment ? 0 : FIELD_RIGHT;
    arrput(line->fields, ((struct field){{name, name, .unit = unit}, style, value, NULL}));
    return &arrlast(line->fields);
}

struct field *line_add_text(struct line *line, const char *name, const char *text)
{
    return add(line, name, UNIT_TEXT, (struct value){text ? VALUE_TEXT : VALUE_NULL, .text = text});
}

struct field *line_add_real(struct line *line, const char *name, enum unit unit, double real)
{
    return add(line, name, unit,
               (struct value){isfinite(real) ? VALUE_REAL : VALUE_NULL, .real = real});
}

struct field *line_add_integer(struct line *line, const char *name, enum unit unit, bool is_known,
                               uint64_t integer)
{
    return add(
        line, name, unit,
        (struct value){is_known ? VALUE_INTEGER : VALUE_NULL, NULL, integer, (double)integer});
}

struct field *line_add_column(struct line *line, const struct column *column, const Wire__Row *row)
{
    struct field *field = add(line, column->name, column->unit, column_value(column, row));
    field->column = *column;
    return field;
}

const char *line_keep(struct line *line, char *text)
{
    arrput(line->texts, text);
    return text;
}

void line_clear(struct line *line)
{
    arrfree(line->fields);
    text_free_all(&line->texts);
}

/* A name wins over a title, and may leave out "_ns". */
static struct field *find(const struct sheet *sheet, const char *typed)
{
    SCOPED(scoped_free) char *with_unit = text_format("%s_ns", typed);
    struct field *titled = NULL;
    array_each(field, sheet->blank.fields) {
        if (strcasecmp(field->column.name, typed) == 0)
            return field;
        if (!titled &&
            (!strcasecmp(field->column.title, typed) || !strcasecmp(field->column.name, with_unit)))
            titled = field;
    }
    return titled;
}

static void show(struct sheet *sheet, const struct field *field)
{
    size_t wanted = field - sheet->blank.fields;
    array_each(place, sheet->places)
        if (*place == wanted)
            return;
    arrput(sheet->places, wanted);
}

static void pick_columns(struct sheet *sheet)
{
    sheet->fill(sheet, SHEET_BLANK, &sheet->blank);
    SCOPED(scoped_array) struct field **usual = NULL;
    array_each(field, sheet->blank.fields)
        if (!sheet->columns && !(field->style & FIELD_EXTRA))
            arrput(usual, field);
    for (char *rest = sheet->columns; rest;) {
        char *title = strsep(&rest, ",");
        arrput(usual, find(sheet, strsep(&title, "=")));
        arrlast(usual)->column.title = title ?: arrlast(usual)->column.title;
    }
    const struct column_choice *choice = sheet->choice ?: &(struct column_choice){0};
    array_each(field, usual)
        if (!choice->replaces || (*field)->style & FIELD_KEY)
            show(sheet, *field);
    array_each(name, choice->names) {
        struct field *field = find(sheet, *name);
        if (field) {
            field->style |= FIELD_CHOSEN;
            show(sheet, field);
        }
    }
    array_each(field, usual)
        if ((*field)->style & FIELD_MARK)
            show(sheet, *field);
}

bool sheet_check(struct sheet *sheet, struct error *error)
{
    sheet_row(sheet, SHEET_BLANK);
    array_each(name, sheet->choice->names) {
        if (find(sheet, *name))
            continue;
        SCOPED(scoped_free) char *known = NULL;
        array_each(field, sheet->blank.fields)
            text_join(&known, ", ", "%s", field->column.name);
        return FAIL_WRONG_CALL(error, "--columns: unknown column '%s'; choose from %s", *name,
                               known);
    }
    return true;
}

const struct field *sheet_row(struct sheet *sheet, size_t row)
{
    if (!sheet->blank.fields)
        pick_columns(sheet);
    text_free_all(&sheet->line.texts);
    array_reset(sheet->line.fields);
    array_reset(sheet->shown);
    size_t last = sheet->row_count + sheet->left_out - 1;
    if (row != SHEET_BLANK)
        sheet->fill(sheet, sheet->is_reversed ? last - row : row, &sheet->line);
    const struct field *fields = (row == SHEET_BLANK ? sheet->blank : sheet->line).fields;
    array_each(place, sheet->places)
        arrput(sheet->shown, fields[*place]);
    array_each(field, sheet->ending)
        arrput(sheet->shown, *field);
    return sheet->shown;
}

void sheet_clear(struct sheet *sheet)
{
    line_clear(&sheet->blank);
    line_clear(&sheet->line);
    free(sheet->columns);
    arrfree(sheet->places);
    arrfree(sheet->shown);
}
