/* Answers as RFC 4180 CSV. A null is an empty cell. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "aggregator/cli/cell.h"
#include "aggregator/cli/output.h"
#include "common/base/log.h"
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

void output_csv_value(enum unit unit, struct value value)
{
    if (value.kind == VALUE_TEXT) {
        print_text(value.text);
    } else if (value.kind == VALUE_REAL) {
        printf("%.15g", value.real);
    } else if (value.kind == VALUE_INTEGER && unit == UNIT_MOMENT) {
        SCOPED(scoped_free) char *text = output_rfc3339((int64_t)value.integer);
        fputs(text, stdout);
    } else if (value.kind == VALUE_INTEGER) {
        printf("%" PRIu64, value.integer);
    }
}

void output_csv(const struct listing *listing)
{
    SCOPED(catalog_clear) struct catalog names = {0};
    SCOPED(scoped_array) struct column *columns = listing_columns(listing, FORMAT_CSV, &names);
    SCOPED(scoped_free) char *gaps = cell_of_gaps(listing->table);
    if (gaps)
        log_warning("the data is incomplete: %s", gaps);
    array_each(column, columns) {
        fputs(column == columns ? "" : ",", stdout);
        print_text(column->name);
    }
    fputs(gaps ? ",gaps\r\n" : "\r\n", stdout);
    for (size_t index = 0; index < listing->table->n_rows; index++) {
        array_each(column, columns) {
            fputs(column == columns ? "" : ",", stdout);
            output_csv_value(column->unit, column_value(column, listing->table->rows[index]));
        }
        if (gaps) {
            putchar(',');
            print_text(gaps);
        }
        fputs("\r\n", stdout);
    }
}
