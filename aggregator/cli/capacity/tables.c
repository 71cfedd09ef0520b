#include "aggregator/cli/capacity/tables.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/cli/capacity/purchase_output.h"
#include "aggregator/cli/capacity/wording.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/query/label.h"
#include "common/base/text.h"

enum { SHOWN_IN_A_TERMINAL = 20 };

#define SIZE_COLUMNS "size=Cores/threads,memory_bytes=RAM"
#define FREE_COLUMNS "headroom_cores=Free threads,headroom_bytes=Free RAM"
#define LOAD_COLUMNS                                                                               \
    "place=Group or host,cpu_share,memory_share,wait_share," SIZE_COLUMNS "," FREE_COLUMNS

/* How many of `count` hosts or guests to show. */
static size_t shown_of(const struct capacity_plan *plan, size_t count)
{
    const struct query_options *options = &plan->options;
    if (options->has_limit)
        return options->selection.limit ? MIN(options->selection.limit, count) : count;
    return options->format == FORMAT_TABLE ? MIN(SHOWN_IN_A_TERMINAL, count) : count;
}

static const char *name(struct line *line, const char *first, const char *second)
{
    return line_keep(line, text_format("%s_%s", first, second));
}

static const char *words(struct line *line, enum unit unit, double value)
{
    return line_keep(line, wording_number(unit, value));
}

static void add_number(struct line *line, const char *field, enum unit unit, double value)
{
    line_add_real(line, field, unit, value)->words = words(line, unit, value);
}

static void add_whole(struct line *line, const char *field, enum unit unit, double value)
{
    bool is_known = value >= 0 && value < 0x1p63;
    line_add_integer(line, field, unit, is_known, is_known ? (uint64_t)value : 0)->words =
        words(line, unit, value);
}

static void add_day(struct line *line, const char *field, const struct terms *terms, int day)
{
    line_add_text(line, field, day < 0 ? NULL : line_keep(line, wording_day(terms, day)));
}

/* Without an outlook, every field is null. */
static void add_dates(struct line *line, const char *prefix, const struct terms *terms,
                      const struct outlook *outlook)
{
    static const char *const states[] = {[OUTLOOK_UNKNOWN] = "unknown",
                                         [OUTLOOK_TOO_LITTLE] = "too-little-history",
                                         [OUTLOOK_REACHED] = "reached",
                                         [OUTLOOK_FORECAST] = "forecast"};
    static const char *const edges[] = {
        [EDGE_HIGH] = "earliest", [EDGE_MIDDLE] = "date", [EDGE_LOW] = "latest"};
    line_add_text(line, name(line, prefix, "outlook"), outlook ? states[outlook->state] : NULL);
    bool is_forecast = outlook && outlook->state == OUTLOOK_FORECAST;
    for (int edge = EDGE_HIGH; edge >= EDGE_LOW; edge--)
        add_day(line, name(line, prefix, edges[edge]), terms,
                is_forecast ? outlook->days[edge] : -1);
}

static void add_outlook(struct line *line, const struct terms *terms, const struct place *place,
                        enum resource resource)
{
    const struct outlook *outlooks = place->outlooks[resource];
    const struct resource_kind *kind = &resource_kinds[resource];
    const char *headroom = name(line, "headroom", kind->unit_name);
    add_number(line, headroom, kind->unit, outlooks[LOSS_NONE].headroom);
    add_number(line, name(line, headroom, "without_largest"), kind->unit,
               outlooks[LOSS_LARGEST].headroom);
    add_dates(line, kind->name, terms, place->sums ? &outlooks[LOSS_NONE] : NULL);
    add_day(line, name(line, kind->name, "horizon"), terms,
            outlooks[LOSS_NONE].state == OUTLOOK_FORECAST ? (int)place->forecasts[resource]->days
                                                          : -1);
}

static void add_limits(struct line *line, const struct terms *terms, const struct place *place)
{
    static const char *const answers[] = {[ANSWER_NO] = "no", [ANSWER_YES] = "yes"};
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        add_dates(line, name(line, resource_kinds[resource].name, "without_largest"), terms,
                  place->sums ? &place->outlooks[resource][LOSS_LARGEST] : NULL);
    line_add_text(line, "can_lose_host", answers[outlook_can_lose_host(place)]);
    add_whole(line, "stranded_guests", UNIT_COUNT,
              place->is_fit_known ? (double)place->failover.stranded : NAN);
    line_add_text(line, "stranded_by", place->failover.lost_host);
    struct limit first = outlook_first_limit(place);
    bool has_first = first.kind != LIMIT_NONE;
    line_add_text(line, "first_limit", limit_name(first));
    add_whole(line, "first_limit_hosts_lost", UNIT_COUNT,
              has_first ? (double)(first.loss != LOSS_NONE) : NAN);
    const struct outlook reached = {.state = OUTLOOK_REACHED};
    add_dates(line, "first_limit", terms, has_first ? outlook_of(place, first) ?: &reached : NULL);
}

/* The figure's bare name has its mean, p95 and peak in one cell. */
static void add_figure(struct line *line, const struct place *place, enum figure figure)
{
    const struct figure_kind *kind = &figure_kinds[figure];
    struct levels levels = place->levels[figure];
    const char *all = line_keep(line, text_format("%s/%s/%s", words(line, kind->unit, levels.mean),
                                                  words(line, kind->unit, levels.p95),
                                                  words(line, kind->unit, levels.peak)));
    struct field *field = line_add_text(line, kind->name, isnan(levels.mean) ? NULL : all);
    field->column.title = kind->title ?: kind->name;
    field->style = FIELD_EXTRA | FIELD_RIGHT;
    line_add_real(line, name(line, kind->name, "mean"), kind->unit, levels.mean);
    line_add_real(line, name(line, kind->name, "p95"), kind->unit, levels.p95);
    line_add_real(line, name(line, kind->name, "peak"), kind->unit, levels.peak);
    line_add_real(line, name(line, kind->name, "recent"), kind->unit, place->recent[figure]);
    line_add_real(line, name(line, kind->name, "worst_second"), kind->unit,
                  place->worst_second[figure]);
}

static void add_names(struct line *line, char *const *labels, size_t count,
                      const struct place *place)
{
    const Wire__Row *row = place->row;
    const char *host = place->sums ? NULL : row->host;
    line_add_text(line, "group", place->group);
    line_add_text(line, "host", host);
    for (size_t index = 0; index < count; index++)
        if (strcasecmp(labels[index], "host") != 0)
            line_add_text(line, labels[index],
                          label_find(row->labels, row->n_labels, label_name(labels[index])));
    const char *gone = place->condition == CONDITION_GONE ? " (gone)" : "";
    line_add_text(line, "place",
                  host ? line_keep(line, text_format("  %s%s", host, gone)) : place->group)
        ->style = FIELD_EXTRA;
    array_each(field, line->fields)
        field->style |= FIELD_KEY | FIELD_NAME;
}

static void fill_place(const struct sheet *sheet, size_t row, struct line *line)
{
    const struct capacity_plan *plan = sheet->context;
    const struct place *const *places = sheet->rows;
    const struct place blank = {.row = &(Wire__Row)WIRE__ROW__INIT};
    const struct place *place = row == SHEET_BLANK ? &blank : places[row];
    /* People have the labels in the group's name. */
    const Wire__Selection *selection = &plan->options.selection;
    add_names(line, selection->by, sheet->columns ? 0 : selection->n_by, place);
    line_add_text(line, "origin", place->origin)->style = FIELD_MARK;
    line_add_text(line, "condition", condition_names[place->condition])->style = FIELD_ESSENTIAL;
    line_add_real(line, "coverage", UNIT_SHARE, place->coverage);
    add_whole(line, "hosts", UNIT_COUNT, place->hosts);
    add_whole(line, "cores", UNIT_COUNT, place->cores);
    add_whole(line, "threads", UNIT_COUNT, place->size[RESOURCE_CPU]);
    add_whole(line, "memory_bytes", UNIT_BYTES, place->size[RESOURCE_MEMORY]);
    char *size = text_format("%s/%s", words(line, UNIT_COUNT, place->cores),
                             words(line, UNIT_COUNT, place->size[RESOURCE_CPU]));
    line_add_text(line, "size", line_keep(line, size))->style = FIELD_EXTRA | FIELD_RIGHT;
    line_add_text(line, "runs_out_first", limit_name(outlook_first_used_up(place)));
    for (enum resource resource = 0; resource < HARDWARE_COUNT; resource++)
        add_outlook(line, &plan->terms, place, resource);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        add_figure(line, place, figure);
    add_number(line, "used_cores", UNIT_CORES, place->demand[RESOURCE_CPU]);
    add_number(line, "used_bytes", UNIT_BYTES, place->demand[RESOURCE_MEMORY]);
    add_whole(line, "allocated_vcpus", UNIT_COUNT, place->demand[RESOURCE_CPU_ALLOCATION]);
    add_whole(line, "allocated_bytes", UNIT_BYTES, place->demand[RESOURCE_MEMORY_ALLOCATION]);
    for (enum resource resource = HARDWARE_COUNT; resource < RESOURCE_COUNT; resource++)
        add_outlook(line, &plan->terms, place, resource);
    add_limits(line, &plan->terms, place);
    if (plan->last_day)
        purchase_add_fields(line, plan, place);
    const char *what_if = line_keep(line, wording_what_if(plan));
    if (what_if)
        line_add_text(line, "what_if", place->sums ? what_if : NULL)->style = FIELD_MARK;
}

static void fill_usage(const struct sheet *sheet, size_t row, struct line *line)
{
    const struct capacity_plan *plan = sheet->context;
    const struct usage blank = {.row = &(Wire__Row)WIRE__ROW__INIT};
    const struct usage *usage = row == SHEET_BLANK ? &blank : &plan->usages[row];
    line_add_text(line, "group", usage->name)->style = FIELD_KEY | FIELD_NAME;
    /* People have the labels in the group's name. */
    for (size_t index = 0; !sheet->columns && index < arrlenu(plan->by); index++)
        line_add_text(line, plan->by[index], plan_label_value(usage->row, plan->by[index]));
    line_add_text(line, "origin", usage->row->origin);
    for (enum usage_figure figure = 0; figure < USAGE_COUNT; figure++) {
        const struct usage_kind *kind = &usage_kinds[figure];
        (unit_kinds[kind->unit].is_real ? add_number : add_whole)(line, kind->name, kind->unit,
                                                                  usage->now[figure]);
        add_number(line, name(line, kind->name, "growth"),
                   unit_kinds[kind->unit].is_exact ? UNIT_RATE : kind->unit, usage->growth[figure]);
    }
}

static struct sheet usage_sheet(const struct capacity_plan *plan)
{
    return (struct sheet){fill_usage, plan, .row_count = shown_of(plan, arrlenu(plan->usages))};
}

static void fill_oversized(const struct sheet *sheet, size_t row, struct line *line)
{
    const struct capacity_plan *plan = sheet->context;
    const struct oversized blank = {.row = &(Wire__Row)WIRE__ROW__INIT};
    const struct oversized *guest = row == SHEET_BLANK ? &blank : &plan->oversized[row];
    line_add_text(line, "guest", guest->row->guest)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "host", guest->row->host)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "uuid", guest->row->uuid);
    line_add_text(line, "origin", guest->row->origin);
    add_whole(line, "vcpus", UNIT_COUNT, guest->vcpus);
    add_number(line, "cores_mean", UNIT_CORES, guest->mean_cores);
    add_number(line, "cores_worst_second", UNIT_CORES, guest->row->peak_guest_cores);
}

static struct sheet oversized_sheet(const struct capacity_plan *plan)
{
    return (struct sheet){fill_oversized, plan,
                          .row_count = shown_of(plan, arrlenu(plan->oversized))};
}

/* It takes the growable array of places over. Scripts have no `columns`. */
static struct section section_of(const struct capacity_plan *plan, const struct place **places,
                                 const char *columns)
{
    struct sheet sheet = {fill_place, plan, places, arrlenu(places),
                          .columns = columns ? text_copy(columns) : NULL};
    if (!columns || strcmp(columns, LOAD_COLUMNS) == 0)
        sheet.choice = &plan->options.columns;
    return (struct section){.places = places, .sheet = sheet};
}

static void section_clear(struct section *section)
{
    free(section->note);
    arrfree(section->places);
    sheet_clear(&section->sheet);
}

static const struct place **list_places(const struct capacity_plan *plan, bool groups, bool hosts)
{
    const struct place **places = NULL;
    for (size_t index = 0; groups && index < arrlenu(plan->groups); index++)
        arrput(places, &plan->groups[index]);
    for (size_t index = 0; hosts && index < shown_of(plan, arrlenu(plan->hosts)); index++)
        arrput(places, &plan->hosts[index]);
    return places;
}

static struct section make_cpu_headroom(const struct capacity_plan *plan)
{
    struct section section = section_of(
        plan, list_places(plan, true, false),
        "group=Group,hosts=Hosts,threads=Threads,used_cores=Busy,headroom_cores=Free threads,"
        "headroom_cores_without_largest=N-1 threads,allocated_vcpus=vCPUs,"
        "headroom_vcpus=Free vCPUs,headroom_vcpus_without_largest=N-1 vCPUs");
    section.title = "CPU headroom";
    section.note = text_format(
        "Free is what is left under %g%% busy, at the p95 of %s, and under an allocation ratio of "
        "%g. N-1 is what is free with the largest host lost.",
        100 * plan->terms.thresholds[RESOURCE_CPU], wording_recently(plan), plan->terms.ratios.cpu);
    return section;
}

static struct section make_memory_headroom(const struct capacity_plan *plan)
{
    struct section section =
        section_of(plan, list_places(plan, true, false),
                   "group=Group,memory_bytes=RAM,used_bytes=Used,headroom_bytes=Free,"
                   "headroom_bytes_without_largest=N-1 free,allocated_bytes=Allocated,"
                   "headroom_allocated_bytes=Unallocated,headroom_allocated_bytes_without_largest="
                   "N-1 unallocated");
    section.title = "Memory headroom";
    section.note = text_format(
        "Free is what is left under %g%% used, and unallocated under an allocation ratio of %g.",
        100 * plan->terms.thresholds[RESOURCE_MEMORY], plan->terms.ratios.memory);
    return section;
}

static struct section make_notable_hosts(const struct capacity_plan *plan)
{
    const struct place **places = NULL;
    size_t count = 0;
    for (enum condition condition = 0; condition < CONDITION_UNKNOWN; condition++)
        array_each(host, plan->hosts)
            if (host->condition == condition && count++ < shown_of(plan, SIZE_MAX))
                arrput(places, host);
    SCOPED(scoped_free)
    char *columns = text_format("host=Host,%scondition=State,cpu_share_recent=CPU,"
                                "memory_share_recent=Memory,wait_share_recent=Wait," FREE_COLUMNS
                                ",allocated_vcpus=vCPUs,allocated_bytes=Allocated",
                                plan->options.selection.n_by ? "group=Group," : "");
    struct section section = section_of(plan, places, columns);
    section.title = "Hosts to look at";
    section.note =
        text_format("At the p95 of %s. Overloaded is past a threshold, or vCPUs waiting "
                    "%g%% of the time; nearly idle is under %g%% CPU.",
                    wording_recently(plan), 100 * OVERLOADED_WAIT, 100 * NEARLY_IDLE_CPU);
    section.left_out = count - arrlenu(places);
    return section;
}

static struct section make_oversized(const struct capacity_plan *plan)
{
    struct sheet sheet = oversized_sheet(plan);
    sheet.columns = text_copy(
        "guest=Guest,host=Host,vcpus=vCPUs,cores_mean=Mean cores,cores_worst_second=Peak cores");
    return (struct section){"Guests with far more vCPUs than they use",
                            text_format("From %s to %s.", MOMENT_TEXT(plan->guests_window.start_ns),
                                        MOMENT_TEXT(plan->guests_window.end_ns)),
                            arrlenu(plan->oversized) - sheet.row_count, .sheet = sheet};
}

static struct section make_orders(const struct capacity_plan *plan)
{
    struct section section = {"Hosts to order", .sheet = purchase_sheet(plan), .leads = true};
    section.sheet.columns =
        text_copy("group=Group,hosts=Hosts,threads=Threads,memory_bytes=RAM,order_by=Order by,"
                  "needed_earliest=Earliest need,needed_date=Likely need,limit=For");
    section.note = text_format("They hold every limit with one host lost. Each order is due at the "
                               "earliest need, less %s%s.",
                               plan->lead_time_ns ? "the lead time of " : "any --lead-time",
                               plan->lead_time_ns ? DURATION_TEXT(plan->lead_time_ns) : "");
    return section;
}

static struct section make_usage(const struct capacity_plan *plan)
{
    struct section section = {"Guests' use and growth", .sheet = usage_sheet(plan), .leads = true};
    section.sheet.columns =
        text_copy("group=Group,guests=Guests,allocated_vcpus=vCPUs,allocated_vcpus_growth=+vCPUs,"
                  "guest_cores=Cores,guest_cores_growth=+Cores,allocated_bytes=Allocated,"
                  "allocated_bytes_growth=+Allocated,resident_bytes=Resident,resident_bytes_growth="
                  "+Resident");
    section.note = text_format("Cores are the mean of %s. + is the growth in %d days, from the "
                               "window's first week to its last.",
                               wording_recently(plan), DAYS_A_MONTH);
    section.left_out = arrlenu(plan->usages) - section.sheet.row_count;
    return section;
}

/* Each group is followed by its hosts. */
static struct section make_levels(const struct capacity_plan *plan, const char *title,
                                  const char *columns, const char *note)
{
    size_t shown = shown_of(plan, arrlenu(plan->hosts));
    const struct place **places = NULL;
    array_each(group, plan->groups) {
        arrput(places, group);
        for (const struct place *host = plan->hosts; host < plan->hosts + shown; host++)
            if (strcmp(host->group, group->group) == 0)
                arrput(places, host);
    }
    struct section section = section_of(plan, places, columns);
    section.title = title;
    section.note = text_format("Mean/p95/peak of the window's steps. %s", note);
    section.left_out = arrlenu(plan->hosts) - shown;
    return section;
}

struct section *sections_make(const struct capacity_plan *plan)
{
    struct section *sections = NULL;
    arrput(sections, make_orders(plan));
    arrput(sections, make_usage(plan));
    arrput(sections, make_cpu_headroom(plan));
    arrput(sections, make_memory_headroom(plan));
    arrput(sections, make_notable_hosts(plan));
    arrput(sections, make_oversized(plan));
    arrput(sections,
           make_levels(plan, "Load", LOAD_COLUMNS, "Wait is vCPU time in the run queue."));
    arrput(sections, make_levels(plan, "Where the CPU goes",
                                 "place=Group or host,vcpus,overcommit,guest_cores,exit_cores",
                                 "Overcommit is vCPUs to a thread."));
    return sections;
}

void sections_free(struct section **sections)
{
    array_each(section, *sections)
        section_clear(section);
    arrfree(*sections);
}

bool plan_check_columns(const struct capacity_plan *plan, struct error *error)
{
    bool for_scripts = plan->options.format == FORMAT_JSON || plan->options.format == FORMAT_CSV;
    SCOPED(section_clear)
    struct section section = section_of(plan, NULL, for_scripts ? NULL : LOAD_COLUMNS);
    return sheet_check(&section.sheet, error);
}

void plan_print_json(const struct capacity_plan *plan)
{
    json_t *thresholds = json_object();
    for (enum resource resource = 0; resource < HARDWARE_COUNT; resource++)
        json_object_set_new(thresholds, resource_kinds[resource].name,
                            json_real(plan->terms.thresholds[resource]));
    SCOPED(section_clear)
    struct section groups = section_of(plan, list_places(plan, true, false), NULL);
    SCOPED(section_clear)
    struct section hosts = section_of(plan, list_places(plan, false, true), NULL);
    SCOPED(sheet_clear) struct sheet guests = oversized_sheet(plan);
    json_t *document = output_json_window(plan->answers[0], &plan->gaps);
    json_object_update_new(
        document,
        json_pack("{sf so s{sf sf} so so so}", "step", (double)plan->terms.step_ns / NS_PER_SECOND,
                  "thresholds", thresholds, "allocation_ratios", "cpu", plan->terms.ratios.cpu,
                  "memory", plan->terms.ratios.memory, "rows", sheet_json(&groups.sheet), "hosts",
                  sheet_json(&hosts.sheet), "oversized_guests", sheet_json(&guests)));
    SCOPED(sheet_clear) struct sheet orders = purchase_sheet(plan);
    SCOPED(sheet_clear) struct sheet usages = usage_sheet(plan);
    if (plan->last_day)
        json_object_set_new(document, "orders", sheet_json(&orders));
    if (plan_is_by_guests(plan))
        json_object_set_new(document, "guest_groups", sheet_json(&usages));
    json_print(document);
}

void plan_print_csv(const struct capacity_plan *plan)
{
    output_warnings(plan->answers[0], &plan->gaps);
    SCOPED(section_clear)
    struct section all = section_of(plan, list_places(plan, true, true), NULL);
    SCOPED(sheet_clear) struct sheet usages = usage_sheet(plan);
    sheet_print_csv(plan_is_by_guests(plan) ? &usages : &all.sheet);
}
