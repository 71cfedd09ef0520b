/* Prints answers to standard output, and their notices to standard error.
 *
 * An answer is its window, its rows as a sheet, and its gaps. Gaps are never dropped: a format
 * that has no place for them gets a warning. An empty answer says whether there was no data or the
 * probes were off. Nothing here fails; main() finds errors of writing when it flushes. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "aggregator/cli/output/listing.h"
#include "aggregator/cli/output/sheet.h"
#include "proto/answer.pb-c.h"

/* The whole of a one-table answer: its window, rows, gaps and notices. */
void output_answer(const Wire__Answer *answer, const struct listing *listing, enum format format);

/* The same for a command's own sheet, but for the notices. It takes over `more`, which are further
 * members for JSON. People get the remark, which may be NULL. */
void output_sheet(const Wire__Answer *answer, const Wire__Table *table, struct sheet *sheet,
                  json_t *more, const char *remark);

/* The parts of that, for answers of several tables. */

void output_notices(const Wire__Answer *answer);
/* For formats that have no place for a window that was widened, or for gaps. */
void output_warnings(const Wire__Answer *answer, const Wire__Table *table);
/* Both warn of these, and end each line with them too. */
void output_csv(const Wire__Answer *answer, const struct listing *listing);
void output_sheet_csv(const Wire__Answer *answer, const Wire__Table *table, struct sheet *sheet);

/* text.c */
void output_window(FILE *out, const Wire__Answer *answer);
void output_rows(FILE *out, const struct listing *listing);
void output_gaps(FILE *out, const Wire__Table *table);
/* After a blank line. The origin stands over each table, in case that is copied alone. */
void output_title(FILE *out, const char *title, const char *origin);

/* page.c. How a host or guest is doing, in words. `totals` has its row of each `enum event`, or
 * NULL. */
void output_summary(FILE *out, const Wire__Row *row, const Wire__Row *const *totals);
/* Puts the row's figures where a text names their {columns}. NULL unless all are known. */
char *output_fill_in(const char *part, const Wire__Row *row);
/* "name  value" lines, for its facts and those of the columns that are known. */
void output_facts(FILE *out, const Wire__Row *row, const char *columns);

/* json.c. Prints the window and the gaps, and then the members, which it takes over. */
void output_json(const Wire__Answer *answer, const Wire__Table *table, json_t *members);
/* Each returns a new reference. */
json_t *output_json_answer(const Wire__Answer *answer, const struct listing *listing);
/* All of that but the rows. */
json_t *output_json_window(const Wire__Answer *answer, const Wire__Table *table);
json_t *output_json_table(const struct listing *listing);
json_t *output_json_rows(const struct listing *listing);
json_t *output_json_facts(const Wire__Host *facts);
json_t *output_json_labels(Wire__Label *const *labels, size_t count);

/* stacks.c. Rows as stacks of frames: first what else they are grouped by, then the parts of the
 * key. */

/* One line a row, for flame-graph tools: the frames, then the time in nanoseconds or, for an event
 * that has none, the count. */
void stacks_print_folded(const struct listing *listing);
/* The rows merged by their common beginnings, the longest time first. */
void stacks_print_tree(FILE *out, const struct listing *listing);

/* facts.c. The facts of a host and the setup of a guest, as `host`, `guest` and --header show them.
 */

/* Takes a Wire__Host, a Wire__Setup or a Wire__Tuning. */
void facts_add(struct line *line, const ProtobufCMessage *facts);

/* marks.c. An answer's marks: reboots, upgrades, restarts, migrations and the life of a guest. */

/* The letter that stands for it under a chart and in the list. */
char mark_letter(const Wire__Mark *mark);
/* What there is to say besides its kind, such as "for 12s so far"; or NULL. The caller frees it. */
char *mark_remark(const Wire__Mark *mark);
/* A line for a guest's page, if it was paused or migrating at the end of the window. */
void marks_print_state(FILE *out, const Wire__Answer *answer, const Wire__Row *guest);
/* Lists the latest few, if there are any. */
void marks_print(FILE *out, const Wire__Answer *answer);
/* Returns a new array. */
json_t *marks_json(const Wire__Answer *answer);
