/* The page of a host or a guest, for `kvmfleet host`, `kvmfleet guest` and top.
 *
 * One query asks for all of the page's tables, so they cover the same time. The page says how the
 * subject is doing in words, then shows the tables that have rows, and ends with the facts. A table
 * whose probes were off is named as not measured. The commands fail on a name that is unknown, and
 * on a window that has nothing of the subject. */
#pragma once

#include <stdio.h>

#include "aggregator/cli/query_options.h"
#include "aggregator/cli/source/conversation.h"
#include "common/base/error.h"
#include "proto/answer.pb-c.h"
#include "proto/query.pb-c.h"

/* What `guest --format html` has when its own question is answered. */
struct detail_page {
    struct query_options *options;
    const Wire__Answer *answer;
    const struct detail_query *query;
};

typedef bool detail_page_printer(const struct detail_page *page, struct error *error);
bool detail_show_guest(detail_page_printer *print_page, int argc, char **argv, struct error *error);
/* How one of the answer's subjects is doing, in words. */
void detail_print_summary(FILE *out, const struct detail_query *query, const Wire__Answer *answer,
                          size_t subject);
/* The tables and the facts, as a part of that page. */
void detail_print_tables(const struct detail_page *page);

/* `scope` has the times, and a filter that names the subject. Free it with message_free(). */
Wire__Query *detail_question(bool is_host, Wire__Query scope);
/* Takes the answer to such a question. */
void detail_print(FILE *out, bool is_host, const Wire__Answer *answer);
