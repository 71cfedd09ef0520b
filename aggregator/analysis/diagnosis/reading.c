#include "aggregator/analysis/diagnosis/reading.h"

#include <math.h>

#include "aggregator/analysis/diagnosis/services.h"
#include "aggregator/analysis/diagnosis/signs.h"
#include "common/base/clock.h"
#include "common/base/memory.h"

/* Exits that take more CPU time than this, as on a nested host, count as several. */
#define SLOW_EXIT_SECONDS 100e-6
/* Without hardware's help, an interrupt takes one exit to stop the vCPU and one to be delivered. */
enum { EXITS_PER_INTERRUPT = 2 };

/* Costs, in seconds a second. Below `least` there is no finding. `plenty` is one on a guest of any
 * width, if it is also that share of the time that the guest wanted to run. */
static const struct floors {
    double least;
    double plenty;
    double plenty_share;
    double plenty_on_one; /* and its worst vCPU has this much */
} floors[HARM_COUNT] = {
    [HARM_NONE] = {0, INFINITY},
    [HARM_EXITS] = {0.01, 0.2, 0.01},
    [HARM_HALTS] = {NOTABLE_COST, 1, 0.05, NOTABLE_COST},
    [HARM_WAIT] = {NOTABLE_COST, 0.5, 0.025},
    [HARM_BLOCKED] = {NOTABLE_COST, 0.5, 0.02},
    [HARM_LOSS] = {NOTABLE_COST, 0.5, 0.025},
};

static bool is_rest(const struct meter *meter)
{
    return meter->rule->turn == TURN_REST;
}

static bool is_rival(const struct meter *meter, const struct meter *rival)
{
    bool shares_harm =
        meter->harm == HARM_LOSS ? harm_is_loss(rival->harm) : rival->harm == meter->harm;
    return shares_harm && meter->harm != HARM_NONE && rule_is_fault(rival->rule) &&
           (!meter->is_total || rival->is_raised);
}

/* A comparison with the past looks at all exits, and takes none. */
static bool is_taken(const struct meter *meter, const struct key *key)
{
    for (const struct meter *rival = meter->rivals;
         rival < meter->rivals + meter->rival_count && !rule_has_baseline(meter->rule); rival++)
        if (is_rival(meter, rival) && !rule_has_baseline(rival->rule))
            array_each(taken, rival->keys)
                if (taken->key == key)
                    return true;
    return false;
}

static bool counts_time(const struct rule *rule)
{
    return rule->level == LEVEL_TIME_SHARE || rule->level == LEVEL_CORES;
}

static double whole_amount(const struct rule *rule, const struct key *key)
{
    return (double)(counts_time(rule) ? key->row->time_ns : key->row->count);
}

/* By the keys of each vCPU, where the survey has them. */
static struct worst_vcpu find_worst(const struct meter *meter)
{
    const struct rule *rule = meter->rule;
    const struct subject_guest *guest = meter->accounts->subject;
    struct worst_vcpu worst = {.number = -1};
    double total = 0;
    array_each(taken, meter->keys)
        total += taken->signal->is_side_cost ? 0 : whole_amount(rule, taken->key);
    if (!total || is_rest(meter) || rule->harm == HARM_BLOCKED)
        return worst;
    SCOPED(intern_table_clear) struct intern_table vcpus = {0};
    SCOPED(scoped_array) double *sums = NULL;
    array_each(key, guest->keys_of_vcpus) {
        const struct signal *signal = rule_signal_for(rule, key);
        if (!signal || signal->is_side_cost)
            continue;
        uint32_t place = intern_table_add(&vcpus, &key->row->vcpu, sizeof key->row->vcpu);
        if (!sums || place == arrlenu(sums))
            arrput(sums, 0);
        sums[place] += whole_amount(rule, key);
        if (sums[place] / total > worst.part)
            worst = (struct worst_vcpu){(int)key->row->vcpu, fmin(sums[place] / total, 1), 0};
    }
    return worst;
}

/* Another key's cost counts only as far as the rule's own keys account for it. */
static bool is_accounted_for(const struct meter *meter, const struct key *side)
{
    double count = 0;
    array_each(taken, meter->keys)
        if (!taken->signal->is_side_cost && may_lead_to(taken->key, side))
            count += key_count(taken->key, WHOLE_WINDOW);
    return count > 0 && key_count(side, WHOLE_WINDOW) <= meter->rule->most_side_events * count;
}

static void take_keys(struct meter *meter, bool of_side_costs)
{
    const struct subject_guest *subject = meter->accounts->subject;
    uint32_t events = rule_signal_events(meter->rule);
    array_each(key, subject->keys) {
        const struct signal *signal =
            events >> key->event & 1 ? rule_signal_for(meter->rule, key) : NULL;
        if (signal && signal->is_side_cost == of_side_costs && !is_taken(meter, key) &&
            (!of_side_costs || is_accounted_for(meter, key)))
            arrput(meter->keys, ((struct taken_key){key, signal}));
    }
}

struct meter meter_new(const struct rule *rule, const struct accounts *accounts,
                       const struct meter *rivals, size_t rival_count)
{
    struct meter meter = {rule, accounts, rivals, rival_count, .harm = rule->harm};
    take_keys(&meter, false);
    if (meter.keys && rule->most_side_events)
        take_keys(&meter, true);
    meter.worst = find_worst(&meter);
    return meter;
}

void meter_clear(struct meter *meter)
{
    arrfree(meter->keys);
}

struct meter meter_of_total_loss(const struct meter *last, const struct thresholds *thresholds)
{
    bool omits_blocked = threshold_is_raised(thresholds, rule_for_rest(HARM_BLOCKED));
    return (struct meter){
        rule_for_rest(HARM_WAIT), last->accounts,     last->rivals,
        last->rival_count,        .worst.number = -1, .harm = omits_blocked ? HARM_WAIT : HARM_LOSS,
        .is_total = true};
}

bool meter_goes_with_total(const struct meter *meter, const struct thresholds *thresholds)
{
    return is_rest(meter) && harm_is_loss(meter->harm) && !meter->is_total &&
           !threshold_is_set(thresholds, meter->rule);
}

static double count_of(const struct meter *meter, int step)
{
    double count = 0;
    array_each(taken, meter->keys)
        count += taken->signal->is_side_cost ? 0 : key_count(taken->key, step);
    return count;
}

static double cost_of_keys(const struct meter *meter, int step)
{
    double cost = 0;
    array_each(taken, meter->keys)
        cost += accounts_part(meter->accounts, taken->key, meter->rule->harm, step);
    return cost;
}

/* The part of the exits for interrupts that this meter accounts for, if as much is left. A host's
 * handlers run inside these exits. */
static double interrupts_wanted(const struct meter *meter, int step)
{
    const struct class_account *all = &account_at(meter->accounts, step)->classes[CLASS_INTERRUPT];
    if (!all->exits)
        return 0;
    if (meter->rule->signals[0].event == EVENT_IRQ)
        return all->cost > 0 ? cost_of_keys(meter, step) / all->cost : 0;
    return meter->rule->brings_interrupts ? EXITS_PER_INTERRUPT * count_of(meter, step) / all->exits
                                          : 0;
}

static double interrupts_left(const struct meter *meter, int step)
{
    double left = 1;
    for (size_t index = 0; index < meter->rival_count; index++)
        left -= interrupts_wanted(&meter->rivals[index], step);
    return fmax(left, 0);
}

static double cost_of_interrupts(const struct meter *meter, int step)
{
    double part = fmin(interrupts_wanted(meter, step), interrupts_left(meter, step));
    return part > 0 ? part * account_at(meter->accounts, step)->classes[CLASS_INTERRUPT].cost : 0;
}

/* The part of an exit's class that rivals have not taken by its accesses or as their interrupts. */
static double part_left(const struct meter *meter, const struct key *exit, int step)
{
    if (exit->row_class == CLASS_INTERRUPT && meter->rule->harm == HARM_EXITS)
        return interrupts_left(meter, step);
    const struct class_account *all = &account_at(meter->accounts, step)->classes[exit->row_class];
    double left = 1;
    for (const struct meter *rival = meter->rivals;
         all->accesses && all->cost > 0 && rival < meter->rivals + meter->rival_count; rival++)
        array_each(taken, rival->keys)
            if (is_rival(meter, rival) && key_is_access(taken->key) &&
                taken->key->row_class == exit->row_class)
                left -= accounts_part(meter->accounts, taken->key, HARM_EXITS, step) / all->cost;
    return left;
}

double meter_cost_of(const struct meter *meter, const struct key *key, int step)
{
    double cost = accounts_part(meter->accounts, key, meter->rule->harm, step);
    return is_rest(meter) && key->event == EVENT_VMEXIT ? cost * part_left(meter, key, step) : cost;
}

double meter_amount_of(const struct meter *meter, const struct key *key, int step)
{
    return counts_time(meter->rule) ? meter_cost_of(meter, key, step) : key_count(key, step);
}

/* Of a rule that is not for the rest. */
static double own_cost(const struct meter *meter, int step)
{
    const struct step_account *account = account_at(meter->accounts, step);
    if (meter->rule->level == LEVEL_STOPPED)
        return account->stopped_at_work;
    if (meter->rule->level == LEVEL_AGAINST_PAST) {
        double exits = row_figure(meter->accounts->subject->row, FIGURE_COUNT, step);
        return account->harms[HARM_EXITS] *
               fmax(1 - meter->baseline * account->vcpu_seconds / exits, 0);
    }
    return cost_of_keys(meter, step) +
           (meter->rule->brings_interrupts ? cost_of_interrupts(meter, step) : 0);
}

static double cost_that_is_left(const struct meter *meter, int step)
{
    double cost = account_at(meter->accounts, step)->harms[meter->harm];
    for (const struct meter *rival = meter->rivals; rival < meter->rivals + meter->rival_count;
         rival++)
        if (is_rival(meter, rival))
            cost -= rival->rule->signals[0].event == EVENT_IRQ ? cost_of_interrupts(rival, step)
                                                               : own_cost(rival, step);
    return cost < 0 ? 0 : cost;
}

/* A failure may show both as an exit and as an exit to the VMM. */
static double count_failures(const struct meter *meter, int step)
{
    double exits = 0;
    array_each(taken, meter->keys)
        exits += taken->key->event == EVENT_VMEXIT ? key_count(taken->key, step) : 0;
    return fmax(exits, count_of(meter, step) - exits);
}

static double amount_of(const struct meter *meter, double cost, int step)
{
    switch (meter->rule->level) {
    case LEVEL_STOPPED:
        return account_at(meter->accounts, step)->stopped;
    case LEVEL_AGAINST_PAST:
        return row_figure(meter->accounts->subject->row, FIGURE_COUNT, step);
    case LEVEL_COUNT:
        return count_failures(meter, step);
    default:
        return counts_time(meter->rule) ? cost : count_of(meter, step);
    }
}

/* The vCPU time for which the rule's events were measured. Without keys, the table's total tells.
 */
static double watched_seconds(const struct meter *meter, int step)
{
    const struct accounts *accounts = meter->accounts;
    enum event event = rule_main_event(meter->rule);
    const struct key *key = meter->keys ? meter->keys[0].key : NULL;
    if (key && (key->event == event || event != EVENT_STATE))
        return fmax(row_figure(key->row, FIGURE_VCPU_SECONDS, step), 0);
    return survey_has(accounts->survey, event, step) ? account_at(accounts, step)->vcpu_seconds : 0;
}

/* Where no keys tell, a vCPU has at least as much of this cost as its harm exceeds all other harm
 * of the kind. */
static void add_worst(const struct meter *meter, int step, struct reading *reading)
{
    const struct step_account *account = account_at(meter->accounts, step);
    enum harm harm = meter->harm;
    struct vcpu_account vcpu = accounts_vcpu(meter->accounts, harm, meter->worst.number, step);
    double cost = reading->cost_seconds;
    double part = meter->worst.part;
    if (!part && cost > 0)
        part = fmin((vcpu.harm - fmax(account->harms[harm] - cost, 0)) / cost, 1);
    bool is_told = vcpu.number >= 0 && account->has_ledger;
    if (is_told && harm_is_loss(harm) && cost > 0)
        part = fmin(part, vcpu.harm / cost);
    bool stands_out = part * account->vcpus > 1.5;
    part = fmax(part, 1 / account->vcpus);
    reading->worst_vcpu = !stands_out                ? -1
                          : meter->worst.number >= 0 ? meter->worst.number
                                                     : vcpu.number;
    reading->worst_amount = part * reading->amount;
    reading->worst_cost_seconds = part * cost;
    reading->worst_wanted_seconds =
        is_told && stands_out ? vcpu.wanted : (meter->worst.wanted_part ?: 1) * reading->seconds;
}

static struct reading read_guest(const struct meter *meter, int step)
{
    const struct rule *rule = meter->rule;
    const struct step_account *account = account_at(meter->accounts, step);
    double vcpu_seconds = watched_seconds(meter, step);
    if (!vcpu_seconds)
        return (struct reading){0};
    struct reading reading = {
        .seconds = vcpu_seconds / account->vcpus,
        .cost_seconds = is_rest(meter) ? cost_that_is_left(meter, step) : own_cost(meter, step),
        .cost_is_cpu = !harm_is_loss(rule->harm) &&
                       (account->exit_cost_is_cpu || rule->level == LEVEL_TIME_SHARE),
        .ordinary_seconds = is_rest(meter) ? ordinary_seconds(meter, step) : 0,
        .wanted_seconds = account->wanted,
    };
    reading.amount = amount_of(meter, reading.cost_seconds, step);
    reading.extent =
        rule->level == LEVEL_RATE || rule->level == LEVEL_CORES ? reading.seconds : vcpu_seconds;
    add_worst(meter, step, &reading);
    return reading;
}

static struct reading read_host(const struct meter *meter, int step)
{
    const Wire__Row *host = meter->accounts->subject->row;
    double seconds = survey_seconds(meter->accounts->survey, step);
    if (meter->rule->level == LEVEL_AGAINST_PEERS) {
        double used = row_figure(host, FIGURE_CPU_NS, step) / NS_PER_SECOND;
        double extent = row_figure(host, FIGURE_VCPU_SECONDS, step);
        double excess = fmax(1 - meter->baseline * extent / used, 0);
        return (struct reading){seconds,
                                used,
                                extent,
                                excess * row_figure(host, FIGURE_CORES, step) * seconds,
                                .cost_is_cpu = true,
                                .worst_vcpu = -1};
    }
    bool of_memory = meter->rule->level == LEVEL_MEMORY_PRESSURE;
    double stalled =
        row_figure(host, of_memory ? FIGURE_MEMORY_PRESSURE : FIGURE_IO_PRESSURE, step);
    double blocked =
        row_figure(host, FIGURE_BLOCKED_SHARE, step) * row_figure(host, FIGURE_VCPUS, step);
    return (struct reading){seconds, stalled * seconds, seconds, blocked * seconds,
                            .worst_vcpu = -1};
}

struct reading meter_read(const struct meter *meter, int step)
{
    const struct key *worst;
    if (rule_is_of_services(meter->rule))
        return services_read(meter, step, &worst);
    struct reading reading =
        rule_is_of_hosts(meter->rule) ? read_host(meter, step) : read_guest(meter, step);
    return reading.extent > 0 && !isnan(reading.amount) ? reading : (struct reading){0};
}

static bool is_per_vcpu(const struct rule *rule)
{
    return rule->level == LEVEL_RATE_PER_VCPU || rule->level == LEVEL_TIME_SHARE;
}

/* The part of a reading that counts against the guest. */
static double part_that_counts(const struct reading *reading)
{
    return reading->ordinary_seconds > 0
               ? fmax(1 - reading->ordinary_seconds / reading->cost_seconds, 0)
               : 1;
}

/* Idle vCPUs must not hide the others. So the worst vCPU counts too, and a loss as a share of the
 * time that was wanted, each at half its figure. */
static double level_of(const struct meter *meter, const struct reading *reading)
{
    const struct rule *rule = meter->rule;
    if (rule->level == LEVEL_COUNT)
        return reading->amount;
    double amount = reading->amount * part_that_counts(reading);
    double worst = reading->worst_amount * part_that_counts(reading);
    if ((rule->level == LEVEL_RATE || rule->level == LEVEL_RATE_PER_VCPU) && reading->cost_is_cpu) {
        amount = fmax(amount, reading->cost_seconds / SLOW_EXIT_SECONDS);
        worst = fmax(worst, reading->worst_cost_seconds / SLOW_EXIT_SECONDS);
    }
    double level = amount / reading->extent;
    if (rule_has_baseline(rule))
        return level / fmax(meter->baseline, rule->least_baseline);
    if (!is_per_vcpu(rule))
        return level;
    bool is_loss = harm_is_loss(rule->harm);
    if (is_loss && amount > 0)
        level = fmax(level, amount / reading->wanted_seconds / 2);
    if (reading->worst_cost_seconds < NOTABLE_COST * reading->seconds)
        return level;
    return fmax(level, worst / (is_loss ? reading->worst_wanted_seconds : reading->seconds) / 2);
}

/* A threshold that the user has set is the only one. */
static double least_cost(const struct meter *meter, const struct thresholds *thresholds)
{
    const struct rule *rule = meter->rule;
    if (threshold_is_set(thresholds, rule) || !rule_is_fault(rule))
        return 0;
    return fmax(floors[rule->harm].least, rule->least_cost) - ROUNDING;
}

static bool costs_plenty(const struct meter *meter, const struct reading *reading)
{
    const struct floors *floor = &floors[meter->harm];
    double cost = reading->cost_seconds * part_that_counts(reading);
    return is_per_vcpu(meter->rule) && cost >= floor->plenty * reading->seconds &&
           cost >= floor->plenty_share * reading->wanted_seconds &&
           reading->worst_cost_seconds >= floor->plenty_on_one * reading->seconds;
}

static bool has_real_cost(const struct meter *meter, const struct reading *reading,
                          const struct thresholds *thresholds)
{
    return reading->seconds && !(reading->cost_seconds * part_that_counts(reading) <
                                 least_cost(meter, thresholds) * reading->seconds);
}

static bool reaches_threshold(const struct meter *meter, const struct reading *reading,
                              const struct thresholds *thresholds)
{
    const struct rule *rule = meter->rule;
    double threshold = rule->level == LEVEL_COUNT ? 1 : thresholds->levels[rule - rules];
    return level_of(meter, reading) >= threshold * (1 - ROUNDING) ||
           (!threshold_is_set(thresholds, rule) && costs_plenty(meter, reading));
}

/* A loss is no smaller for having several causes. But any busy guest loses a little. */
static bool is_part_of_total(const struct meter *meter, const struct reading *reading, int step,
                             const struct thresholds *thresholds)
{
    double cost = reading->cost_seconds * part_that_counts(reading);
    bool is_usual = cost < floors[HARM_BLOCKED].plenty_share * reading->wanted_seconds &&
                    reading->worst_cost_seconds < NOTABLE_COST * reading->seconds;
    if (!meter_goes_with_total(meter, thresholds) || is_usual)
        return false;
    struct meter total = meter_of_total_loss(meter, thresholds);
    struct reading all = meter_read(&total, step);
    return all.seconds && cost >= NOTABLE_PART * all.cost_seconds &&
           reaches_threshold(&total, &all, thresholds);
}

bool meter_passes(const struct meter *meter, step_test *test, const struct reading *reading,
                  int step)
{
    const struct accounts *accounts = meter->accounts;
    return !test || test(&(struct look){meter, reading, step, accounts->subject,
                                        account_at(accounts, step)});
}

bool meter_fires(const struct meter *meter, const struct reading *reading, int step,
                 const struct thresholds *thresholds)
{
    return has_real_cost(meter, reading, thresholds) &&
           (reaches_threshold(meter, reading, thresholds) ||
            is_part_of_total(meter, reading, step, thresholds)) &&
           meter_passes(meter, meter->rule->applies, reading, step);
}

/* No rule fires in a step in which the whole harm is below this. */
static double least_harm(const struct meter *meter, const struct thresholds *thresholds)
{
    const struct rule *rule = meter->rule;
    double threshold = thresholds->levels[rule - rules] * (1 - ROUNDING);
    if (rule->level == LEVEL_CORES)
        return threshold;
    if (rule->harm == HARM_HALTS)
        return threshold * fmin(account_at(meter->accounts, WHOLE_WINDOW)->vcpus, 2);
    return rule->signals[0].event == EVENT_IRQ ? 0 : least_cost(meter, thresholds);
}

bool meter_may_fire(const struct meter *meter, const struct thresholds *thresholds, double part)
{
    const struct rule *rule = meter->rule;
    if (rule_is_of_services(rule))
        return services_may_fire(meter, thresholds, part);
    struct reading reading = meter_read(meter, WHOLE_WINDOW);
    if (!reading.seconds || !reading.amount)
        return false;
    if (rule->level == LEVEL_COUNT)
        return true;
    if (rule->level == LEVEL_STOPPED)
        return reading.amount >= part * NOTABLE_COST * reading.seconds;
    /* A loss may need only that much of `sustain`. */
    part /= harm_is_loss(rule->harm) ? 4 : 1;
    if (!rule_has_baseline(rule) && reading.cost_seconds > 0 &&
        accounts_part_above(meter->accounts, rule->harm, HEAVY_PART) > 0)
        return true;
    if (accounts_part_above(meter->accounts, rule->harm, least_harm(meter, thresholds)) < part)
        return false;
    /* A trifle is worth a notice only if it shows in the window as a whole. */
    if (reading.cost_seconds < part * NOTABLE_COST * reading.seconds &&
        !threshold_is_set(thresholds, rule))
        return meter_fires(meter, &reading, WHOLE_WINDOW, thresholds);
    /* It may all be one vCPU's. */
    reading.worst_amount = reading.amount;
    reading.worst_cost_seconds = fmax(reading.cost_seconds, NOTABLE_COST * reading.seconds);
    reading.ordinary_seconds *= part;
    return harm_is_loss(rule->harm) ||
           level_of(meter, &reading) >= part * thresholds->levels[rule - rules] ||
           (is_per_vcpu(rule) &&
            reading.cost_seconds >= part * floors[rule->harm].plenty * reading.seconds);
}

void reading_add(struct reading *sum, struct reading added)
{
    if (!added.seconds)
        return;
    sum->cost_is_cpu = added.cost_is_cpu && (sum->cost_is_cpu || !sum->seconds);
    sum->seconds += added.seconds;
    sum->amount += added.amount;
    sum->extent += added.extent;
    sum->cost_seconds += added.cost_seconds;
    sum->wanted_seconds += added.wanted_seconds;
    sum->worst_amount += added.worst_amount;
    sum->worst_cost_seconds += added.worst_cost_seconds;
    sum->worst_wanted_seconds += added.worst_wanted_seconds;
}
