/* The result of a trace of probe sets: a table for each event, from one ordinary query. */
#pragma once

#include "aggregator/cli/query_options.h"
#include "aggregator/cli/trace/outcome.h"
#include "common/model/event.h"

/* It points into itself and into the options. */
struct tables {
    const struct query_options *options;
    Wire__Query query;
    Wire__Selection selections[EVENT_COUNT];
    Wire__Selection *pointers[EVENT_COUNT];
};

/* Fails on a question that could not be answered, so that no trace is spent on it. */
bool tables_prepare(struct tables *tables, const struct query_options *options, uint32_t events,
                    struct error *error);
/* Each asks and prints: of the archive, about what the outcome covers; or of files or this host. */
bool tables_show_archived(const struct tables *tables, struct outcome *outcome,
                          struct error *error);
bool tables_show_recorded(const struct tables *tables, struct error *error);
