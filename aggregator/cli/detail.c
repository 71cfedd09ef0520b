#include "aggregator/cli/detail.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/commands.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/html.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/output/paragraph.h"
#include "aggregator/cli/preset.h"
#include "aggregator/cli/report.h"
#include "common/base/text.h"
#include "common/model/event.h"
#include "common/model/message.h"

enum { MOST_SECTIONS = 12, SIDE_TABLE_ROWS = 10 };

#define COST_COLUMNS "rate,cores," LEDGER_BAR ",wait_share?,p99_ns,rate_per_vcpu,p50_ns,count"
#define WAIT_COLUMNS "key=CULPRIT,time_ns=WAITED,time_share,count=WAITS,max_ns,p99_ns"
#define ALL_COST_COLUMNS                                                                           \
    COUNT_COLUMNS "," TIME_COLUMNS ",rate_per_vcpu,cores,poll_cores,halt_ns," LEDGER_COLUMNS       \
                  ",steal_share"
#define PEAK_COLUMNS                                                                               \
    ",peak_rate,peak_rate_at,peak_wait_ns,peak_wait_at,peak_blocked_ns,peak_blocked_at"

struct section {
    const char *name; /* in JSON */
    const char *title;
    enum event event;
    const char *by;         /* with commas between */
    const char *for_people; /* those of `report`, if NULL */
    const char *for_scripts;
};

/* The first section is the subject itself. The second is the main table, which is `rows` in JSON,
 * and all of CSV. --columns applies to it, and --sort also to the tables that draw the ledger. */
struct detail {
    struct query_command command;
    bool is_host;
    struct section sections[MOST_SECTIONS];
};

static const struct detail host_detail = {
    {.usage = "usage: kvmfleet host NAME [OPTION...]\n\n"
              "Shows how a host is doing, its guests, who delayed them, their I/O and their exits.",
     .operand = "NAME"},
    true,
    {
        {"host", NULL, EVENT_VMEXIT, "host", "state,connection,last_report,probes",
         "state,connection,last_report,probes,guests,vcpus," ALL_COST_COLUMNS "," HOST_GAUGE_COLUMNS
         ",cpu_cores,swapped_bytes,memory_stall_cores" PEAK_COLUMNS
         ",peak_guest_cores,peak_cores,peak_busy_cores,peak_memory_used_bytes"},
        {"guests", "Guests", EVENT_VMEXIT, "guest",
         "vcpus," COST_COLUMNS
         ",cpu_cores?,memory_bytes?,resident_bytes?,swapped_bytes?,major_faults?",
         ALL_COST_COLUMNS ",vcpus," GUEST_GAUGE_COLUMNS},
        {"wait", "Who waited for a CPU, and what ran instead", EVENT_WAIT, "guest,key",
         "guest=VICTIM," WAIT_COLUMNS, NULL},
        {"thread", "Guests' threads", EVENT_THREAD, "key", NULL, NULL},
        {"disk", "Guests' disks", EVENT_DISK, "guest,key", NULL, NULL},
        {"block", "Guests' requests to its devices", EVENT_BLOCK, "key,class", NULL, NULL},
        {"net", "Guests' network", EVENT_NET, "guest,class", NULL, NULL},
        {"vmexit", "Exits", EVENT_VMEXIT, "key", NULL, NULL},
        {"userspace", "Exits that reach the VMM", EVENT_USERSPACE, "key", NULL, NULL},
    },
};

static const struct detail guest_detail = {
    {.usage = "usage: kvmfleet guest NAME|UUID [OPTION...]\n\n"
              "Shows how a guest is doing, its exits, vCPUs, threads, disks and network.\n"
              "--format html writes one page for a ticket, with charts and findings.",
     .more_formats = 1U << FORMAT_HTML,
     .operand = "NAME or UUID"},
    false,
    {
        {"guests", NULL, EVENT_VMEXIT, "guest", "guest,uuid,host,pid,origin",
         ALL_COST_COLUMNS ",vcpus," GUEST_GAUGE_COLUMNS PEAK_COLUMNS ",peak_guest_cores"},
        {"vmexit", "Exits", EVENT_VMEXIT, "key", NULL, NULL},
        {"vcpus", "vCPUs", EVENT_VMEXIT, "vcpu", COST_COLUMNS, ALL_COST_COLUMNS},
        {"wait", "What ran while it waited for a CPU", EVENT_WAIT, "key", WAIT_COLUMNS, NULL},
        {"thread", "Threads", EVENT_THREAD, "key", NULL, NULL},
        {"disk", "Disks", EVENT_DISK, "key,class", NULL, NULL},
        {"block", "Requests to the host's devices", EVENT_BLOCK, "key,class", NULL, NULL},
        {"net", "Network", EVENT_NET, "key,class", NULL, NULL},
        {"userspace", "Exits that reach the VMM", EVENT_USERSPACE, "key", NULL, NULL},
        {"ioport", "Ports", EVENT_IOPORT, "key", NULL, NULL},
        {"mmio", "MMIO", EVENT_MMIO, "key", NULL, NULL},
        {"msr", "MSRs", EVENT_MSR, "key", NULL, NULL},
    },
};

struct detail_query {
    const struct detail *detail;
    enum format format;
    bool has_limit;
    size_t count;
    Wire__Selection selections[MOST_SECTIONS];
    Wire__Selection *tables[MOST_SECTIONS];
    char **by[MOST_SECTIONS];
    char *columns[MOST_SECTIONS];
    struct listing listings[MOST_SECTIONS];
    const struct column_choice *choice;
};

static void detail_query_clear(struct detail_query *query)
{
    for (size_t index = 0; index < query->count; index++) {
        text_free_all(&query->by[index]);
        free(query->columns[index]);
    }
}

static void choose_order(Wire__Selection *selection, bool is_main, const Wire__Selection *typed)
{
    const struct column *sort = column_typed(typed->sort, &(struct error){0});
    bool is_by_part = sort && sort->need == NEEDS_LEDGER;
    /* Halting is no cost, so an idle guest that wakes often does not come first. */
    if (selection->ledger)
        selection->sort = strcmp(selection->by[0], "vcpu") == 0 ? "vcpu" : "cores";
    if (selection->event == EVENT_WAIT)
        selection->sort = "time_ns";
    if (preset_of_event(selection->event))
        selection->sort = (char *)preset_of_event(selection->event)->sort;
    if (selection->ledger || (is_main && !is_by_part)) {
        selection->sort = *typed->sort ? typed->sort : selection->sort;
        selection->reverse = typed->reverse;
    }
}

static void add_selection(struct detail_query *query, const Wire__Selection *typed)
{
    size_t index = query->count++;
    const struct section *section = &query->detail->sections[index];
    Wire__Selection *selection = query->tables[index] = &query->selections[index];
    query->by[index] = text_split(section->by, ",");
    /* Guests that share a name stay apart in every table. */
    if (!query->detail->is_host && strcmp(query->by[index][0], "key") == 0)
        arrins(query->by[index], 0, text_copy("guest"));
    *selection = SELECTION("", .event = section->event, .by = query->by[index],
                           .n_by = arrlenu(query->by[index]));
    selection->ledger = section->for_scripts != NULL;
    selection->facts = selection->ledger && strcmp(section->by, "vcpu") != 0;
    selection->peaks = index == 0;
    choose_order(selection, index == 1, typed);
    selection->limit = index ? typed->limit : 0;
    if (index > 1 && !selection->ledger && !query->has_limit && query->format == FORMAT_TABLE)
        selection->limit = SIDE_TABLE_ROWS;
    const char *own = query->format == FORMAT_TABLE ? section->for_people : section->for_scripts;
    query->columns[index] = own ? text_copy(own) : report_columns(selection, query->format);
}

static void add_selections(struct detail_query *query, const Wire__Selection *typed,
                           Wire__Query *question)
{
    while (query->count < MOST_SECTIONS && query->detail->sections[query->count].name)
        add_selection(query, typed);
    question->tables = query->tables;
    question->n_tables = query->count;
    question->marks = true;
}

static void add_listings(struct detail_query *query, const Wire__Answer *answer)
{
    for (size_t index = 0; index < query->count; index++)
        query->listings[index] =
            (struct listing){query->tables[index], answer->tables[index], query->columns[index],
                             .choice = index == 1 ? query->choice : NULL};
}

static void print_json(const struct detail_query *query, const Wire__Answer *answer)
{
    const struct section *sections = query->detail->sections;
    json_t *object = output_json_answer(answer, &query->listings[1]);
    json_t *subjects = output_json_rows(&query->listings[0]);
    if (query->detail->is_host) {
        const Wire__Host *facts = answer->tables[0]->rows[0]->facts;
        json_t *host = facts ? output_json_facts(facts) : json_object();
        /* Among a host's facts, `cpu_cores` is the number of its cores. */
        json_object_set(host, "guests_cpu_cores",
                        json_object_get(json_array_get(subjects, 0), "cpu_cores"));
        json_object_update_missing(host, json_array_get(subjects, 0));
        json_decref(subjects);
        subjects = host;
    }
    json_object_set_new(object, sections[0].name, subjects);
    json_t *tables = json_object();
    for (size_t index = 2; index < query->count; index++)
        json_object_set_new(tables, sections[index].name,
                            output_json_table(&query->listings[index]));
    json_object_set_new(object, "tables", tables);
    json_object_set_new(object, "marks", marks_json(answer));
    json_print(object);
}

static void print_section(FILE *out, const struct detail_query *query, size_t index,
                          bool is_one_guest)
{
    struct listing listing = query->listings[index];
    const char *title = query->detail->sections[index].title;
    bool has_own_gaps = listing.table->gap_count != query->listings[1].table->gap_count;
    if (!listing.table->n_rows && !has_own_gaps)
        return;
    if (has_own_gaps && listing.table->coverage <= 0) {
        fprintf(out, "\n%s: not measured\n", title);
        return;
    }
    output_title(out, title, listing.table->total->origin);
    SCOPED(scoped_free)
    char *columns = text_format("%s%s%s,-origin", is_one_guest ? "-guest,-host,-pid," : "",
                                query->detail->is_host ? "-host," : "", listing.columns);
    listing.columns = columns;
    if (listing.table->n_rows)
        output_rows(out, &listing);
    SCOPED(scoped_free) char *gaps = has_own_gaps ? cell_of_gaps(listing.table) : NULL;
    if (gaps)
        paragraph_print(out, 2, "Incomplete: %s", gaps);
}

/* The totals of a table are the subject's own only if there is no other. */
void detail_print_summary(FILE *out, const struct detail_query *query, const Wire__Answer *answer,
                          size_t subject)
{
    const Wire__Row *totals[EVENT_COUNT] = {0};
    for (size_t index = 1; answer->tables[0]->n_rows == 1 && index < query->count; index++)
        totals[query->tables[index]->event] = answer->tables[index]->total;
    output_summary(out, answer->tables[0]->rows[subject], totals);
}

static void print_text(FILE *out, const struct detail_query *query, const Wire__Answer *answer)
{
    const Wire__Table *subjects = answer->tables[0];
    bool is_host = query->detail->is_host;
    output_window(out, answer);
    for (size_t index = 0; index < subjects->n_rows; index++) {
        fputs(index ? "\n" : "", out);
        detail_print_summary(out, query, answer, index);
        marks_print_state(out, answer, subjects->rows[index]);
    }
    for (size_t index = 1; index < query->count; index++)
        print_section(out, query, index, !is_host && subjects->n_rows == 1);
    marks_print(out, answer);
    repeated_each(row, subjects, rows) {
        fputs("\nFacts\n", out);
        output_facts(out, row, query->columns[0]);
    }
    output_gaps(out, answer->tables[1]);
}

static void print_table(const struct detail_query *query, size_t index, bool is_one_guest)
{
    struct listing listing = query->listings[index];
    const Wire__Table *table = listing.table;
    SCOPED(scoped_free) char *gaps = cell_of_gaps(table);
    if (!table->n_rows && !gaps)
        return;
    html_print("h2", "%s", query->detail->sections[index].title);
    SCOPED(scoped_free)
    char *columns = text_format("%s%s,-origin,-" LEDGER_BAR,
                                is_one_guest ? "-guest,-host,-pid," : "", listing.columns);
    listing.columns = columns;
    SCOPED(sheet_clear) struct sheet sheet = listing_sheet(&listing, FORMAT_TABLE);
    fputs("<div class=\"wide\">", stdout);
    if (table->n_rows)
        html_print_sheet(&sheet);
    puts("</div>");
    html_print_left_out(table->row_count - MIN(table->n_rows, table->row_count));
    if (gaps)
        html_print(HTML_NOTE, "Incomplete: %s", gaps);
}

void detail_print_tables(const struct detail_page *page)
{
    const Wire__Table *guests = page->answer->tables[0];
    for (size_t index = 1; index < page->query->count; index++)
        print_table(page->query, index, guests->n_rows == 1);
    repeated_each(row, guests, rows) {
        struct html_lines lines;
        output_facts(html_lines_open(&lines), row, page->query->columns[0]);
        html_lines_print(&lines, "Facts");
    }
}

static bool show(const struct detail *detail, detail_page_printer *print_page, int argc,
                 char **argv, struct error *error)
{
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_start(&options, &detail->command, argc, argv, error))
        return options.parsed.answered;
    size_t *named = detail->is_host ? &options.filter.n_hosts : &options.filter.n_guests;
    if (*named)
        return FAIL_WRONG_CALL(error, "the %s is named twice; leave out --%s", argv[0], argv[0]);
    *named = 1;
    *(detail->is_host ? &options.filter.hosts : &options.filter.guests) = options.parsed.operands;
    Wire__Filter tenant = WIRE__FILTER__INIT;
    tenant.labels = options.filter.labels;
    tenant.n_labels = options.filter.n_labels;
    if (!detail->is_host && tenant.n_labels)
        query_options_hide_others(&options, &tenant);

    bool is_page = print_page && options.format == FORMAT_HTML;
    SCOPED(detail_query_clear)
    struct detail_query query = {detail, is_page ? FORMAT_TABLE : options.format, options.has_limit,
                                 .choice = &options.columns};
    add_selections(&query, &options.selection, &options.query);
    column_choice_provide(&options.columns, query.tables[1]);
    options.query.default_span_ns = REPORT_SPAN_NS;
    if (!query_options_connect(&options, is_page ? SOURCE_KEPT : SOURCE_ONCE, error))
        return false;
    SCOPED(scoped_message)
    Wire__Answer *answer = conversation_ask(options.conversation, &options.query, error);
    if (!answer)
        return false;
    output_notices(answer);
    if (!answer->tables[0]->n_rows)
        return FAIL(error, "there is nothing to show in this window; try an earlier --since or a "
                           "wider filter");

    add_listings(&query, answer);
    if (is_page)
        return print_page(&(struct detail_page){&options, answer, &query}, error);
    if (options.format == FORMAT_JSON)
        print_json(&query, answer);
    else if (options.format == FORMAT_CSV)
        output_csv(answer, &query.listings[1]);
    else
        print_text(stdout, &query, answer);
    return true;
}

Wire__Query *detail_question(bool is_host, Wire__Query scope)
{
    SCOPED(detail_query_clear)
    struct detail_query query = {.detail = is_host ? &host_detail : &guest_detail};
    add_selections(&query, &(Wire__Selection)WIRE__SELECTION__INIT, &scope);
    return message_copy(&scope);
}

void detail_print(FILE *out, bool is_host, const Wire__Answer *answer)
{
    SCOPED(detail_query_clear)
    struct detail_query query = {.detail = is_host ? &host_detail : &guest_detail};
    add_selections(&query, &(Wire__Selection)WIRE__SELECTION__INIT, &(Wire__Query){0});
    add_listings(&query, answer);
    print_text(out, &query, answer);
}

bool host_command(int argc, char **argv, struct error *error)
{
    return show(&host_detail, NULL, argc, argv, error);
}

bool detail_show_guest(detail_page_printer *print_page, int argc, char **argv, struct error *error)
{
    return show(&guest_detail, print_page, argc, argv, error);
}
