/* A sheet as CSV. */
#include <inttypes.h>
#include <string.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/sheet.h"
#include "common/base/memory.h"
#include "common/base/text.h"

/* Semicolons are quoted too, since some spreadsheets split there and would start a new cell. */
static void print_text(const char *text)
{
    SCOPED(scoped_free) char *printable = text_printable(text, REPERTOIRE_UNICODE);
    char first = printable[strspn(printable, " ")];
    bool is_quoted = strpbrk(printable, "\",;");
    fputs(is_quoted ? "\"" : "", stdout);
    fputs(first && strchr("=+-@", first) ? "'" : "", stdout);
    for (const char *letter = printable; *letter; letter++) {
        if (*letter == '"')
            putchar('"');
        putchar(*letter);
    }
    fputs(is_quoted ? "\"" : "", stdout);
}

static void print_value(enum unit unit, struct value value)
{
    if (value.kind == VALUE_TEXT) {
        print_text(value.text);
    } else if (value.kind == VALUE_REAL) {
        printf("%.15g", value.real);
    } else if (value.kind == VALUE_INTEGER && unit_kinds[unit].is_moment) {
        fputs(BRIEF(cell_rfc3339((int64_t)value.integer)), stdout);
    } else if (value.kind == VALUE_INTEGER) {
        printf("%" PRIu64, value.integer);
    }
}

void sheet_print_csv_line(struct sheet *sheet, size_t row)
{
    const struct field *fields = sheet_row(sheet, row);
    array_each(field, fields) {
        fputs(field == fields ? "" : ",", stdout);
        if (row == SHEET_BLANK)
            print_text(field->column.name);
        else
            print_value(field->column.unit, field->value);
    }
    fputs("\r\n", stdout);
}

void sheet_print_csv(struct sheet *sheet)
{
    sheet_print_csv_line(sheet, SHEET_BLANK);
    for (size_t row = 0; row < sheet->row_count && !ferror(stdout); row++)
        sheet_print_csv_line(sheet, row);
}
