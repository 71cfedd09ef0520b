/* A diagnosis on its way out. */
#pragma once

#include "aggregator/analysis/diagnosis/findings.h"
#include "aggregator/cli/detail.h"
#include "aggregator/cli/explain/words.h"
#include "aggregator/cli/output/sheet.h"
#include "aggregator/cli/query_options.h"
#include "aggregator/cli/source/conversation.h"

struct verdict {
    const struct diagnosis *diagnosis;
    const struct finding *findings;   /* a growable array */
    size_t shown;                     /* how many of them to print */
    const char *source_flags;         /* from next_command_flags() */
    struct sheet *table;              /* if set, it takes the place of the findings */
    const struct paragraph *overview; /* a growable array, or NULL */
};

/* A host or guest of a finding. */
struct subject {
    const struct finding *finding;
    const struct symptom *symptom;
};

/* Monitoring plugins' exit statuses. */
enum check_status { CHECK_OK, CHECK_WARNING, CHECK_CRITICAL, CHECK_UNKNOWN };

/* verdict.c */
bool verdict_diagnose(const struct query_options *options, const struct thresholds *thresholds,
                      struct diagnosis *diagnosis, struct error *error);

/* for_tickets.c. Each asks for the page's charts. */
bool verdict_print_page(const struct verdict *verdict, const struct query_options *options,
                        struct error *error);
detail_page_printer verdict_print_guest_page;

/* for_people.c */
void verdict_print_scope(FILE *out, const struct diagnosis *diagnosis);
void verdict_print(const struct verdict *verdict);
bool verdict_print_rules(const struct thresholds *thresholds, const struct column_choice *choice,
                         struct error *error);

/* for_scripts.c */
void verdict_print_json(const struct verdict *verdict);
/* A row for each of a growable array. */
struct sheet verdict_sheet(const struct subject *subjects, const struct query_options *options);

/* check.c */
enum check_status verdict_status(const struct verdict *verdict);
const char *check_status_name(enum check_status status);
void verdict_print_check(const struct verdict *verdict);
void check_print_failure(const struct error *error);

/* overview.c. One line each for a guest's CPU, exits, disk, network and memory. */

/* Appends to a growable array, if the filter names one guest. `scope` gives the window. */
bool overview_ask(struct paragraph **lines, const struct query_options *options,
                  const Wire__Answer *scope, struct error *error);

/* charts.c. The charts of a page for a ticket. It starts as zeros. */
struct charts {
    Wire__Query *question;
    Wire__Answer *answer;
};

enum { MOST_CHARTED = 6 };
/* Asks about the window of an earlier answer, under the options' filter. `subjects` is a
 * growable array of guests' rows, and NULL among them stands for all that passes the filter.
 * Without any, each guest that passes is charted. */
bool charts_ask(struct charts *charts, const struct query_options *options,
                const Wire__Answer *earlier, const Wire__Row **subjects, struct error *error);
void charts_print(const struct charts *charts);
void charts_clear(struct charts *charts);
