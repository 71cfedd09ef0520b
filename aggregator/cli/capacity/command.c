/* `kvmfleet capacity`. survey.c asks for each host's load by step, and for the guests of the
 * last week and of now. place.c adds hosts up into groups. outlook.c forecasts for each, and has
 * failover.c try the loss of each host, after what_if.c has made the operator's changes.
 * purchase.c counts the hosts to buy, and usage.c adds guests up by their labels. tables.c
 * describes the tables, which text.c and page.c put among the sentences of wording.c.
 *
 * It fails if the source does, or if no host has data in the window. A group with too little
 * history gets no forecast, and says why. docs/reference/capacity.md describes the figures. */
#include "aggregator/cli/commands.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "aggregator/cli/capacity/wording.h"
#include "aggregator/cli/fleet_window.h"
#include "common/base/order.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/model/message.h"

struct call {
    struct capacity_plan plan;
    struct typed_moment plan_end; /* if relative, it counts ahead */
    enum figure sort;             /* FIGURE_COUNT for the host's name */
};

static void call_clear(struct call *call)
{
    struct capacity_plan *plan = &call->plan;
    array_each(group, plan->groups)
        place_clear(group);
    array_each(usage, plan->usages)
        free(usage->name);
    array_each(host, plan->hosts)
        place_clear(host);
    array_each(answer, plan->answers)
        message_free(*answer);
    inventory_clear(&plan->inventory);
    arrfree(plan->groups);
    arrfree(plan->hosts);
    arrfree(plan->answers);
    arrfree(plan->oversized);
    arrfree(plan->gaps.gaps);
    arrfree(plan->usages);
    arrfree(plan->host_labels);
    text_free_all(&plan->by);
    text_free_all(&plan->what_if.retired);
    query_options_clear(&plan->options);
}

static bool parse_thresholds(const char *text, void *field, struct error *error)
{
    SCOPED(scoped_free) char *list = text_copy(text);
    for (char *rest = list; rest;) {
        char *value = strsep(&rest, ",");
        char *name = strsep(&value, "=");
        name += strspn(name, " ");
        name[strcspn(name, " ")] = '\0';
        enum resource resource = 0;
        while (resource < HARDWARE_COUNT && strcasecmp(name, resource_kinds[resource].name) != 0 &&
               strcasecmp(name, resource_kinds[resource].short_name) != 0)
            resource++;
        if (resource == HARDWARE_COUNT || !value)
            return FAIL_WRONG_CALL(error, "'%s' is not of the form cpu=70%%,mem=90%%", text);
        if (!option_share(value, (double *)field + resource, error))
            return false;
    }
    return true;
}

static bool parse_plan_end(const char *text, void *field, struct error *error)
{
    struct typed_moment *end = field;
    uint64_t ahead_ns;
    if (!option_moment(text, end, error))
        return false;
    return !end->moment.relative ||
           (quantity_parse_duration(text, &ahead_ns, error) && ahead_ns >= NS_PER_DAY) ||
           FAIL_WRONG_CALL(error, "'%s' is not a date, or a day or more ahead such as 26w", text);
}

static bool choose_sort(struct call *call, struct error *error)
{
    const char *typed = call->plan.options.selection.sort;
    SCOPED(scoped_free) char *as_share = text_format("%s_share", *typed ? typed : "cpu");
    SCOPED(scoped_free) char *known = text_copy("host");
    for (call->sort = 0; call->sort < FIGURE_COUNT; call->sort++) {
        const char *name = figure_kinds[call->sort].name;
        if (strcasecmp(typed, name) == 0 || strcasecmp(as_share, name) == 0)
            return true;
        text_append(&known, ", %s", name);
    }
    return strcasecmp(typed, "host") == 0 ||
           FAIL_WRONG_CALL(error, "capacity sorts its hosts by one of %s", known);
}

static bool check(struct call *call, struct error *error)
{
    const struct query_options *options = &call->plan.options;
    if (!fleet_window_check(options, "capacity", error))
        return false;
    const struct what_if *what_if = &call->plan.what_if;
    if (call->plan.lead_time_ns && !call->plan_end.given)
        return FAIL_WRONG_CALL(error, "--lead-time needs --plan");
    if (what_if->host_size.cpus > 0 && !call->plan_end.given && !what_if->added_hosts)
        return FAIL_WRONG_CALL(error, "--host-size needs --plan or --add-hosts");
    return choose_sort(call, error) && plan_check_columns(&call->plan, error);
}

/* Days count from the end of the window. */
static bool find_last_day(struct call *call, struct error *error)
{
    const struct terms *terms = &call->plan.terms;
    const Wire__Moment *end = &call->plan_end.moment;
    double days = (double)(end->relative ? end->ns : end->ns - terms_day_ns(terms, 0)) / NS_PER_DAY;
    call->plan.last_day = (int)ceil(days);
    return days > 0 || FAIL_WRONG_CALL(error, "--plan needs a date after the data ends, on %s",
                                       DAY_TEXT(terms, 0));
}

static bool look_ahead(struct call *call, struct error *error)
{
    struct capacity_plan *plan = &call->plan;
    if (plan->options.format == FORMAT_CSV && plan_is_by_guests(plan) &&
        (call->plan_end.given || plan->options.columns.names))
        return FAIL_WRONG_CALL(
            error, "CSV by a label of guests has only their use, and takes no --plan or --columns");
    if (!what_if_check(&plan->what_if, plan->groups, error) ||
        (call->plan_end.given && !find_last_day(call, error)))
        return false;
    array_each(group, plan->groups) {
        bool is_planned = plan->last_day && group->hosts;
        outlook_forecast(group, &plan->terms);
        what_if_apply(&plan->what_if, group);
        outlook_judge(group, &plan->terms);
        group->purchase = is_planned ? purchase_plan(group, &plan->terms, plan->last_day) : NULL;
    }
    return true;
}

static int compare_usages(const void *left, const void *right)
{
    const struct usage *one = left;
    const struct usage *other = right;
    return COMPARE(fmax(other->now[USAGE_CORES], -1), fmax(one->now[USAGE_CORES], -1))
               ?: strverscmp(one->name, other->name);
}

static int compare_groups(const void *left, const void *right)
{
    return strverscmp(((const struct place *)left)->group, ((const struct place *)right)->group);
}

static int compare_hosts(const void *left, const void *right, void *context)
{
    const struct call *call = context;
    const struct place *one = left;
    const struct place *other = right;
    int order = 0;
    if (call->sort != FIGURE_COUNT)
        order =
            COMPARE(fmax(other->levels[call->sort].p95, -1), fmax(one->levels[call->sort].p95, -1));
    order = order ?: strverscmp(one->row->host, other->row->host) ?: compare_groups(one, other);
    return call->plan.options.selection.reverse ? -order : order;
}

static int compare_guests(const void *left, const void *right)
{
    const struct oversized *one = left;
    const struct oversized *other = right;
    double first = one->vcpus - one->row->peak_guest_cores;
    double second = other->vcpus - other->row->peak_guest_cores;
    return COMPARE(second, first) ?: strverscmp(one->row->guest ?: "", other->row->guest ?: "");
}

static int compare_gaps(const void *left, const void *right)
{
    const Wire__Hole *one = *(const Wire__Hole *const *)left;
    const Wire__Hole *other = *(const Wire__Hole *const *)right;
    return COMPARE(one->start_ns, other->start_ns) ?: strcmp(one->host, other->host);
}

#define AT(field) .offset = offsetof(struct call, field)
static const struct option_row rows[] = {
    {"by", "LABEL,...", "group by these labels of hosts and guests, or by host", option_words,
     AT(plan.by)},
    {"threshold", "LIST", "how full is full (cpu=70%,mem=90%)", parse_thresholds,
     AT(plan.terms.thresholds)},
    FIT_OPTION_ROWS(offsetof(struct call, plan.terms.ratios)),
    {"plan", "DATE", "plan purchases until this date, or this far ahead: 26w", parse_plan_end,
     AT(plan_end)},
    {"lead-time", "TIME", "from ordering a host to using it, such as 8w (0)", option_duration,
     AT(plan.lead_time_ns)},
    {"host-size", "SHAPE", "new hosts' threads and memory: 64:512G (the usual)", what_if_parse_size,
     AT(plan.what_if.host_size)},
    {"add-hosts", "N", "what if each group had this many more hosts", what_if_parse_count,
     AT(plan.what_if.added_hosts)},
    {"retire", "HOST,...", "what if these hosts were retired", option_words,
     AT(plan.what_if.retired)},
    {"add-guests", "SHAPE", "what if each group had more guests: 20x4:16G", what_if_parse_guests,
     AT(plan.what_if.added_guests)},
    {"growth", "RATE", "what if all demand grew like this: 3%/month", what_if_parse_growth,
     AT(plan.what_if.growth)},
    {0},
};

bool capacity_command(int argc, char **argv, struct error *error)
{
    static void (*const printers[])(const struct capacity_plan *) = {
        [FORMAT_TABLE] = plan_print_text,
        [FORMAT_JSON] = plan_print_json,
        [FORMAT_CSV] = plan_print_csv,
        [FORMAT_HTML] = plan_print_page};
    SCOPED(call_clear) struct call call = {.plan.terms.ratios = FIT_DEFAULT_RATIOS};
    struct query_options *options = &call.plan.options;
    for (enum resource resource = 0; resource < HARDWARE_COUNT; resource++)
        call.plan.terms.thresholds[resource] = resource_kinds[resource].threshold;
    const struct query_command command = {
        .usage =
            "usage: kvmfleet capacity [--by LABEL,...] [--plan DATE] [OPTION...]\n\n"
            "Shows use, allocation and headroom over an aggregator's last 90 days, or a whole\n"
            "file. It tells whether a host can be lost, and forecasts when CPU or memory runs\n"
            "out. --plan says how many hosts to order, and by when. --format html writes a\n"
            "page to print.",
        .more_formats = 1U << FORMAT_HTML,
        .columns = COLUMNS_OF_SHEET,
        .rows = rows,
        .target = &call};
    if (!query_options_start(options, &command, argc, argv, error))
        return options->parsed.answered;
    SET_REPEATED(&options->selection, by, call.plan.by);
    call.plan.last_day = call.plan_end.given; /* so that its fields are known to --columns */
    if (!check(&call, error) || !plan_survey(&call.plan, error) || !look_ahead(&call, error))
        return false;
    array_sort(call.plan.groups, compare_groups);
    qsort_r(call.plan.hosts, arrlenu(call.plan.hosts), sizeof *call.plan.hosts, compare_hosts,
            &call);
    array_sort(call.plan.oversized, compare_guests);
    array_sort(call.plan.usages, compare_usages);
    array_sort(call.plan.gaps.gaps, compare_gaps);
    printers[options->format](&call.plan);
    return true;
}
