/* A sheet as JSON. */
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/sheet.h"
#include "common/base/memory.h"
#include "common/base/text.h"

json_t *text_json(const char *text)
{
    SCOPED(scoped_free) char *valid = text ? text_utf8(text, SIZE_MAX) : NULL;
    return valid ? json_string(valid) : json_null();
}

json_t *texts_json(char *const *texts)
{
    json_t *array = json_array();
    array_each(text, texts)
        json_array_append_new(array, text_json(*text));
    return array;
}

json_t *value_json(enum unit unit, struct value value)
{
    if (value.kind == VALUE_NULL)
        return json_null();
    if (value.kind == VALUE_TEXT)
        return text_json(value.text);
    if (unit_kinds[unit].is_moment) {
        return json_string(BRIEF(cell_rfc3339((int64_t)value.integer)));
    }
    if (value.kind == VALUE_INTEGER && value.integer <= INT64_MAX)
        return json_integer((json_int_t)value.integer);
    return json_real(value.real);
}

json_t *fields_json(const struct field *fields)
{
    json_t *object = json_object();
    array_each(field, fields)
        json_object_set_new(object, field->column.name,
                            value_json(field->column.unit, field->value));
    return object;
}

json_t *sheet_json(struct sheet *sheet)
{
    json_t *rows = json_array();
    for (size_t row = 0; row < sheet->row_count; row++)
        json_array_append_new(rows, fields_json(sheet_row(sheet, row)));
    return rows;
}

/* DEL is the one control character that jansson leaves as it is. */
static int write_piece(const char *piece, size_t size, void *stream)
{
    for (size_t index = 0; index < size; index++)
        if (piece[index] == '\x7f')
            fputs("\\u007f", stream);
        else
            putc_unlocked(piece[index], stream);
    return ferror(stream) ? -1 : 0;
}

static void print_part(json_t *part, size_t flags, const char *ending)
{
    json_dump_callback(part, write_piece, stdout,
                       flags | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(part);
    fputs(ending, stdout);
}

void json_print(json_t *document)
{
    print_part(document, JSON_INDENT(2), "\n");
}

void json_print_line(json_t *object)
{
    print_part(object, 0, "\n");
}

void sheet_print_json(struct sheet *sheet, json_t *head)
{
    putchar('{');
    print_part(head, JSON_EMBED, ", \"rows\": [\n");
    for (size_t row = 0; row < sheet->row_count && !ferror(stdout); row++)
        print_part(fields_json(sheet_row(sheet, row)), 0,
                   row + 1 < sheet->row_count ? ",\n" : "\n");
    puts("]}");
}
