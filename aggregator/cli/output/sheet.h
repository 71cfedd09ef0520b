/* The one typed table, which a command describes and a renderer shows.
 *
 * The command gives a function that adds the fields of one row to a line. The sheet calls it first
 * for a blank row, to learn the columns, and picks those to show: the usual ones, or the user's
 * choice. A renderer then asks for the rows one by one, so a table may have millions.
 *
 * Only sheet_check() fails, on a chosen name that the table lacks. Errors of writing stay in the
 * stream, and end a long table early. Every text may be untrusted: each renderer escapes it. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "aggregator/cli/output/column_choice.h"
#include "aggregator/cli/repeated.h"

/* What --format chooses from. */
enum format {
    FORMAT_TABLE,
    FORMAT_JSON,
    FORMAT_CSV,
    FORMAT_FOLDED,
    FORMAT_HTML,
    FORMAT_JSON_LINES,
    FORMAT_RECORDING,
};

enum field_style {
    FIELD_KEY = 1 << 0,       /* it says what the row is, and stays before any choice */
    FIELD_MARK = 1 << 1,      /* it says how far to trust the row, and stays after any choice */
    FIELD_EXTRA = 1 << 2,     /* shown only where it is named */
    FIELD_ESSENTIAL = 1 << 3, /* a narrow terminal keeps it, like keys, marks and the choice */
    FIELD_NAME = 1 << 4,      /* a narrow terminal may cut it short */
    FIELD_RIGHT = 1 << 5,     /* aligned as a figure is */
    FIELD_ALARM = 1 << 6,     /* HTML makes it stand out */
    FIELD_CHOSEN = 1 << 7,    /* the sheet sets it on the columns of the choice */
};

struct field {
    struct column column; /* its name, title and unit */
    unsigned style;
    struct value value;
    const char *words; /* if set, people get this in place of the value */
};

/* It starts as zeros. Fields borrow their texts. */
struct line {
    struct field *fields;
    char **texts;
};

/* Each returns the field, which is valid until the next. NULL and NaN are null. */
struct field *line_add_text(struct line *line, const char *name, const char *text);
struct field *line_add_real(struct line *line, const char *name, enum unit unit, double real);
struct field *line_add_integer(struct line *line, const char *name, enum unit unit, bool is_known,
                               uint64_t integer);
struct field *line_add_column(struct line *line, const struct column *column, const Wire__Row *row);
/* Takes a text over for the line's life, and returns it. */
const char *line_keep(struct line *line, char *text);
void line_clear(struct line *line);

#define SHEET_BLANK SIZE_MAX

struct sheet;
/* Adds the same fields for each row, and for SHEET_BLANK. */
typedef void sheet_filler(const struct sheet *sheet, size_t row, struct line *line);

struct sheet {
    sheet_filler *fill;
    const void *context;
    const void *rows;
    size_t row_count;
    enum format format;
    /* The usual columns, as "name,name=TITLE"; NULL for all but the extras. The sheet frees it. */
    char *columns;
    const struct column_choice *choice; /* or NULL */
    const struct field *ending;         /* a growable array that every row ends with */
    size_t left_out;                    /* the rows that follow these */
    bool is_reversed;                   /* the last of all rows comes first */

    /* These start as zeros. */
    struct line blank;
    struct line line;
    size_t *places;
    struct field *shown;
};

/* Needs no rows, so that a mistake is told before the data is read. */
bool sheet_check(struct sheet *sheet, struct error *error);
/* The fields to show, valid until the next call. Those of SHEET_BLANK have the titles and styles.
 */
const struct field *sheet_row(struct sheet *sheet, size_t row);
void sheet_clear(struct sheet *sheet);

/* sheet_text.c. A terminal that is too narrow loses columns from the right, and is told which. */
void sheet_print_text(FILE *out, struct sheet *sheet);

/* What people see of a field. The caller frees it. */
char *field_text(const struct field *field);

/* sheet_csv.c. RFC 4180, with an empty cell for null. The line of SHEET_BLANK has the names. */
void sheet_print_csv(struct sheet *sheet);
void sheet_print_csv_line(struct sheet *sheet, size_t row);

/* sheet_json.c. Each returns a new reference. */
json_t *sheet_json(struct sheet *sheet);
json_t *fields_json(const struct field *fields);
json_t *value_json(enum unit unit, struct value value);
json_t *text_json(const char *text);
json_t *texts_json(char *const *texts); /* of a growable array */
/* Each takes the reference. The last prints the sheet row by row, as the `rows` of `head`. */
void json_print(json_t *document);
void json_print_line(json_t *object);
void sheet_print_json(struct sheet *sheet, json_t *head);
