/* The options that every query shares: source, filter, time, columns and output. They come from
 * the settings file, then the environment, then the command line, and end as a query that is
 * ready to ask.
 *
 * Parsing fails, as a wrong call, on a value that cannot be read and on options that do not go
 * together, such as two sources. It reads no data, so the query itself reports an unknown host,
 * guest or label. */
#pragma once

#include "aggregator/cli/output/column_choice.h"
#include "aggregator/cli/output/sheet.h"
#include "aggregator/cli/source/conversation.h"
#include "aggregator/cli/source/source.h"
#include "common/base/options.h"

struct typed_moment {
    bool given;
    Wire__Moment moment;
};

/* Private to query_options.c. It owns what the query points to. */
struct typed_options {
    const char **hosts;
    const char **guests;
    uint32_t *pids;
    uint32_t *vcpus;
    Wire__Label **labels;
    struct typed_moment since;
    struct typed_moment until;
    struct typed_moment at;
    char **by;
    bool reverse;
    bool redact;
    uint32_t limit;
    Wire__Selection *tables[1];
};

/* Starts as zeros. It points into itself, so it must not be copied. */
struct query_options {
    struct source_options source;
    enum format format;
    struct column_choice columns;
    const char **thresholds; /* a growable array of NAME=VALUE, for thresholds_parse() */
    bool has_limit;          /* --limit was given, if only as 0 */

    /* Filled from the options, and ready to be asked: `query` has `selection` as its one table and
     * `filter` as its filter. The command sets default_span_ns and, if selection.n_by is zero, its
     * own grouping. It may point any field elsewhere: nothing is freed through these three. */
    Wire__Query query;
    Wire__Filter filter;
    Wire__Selection selection;
    Wire__Redaction redaction; /* the source points to it if it is in use */

    struct conversation *conversation; /* from query_options_connect() */
    struct options parsed;             /* has the operands, and whether --help was answered */
    struct typed_options typed;
};

struct query_command {
    const char *usage;
    bool chooses_rows; /* it takes --event and --by */
    /* What --columns names. A command with a sheet of its own calls sheet_check(). */
    enum { COLUMNS_OF_QUERY, COLUMNS_OF_SHEET, COLUMNS_NONE } columns;
    unsigned more_formats;         /* bit N: it takes format N, besides table, JSON and CSV */
    bool diagnoses;                /* it takes --threshold */
    const char *operand;           /* the name of its one operand, or NULL if it has none */
    const struct option_row *rows; /* its own flags, or NULL */
    void *target;
};

/* Reads the settings file, if a group has a place in it, the environment and the command line.
 * Returns whether the command has work to do. If not, it has succeeded if `answered` is set, as by
 * --help, and has otherwise failed. */
bool command_start(struct options *parsed, const char *usage, const struct option_group *groups,
                   int argc, char **argv, struct error *error);
/* Even where parsing would fail before it came to the flag. */
bool command_mentions(char **argv, const char *flag);

/* command_start() for a query. */
bool query_options_start(struct query_options *options, const struct query_command *command,
                         int argc, char **argv, struct error *error);
/* Opens the source, for the life of the options. */
bool query_options_connect(struct query_options *options, enum source_mode mode,
                           struct error *error);
/* Hides the guests that do not pass `chosen`, which must outlive the source, unless --redact hides
 * more. A host that passes as a whole stays whole. */
void query_options_hide_others(struct query_options *options, Wire__Filter *chosen);
void query_options_clear(struct query_options *options);
/* How many of `count` rows to show. Without --limit, people get the `usual` number; zero is all. */
size_t query_options_limit(const struct query_options *options, size_t count, size_t usual);
/* A sheet of that many, as --format, --columns and --reverse want it. */
struct sheet query_options_sheet(const struct query_options *options, sheet_filler *fill,
                                 const void *context, size_t count, size_t usual,
                                 const char *for_people);

/* The flag that fills a `struct kallsyms *` at that offset, for kallsyms_free(). */
#define KALLSYMS_OPTION(place)                                                                     \
    {                                                                                              \
        "kallsyms", "FILE", "the /proc/kallsyms of a perf.data's host, to name functions",         \
            option_kallsyms, .offset = (place)                                                     \
    }
option_parser option_kallsyms;

option_parser option_event; /* a uint32_t, from an event's name */
option_parser option_words; /* a growable array of char *, from a list with commas */
option_parser option_label; /* a growable array of Wire__Label *, each from NAME=VALUE */
void option_free_labels(Wire__Label ***labels);
option_parser option_share;  /* a double above 0 and up to 1, from 70% or 0.7 */
option_parser option_span;   /* uint64_t nanoseconds, not zero */
option_parser option_moment; /* a struct typed_moment */

/* --server and --identity, for a struct source_options. */
extern const struct option_row aggregator_rows[];
/* The keys of the settings file that a command may have no use for. They need no target. */
extern const struct option_row unused_settings_rows[];
/* Whether the server came from a flag. The environment and the settings are only defaults. */
bool query_options_name_server(const struct source_options *source, char **argv);
