#include "aggregator/cli/portrait.h"

#include <stdio.h>
#include <string.h>

#include "aggregator/cli/cell.h"
#include "aggregator/cli/output.h"
#include "aggregator/cli/report.h"
#include "common/base/text.h"
#include "common/model/event.h"
#include "common/model/message.h"

enum { MOST_SECTIONS = 8, SIDE_TABLE_ROWS = 10 };

#define COST_COLUMNS "count,rate,rate_per_vcpu,time_ns,cpu_ns,cores,p50_ns,p99_ns," LEDGER_COLUMNS

struct section {
    const char *name; /* in JSON */
    const char *title;
    enum event event;
    char *by[2];
    const char *columns; /* those of `report`, if NULL */
};

/* The first section is the subject itself. The second is the main table, which is `rows` in JSON,
 * all of CSV, and what --sort applies to. */
struct portrait {
    struct query_command command;
    bool is_host;
    struct section sections[MOST_SECTIONS];
};

static const struct portrait host_portrait = {
    {.usage = "usage: kvmfleet host NAME [OPTION...]\n\n"
              "Shows a host's facts, its guests, why they exit and who delayed them.",
     .operand = "NAME"},
    true,
    {
        {"host",
         NULL,
         EVENT_VMEXIT,
         {"host"},
         "state,connection,last_report,guests,vcpus,count,rate,cores,poll_cores,busy_cores,"
         "memory_available_bytes,cpu_pressure,memory_pressure,io_pressure," LEDGER_COLUMNS},
        {"guests", "Guests", EVENT_VMEXIT, {"guest"}, "vcpus," COST_COLUMNS},
        {"vmexit", "Exits", EVENT_VMEXIT, {"key"}, NULL},
        {"userspace", "Exits that reach the VMM", EVENT_USERSPACE, {"key"}, NULL},
        {"wait",
         "Run-queue wait, by guest and what ran instead",
         EVENT_WAIT,
         {"guest", "key"},
         "count,time_ns,time_share,max_ns,p99_ns"},
    },
};

static const struct portrait guest_portrait = {
    {.usage = "usage: kvmfleet guest NAME|UUID [OPTION...]\n\n"
              "Shows a guest's facts, why it exits, its vCPUs and its device accesses.",
     .operand = "NAME or UUID"},
    false,
    {
        {"guests",
         NULL,
         EVENT_VMEXIT,
         {"guest"},
         "guest,uuid,host,pid,origin,vcpus,memory_bytes,resident_bytes,major_faults,count,rate,"
         "cores,poll_cores," LEDGER_COLUMNS},
        {"vmexit", "Exits", EVENT_VMEXIT, {"key"}, NULL},
        {"vcpus", "vCPUs", EVENT_VMEXIT, {"vcpu"}, COST_COLUMNS},
        {"userspace", "Exits that reach the VMM", EVENT_USERSPACE, {"key"}, NULL},
        {"ioport", "Ports", EVENT_IOPORT, {"key"}, NULL},
        {"mmio", "MMIO", EVENT_MMIO, {"key"}, NULL},
        {"msr", "MSRs", EVENT_MSR, {"key"}, NULL},
        {"wait",
         "Run-queue wait, by what ran instead",
         EVENT_WAIT,
         {"key"},
         "count,time_ns,time_share,max_ns,p99_ns"},
    },
};

struct sitting {
    const struct portrait *portrait;
    enum format format;
    size_t count;
    Wire__Selection selections[MOST_SECTIONS];
    Wire__Selection *tables[MOST_SECTIONS];
    char *by[MOST_SECTIONS][3];
    char *columns[MOST_SECTIONS];
    struct listing listings[MOST_SECTIONS];
};

static void sitting_clear(struct sitting *sitting)
{
    for (size_t index = 0; index < sitting->count; index++)
        free(sitting->columns[index]);
}

static void add_selection(struct sitting *sitting, const Wire__Selection *typed)
{
    size_t index = sitting->count++;
    const struct section *section = &sitting->portrait->sections[index];
    Wire__Selection *selection = sitting->tables[index] = &sitting->selections[index];
    wire__selection__init(selection);
    if (index == 1)
        *selection = *typed;
    selection->event = section->event;
    selection->by = sitting->by[index];
    /* Guests that share a name stay apart in every table. */
    if (!sitting->portrait->is_host && strcmp(section->by[0], "key") == 0)
        selection->by[selection->n_by++] = "guest";
    for (size_t place = 0; place < LENGTH(section->by) && section->by[place]; place++)
        selection->by[selection->n_by++] = section->by[place];
    selection->facts = index == 0;
    selection->ledger = section->columns && section->event == EVENT_VMEXIT;
    if (section->event == EVENT_WAIT)
        selection->sort = "time_ns";
    if (index > 1)
        selection->limit = typed->limit;
    if (index > 1 && !typed->limit && sitting->format == FORMAT_TABLE)
        selection->limit = SIDE_TABLE_ROWS;
    sitting->columns[index] =
        section->columns ? text_copy(section->columns) : report_columns(selection, sitting->format);
}

static void print_json(const struct sitting *sitting, const Wire__Answer *answer)
{
    const struct section *sections = sitting->portrait->sections;
    json_t *document = output_json_answer(answer, &sitting->listings[1]);
    json_t *subjects = output_json_rows(&sitting->listings[0]);
    if (sitting->portrait->is_host) {
        const Wire__Host *facts = answer->tables[0]->rows[0]->facts;
        json_t *host = facts ? output_json_facts(facts) : json_object();
        json_object_update_missing(host, json_array_get(subjects, 0));
        json_decref(subjects);
        subjects = host;
    }
    json_object_set_new(document, sections[0].name, subjects);
    json_t *tables = json_object();
    for (size_t index = 2; index < sitting->count; index++)
        json_object_set_new(tables, sections[index].name,
                            output_json_table(&sitting->listings[index]));
    json_object_set_new(document, "tables", tables);
    output_json(document);
}

static void print_section(const struct sitting *sitting, size_t index, bool is_one_guest)
{
    struct listing listing = sitting->listings[index];
    bool has_own_gaps = listing.table->gap_count != sitting->listings[1].table->gap_count;
    if (!listing.table->n_rows && !has_own_gaps)
        return;
    printf("\n%s\n", sitting->portrait->sections[index].title);
    Wire__Selection shown = *listing.selection;
    if (is_one_guest && shown.n_by > 1) {
        shown.by++;
        shown.n_by--;
    }
    listing.selection = &shown;
    if (listing.table->n_rows)
        output_rows(&listing);
    SCOPED(scoped_free) char *gaps = has_own_gaps ? cell_of_gaps(listing.table) : NULL;
    if (gaps)
        printf("Incomplete: %s\n", gaps);
}

static void print_text(const struct sitting *sitting, const Wire__Answer *answer)
{
    const Wire__Table *subjects = answer->tables[0];
    bool is_host = sitting->portrait->is_host;
    output_window(answer);
    for (size_t index = 0; index < subjects->n_rows; index++) {
        fputs(index ? "\n" : "", stdout);
        if (is_host && subjects->rows[index]->facts)
            output_facts(subjects->rows[index]->facts);
        output_fields(subjects->rows[index], sitting->columns[0]);
        if (!is_host)
            output_fields(subjects->rows[index], "labels");
    }
    for (size_t index = 1; index < sitting->count; index++)
        print_section(sitting, index, !is_host && subjects->n_rows == 1);
    output_gaps(answer->tables[1]);
}

static bool show(const struct portrait *portrait, int argc, char **argv, struct error *error)
{
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_parse(&options, &portrait->command, argc, argv, error))
        return false;
    if (options.parsed.answered)
        return true;
    size_t *named = portrait->is_host ? &options.filter.n_hosts : &options.filter.n_guests;
    if (*named)
        return FAIL_WRONG_CALL(error, "the %s is named twice; leave out --%s", argv[0], argv[0]);
    *named = 1;
    *(portrait->is_host ? &options.filter.hosts : &options.filter.guests) = options.parsed.operands;

    SCOPED(sitting_clear) struct sitting sitting = {.portrait = portrait, .format = options.format};
    while (sitting.count < MOST_SECTIONS && portrait->sections[sitting.count].name)
        add_selection(&sitting, &options.selection);
    options.query.tables = sitting.tables;
    options.query.n_tables = sitting.count;
    SCOPED(scoped_message) Wire__Answer *answer = report_ask(&options, error);
    if (!answer)
        return false;
    if (!answer->tables[0]->n_rows)
        return FAIL(error,
                    "%s '%s' is known, but has no data in this window; try an earlier --since or a "
                    "wider filter",
                    argv[0], options.parsed.operands[0]);

    for (size_t index = 0; index < sitting.count; index++)
        sitting.listings[index] = (struct listing){sitting.tables[index], answer->tables[index],
                                                   sitting.columns[index], false};
    output_notices(answer);
    if (options.format == FORMAT_JSON)
        print_json(&sitting, answer);
    else if (options.format == FORMAT_CSV)
        output_csv(&sitting.listings[1]);
    else
        print_text(&sitting, answer);
    return true;
}

bool host_command(int argc, char **argv, struct error *error)
{
    return show(&host_portrait, argc, argv, error);
}

bool guest_command(int argc, char **argv, struct error *error)
{
    return show(&guest_portrait, argc, argv, error);
}
