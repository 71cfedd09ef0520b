/* A plan's tables, for every format. Groups and hosts have the same fields, of which each table for
 * people shows a few. --columns applies to the table of load, and to what scripts get. */
#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/cli/capacity/wording.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/query/label.h"
#include "common/base/text.h"

enum { SHOWN_IN_A_TERMINAL = 20 };

#define SIZE_COLUMNS "size=Cores/threads,memory_bytes=RAM"
#define FREE_COLUMNS "headroom_cores=Free threads,headroom_bytes=Free RAM"
#define LOAD_COLUMNS                                                                               \
    "place=Group or host,cpu_share,memory_share,wait_share," SIZE_COLUMNS "," FREE_COLUMNS

#define CPU_COLUMNS                                                                                \
    "group=Group,hosts=Hosts,threads=Threads,used_cores=Busy,headroom_cores=Free threads,"         \
    "headroom_cores_without_largest=N-1 threads,allocated_vcpus=vCPUs,"                            \
    "headroom_vcpus=Free vCPUs,headroom_vcpus_without_largest=N-1 vCPUs"
#define MEMORY_COLUMNS                                                                             \
    "group=Group,memory_bytes=RAM,used_bytes=Used,headroom_bytes=Free,"                            \
    "headroom_bytes_without_largest=N-1 free,allocated_bytes=Allocated,"                           \
    "headroom_allocated_bytes=Unallocated,headroom_allocated_bytes_without_largest=N-1 "           \
    "unallocated"
#define ORDER_COLUMNS                                                                              \
    "group=Group,hosts=Hosts,threads=Threads,memory_bytes=RAM,order_by=Order by,"                  \
    "needed_earliest=Earliest need,needed_date=Likely need,limit=For"
#define USAGE_COLUMNS                                                                              \
    "group=Group,guests=Guests,allocated_vcpus=vCPUs,allocated_vcpus_growth=+vCPUs,"               \
    "guest_cores=Cores,guest_cores_growth=+Cores,allocated_bytes=Allocated,"                       \
    "allocated_bytes_growth=+Allocated,resident_bytes=Resident,resident_bytes_growth=+Resident"
#define OVERSIZED_COLUMNS                                                                          \
    "guest=Guest,host=Host,vcpus=vCPUs,cores_mean=Mean cores,cores_worst_second=Peak cores"

/* How many of `count` hosts or guests to show. */
static size_t shown_of(const struct capacity_plan *plan, size_t count)
{
    return query_options_limit(&plan->options, count, SHOWN_IN_A_TERMINAL);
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

static struct field *add_day(struct line *line, const char *field, const struct terms *terms,
                             int day)
{
    return line_add_text(line, field, day < 0 ? NULL : line_keep(line, wording_day(terms, day)));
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

static void add_purchase(struct line *line, const struct capacity_plan *plan,
                         const struct place *place)
{
    static const char *const states[] = {[PURCHASE_UNKNOWN] = "unknown",
                                         [PURCHASE_HOST_TOO_SMALL] = "host-too-small",
                                         [PURCHASE_PLANNED] = "planned"};
    const struct purchase *purchase = place->purchase ?: &(struct purchase){0};
    bool is_planned = purchase->state == PURCHASE_PLANNED;
    line_add_text(line, "plan_state", place->purchase ? states[purchase->state] : NULL);
    add_day(line, "plan_until", &plan->terms, is_planned ? purchase->last_day : -1);
    add_whole(line, "plan_hosts_fewest", UNIT_COUNT, is_planned ? purchase->hosts[EDGE_LOW] : NAN);
    add_whole(line, "plan_hosts", UNIT_COUNT, is_planned ? purchase->hosts[EDGE_MIDDLE] : NAN);
    add_whole(line, "plan_hosts_most", UNIT_COUNT, is_planned ? purchase->hosts[EDGE_HIGH] : NAN);
    add_whole(line, "plan_host_threads", UNIT_COUNT,
              is_planned ? place->new_host.fit.size.cpus : NAN);
    add_whole(line, "plan_host_memory_bytes", UNIT_BYTES,
              is_planned ? place->new_host.fit.size.memory_bytes : NAN);
    char *orders = NULL;
    array_each(order, purchase->orders)
        text_join(&orders, ", ", "%.0f by %s", order->hosts,
                  DAY_TEXT(&plan->terms, MAX(plan_order_day(plan, order), 0)));
    line_add_text(line, "plan_orders", line_keep(line, orders));
}

static size_t count_orders(const struct place *group)
{
    return group->purchase ? arrlenu(group->purchase->orders) : 0;
}

static void fill_order(const struct sheet *sheet, size_t row, struct line *line)
{
    const struct capacity_plan *plan = sheet->context;
    const struct place *group = row == SHEET_BLANK ? &(struct place){0} : plan->groups;
    for (; row != SHEET_BLANK && row >= count_orders(group); group++)
        row -= count_orders(group);
    const struct order *order =
        row == SHEET_BLANK ? &(struct order){0} : &group->purchase->orders[row];
    int day = plan_order_day(plan, order);
    line_add_text(line, "group", group->group)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "origin", group->origin);
    add_whole(line, "hosts", UNIT_COUNT, order->hosts);
    add_whole(line, "threads", UNIT_COUNT, group->new_host.fit.size.cpus);
    add_whole(line, "memory_bytes", UNIT_BYTES, group->new_host.fit.size.memory_bytes);
    add_day(line, "order_by", &plan->terms, MAX(day, 0))->words =
        day < 0 ? line_keep(line, text_format("now, %dd late", -day)) : NULL;
    add_whole(line, "days_late", UNIT_COUNT, MAX(-day, 0));
    add_day(line, "needed_earliest", &plan->terms, order->days[EDGE_HIGH]);
    add_day(line, "needed_date", &plan->terms, order->days[EDGE_MIDDLE])->words =
        order->days[EDGE_MIDDLE] < 0 ? "probably not" : NULL;
    add_day(line, "needed_latest", &plan->terms, order->days[EDGE_LOW]);
    line_add_text(line, "limit", limit_name(order->limit))->words = wording_limit(order->limit);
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
        add_purchase(line, plan, place);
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

/* Scripts have no `columns`. */
static struct sheet sheet_of(const struct capacity_plan *plan, sheet_filler *fill, size_t shown,
                             size_t left_out, const char *columns)
{
    return (struct sheet){fill, plan, .row_count = shown, .left_out = left_out,
                          .columns = columns ? text_copy(columns) : NULL};
}

static struct sheet limited_sheet(const struct capacity_plan *plan, sheet_filler *fill,
                                  size_t count, const char *columns)
{
    return sheet_of(plan, fill, shown_of(plan, count), count - shown_of(plan, count), columns);
}

static struct sheet orders_sheet(const struct capacity_plan *plan, const char *columns)
{
    size_t count = 0;
    array_each(group, plan->groups)
        count += count_orders(group);
    return sheet_of(plan, fill_order, count, 0, columns);
}

/* It takes the growable array of places over. */
static struct sheet places_sheet(const struct capacity_plan *plan, const struct place **places,
                                 size_t left_out, const char *columns)
{
    struct sheet sheet = sheet_of(plan, fill_place, arrlenu(places), left_out, columns);
    sheet.rows = places;
    sheet.choice = !columns || strcmp(columns, LOAD_COLUMNS) == 0 ? &plan->options.columns : NULL;
    return sheet;
}

static void table_clear(struct sheet *sheet)
{
    scoped_array(&sheet->rows);
    sheet_clear(sheet);
}

static struct sheet listed_sheet(const struct capacity_plan *plan, bool groups, bool hosts,
                                 const char *columns)
{
    const struct place **places = NULL;
    for (size_t index = 0; groups && index < arrlenu(plan->groups); index++)
        arrput(places, &plan->groups[index]);
    for (size_t index = 0; hosts && index < shown_of(plan, arrlenu(plan->hosts)); index++)
        arrput(places, &plan->hosts[index]);
    return places_sheet(plan, places, 0, columns);
}

static struct sheet notable_sheet(const struct capacity_plan *plan)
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
    return places_sheet(plan, places, count - arrlenu(places), columns);
}

/* Each group is followed by its hosts. */
static struct sheet levels_sheet(const struct capacity_plan *plan, const char *columns)
{
    size_t shown = shown_of(plan, arrlenu(plan->hosts));
    const struct place **places = NULL;
    array_each(group, plan->groups) {
        arrput(places, group);
        for (const struct place *host = plan->hosts; host < plan->hosts + shown; host++)
            if (strcmp(host->group, group->group) == 0)
                arrput(places, host);
    }
    return places_sheet(plan, places, arrlenu(plan->hosts) - shown, columns);
}

/* It takes the sheet and the note over. */
static void show(section_printer *print, const char *title, struct sheet sheet, char *note)
{
    if (sheet.row_count)
        print(title, &sheet, note);
    table_clear(&sheet);
    free(note);
}

void tables_print_demand(const struct capacity_plan *plan, section_printer *print)
{
    show(print, "Hosts to order", orders_sheet(plan, ORDER_COLUMNS),
         text_format("They hold every limit with one host lost. Each order is due at the earliest "
                     "need, less %s%s.",
                     plan->lead_time_ns ? "the lead time of " : "any --lead-time",
                     plan->lead_time_ns ? DURATION_TEXT(plan->lead_time_ns) : ""));
    show(print, "Guests' use and growth",
         limited_sheet(plan, fill_usage, arrlenu(plan->usages), USAGE_COLUMNS),
         text_format("Cores are the mean of %s. + is the growth in %d days, from the window's "
                     "first week to its last.",
                     wording_recently(plan), DAYS_A_MONTH));
}

void tables_print_hosts(const struct capacity_plan *plan, section_printer *print)
{
    const struct terms *terms = &plan->terms;
    show(print, "CPU headroom", listed_sheet(plan, true, false, CPU_COLUMNS),
         text_format("Free is what is left under %g%% busy, at the p95 of %s, and under an "
                     "allocation ratio of %g. N-1 is what is free with the largest host lost.",
                     100 * terms->thresholds[RESOURCE_CPU], wording_recently(plan),
                     terms->ratios.cpu));
    show(print, "Memory headroom", listed_sheet(plan, true, false, MEMORY_COLUMNS),
         text_format("Free is what is left under %g%% used, and unallocated under an allocation "
                     "ratio of %g.",
                     100 * terms->thresholds[RESOURCE_MEMORY], terms->ratios.memory));
    show(print, "Hosts to look at", notable_sheet(plan),
         text_format("At the p95 of %s. Overloaded is past a threshold, or vCPUs waiting %g%% of "
                     "the time; nearly idle is under %g%% CPU.",
                     wording_recently(plan), 100 * OVERLOADED_WAIT, 100 * NEARLY_IDLE_CPU));
    show(print, "Guests with far more vCPUs than they use",
         limited_sheet(plan, fill_oversized, arrlenu(plan->oversized), OVERSIZED_COLUMNS),
         text_format("From %s to %s.", MOMENT_TEXT(plan->guests_window.start_ns),
                     MOMENT_TEXT(plan->guests_window.end_ns)));
    show(print, "Load", levels_sheet(plan, LOAD_COLUMNS),
         text_copy("Mean/p95/peak of the window's steps. Wait is vCPU time in the run queue."));
    show(print, "Where the CPU goes",
         levels_sheet(plan, "place=Group or host,vcpus,overcommit,guest_cores,exit_cores"),
         text_copy("Mean/p95/peak of the window's steps. Overcommit is vCPUs to a thread."));
}

bool plan_check_columns(const struct capacity_plan *plan, struct error *error)
{
    bool for_scripts = plan->options.format == FORMAT_JSON || plan->options.format == FORMAT_CSV;
    SCOPED(sheet_clear)
    struct sheet sheet = places_sheet(plan, NULL, 0, for_scripts ? NULL : LOAD_COLUMNS);
    return sheet_check(&sheet, error);
}

static json_t *json_of(struct sheet sheet)
{
    json_t *rows = sheet_json(&sheet);
    table_clear(&sheet);
    return rows;
}

void plan_print_json(const struct capacity_plan *plan)
{
    const struct terms *terms = &plan->terms;
    json_t *orders = plan->last_day ? json_of(orders_sheet(plan, NULL)) : NULL;
    json_t *usages = plan_is_by_guests(plan)
                         ? json_of(limited_sheet(plan, fill_usage, arrlenu(plan->usages), NULL))
                         : NULL;
    json_t *members = json_pack(
        "{sf s{sf sf} s{sf sf} so so so so* so*}", "step", (double)terms->step_ns / NS_PER_SECOND,
        "thresholds", "cpu", terms->thresholds[RESOURCE_CPU], "memory",
        terms->thresholds[RESOURCE_MEMORY], "allocation_ratios", "cpu", terms->ratios.cpu, "memory",
        terms->ratios.memory, "rows", json_of(listed_sheet(plan, true, false, NULL)), "hosts",
        json_of(listed_sheet(plan, false, true, NULL)), "oversized_guests",
        json_of(limited_sheet(plan, fill_oversized, arrlenu(plan->oversized), NULL)), "orders",
        orders, "guest_groups", usages);
    output_json(plan->answers[0], &plan->gaps, members);
}

void plan_print_csv(const struct capacity_plan *plan)
{
    output_warnings(plan->answers[0], &plan->gaps);
    SCOPED(table_clear)
    struct sheet sheet = plan_is_by_guests(plan)
                             ? limited_sheet(plan, fill_usage, arrlenu(plan->usages), NULL)
                             : listed_sheet(plan, true, true, NULL);
    sheet_print_csv(&sheet);
}
