/* The questions of a capacity plan: the window, which hosts there are, their summaries step by
 * step, the guests that they have in the end, and those of the last week. */
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/capacity/plan.h"
#include "aggregator/cli/fleet_window.h"
#include "aggregator/cli/history/step.h"
#include "aggregator/query/label.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum {
    /* An aggregator holds every step of every host of a question, so it gets a few at a time. */
    HOST_STEPS_A_QUESTION = 250000,
    MOST_HOSTS_A_QUESTION = 1000,
};

#define DEFAULT_SPAN_NS (90 * NS_PER_DAY)
#define GONE_AFTER_NS NS_PER_DAY
#define INVENTORY_SPAN_NS (300 * NS_PER_SECOND)
#define OPEN_WITHIN_NS (60 * NS_PER_SECOND)

struct survey {
    struct capacity_plan *plan;
    struct fleet_window fleet;
    bool is_open; /* the window ends now */
    char **names; /* borrowed from its hosts */
    struct intern_table group_names;
};

static void survey_clear(struct survey *survey)
{
    fleet_window_clear(&survey->fleet);
    arrfree(survey->names);
    intern_table_clear(&survey->group_names);
}

/* The plan keeps the answer. */
static const Wire__Answer *ask_and_keep(struct survey *survey, Wire__Query query,
                                        struct span window, Wire__Selection *selection,
                                        struct error *error)
{
    Wire__Answer *answer = fleet_window_ask(&survey->fleet, query, window, selection, error);
    if (answer) {
        arrput(survey->plan->answers, answer);
        conversation_tell_notices(survey->fleet.conversation, answer);
    }
    return answer;
}

const char *plan_label_value(const Wire__Row *row, const char *by)
{
    return strcasecmp(by, "host") == 0 ? row->host
                                       : label_find(row->labels, row->n_labels, label_name(by));
}

static bool has_label(const Wire__Table *table, const char *name)
{
    repeated_each(row, table, rows)
        if (plan_label_value(row, name))
            return true;
    return !table->n_rows;
}

static bool find_host_labels(struct survey *survey, struct error *error)
{
    struct capacity_plan *plan = survey->plan;
    struct query_options *options = &plan->options;
    const Wire__Table *hosts = survey->fleet.hosts->tables[0];
    array_each(by, plan->by)
        if (has_label(hosts, *by))
            arrput(plan->host_labels, *by);
    SET_REPEATED(&options->selection, by, plan->host_labels);
    repeated_each(label, &options->filter, labels)
        if (!has_label(hosts, label->name))
            return FAIL_WRONG_CALL(error,
                                   "capacity filters by the labels of hosts, and none has '%s'; "
                                   "`kvmfleet host NAME` shows them",
                                   label->name);
    return true;
}

static bool is_long_silent(const struct survey *survey, const Wire__Row *row)
{
    return (int64_t)row->last_report_ns < survey->fleet.window.end_ns - GONE_AFTER_NS;
}

static bool find_hosts(struct survey *survey, struct error *error)
{
    struct fleet_window *fleet = &survey->fleet;
    Wire__Query query = survey->plan->options.query;
    query.default_span_ns = DEFAULT_SPAN_NS;
    if (!fleet_window_open(fleet, &survey->plan->options.source, &query, error) ||
        !find_host_labels(survey, error))
        return false;
    survey->is_open = fleet->is_remote && !query.until &&
                      fleet->asked_end_ns - fleet->with_data.end_ns < OPEN_WITHIN_NS;
    const Wire__Table *hosts = fleet->hosts->tables[0];
    const struct span *window = &fleet->window;
    repeated_each(row, hosts, rows)
        if (row->host &&
            ((int64_t)row->last_report_ns > window->start_ns || !is_long_silent(survey, row)))
            arrput(survey->names, row->host);
    survey->plan->terms.step_ns = step_for_load(window->end_ns - window->start_ns);
    return true;
}

/* The row is of a time when the host had other labels than it has in the end. */
static bool has_moved(const struct survey *survey, const Wire__Row *row)
{
    const struct query_options *options = &survey->plan->options;
    repeated_each(by, &options->selection, by) {
        const char *latest = label_value(row->facts, NULL, label_name(by));
        if (strcasecmp(by, "host") != 0 && latest &&
            strcmp(plan_label_value(row, by) ?: "", latest) != 0)
            return true;
    }
    return !filter_admits_host(survey->fleet.filter, row->facts);
}

static char *group_name(char *const *by, const Wire__Row *row)
{
    char *name = by ? NULL : text_copy("fleet");
    for (size_t index = 0; index < arrlenu(by); index++)
        text_append(&name, "%s%s", index ? ", " : "", plan_label_value(row, by[index]) ?: "(none)");
    return name;
}

static struct place *group_of(struct survey *survey, const Wire__Row *row)
{
    SCOPED(scoped_free) char *name = group_name(survey->plan->host_labels, row);
    uint32_t number = intern_table_add_text(&survey->group_names, name);
    if (number == arrlenu(survey->plan->groups))
        arrput(survey->plan->groups, ((struct place){.group = text_copy(name)}));
    return &survey->plan->groups[number];
}

/* An archive may widen a window to whole hours or days. The step under way is left out. */
static void settle_window(struct survey *survey, Wire__Answer *answer)
{
    struct terms *terms = &survey->plan->terms;
    struct span window = {MAX(answer->start_ns, survey->fleet.with_data.start_ns),
                          MIN(answer->end_ns, survey->fleet.with_data.end_ns)};
    int64_t whole_until_ns = window.end_ns - window.end_ns % terms->step_ns;
    if (survey->is_open && whole_until_ns > window.start_ns)
        window.end_ns = whole_until_ns;
    terms->first_step_ns = window.start_ns - window.start_ns % terms->step_ns;
    terms->step_count = MAX(window.end_ns - 1 - terms->first_step_ns, 0) / terms->step_ns + 1;
    answer->start_ns = window.start_ns;
    answer->end_ns = window.end_ns;
    survey->fleet.window = window;
}

static size_t count_silent_steps(const struct terms *terms, const Wire__Table *table,
                                 const Wire__Row *row)
{
    /* The gaps are in order of time. */
    repeated_each(gap, table, gaps) {
        if (gap->start_ns >= terms->first_step_ns + terms->step_ns)
            break;
        if (gap->end_ns > terms->first_step_ns && strcmp(gap->host, row->host) == 0)
            return (gap->end_ns - terms->first_step_ns - 1) / terms->step_ns + 1;
    }
    return 0;
}

static bool take_inventory(struct survey *survey, struct error *error)
{
    Wire__Selection hosts = SELECTION("", BY("host"), .without_percentiles = true);
    Wire__Selection guests = SELECTION("", BY("host", "guest"), .without_percentiles = true,
                                       .facts = true, .pools = true);
    Wire__Query query = survey->plan->options.query;
    query.tables = (Wire__Selection *[]){&hosts, &guests};
    query.n_tables = 2;
    query.resolution_ns = 0;
    int64_t end_ns = survey->is_open ? survey->fleet.with_data.end_ns : survey->fleet.window.end_ns;
    const Wire__Answer *answer =
        ask_and_keep(survey, query, (struct span){end_ns - INVENTORY_SPAN_NS, end_ns}, NULL, error);
    if (!answer)
        return false;
    inventory_take(&survey->plan->inventory, answer->tables[0], answer->tables[1]);
    array_each(label, survey->plan->by)
        if (!has_label(survey->fleet.hosts->tables[0], *label) &&
            !has_label(answer->tables[1], *label))
            return FAIL_WRONG_CALL(
                error,
                "capacity goes by the labels of hosts and running guests, and none has '%s'; "
                "`kvmfleet host NAME` and `kvmfleet guest NAME` show them",
                *label);
    return true;
}

static bool add_hosts(struct survey *survey, Wire__Answer *answer, struct error *error)
{
    struct capacity_plan *plan = survey->plan;
    arrput(plan->answers, answer);
    conversation_tell_notices(survey->fleet.conversation, answer);
    if (arrlen(plan->answers) == 1) {
        settle_window(survey, answer);
        if (!take_inventory(survey, error))
            return false;
    }
    plan->answers[0]->has_resolution_ns |= answer->has_resolution_ns;
    plan->answers[0]->resolution_ns = MAX(plan->answers[0]->resolution_ns, answer->resolution_ns);
    Wire__Table *table = answer->tables[0];
    repeated_each(row, table, rows) {
        if (!row->host || !row->facts || row->n_load < LOAD_COUNT)
            return FAIL(error, "the aggregator's answer has no load; upgrade it");
        struct member member = {
            row, (plan->terms.first_step_ns - answer->first_step_ns) / plan->terms.step_ns,
            count_silent_steps(&plan->terms, table, row),
            is_long_silent(survey, row) || has_moved(survey, row),
            inventory_find(&plan->inventory, row->host)};
        struct place *group = group_of(survey, row);
        struct place host = {.group = text_copy(group->group)};
        place_add_host(group, &host, &member, &plan->terms);
        arrput(plan->hosts, host);
        plan->origin = plan->origin ?: table->total->origin;
        while (row->n_load)
            message_free(row->load[--row->n_load]);
    }
    fleet_window_add_gaps(&survey->fleet, &plan->gaps, table);
    return true;
}

/* Each label is valued interval by interval. */
static char **list_grouping(char *const *typed, bool is_by_host)
{
    SCOPED(intern_table_clear) struct intern_table names = {0};
    for (size_t index = 0; index < arrlenu(typed); index++)
        if (strcasecmp(typed[index], "host") == 0)
            is_by_host = true;
        else
            intern_table_add_text(&names, label_name(typed[index]));
    char **by = NULL;
    if (is_by_host)
        arrput(by, text_copy("host"));
    for (uint32_t number = 0; number < intern_table_size(&names); number++)
        arrput(by, text_format("label:%s", (const char *)intern_table_key(&names, number)));
    return by;
}

static Wire__Answer *ask_of_hosts(struct survey *survey, char **by, size_t first, size_t count,
                                  struct error *error)
{
    const struct capacity_plan *plan = survey->plan;
    Wire__Selection selection =
        SELECTION("", .by = by, .n_by = arrlenu(by), .facts = true, .peaks = true, .load = true);
    Wire__Query query = plan->options.query;
    Wire__Filter filter = plan->options.filter;
    if (count < survey->fleet.hosts->tables[0]->n_rows) {
        filter.hosts = survey->names + first;
        filter.n_hosts = count;
    }
    query.filter = &filter;
    query.step_ns = plan->terms.step_ns;
    /* For a window that is open, an archive may read the day under way as one. */
    struct span window = {survey->fleet.window.start_ns,
                          survey->is_open ? INT64_MAX : survey->fleet.window.end_ns};
    return fleet_window_ask(&survey->fleet, query, window, &selection, error);
}

static size_t hosts_a_question(const struct survey *survey)
{
    int64_t length_ns = survey->fleet.window.end_ns - survey->fleet.window.start_ns;
    size_t steps = length_ns / survey->plan->terms.step_ns + 1;
    return survey->fleet.is_remote ? MIN(HOST_STEPS_A_QUESTION / steps + 1, MOST_HOSTS_A_QUESTION)
                                   : arrlenu(survey->names);
}

static bool survey_hosts(struct survey *survey, struct error *error)
{
    struct capacity_plan *plan = survey->plan;
    SCOPED(text_free_all)
    char **by = list_grouping(plan->host_labels, true);
    size_t total = arrlenu(survey->names);
    for (size_t first = 0; first < total;) {
        size_t count = MIN(hosts_a_question(survey), total - first);
        conversation_set_part(survey->fleet.conversation, 0.7 * (double)first / (double)total,
                              0.7 * (double)(first + count) / (double)total);
        Wire__Answer *answer = ask_of_hosts(survey, by, first, count, error);
        if (!answer)
            return false;
        int64_t longer_ns = first ? 0 : step_to_fit(answer->resolution_ns, plan->terms.step_ns);
        if (longer_ns) {
            plan->terms.step_ns = longer_ns;
            message_free(answer);
            continue;
        }
        if (!add_hosts(survey, answer, error))
            return false;
        first += count;
    }
    return (plan->hosts && plan->answers[0]->has_resolution_ns) ||
           FAIL(error, "no host that passes the filter has data in the window");
}

static void weigh_guest(struct capacity_plan *plan, const Wire__Row *row)
{
    double seconds =
        (double)(plan->guests_window.end_ns - plan->guests_window.start_ns) / NS_PER_SECOND;
    double vcpus = (double)row->current_vcpus;
    if (vcpus < OVERSIZED_FEWEST_VCPUS || !row->has_guest_share || !row->has_peak_guest_cores ||
        row->vcpu_seconds < vcpus * seconds / 2)
        return;
    double share = row->guest_share + row->kernel_share + row->vmm_share + row->wait_share;
    if (share <= OVERSIZED_MEAN && row->peak_guest_cores <= OVERSIZED_WORST_SECOND * vcpus)
        arrput(plan->oversized, ((struct oversized){row, vcpus, share * vcpus}));
}

/* Whole days are the cheapest way to a week of every guest. */
static bool survey_guests(struct survey *survey, struct error *error)
{
    struct capacity_plan *plan = survey->plan;
    Wire__Query query = plan->options.query;
    struct span window = survey->fleet.window;
    if (window.end_ns - window.start_ns >= WEEK_NS) {
        window.end_ns -= window.end_ns % NS_PER_DAY;
        window.start_ns = window.end_ns - WEEK_NS;
        query.resolution_ns = NS_PER_DAY;
    }
    Wire__Selection selection =
        SELECTION("", BY("guest"), .ledger = true, .peaks = true, .pools = true);
    conversation_set_part(survey->fleet.conversation, 0.7, 0.8);
    const Wire__Answer *answer = ask_and_keep(survey, query, window, &selection, error);
    if (!answer)
        return false;
    plan->guests_window = window;
    repeated_each(row, answer->tables[0], rows)
        weigh_guest(plan, row);
    return true;
}

/* The group of the row's hosts, or NULL. No group may be added after this. */
static struct place *find_group(struct survey *survey, const Wire__Row *row)
{
    SCOPED(scoped_free) char *name = group_name(survey->plan->host_labels, row);
    uint32_t number = intern_table_add_text(&survey->group_names, name);
    return number < arrlenu(survey->plan->groups) ? &survey->plan->groups[number] : NULL;
}

/* The guests' use by step and by their labels. Steps of a day leave out the day under way. */
static const Wire__Answer *ask_for_usage(struct survey *survey, int64_t step_ns,
                                         struct error *error)
{
    char *metrics[USAGE_COUNT];
    for (enum usage_figure figure = 0; figure < USAGE_COUNT; figure++)
        metrics[figure] = usage_kinds[figure].metric;
    SCOPED(text_free_all) char **by = list_grouping(survey->plan->by, false);
    Wire__Selection selection = SELECTION("", .by = by, .n_by = arrlenu(by), .metrics = metrics,
                                          .n_metrics = USAGE_COUNT, .without_percentiles = true);
    Wire__Query query = survey->plan->options.query;
    struct span window = survey->fleet.window;
    query.step_ns = step_ns;
    if (step_ns == NS_PER_DAY) {
        window.end_ns -= window.end_ns % NS_PER_DAY;
        query.resolution_ns = NS_PER_DAY;
    }
    return ask_and_keep(survey, query, window, &selection, error);
}

static bool survey_usage(struct survey *survey, struct error *error)
{
    struct capacity_plan *plan = survey->plan;
    bool is_long = survey->fleet.window.end_ns - survey->fleet.window.start_ns > WEEK_NS;
    struct terms steps = {.step_ns = is_long ? NS_PER_DAY : plan->terms.step_ns};
    conversation_set_part(survey->fleet.conversation, 0.8, 1);
    const Wire__Answer *answer = ask_for_usage(survey, steps.step_ns, error);
    if (!answer)
        return false;
    steps.first_step_ns = answer->first_step_ns;
    steps.step_count = answer->step_count;
    SCOPED(intern_table_clear) struct intern_table names = {0};
    /* Labels that first appear in the day under way have guests, and no history. */
    const Wire__Table *tables[] = {answer->tables[0], plan->inventory.guests};
    for (size_t table = 0; table < LENGTH(tables); table++)
        repeated_each(row, tables[table], rows) {
            const struct place *group = find_group(survey, row);
            bool is_guest = tables[table] == plan->inventory.guests;
            if (!group || !(is_guest ? row->current_guests : row->guests))
                continue;
            SCOPED(scoped_free) char *name = group_name(plan->by, row);
            uint32_t number = intern_table_add_text(&names, name);
            if (number == arrlenu(plan->usages))
                arrput(plan->usages, usage_of_history(name, row, steps, group, &plan->terms));
            if (is_guest)
                usage_add_guest(&plan->usages[number], row);
        }
    return true;
}

bool plan_survey(struct capacity_plan *plan, struct error *error)
{
    SCOPED(survey_clear) struct survey survey = {.plan = plan};
    wire__table__init(&plan->gaps);
    if (!find_hosts(&survey, error) || !survey_hosts(&survey, error) ||
        !survey_guests(&survey, error))
        return false;
    array_each(group, plan->groups)
        place_finish_group(group, &plan->terms);
    return !plan_is_by_guests(plan) || survey_usage(&survey, error);
}
