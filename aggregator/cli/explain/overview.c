/* The lines give figures, and leave the verdict to the findings. What was not measured says so. */
#include "aggregator/cli/explain/verdict.h"

#include <math.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/output.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum { EXITS, DISK, BLOCK, NET, LIFE, TABLES };

#define TABLE(...) &SELECTION("", .without_percentiles = true, __VA_ARGS__)
static Wire__Selection *const tables[TABLES] = {
    [EXITS] = TABLE(BY("guest"), .facts = true, .ledger = true),
    [DISK] = TABLE(.event = EVENT_DISK),
    [BLOCK] = TABLE(.event = EVENT_BLOCK),
    [NET] = TABLE(.event = EVENT_NET),
    [LIFE] = TABLE(.event = EVENT_LIFE, BY("key")),
};

/* Returns whether its figures are known. */
static bool add(char **line, const char *part, const Wire__Row *row)
{
    SCOPED(scoped_free) char *text = output_fill_in(part, row);
    if (text)
        text_join(line, "; ", "%s", text);
    return text;
}

static void add_lack(char **line, const char *what, enum event event)
{
    uint32_t set = event_kinds[event].counted_by;
    SCOPED(scoped_free) char *name = probes_describe(set);
    text_join(line, "; ", "%snot measured: ", what);
    if (set & PROBES_OPTIONAL)
        text_append(line, "turn it on with `kvmfleet trace --guest NAME --probes %s`", name);
    else
        text_append(line, "it needs an agent with the probe set `%s`", name);
}

/* Says why, or for how long, an event was not measured. Returns whether it has any figures. */
static bool add_limits(char **line, const char *what, const Wire__Answer *answer, size_t place)
{
    const Wire__Table *table = answer->tables[place];
    const Wire__Row *total = table->total;
    if (total->unmeasured)
        text_join(line, "; ", "%s%snot measured: %s", what, total->has_count ? "in part " : "",
                  total->unmeasured);
    else if (!total->has_count)
        add_lack(line, what, tables[place]->event);
    else if (table->coverage < 0.9 * answer->tables[EXITS]->coverage)
        text_append(line, " (data for %.0f%% of the window)", floor(100 * table->coverage));
    return total->has_count;
}

static char *describe_cpu(const Wire__Answer *answer, const Wire__Row *guest)
{
    char *line = NULL;
    const Wire__Table *life = answer->tables[LIFE];
    repeated_each(row, life, rows)
        if (row->time_ns) {
            text_join(&line, "; ", "%s for %s", row->key ?: "", DURATION_TEXT(row->time_ns));
        }
    if (!add(&line, "{cpu_cores} cores in all", guest))
        add(&line, "{guest_cores} cores running guest code", guest);
    if (!add(&line, "steal {steal_share} of the time that it wanted to run", guest))
        add_lack(&line, "steal ", EVENT_STATE);
    return line;
}

static char *describe_exits(const Wire__Row *guest)
{
    char *line = NULL;
    if (!add(&line, "{rate} a second", guest))
        add_lack(&line, "", EVENT_VMEXIT);
    else if (!add(&line, "{cores} cores of overhead", guest))
        add_lack(&line, "their cost ", EVENT_STATE);
    return line;
}

static void add_requests(char **line, const char *where, const Wire__Row *total)
{
    SCOPED(scoped_free) char *text = NULL;
    if (total->has_count && !total->count && !total->time_ns)
        text = text_copy("no requests");
    else if (!add(&text, "{rate} requests and {byte_rate} a second, {mean_ns} each", total))
        add(&text, "{in_flight} requests under way, of which none ended", total);
    if (text)
        text_join(line, "; ", "%s%s", where, text);
}

static char *describe_disks(const Wire__Answer *answer)
{
    static const char devices[] = "on the host's devices: ";
    char *line = NULL;
    add_requests(&line, "", answer->tables[DISK]->total);
    bool has_disks = add_limits(&line, "", answer, DISK);
    add_requests(&line, devices, answer->tables[BLOCK]->total);
    if (has_disks || answer->tables[BLOCK]->total->has_count)
        add_limits(&line, devices, answer, BLOCK);
    return line;
}

static char *describe_network(const Wire__Answer *answer)
{
    char *line = NULL;
    const Wire__Table *table = answer->tables[NET];
    if (table->total->has_count && !table->total->count && !table->total->drops) {
        line = text_copy("no packets");
    } else {
        add(&line, "{rate} packets and {byte_rate} a second", table->total);
        add(&line, "{drops} dropped", table->total);
    }
    add_limits(&line, "", answer, NET);
    return line;
}

static char *describe_memory(const Wire__Row *guest)
{
    char *line = NULL;
    add(&line, "{resident_bytes} resident", guest);
    if (!add(&line, "{swapped_bytes} in swap", guest))
        text_join(&line, "; ",
                  "swap not measured: it needs a cgroup v2 of its own, or a newer agent");
    add(&line, "{memory_stall_cores} vCPUs lost to swap-in and reclaim", guest);
    add(&line, "{local_share} on its vCPUs' NUMA nodes", guest);
    return line;
}

bool overview_ask(struct paragraph **lines, const struct query_options *options,
                  const Wire__Answer *scope, struct error *error)
{
    const Wire__Filter *filter = &options->filter;
    if (filter->n_guests + filter->n_pids != 1 || filter->n_vcpus ||
        !scope->tables[0]->total->guests || scope->end_ns <= scope->start_ns)
        return true;
    Wire__Query question =
        QUERY(.since = MOMENT_AT(scope->start_ns), .until = MOMENT_AT(scope->end_ns),
              .filter = options->query.filter, .resolution_ns = options->query.resolution_ns,
              .waits_for_detail = true, .tables = (Wire__Selection **)tables, .n_tables = TABLES);
    SCOPED(scoped_message)
    Wire__Answer *answer = conversation_ask(options->conversation, &question, error);
    if (!answer)
        return false;
    const Wire__Table *guests = answer->tables[EXITS];
    const Wire__Row *guest = guests->n_rows == 1 ? guests->rows[0] : guests->total;
    if (guests->n_rows > 1)
        arrput(*lines, ((struct paragraph){"Guests", .text = text_format("%zu that match, together",
                                                                         guests->n_rows)}));
    arrput(*lines, ((struct paragraph){"CPU", .text = describe_cpu(answer, guest)}));
    arrput(*lines, ((struct paragraph){"Exits", .text = describe_exits(guest)}));
    arrput(*lines, ((struct paragraph){"Disk", .text = describe_disks(answer)}));
    arrput(*lines, ((struct paragraph){"Network", .text = describe_network(answer)}));
    arrput(*lines, ((struct paragraph){"Memory", .text = describe_memory(guest)}));
    return true;
}
