/* Values as people read them. The caller frees each text, which is safe on a terminal. */
#pragma once

#include "aggregator/cli/repeated.h"
#include "aggregator/query/column.h"

/* Names in full, whole counts, "12.3k" for a rate, "4.56us", "12.3%", "1.5GiB"; "-" for null. */
char *cell_text(const struct column *column, const Wire__Row *row);
char *cell_of_value(enum unit unit, struct value value);
char *cell_of_real(enum unit unit, double real);
char *cell_of_title(const char *title);
/* Printable text in at most `width` columns. It loses its middle or, to keep all of its end, its
 * beginning, and has the mark in that place. */
char *cell_shorten(const char *printable, size_t width, const char *mark, bool keeps_end);
/* As strftime() writes it, in the local zone. */
char *cell_of_time(const char *format, int64_t time_ns) __attribute__((format(strftime, 1, 0)));
/* "2026-03-01 14:00:05 CET". */
char *cell_of_moment(int64_t time_ns);
/* RFC 3339 in the local zone, with a fraction only if there is one. */
char *cell_rfc3339(int64_t time_ns);
/* A length of time on the clock: "250ms", "32.8s", "5m", "1h30m", "7d". */
char *cell_of_duration(int64_t duration_ns);
char *cell_of_window(const Wire__Answer *answer);
/* In percent, rounded down to a tenth, so that a gap never reads as 100%. */
double cell_coverage_percent(double coverage);
/* One line that sums up a table's gaps and coverage, or NULL if it has no gaps. */
char *cell_of_gaps(const Wire__Table *table);

/* A figure or a time, to put into a sentence. The text moves to the stack, where it lasts to the
 * end of the enclosing block. The longest double has 309 digits. */
enum { BRIEF_BYTES = 336 };
#define BRIEF(text) cell_move((char[BRIEF_BYTES]){0}, text)
const char *cell_move(char buffer[BRIEF_BYTES], char *text);
#define FIGURE_TEXT(unit, real) BRIEF(cell_of_real(unit, real))
#define MOMENT_TEXT(time_ns) BRIEF(cell_of_moment(time_ns))
#define DURATION_TEXT(duration_ns) BRIEF(cell_of_duration((int64_t)(duration_ns)))

/* The ending of a noun after that count. */
#define PLURAL(count) ((count) == 1 ? "" : "s")
