#include "aggregator/analysis/comparison.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/student.h"
#include "aggregator/analysis/variation.h"
#include "common/base/intern_table.h"
#include "common/base/memory.h"
#include "common/base/order.h"

#define ERROR_PROBABILITY 0.05
/* A row has changed from this part of its baseline on. */
#define MARGIN 0.05
/* That is of note from this part of its total. A ledger's total is mostly work and idleness. */
#define LEAST_WEIGHT 0.001
#define LEAST_WEIGHT_IN_LEDGER 0.0001
#define ANY UINT32_MAX

struct subject_key {
    uint32_t phase;
    uint32_t side;
    uint32_t host; /* ANY for a guest's whole time before */
    uint32_t guest;
};

struct amount {
    uint32_t item;
    double value;
};

struct subject {
    double vcpu_seconds;
    struct amount *amounts;
};

/* Over the hosts of one side that have any of an item. */
struct moments {
    double level[PHASE_COUNT];
    /* Sums of products of the level before and the difference. */
    double before_squared;
    double before_by_difference;
    double difference_squared;
    double lowest;
    double highest;
    unsigned hosts;
};

/* A metric of one key. */
struct item {
    const char *metric;
    uint32_t key;
    uint32_t total; /* the item of its metric's total */
    struct moments sides[SIDE_COUNT];
    double *steps[PHASE_COUNT];
};

struct comparison {
    struct comparison_options options;
    double *step_seconds[PHASE_COUNT];
    struct intern_table texts;
    struct intern_table subject_keys;
    struct subject *subjects;
    struct intern_table item_keys;
    struct item *items;

    struct intern_table sample_keys; /* a side and a host */
    double *sample_weights;
    struct intern_table level_keys; /* a sample and an item */
    struct level {
        double weighted[PHASE_COUNT];
    } * levels;
    struct outcome outcome;
};

struct comparison *comparison_new(struct comparison_options options)
{
    struct comparison *comparison = NEW(struct comparison);
    comparison->options = options;
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    if (!comparison)
        return;
    array_each(subject, comparison->subjects)
        arrfree(subject->amounts);
    arrfree(comparison->subjects);
    for (size_t phase = 0; phase < PHASE_COUNT; phase++) {
        free(comparison->step_seconds[phase]);
        array_each(item, comparison->items)
            free(item->steps[phase]);
    }
    arrfree(comparison->items);
    arrfree(comparison->sample_weights);
    arrfree(comparison->levels);
    arrfree(comparison->outcome.findings);
    intern_table_clear(&comparison->texts);
    intern_table_clear(&comparison->subject_keys);
    intern_table_clear(&comparison->item_keys);
    intern_table_clear(&comparison->sample_keys);
    intern_table_clear(&comparison->level_keys);
    free(comparison);
}

/* A stay before counts twice: on its host, and for a guest that is later found on another. */
static struct subject *subject_of(struct comparison *comparison, const struct stay *stay,
                                  bool on_any_host)
{
    struct subject_key key = {stay->phase, stay->phase == PHASE_AFTER ? stay->side : SIDE_A,
                              on_any_host ? ANY
                                          : intern_table_add_text(&comparison->texts, stay->host),
                              intern_table_add_text(&comparison->texts, stay->guest)};
    uint32_t number = intern_table_add(&comparison->subject_keys, &key, sizeof key);
    if (number == arrlenu(comparison->subjects))
        arrput(comparison->subjects, (struct subject){0});
    return &comparison->subjects[number];
}

static void add_steps(const struct comparison *comparison, enum phase phase, double **sums,
                      const double *steps)
{
    size_t count = comparison->options.steps[phase];
    if (count && !sums[phase])
        sums[phase] = memory_zeroed(count, sizeof *sums[phase]);
    for (size_t step = 0; step < count; step++)
        sums[phase][step] += fmax(steps[step], 0);
}

void comparison_add_time(struct comparison *comparison, const struct stay *stay,
                         struct quantity vcpu_seconds)
{
    add_steps(comparison, stay->phase, comparison->step_seconds, vcpu_seconds.steps);
    for (int on_any_host = 0; on_any_host <= (stay->phase == PHASE_BEFORE); on_any_host++)
        subject_of(comparison, stay, on_any_host)->vcpu_seconds += vcpu_seconds.sum;
}

static uint32_t item_of(struct comparison *comparison, const char *metric, uint32_t key,
                        uint32_t total)
{
    uint32_t pair[] = {intern_table_add_text(&comparison->texts, metric), key};
    uint32_t number = intern_table_add(&comparison->item_keys, pair, sizeof pair);
    if (!comparison->items || number == arrlenu(comparison->items))
        arrput(comparison->items,
               ((struct item){metric, key, .total = key == ANY ? number : total}));
    return number;
}

static void add_to_item(struct comparison *comparison, const struct stay *stay, uint32_t item,
                        struct quantity amount)
{
    add_steps(comparison, stay->phase, comparison->items[item].steps, amount.steps);
    for (int on_any_host = 0; on_any_host <= (stay->phase == PHASE_BEFORE); on_any_host++) {
        struct subject *subject = subject_of(comparison, stay, on_any_host);
        arrput(subject->amounts, ((struct amount){item, amount.sum}));
    }
}

void comparison_add_amount(struct comparison *comparison, const struct stay *stay,
                           const char *metric, const char *key, struct quantity amount)
{
    uint32_t total = item_of(comparison, metric, ANY, ANY);
    add_to_item(comparison, stay, total, amount);
    if (key)
        add_to_item(
            comparison, stay,
            item_of(comparison, metric, intern_table_add_text(&comparison->texts, key), total),
            amount);
}

static const struct subject *find_before(const struct comparison *comparison,
                                         struct subject_key key)
{
    key.phase = PHASE_BEFORE;
    key.side = SIDE_A;
    uint32_t number = intern_table_find(&comparison->subject_keys, &key, sizeof key);
    key.host = ANY;
    if (number == INTERN_TABLE_MISSING)
        number = intern_table_find(&comparison->subject_keys, &key, sizeof key);
    bool is_found = number != INTERN_TABLE_MISSING && comparison->subjects[number].vcpu_seconds > 0;
    return is_found ? &comparison->subjects[number] : NULL;
}

static void add_levels(struct comparison *comparison, uint32_t sample, enum phase phase,
                       const struct subject *subject, double weight)
{
    array_each(amount, subject->amounts) {
        uint32_t pair[] = {sample, amount->item};
        uint32_t number = intern_table_add(&comparison->level_keys, pair, sizeof pair);
        if (number == arrlenu(comparison->levels))
            arrput(comparison->levels, (struct level){0});
        comparison->levels[number].weighted[phase] +=
            weight * amount->value / subject->vcpu_seconds;
    }
}

/* A guest weighs the same in both periods, so a changed mix of guests changes nothing. */
static void sample_hosts(struct comparison *comparison)
{
    struct outcome *outcome = &comparison->outcome;
    double all_seconds = 0;
    double matched_seconds = 0;
    for (size_t number = 0; number < arrlenu(comparison->subjects); number++) {
        const struct subject_key *key = intern_table_key(&comparison->subject_keys, number);
        const struct subject *after = &comparison->subjects[number];
        if (key->phase != PHASE_AFTER || after->vcpu_seconds <= 0)
            continue;
        const struct subject *before = find_before(comparison, *key);
        all_seconds += after->vcpu_seconds;
        if (comparison->options.has_periods && !before)
            continue;
        matched_seconds += after->vcpu_seconds;
        uint32_t pair[] = {key->side, key->host};
        uint32_t sample = intern_table_add(&comparison->sample_keys, pair, sizeof pair);
        if (sample == arrlenu(comparison->sample_weights)) {
            arrput(comparison->sample_weights, 0);
            outcome->hosts[key->side]++;
        }
        outcome->guests[key->side]++;
        double weight = fmin(after->vcpu_seconds, before ? before->vcpu_seconds : INFINITY);
        comparison->sample_weights[sample] += weight;
        add_levels(comparison, sample, PHASE_AFTER, after, weight);
        if (before)
            add_levels(comparison, sample, PHASE_BEFORE, before, weight);
    }
    outcome->matched = comparison->options.has_periods ? matched_seconds / all_seconds : NAN;
}

static void sum_samples(struct comparison *comparison)
{
    for (size_t number = 0; number < arrlenu(comparison->levels); number++) {
        const uint32_t *pair = intern_table_key(&comparison->level_keys, number);
        uint32_t side = *(const uint32_t *)intern_table_key(&comparison->sample_keys, pair[0]);
        struct moments *moments = &comparison->items[pair[1]].sides[side];
        const double *weighted = comparison->levels[number].weighted;
        double weight = comparison->sample_weights[pair[0]];
        double before = weighted[PHASE_BEFORE] / weight;
        double difference = weighted[PHASE_AFTER] / weight - before;
        for (size_t phase = 0; phase < PHASE_COUNT; phase++)
            moments->level[phase] += weighted[phase] / weight;
        moments->before_squared += before * before;
        moments->before_by_difference += before * difference;
        moments->difference_squared += difference * difference;
        double own =
            comparison->options.has_periods && difference != 0 ? difference / before : difference;
        moments->lowest = moments->hosts ? fmin(moments->lowest, own) : own;
        moments->highest = moments->hosts ? fmax(moments->highest, own) : own;
        moments->hosts++;
    }
}

/* A side's mean difference, and the variance of that mean. */
struct estimate {
    double mean;
    double variance;
    double freedom;
};

static struct estimate describe_side(const struct comparison *comparison, const struct item *item,
                                     enum side side, struct side_figures *figures)
{
    const struct moments *moments = &item->sides[side];
    double hosts = comparison->outcome.hosts[side];
    double absent = moments->hosts < hosts ? 0 : NAN;
    *figures = (struct side_figures){
        {comparison->options.has_periods ? moments->level[PHASE_BEFORE] / hosts : NAN,
         moments->level[PHASE_AFTER] / hosts},
        hosts > 0 ? fmin(moments->lowest, absent) : NAN,
        hosts > 0 ? fmax(moments->highest, absent) : NAN};
    double mean = (moments->level[PHASE_AFTER] - moments->level[PHASE_BEFORE]) / hosts;
    double deviations = moments->difference_squared - hosts * mean * mean;
    /* A change may add the same to every host, or multiply each. The better fit counts. */
    double ratio = hosts * mean / moments->level[PHASE_BEFORE];
    if (isfinite(ratio))
        deviations = fmin(deviations, moments->difference_squared -
                                          2 * ratio * moments->before_by_difference +
                                          ratio * ratio * moments->before_squared);
    deviations = fmax(deviations, 0);
    return (struct estimate){mean, deviations / (hosts - 1) / hosts, hosts - 1};
}

/* Welch's test. B's change is scaled to A's level: a busy hour multiplies, and does not add. */
static struct estimate subtract(struct estimate a, struct estimate b, struct finding *finding)
{
    double scale =
        finding->sides[SIDE_A].mean[PHASE_BEFORE] / finding->sides[SIDE_B].mean[PHASE_BEFORE];
    scale = isfinite(scale) ? scale : 1;
    finding->baseline += scale * b.mean;
    b.variance *= scale * scale;
    double variance = a.variance + b.variance;
    double freedom = variance * variance /
                     (a.variance * a.variance / a.freedom + b.variance * b.variance / b.freedom);
    return (struct estimate){a.mean - scale * b.mean, variance, fmax(freedom, 1)};
}

static enum verdict judge(const struct finding *finding)
{
    double margin = MARGIN * finding->baseline;
    if (finding->low > 0 && finding->change >= margin)
        return VERDICT_HIGHER;
    if (finding->high < 0 && finding->change <= -margin)
        return VERDICT_LOWER;
    return fmax(finding->high, -finding->low) <= 2 * margin ? VERDICT_SAME : VERDICT_UNCLEAR;
}

static bool has_steps(const struct comparison *comparison)
{
    return comparison->options.steps[PHASE_BEFORE] || comparison->options.steps[PHASE_AFTER];
}

static struct steps steps_of(const struct comparison *comparison, enum phase phase,
                             const double *amounts)
{
    const double *seconds = comparison->step_seconds[phase];
    return (struct steps){seconds, amounts, seconds ? comparison->options.steps[phase] : 0};
}

static bool has_few_samples(const struct comparison *comparison)
{
    const unsigned *hosts = comparison->outcome.hosts;
    if (has_steps(comparison))
        return variation_count(steps_of(comparison, PHASE_BEFORE, NULL)) < VARIATION_FEWEST_STEPS ||
               variation_count(steps_of(comparison, PHASE_AFTER, NULL)) < VARIATION_FEWEST_STEPS;
    return hosts[SIDE_A] < COMPARISON_FEWEST_HOSTS ||
           (comparison->options.has_groups && hosts[SIDE_B] < COMPARISON_FEWEST_HOSTS);
}

static struct range range_of(const struct comparison *comparison, const struct item *item,
                             struct estimate estimate, double error_probability)
{
    if (has_steps(comparison))
        return variation_range(steps_of(comparison, PHASE_BEFORE, item->steps[PHASE_BEFORE]),
                               steps_of(comparison, PHASE_AFTER, item->steps[PHASE_AFTER]),
                               comparison->options.steps_are_paired, error_probability);
    double reach =
        sqrt(estimate.variance) * student_bound(error_probability, (unsigned)estimate.freedom);
    return (struct range){estimate.mean - reach, estimate.mean + reach};
}

/* `rivals` findings share the chance of a false one. */
static struct finding find(const struct comparison *comparison, const struct item *item,
                           size_t rivals, bool is_thin)
{
    struct finding finding = {.metric = item->metric, .low = NAN, .high = NAN};
    finding.key = item->key == ANY ? NULL : intern_table_key(&comparison->texts, item->key);
    struct estimate estimate = describe_side(comparison, item, SIDE_A, &finding.sides[SIDE_A]);
    struct estimate control = describe_side(comparison, item, SIDE_B, &finding.sides[SIDE_B]);
    finding.baseline =
        comparison->options.has_periods ? finding.sides[SIDE_A].mean[PHASE_BEFORE] : 0;
    if (comparison->options.has_groups)
        estimate = subtract(estimate, control, &finding);
    finding.change = estimate.mean;
    const struct finding *whole =
        finding.key ? &comparison->outcome.findings[item->total] : &finding;
    double total = fmax(whole->baseline, whole->sides[SIDE_A].mean[PHASE_AFTER]);
    finding.weight = total > 0 ? fmax(fabs(finding.change) / total, 0) : 0;
    finding.verdict = VERDICT_TOO_THIN;
    if (is_thin)
        return finding;
    struct range range = range_of(comparison, item, estimate, ERROR_PROBABILITY / (double)rivals);
    finding.low = range.low;
    finding.high = range.high;
    finding.verdict = judge(&finding);
    return finding;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct finding *one = left;
    const struct finding *other = right;
    if (!one->key || !other->key)
        return one->key || other->key ? !other->key - !one->key
                                      : strcmp(one->metric, other->metric);
    int order = COMPARE(other->verdict <= VERDICT_LOWER, one->verdict <= VERDICT_LOWER)
                    ?: COMPARE(other->weight, one->weight);
    return order ?: strcmp(one->key, other->key) ?: strcmp(one->metric, other->metric);
}

/* Totals speak for their keys' doubts, except in a ledger. */
static enum verdict judge_all(const struct comparison *comparison)
{
    bool is_ledger = comparison->options.is_ledger;
    enum verdict overall = arrlen(comparison->outcome.findings) ? VERDICT_SAME : VERDICT_TOO_THIN;
    array_each(finding, comparison->outcome.findings) {
        bool is_of_note = finding->weight >= (is_ledger ? LEAST_WEIGHT_IN_LEDGER : LEAST_WEIGHT);
        if (!finding->key || (is_of_note && (is_ledger || finding->verdict <= VERDICT_LOWER)))
            overall = MIN(overall, finding->verdict);
    }
    return overall;
}

struct outcome *comparison_finish(struct comparison *comparison, bool is_thin)
{
    struct outcome *outcome = &comparison->outcome;
    sample_hosts(comparison);
    sum_samples(comparison);
    is_thin |= has_few_samples(comparison);
    size_t totals = 0;
    array_each(item, comparison->items)
        totals += item->key == ANY;
    /* A total is numbered before its keys. */
    array_each(item, comparison->items) {
        size_t rivals = item->key == ANY ? totals : arrlenu(comparison->items) - totals;
        struct finding finding = find(comparison, item, rivals, is_thin);
        arrput(outcome->findings, finding);
    }
    /* What only unmatched guests had is no finding. */
    size_t kept = 0;
    for (size_t number = 0; number < arrlenu(outcome->findings); number++)
        if (comparison->items[number].sides[SIDE_A].hosts ||
            comparison->items[number].sides[SIDE_B].hosts)
            outcome->findings[kept++] = outcome->findings[number];
    if (outcome->findings)
        arrsetlen(outcome->findings, kept);
    array_sort(outcome->findings, compare_ranks);
    outcome->verdict = judge_all(comparison);
    return outcome;
}
