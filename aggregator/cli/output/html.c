#include "aggregator/cli/output/html.h"

#include <string.h>

#include "aggregator/cli/output/cell.h"
#include "common/base/memory.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<style>\n"
    "body{font:14px/1.45 system-ui,sans-serif;color:#1c2733;background:#fff;max-width:920px;"
    "margin:24px auto;padding:0 16px;overflow-wrap:break-word;print-color-adjust:exact;"
    "-webkit-print-color-adjust:exact}\n"
    "h1{font-size:26px;margin:0}h2{font-size:18px;margin:26px 0 2px;break-after:avoid}\n"
    "p{margin:4px 0}.note{color:#566573;font-size:12px;break-after:avoid}\n"
    ".warning{background:#fdf1d0;border:1px solid #c9a227;padding:6px 10px;margin:10px 0}\n"
    "section{break-inside:avoid}.charts{display:grid;grid-template-columns:1fr 1fr;gap:0 20px}\n"
    "figure{margin:6px 0;display:flex;flex-direction:column;justify-content:space-between}\n"
    "figcaption{font-size:13px}.alarm{color:#b3261e;font-weight:600}\n"
    "table{border-collapse:collapse;width:100%;font-size:13px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:3px 8px;border-bottom:1px solid #d9dfe5;text-align:left;vertical-align:top}\n"
    "th{border-color:#566573;white-space:nowrap}tr{break-inside:avoid}td{white-space:pre-wrap}td:"
    "first-child{overflow-wrap:anywhere;min-width:6em}\n"
    ".figure{text-align:right;white-space:nowrap}\n"
    "svg text{font-size:11px;fill:#566573}.grid{stroke:#d9dfe5}circle{fill:#1c2733}\n"
    ".mean{fill:#3f74a8}.peak{fill:#a9c6e2}.gap{fill:#e6e6e6}.range{fill:#f0a04b;opacity:.35}\n"
    ".mean,.peak,.gap{shape-rendering:crispEdges}\n"
    ".likely{fill:none;stroke:#b85c00;stroke-width:2}.limit{stroke:#b3261e;stroke-width:1.5}\n"
    ".spare{stroke:#b3261e;stroke-dasharray:4 3}\n"
    ".key{margin:22px 0 0}.key span{white-space:nowrap;margin-right:10px}.key "
    "svg{width:18px;height:10px}\n"
    "h3{font-size:14px;margin:14px 0 4px}pre,.command{font:12px/1.5 "
    "monospace;white-space:pre-wrap}\n"
    ".finding th{width:6em;font-weight:400;color:#566573}.finding th,.finding "
    "td{border:0;padding:2px 8px 2px 0}\n"
    ".wide{overflow-x:auto}.wide table{font-size:12px}.wide th,.wide td{padding:3px 5px}\n"
    "pre span{display:inline-block;padding-left:13ch;text-indent:-13ch}\n"
    "@media screen and (max-width:600px){.charts{display:block}}\n"
    "@media print{body{margin:0;max-width:none;font-size:12px}table,figcaption{font-size:11px}}\n"
    "@page{margin:14mm}\n</style>";

/* Control characters, and those that reorder text, become escapes. */
void html_put(const char *tag, char *text)
{
    SCOPED(scoped_free) char *printable = text_printable(text, REPERTOIRE_UNICODE);
    free(text);
    printf("<%s>", tag);
    for (const char *letter = printable; *letter; letter++)
        if (strchr("<>&\"'", *letter))
            printf("&#%d;", *letter);
        else
            putchar(*letter);
    printf("</%.*s>", (int)strcspn(tag, " "), tag);
}

void html_print_left_out(size_t count)
{
    if (count)
        printf("<p class=\"note\">%zu more are left out.</p>\n", count);
}

static bool is_figure(const struct field *field)
{
    return field->style & FIELD_RIGHT || column_is_figure(&field->column);
}

void html_print_sheet(struct sheet *sheet)
{
    fputs("\n<table><thead>\n<tr>", stdout);
    const struct field *fields = sheet_row(sheet, SHEET_BLANK);
    array_each(field, fields)
        html_print(is_figure(field) ? "th class=\"figure\"" : "th", "%s", field->column.title);
    fputs("</thead>", stdout);
    for (size_t row = 0; row < sheet->row_count; row++) {
        fputs("\n<tr>", stdout);
        fields = sheet_row(sheet, row);
        array_each(field, fields) {
            const char *tag = field->style & FIELD_ALARM ? "td class=\"alarm\"" : "td";
            SCOPED(scoped_free) char *figure = cell_of_value(field->column.unit, field->value);
            html_print(is_figure(field) ? "td class=\"figure\"" : tag, "%s", field->words ?: field->value.text ?: figure);
        }
    }
    puts("\n</table>");
    html_print_left_out(sheet->left_out);
}

void html_print_head(const char *title)
{
    puts(head);
    html_print("title", "%s", title);
    html_print("h1", "%s", title);
    putchar('\n');
}

FILE *html_lines_open(struct html_lines *lines)
{
    lines->file = open_memstream(&lines->text, &lines->size);
    if (!lines->file)
        abort(); /* out of memory */
    return lines->file;
}

void html_lines_print(struct html_lines *lines, const char *heading)
{
    fclose(lines->file);
    SCOPED(text_free_all) char **texts = text_split(lines->text, "\n");
    free(lines->text);
    if (!texts)
        return;
    if (heading)
        html_print("h2", "%s", heading);
    puts("<pre>");
    array_each(text, texts) {
        html_print("span", "%s", *text);
        putchar('\n');
    }
    puts("</pre>");
}
