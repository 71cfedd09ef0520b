/* One host or guest for people: how it is doing, and its facts. */
#include <string.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/ledger_bar.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/output/paragraph.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/event.h"

enum { TOPIC_WIDTH = 11, NAME_WIDTH = 24, BAR_WIDTH = 50 };

static void print_topic(FILE *out, const char *topic, const char *text)
{
    paragraph_print(out, TOPIC_WIDTH, "%-*s%s", TOPIC_WIDTH, topic, text);
}

static void add_labels(struct line *line, Wire__Label *const *labels, size_t count)
{
    for (size_t index = 0; index < count; index++)
        line_add_text(
            line, "label",
            line_keep(line, text_format("%s=%s", labels[index]->name, labels[index]->value)));
}

void output_facts(FILE *out, const Wire__Row *row, const char *columns)
{
    SCOPED(line_clear) struct line line = {0};
    if (!row->guest && row->facts) {
        facts_add(&line, &row->facts->base);
        add_labels(&line, row->facts->labels, row->facts->n_labels);
    }
    SCOPED(text_free_all) char **names = text_split(columns, ",");
    array_each(name, names)
        line_add_column(&line, column_named(*name), row);
    if (row->setup)
        facts_add(&line, &row->setup->base);
    if (row->tuning)
        facts_add(&line, &row->tuning->base);
    add_labels(&line, row->labels, row->guest ? row->n_labels : 0);
    array_each(field, line.fields) {
        SCOPED(scoped_free) char *text = field_text(field);
        if (field->value.kind != VALUE_NULL)
            paragraph_print(out, NAME_WIDTH, "%-*s%s", NAME_WIDTH, field->column.name, text);
    }
}

static void print_ledger(FILE *out, const Wire__Row *row)
{
    if (!row->has_guest_share)
        return;
    print_topic(out, "vCPU time", BRIEF(ledger_bar_text(row, BAR_WIDTH)));
    SCOPED(scoped_free) char *parts = NULL;
    for (unsigned state = 0; state < STATE_COUNT; state++) {
        SCOPED(scoped_free) char *share = cell_text(column_of_state(state), row);
        text_join(&parts, "  ", "%c %s %s", ledger_bar_glyphs[state], state_names[state], share);
        if (state % 3 == 0 && state > 0) {
            print_topic(out, "", parts);
            text_replace(&parts, NULL);
        }
    }
}

/* A part is left out unless all the columns that it names in braces are known. {s} is the ending
 * of a plural, after the figure before it. */
static const struct sentence {
    const char *topic;
    const char *parts[4];
    enum event event; /* whose totals it tells, if not of exits */
} sentences[] = {
    {"CPU",
     .parts = {"{busy_cores} cores busy", "{cpu_cores} cores for all guest threads",
               "{guest_cores} cores running guest code", "{poll_cores} cores polling in halts"}},
    {"Steal", .parts = {"{wait_share} of vCPU time waiting for a CPU",
                        "worst second: {peak_wait_ns}, at {peak_wait_at}"}},
    {"Blocked", .parts = {"{blocked_share} of vCPU time asleep in an exit",
                          "worst second: {peak_blocked_ns}, at {peak_blocked_at}"}},
    {"Overhead", .parts = {"{cores} cores spent on exits", "{rate} exits a second",
                           "worst second: {peak_rate} exits, at {peak_rate_at}"}},
    {"Memory", .parts = {"{memory_available_bytes} available", "{memory_bytes} of guest RAM",
                         "{resident_bytes} resident", "{major_faults} major fault{s}"}},
    {"Swap", .parts = {"{swapped_bytes} swapped out",
                       "{memory_stall_cores} threads stalled on swap-in or reclaim",
                       "{balloon_bytes} in the balloon"}},
    {"Placement", .parts = {"{local_share} of resident memory on its vCPUs' NUMA node",
                            "{huge_share} in huge pages"}},
    {"Disks",
     {"{rate} IOPS", "{byte_rate} a second", "{mean_ns} a request",
      "{in_flight} requests under way"},
     EVENT_DISK},
    {"Network",
     {"{rate} packets a second", "{byte_rate} a second", "{drops} packet{s} dropped"},
     EVENT_NET},
    {"Pressure", .parts = {"some task waited for a CPU {cpu_pressure} of the time",
                           "for memory {memory_pressure}", "for I/O {io_pressure}"}},
};

char *output_fill_in(const char *part, const Wire__Row *row)
{
    char *text = NULL;
    struct value value = {0};
    for (const char *open; (open = strchr(part, '{')); part = strchr(open, '}') + 1) {
        SCOPED(scoped_free) char *name = text_format("%.*s", (int)strcspn(open + 1, "}"), open + 1);
        const struct column *column = column_named(name);
        value = column ? column_value(column, row) : value;
        if (value.kind == VALUE_NULL) {
            free(text);
            return NULL;
        }
        SCOPED(scoped_free)
        char *words = column ? cell_text(column, row) : text_copy(PLURAL(value.real));
        text_append(&text, "%.*s%s", (int)(open - part), part, words);
    }
    text_append(&text, "%s", part);
    return text;
}

/* NULL if no part is known. */
static char *join(const struct sentence *sentence, const char *joint, const Wire__Row *row)
{
    char *line = NULL;
    for (size_t index = 0; index < LENGTH(sentence->parts) && sentence->parts[index]; index++) {
        SCOPED(scoped_free) char *part = output_fill_in(sentence->parts[index], row);
        if (part)
            text_join(&line, joint, "%s", part);
    }
    return line;
}

void output_summary(FILE *out, const Wire__Row *row, const Wire__Row *const *totals)
{
    static const struct sentence guest = {
        "Guest", .parts = {"{guest} on {host}", "pid {pid}", "{vcpus} vCPU{s}", "{origin} data"}};
    static const struct sentence host = {
        "Host",
        .parts = {"{host}", "{state}", "{guests} guest{s} with {vcpus} vCPU{s}", "{origin} data"}};
    const struct sentence *subject = row->guest ? &guest : &host;
    SCOPED(scoped_free) char *names = join(subject, ", ", row);
    print_topic(out, subject->topic, names ?: "-");
    for (const struct sentence *sentence = sentences; sentence < sentences + LENGTH(sentences);
         sentence++) {
        const Wire__Row *told = sentence->event == EVENT_VMEXIT ? row : totals[sentence->event];
        SCOPED(scoped_free) char *line = told ? join(sentence, "; ", told) : NULL;
        if (line)
            print_topic(out, sentence->topic, line);
    }
    SCOPED(scoped_free) char *presence = output_fill_in("for {presence} of the window", row);
    if (row_is_partial(row))
        print_topic(out, "Present", presence);
    print_ledger(out, row);
}
