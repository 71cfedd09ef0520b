/* Turns the answers of a diff into a comparison, and warns of what makes them unlike. */
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/history/diff.h"
#include "aggregator/cli/history/series.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/query/label.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/event.h"

#define LEAST_COVERAGE 0.5
#define LEAST_MATCHED 0.5
#define LEAST_LENGTH 0.9

char *diff_group_name(const struct diff *diff, enum side side)
{
    char *name = NULL;
    array_each(label, diff->groups[side])
        text_join(&name, ",", "%s=%s", (*label)->name, (*label)->value);
    return name;
}

/* As with --label, values of one name are alternatives, and every name must match. */
static bool is_in_group(Wire__Label *const *group, const Wire__Row *row)
{
    array_each(label, group) {
        const char *name = (*label)->name;
        const char *value =
            strcmp(name, "host") == 0 ? row->host : label_find(row->labels, row->n_labels, name);
        bool matches = false;
        array_each(other, group)
            matches |=
                value && strcmp((*other)->name, name) == 0 && strcmp((*other)->value, value) == 0;
        if (!matches)
            return false;
    }
    return true;
}

/* Without a UUID, a guest is known by its name on its host. */
static char *identity_of(const Wire__Row *row)
{
    if (!row->uuid || !row->uuid[strspn(row->uuid, "0-")])
        return text_format("%s\n%s", row->host, row->guest);
    SCOPED(scoped_free)
    char *scope = text_format("%s\n%s", label_find(row->labels, row->n_labels, "cluster") ?: "",
                              label_find(row->labels, row->n_labels, "namespace") ?: "");
    return text_format("\n%s\n%s", row->uuid, scope);
}

void diff_find_only_guest(struct diff *diff)
{
    const Wire__Filter *filter = &diff->options.filter;
    if (!diff->answers[PHASE_BEFORE] || diff->groups[SIDE_A] ||
        !(filter->n_guests || filter->n_pids))
        return;
    SCOPED(intern_table_clear) struct intern_table identities = {0};
    const Wire__Table *guests = diff->answers[PHASE_AFTER]->tables[DIFF_GUESTS];
    repeated_each(row, guests, rows) {
        if (!row->host || !row->guest)
            continue;
        SCOPED(scoped_free) char *identity = identity_of(row);
        intern_table_add_text(&identities, identity);
    }
    if (intern_table_size(&identities) == 1)
        diff->only_guest = text_copy(intern_table_key(&identities, 0));
}

/* Only a row with facts has the labels that its identity needs. */
static bool is_compared(const struct diff *diff, const Wire__Row *row)
{
    SCOPED(scoped_free) char *identity = diff->only_guest ? identity_of(row) : NULL;
    return !identity || strcmp(identity, diff->only_guest) == 0;
}

/* A guest belongs to the group in which it runs afterwards. Returns false if it has none, or if
 * some of its event cannot be measured. */
static bool find_stay(const struct diff *diff, const Wire__Row *row, struct stay *stay)
{
    stay->host = diff->only_guest ? "" : row->host; /* it is one sample, wherever it ran */
    stay->side = is_in_group(diff->groups[SIDE_A], row) ? SIDE_A : SIDE_B;
    return row->host && row->guest && row->has_vcpu_seconds && !row->unmeasured &&
           (stay->phase == PHASE_BEFORE || is_in_group(diff->groups[stay->side], row));
}

static bool all_have(const struct diff *diff, size_t place, const char *metric)
{
    const struct column *column = column_named(metric);
    for (size_t phase = 0; phase < PHASE_COUNT; phase++) {
        const Wire__Table *table =
            diff->answers[phase] ? diff->answers[phase]->tables[place] : NULL;
        for (size_t index = 0; table && index < table->n_rows; index++) {
            struct stay stay = {.phase = phase};
            if (find_stay(diff, table->rows[index], &stay) &&
                column_value(column, table->rows[index]).kind == VALUE_NULL)
                return false;
        }
    }
    return true;
}

/* What the hosts of the compared guests were like. */
struct conditions {
    struct intern_table hosts;
    struct intern_table captures;
    struct intern_table probes;
    struct intern_table vendors;
    bool has_amd_since_6_5[2];
};

static void conditions_clear(struct conditions *conditions)
{
    intern_table_clear(&conditions->hosts);
    intern_table_clear(&conditions->captures);
    intern_table_clear(&conditions->probes);
    intern_table_clear(&conditions->vendors);
}

static void note_conditions(struct conditions *conditions, const Wire__Row *row)
{
    if (!row->facts)
        return;
    intern_table_add_text(&conditions->hosts, row->host);
    intern_table_add_text(&conditions->captures, row->facts->capture);
    intern_table_add_text(&conditions->probes, row->probes ?: "");
    intern_table_add_text(&conditions->vendors, row->facts->vendor);
    if (strcmp(row->facts->vendor, "amd") == 0)
        conditions->has_amd_since_6_5[strverscmp(row->facts->kernel, "6.5") >= 0] = true;
}

static struct quantity quantity_of(const Wire__Row *row, double sum, size_t metric)
{
    return (struct quantity){sum, row->n_histories ? row->histories[metric]->values : NULL};
}

/* A guest that loses its CPUs exits less, which would read as a gain if nothing showed the loss. */
static void add_lost_time(struct diff *diff, const Wire__Row *row, const struct stay *stay,
                          const char *metric, struct quantity share)
{
    const Wire__History *seconds = row->histories[DIFF_VCPU_SECONDS];
    SCOPED(scoped_free) double *steps = memory_zeroed(seconds->n_values + 1, sizeof *steps);
    for (size_t step = 0; step < seconds->n_values; step++)
        steps[step] = share.steps[step] * seconds->values[step] * NS_PER_SECOND;
    comparison_add_amount(diff->comparison, stay, metric, NULL,
                          (struct quantity){share.sum * row->vcpu_seconds * NS_PER_SECOND, steps});
}

/* The time that threads spent without a CPU. */
static void add_waiting(struct diff *diff, const Wire__Row *row, const struct stay *stay,
                        const char *key)
{
    struct quantity whole = quantity_of(row, (double)row->time_ns, DIFF_TIME_NS);
    struct quantity on_cpu = quantity_of(row, (double)row->cpu_ns, DIFF_CPU_NS);
    SCOPED(scoped_array) double *steps = NULL;
    for (size_t step = 0; row->n_histories && step < row->histories[DIFF_TIME_NS]->n_values; step++)
        arrput(steps, whole.steps[step] - on_cpu.steps[step]);
    comparison_add_amount(diff->comparison, stay, "waiting_ns", key,
                          (struct quantity){whole.sum - on_cpu.sum, steps});
}

static void add_amounts(struct diff *diff, const Wire__Row *row, const struct stay *stay,
                        const struct column *time)
{
    const char *row_class = row->row_class ?: "";
    const char *key = (strcmp(diff->by, "key") == 0 ? row->key : row->row_class) ?: "-";
    if (strcmp(row_class, "latency") == 0)
        return;
    if (row->has_count)
        comparison_add_amount(diff->comparison, stay, "count", key,
                              quantity_of(row, (double)row->count, DIFF_COUNT));
    if (row->has_bytes)
        comparison_add_amount(diff->comparison, stay, "bytes", key,
                              quantity_of(row, (double)row->bytes, DIFF_BYTES));
    if (row->has_drops)
        comparison_add_amount(diff->comparison, stay, "drops", key,
                              quantity_of(row, (double)row->drops, DIFF_DROPS));
    if (row->has_waiting_share)
        add_waiting(diff, row, stay, key);
    /* Halting is no cost. */
    if (time && strcmp(row_class, "halt") != 0)
        comparison_add_amount(
            diff->comparison, stay, time->name, key,
            quantity_of(row, column_value(time, row).real,
                        time == column_named("cpu_ns") ? DIFF_CPU_NS : DIFF_TIME_NS));
}

static void add_answer(struct diff *diff, enum phase phase, const struct column *time,
                       bool with_lost_time)
{
    const Wire__Table *guests = diff->answers[phase]->tables[DIFF_GUESTS];
    const Wire__Table *amounts = diff->answers[phase]->tables[DIFF_AMOUNTS];
    SCOPED(intern_table_clear) struct intern_table incarnations = {0};
    SCOPED(text_free_all) char **identities = NULL;
    struct stay stay = {.phase = phase};
    repeated_each(row, guests, rows) {
        if (!find_stay(diff, row, &stay) || !is_compared(diff, row))
            continue;
        uint32_t number =
            intern_table_add(&incarnations, &row->incarnation, sizeof row->incarnation);
        if (!identities || number == arrlenu(identities))
            arrput(identities, identity_of(row));
        stay.guest = identities[number];
        comparison_add_time(diff->comparison, &stay,
                            quantity_of(row, row->vcpu_seconds, DIFF_VCPU_SECONDS));
        if (with_lost_time) {
            add_lost_time(diff, row, &stay, "wait_ns",
                          quantity_of(row, row->wait_share, DIFF_WAIT_SHARE));
            add_lost_time(diff, row, &stay, "blocked_ns",
                          quantity_of(row, row->blocked_share, DIFF_BLOCKED_SHARE));
        }
    }
    repeated_each(row, amounts, rows) {
        uint32_t number =
            intern_table_find(&incarnations, &row->incarnation, sizeof row->incarnation);
        if (number >= arrlenu(identities) || !find_stay(diff, row, &stay))
            continue;
        stay.guest = identities[number];
        add_amounts(diff, row, &stay, time);
    }
}

static void warn_of_several(struct diff *diff, const struct intern_table *values, const char *what,
                            const char *effect)
{
    if (intern_table_size(values) < 2)
        return;
    SCOPED(scoped_free) char *list = NULL;
    for (uint32_t number = 0; number < intern_table_size(values); number++)
        text_join(&list, ", ", "'%s'", (const char *)intern_table_key(values, number));
    arrput(diff->warnings, text_format("the %s differ (%s), so %s", what, list, effect));
}

/* A row has its host's latest facts, and the marks tell of earlier ones. */
static void note_earlier_captures(struct conditions *conditions, const Wire__Answer *answer)
{
    repeated_each(mark, answer, marks) {
        if (strcmp(mark->kind, "capture") != 0 ||
            intern_table_find(&conditions->hosts, mark->host, strlen(mark->host)) ==
                INTERN_TABLE_MISSING)
            continue;
        intern_table_add_text(&conditions->captures, mark->before ?: "");
        intern_table_add_text(&conditions->captures, mark->after ?: "");
    }
}

/* Before, every host counts on which a group's guests may have been. */
static void warn_of_conditions(struct diff *diff)
{
    SCOPED(conditions_clear) struct conditions conditions = {0};
    SCOPED(intern_table_clear) struct intern_table compared = {0};
    for (int phase = PHASE_AFTER; phase >= PHASE_BEFORE && diff->answers[phase]; phase--) {
        const Wire__Table *guests = diff->answers[phase]->tables[DIFF_GUESTS];
        repeated_each(row, guests, rows) {
            if (!find_stay(diff, row, &(struct stay){.phase = phase}))
                continue;
            SCOPED(scoped_free) char *identity = identity_of(row);
            if (phase == PHASE_AFTER)
                intern_table_add_text(&compared, identity);
            if (intern_table_has_text(&compared, identity))
                note_conditions(&conditions, row);
        }
        note_earlier_captures(&conditions, diff->answers[phase]);
    }
    warn_of_several(diff, &conditions.captures, "capture methods",
                    "times may differ by that alone");
    warn_of_several(diff, &conditions.probes, "probe sets", "times may differ by that alone");
    if (strcmp(diff->by, "key") == 0)
        warn_of_several(diff, &conditions.vendors, "vendors", "their keys do too; use --by class");
    if (conditions.has_amd_since_6_5[false] && conditions.has_amd_since_6_5[true])
        arrput(diff->warnings, text_copy("Linux 6.5 moved AMD's kvm_exit tracepoint, so times "
                                         "differ across it by that alone; counts do not"));
}

/* Returns whether so much is missing that no verdict can rest on the remainder. */
static bool warn_of_gaps(struct diff *diff)
{
    bool is_thin = false;
    for (size_t phase = 0; phase < PHASE_COUNT; phase++) {
        const Wire__Answer *answer = diff->answers[phase];
        SCOPED(scoped_free) char *gaps = answer ? cell_of_gaps(answer->tables[DIFF_GUESTS]) : NULL;
        if (!gaps)
            continue;
        const char *which = phase == PHASE_BEFORE ? "earlier " : "later ";
        arrput(diff->warnings, text_format("the %swindow is incomplete: %s",
                                           diff->answers[PHASE_BEFORE] ? which : "", gaps));
        is_thin |= answer->tables[DIFF_GUESTS]->coverage < LEAST_COVERAGE;
    }
    return is_thin;
}

static int64_t length_with_data(const Wire__Answer *answer)
{
    return MAX(answer->end_ns - MAX(answer->start_ns, answer->earliest_ns), 0);
}

/* A control group goes through the same hours, and so makes up for them. */
static void warn_of_lengths(struct diff *diff)
{
    int64_t before_ns = length_with_data(diff->answers[PHASE_BEFORE]);
    int64_t after_ns = length_with_data(diff->answers[PHASE_AFTER]);
    if (diff->groups[SIDE_A] ||
        (double)MIN(before_ns, after_ns) >= LEAST_LENGTH * (double)MAX(before_ns, after_ns))
        return;
    if (!before_ns) {
        arrput(diff->warnings, text_copy("the earlier window has no data; choose a later time"));
        return;
    }
    arrput(diff->warnings,
           text_format("there is data for %s before and %s after, so the time of day may explain "
                       "a difference",
                       DURATION_TEXT(before_ns), DURATION_TEXT(after_ns)));
}

static void warn_of_other(struct diff *diff)
{
    array_each(finding, diff->outcome->findings)
        if (strcmp(diff->by, "key") == 0 && finding->key && strcmp(finding->key, KEY_OTHER) == 0) {
            arrput(diff->warnings, text_copy("rare keys are counted as 'other', so a key may seem "
                                             "to come or go; the totals are exact"));
            return;
        }
}

static void warn_of_pools(struct diff *diff)
{
    bool has_pools = false;
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        repeated_each(row, diff->answers[phase]->tables[DIFF_GUESTS], rows)
            has_pools |= row->is_pool;
    if (has_pools)
        arrput(diff->warnings, text_copy("very many guests came and went within a window, and "
                                         "those of each host are taken as one"));
}

static bool check_groups(const struct diff *diff, struct error *error)
{
    const Wire__Table *guests = diff->answers[PHASE_AFTER]->tables[DIFF_GUESTS];
    bool has_members[SIDE_COUNT] = {0};
    repeated_each(row, guests, rows) {
        bool is_in_a = is_in_group(diff->groups[SIDE_A], row);
        bool is_in_b = is_in_group(diff->groups[SIDE_B], row);
        if (is_in_a && is_in_b)
            return FAIL_WRONG_CALL(error, "host '%s' is in both --a and --b", row->host ?: "");
        has_members[SIDE_A] |= is_in_a;
        has_members[SIDE_B] |= is_in_b;
    }
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        SCOPED(scoped_free) char *name = diff_group_name(diff, side);
        if (!has_members[side])
            return FAIL(error,
                        "no guest ran where %s in the window; `kvmfleet hosts --format json` "
                        "lists the labels",
                        name);
    }
    return true;
}

static bool have_same_times_of_day(const Wire__Answer *before, const Wire__Answer *after)
{
    int64_t days = (after->start_ns - before->start_ns + NS_PER_DAY / 2) / NS_PER_DAY;
    /* An archive moves a window's edges to its rollups'. */
    int64_t slack_ns = (after->end_ns - after->start_ns) / 10;
    return days > 0 && llabs(after->start_ns - before->start_ns - days * NS_PER_DAY) <= slack_ns &&
           llabs(after->end_ns - before->end_ns - days * NS_PER_DAY) <= slack_ns;
}

static bool describe_steps(const struct diff *diff, struct comparison_options *options,
                           struct error *error)
{
    for (size_t phase = 0; phase < PHASE_COUNT; phase++) {
        const Wire__Answer *answer = diff->answers[phase];
        if (!series_is_whole(answer, DIFF_AMOUNTS, DIFF_AMOUNT_METRICS) ||
            !series_is_whole(answer, DIFF_GUESTS, DIFF_GUEST_METRICS))
            return FAIL(error, "the answer lacks the steps that were asked for");
        options->steps[phase] = answer->step_count;
    }
    options->steps_are_paired =
        have_same_times_of_day(diff->answers[PHASE_BEFORE], diff->answers[PHASE_AFTER]);
    return true;
}

bool diff_weigh(struct diff *diff, struct error *error)
{
    bool has_periods = diff->answers[PHASE_BEFORE];
    if (diff->groups[SIDE_A] && !check_groups(diff, error))
        return false;
    const struct column *time = all_have(diff, DIFF_AMOUNTS, "cpu_ns")    ? column_named("cpu_ns")
                                : all_have(diff, DIFF_AMOUNTS, "time_ns") ? column_named("time_ns")
                                                                          : NULL;
    struct comparison_options options = {has_periods, diff->groups[SIDE_A],
                                         .is_ledger = diff->options.selection.event == EVENT_STATE};
    if (diff->only_guest && !describe_steps(diff, &options, error))
        return false;
    diff->comparison = comparison_new(options);
    bool with_lost_time =
        diff->only_guest && !options.is_ledger && all_have(diff, DIFF_GUESTS, "wait_share");
    for (size_t phase = !has_periods; phase < PHASE_COUNT; phase++)
        add_answer(diff, phase, time, with_lost_time);
    warn_of_conditions(diff);
    diff->outcome = comparison_finish(diff->comparison, warn_of_gaps(diff));
    warn_of_other(diff);
    if (has_periods)
        warn_of_pools(diff);
    if (has_periods)
        warn_of_lengths(diff);
    else
        arrput(diff->warnings, text_copy("the groups run different guests, which may explain any "
                                         "difference; --around holds each guest against itself"));
    if (diff->outcome->matched < LEAST_MATCHED)
        arrput(diff->warnings,
               text_format("only %.0f%% of the later vCPU time is of guests that ran before too",
                           100 * diff->outcome->matched));
    return true;
}
