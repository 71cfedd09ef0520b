/* The guest addresses that caused exits, gathered from reports, named and ranked. */
#pragma once

#include "aggregator/cli/trace/timeline.h"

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
