/* Single events, gathered from reports and put in order. */
#pragma once

#include "aggregator/cli/output/sheet.h"
#include "aggregator/cli/trace/trace.h"
#include "aggregator/query/filter.h"

/* What is not known is NONE or TIME_UNKNOWN. The host, key and guest are texts of the roster. */
struct entry {
    int64_t start_ns;
    uint64_t delay_ns;
    uint64_t run_ns;
    uint32_t host;
    uint32_t key;
    uint32_t guest;
    uint32_t pid;
    uint32_t vcpu;
    uint32_t cpu;
    uint16_t event;
    uint16_t row_class;
};

struct timeline {
    const struct query_options *options;
    struct filter *filter;
    struct span window; /* of starts */
    struct roster roster;
    struct entry *entries;
    struct code *code; /* if set, it takes the events in place of `entries` */
    Wire__Hole **gaps;
    size_t gap_count;
    uint64_t paused_ns;
    uint32_t events_missing;
    bool is_full;
};

/* Fails on a --key or a --sort that cannot be used. Clear it either way. `code` may be NULL. */
bool timeline_open(struct timeline *timeline, const struct query_options *options,
                   struct code *code, struct error *error);
void timeline_clear(struct timeline *timeline);

/* Takes an untrusted report. Returns false once it can take no more. */
bool timeline_add(struct timeline *timeline, const char *host, const Wire__TraceReport *report);
/* Applies the window and the order, and adds to the outcome what the list lacks. It fails if there
 * is nothing to show, because none of the chosen events could be seen or --key cost too much. */
bool timeline_finish(struct timeline *timeline, const Wire__EventChoice *choice,
                     struct outcome *outcome, struct error *error);

/* timeline_files.c: reads the options' inputs. */
bool timeline_read_files(struct timeline *timeline, const Wire__EventChoice *choice,
                         struct outcome *outcome, struct error *error);
/* timeline_output.c */
struct sheet timeline_sheet(const struct timeline *timeline, bool has_one_host);
/* With the window and the gaps. `summary` is for people, or NULL. */
void timeline_print_sheet(const struct timeline *timeline, const struct outcome *outcome,
                          struct sheet *sheet, const char *summary);
/* A text of the roster, or NULL for NONE. */
const char *timeline_text(const struct timeline *timeline, uint32_t number);

/* code.c. The guest addresses that caused exits, gathered from reports, named and ranked. */
struct kallsyms;

enum mode { MODE_KERNEL, MODE_USER, MODE_UNKNOWN, MODES };

/* The host, guest and key are texts of the timeline's roster. It has no padding. */
struct site {
    uint64_t address; /* zero if it is not known */
    uint32_t host;
    uint32_t guest;
    uint32_t pid;
    uint32_t key;
    uint64_t row_class;
};

struct code_row {
    struct site site;
    uint64_t count;
    uint64_t time_ns;
    enum mode mode;
    const char *function; /* or NULL */
    uint64_t offset;
};

/* The owner sets the first two fields. */
struct code {
    const struct kallsyms *symbols; /* or NULL */
    bool by_function;

    struct intern_table sites;
    struct code_row *rows; /* beside them, until code_finish() */
    uint64_t counts[MODES];
    bool has_old_agent;
};

/* Fails on a --sort that cannot be used. */
bool code_check(const struct timeline *timeline, struct error *error);
/* Takes an untrusted event, whose texts are the entry's. Returns false once it can take no more. */
bool code_add(struct code *code, const struct entry *entry, const Wire__SingleEvent *event);
bool code_finish(struct timeline *timeline, struct outcome *outcome, struct error *error);
void code_clear(struct code *code);

/* code_names.c. Sets each row's mode and function, and adds notices about the symbols. */
void code_name(struct code *code, struct outcome *outcome);
/* code_output.c */
struct sheet code_sheet(const struct timeline *timeline);
/* For people. The caller frees it. */
char *code_summary(const struct code *code);
