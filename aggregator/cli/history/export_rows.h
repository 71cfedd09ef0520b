/* A recording as rows for scripts, one to a line. The format is CSV, or else JSON Lines. */
#pragma once

#include "aggregator/cli/query_options.h"
#include "aggregator/query/filter.h"
#include "common/model/columns.h"
#include "common/stream/reader.h"

/* It starts as zeros. */
struct printer {
    enum format format;
    uint32_t event;
    bool has_key_pattern;
    bool has_begun;
    struct filter *filter;
    struct roster roster; /* numbers the keys for the filter */
    struct stream_reader reader;
    struct columns *columns;
    struct column *shown;
    struct sheet sheet; /* its one row is the entry at hand */
};

/* It prints what passes the filter, of one event or, with EVENT_COUNT, of all and the gauges. */
bool printer_open(struct printer *printer, const struct query_options *options, uint32_t event,
                  struct error *error);
void printer_clear(struct printer *printer);

/* Takes the recording's next bytes. */
bool printer_feed(struct printer *printer, struct bytes part, struct error *error);
/* The gaps come last. */
void printer_add_gaps(struct printer *printer, const Wire__Table *table);
