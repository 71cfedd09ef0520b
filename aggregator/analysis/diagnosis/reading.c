#include "aggregator/analysis/diagnosis/reading.h"

#include <math.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/memory.h"

/* Exits that take more CPU time than this, as on a nested host, count as several. */
#define SLOW_EXIT_SECONDS 100e-6

struct meter meter_new(const struct rule *rule, const struct survey *survey,
                       const struct examinee *subject, double baseline)
{
    struct meter meter = {rule, survey, subject, .baseline = baseline};
    for (size_t index = 0; index < MOST_SIGNALS && rule->signals[index].pattern; index++)
        array_each(row, subject->keys[rule->signals[index].event])
            if (signal_takes(&rule->signals[index], subject->row, *row))
                arrput(meter.rows[index], *row);
    return meter;
}

void meter_clear(struct meter *meter)
{
    for (size_t index = 0; index < MOST_SIGNALS; index++)
        arrfree(meter->rows[index]);
}

static double or_zero(double figure)
{
    return isnan(figure) ? 0 : figure;
}

double meter_amount(const struct meter *meter, const Wire__Row *row, int step)
{
    if (meter->rule->level == LEVEL_TIME_SHARE)
        return or_zero(row_figure(row, FIGURE_TIME_NS, step)) / NS_PER_SECOND;
    return or_zero(row_figure(row, FIGURE_COUNT, step));
}

/* The exits' CPU time or, where that was not measured, their handling time. */
static void add_exit_cost(struct reading *reading, const Wire__Row *exits, int step, double part)
{
    double cpu_ns = row_figure(exits, FIGURE_CPU_NS, step);
    reading->cost_is_cpu &= !isnan(cpu_ns);
    reading->cost_seconds +=
        part * (isnan(cpu_ns) ? row_figure(exits, FIGURE_TIME_NS, step) : cpu_ns) / NS_PER_SECOND;
}

/* An access's own time leaves out most of its exit: a read is traced only once the VMM has
 * answered. So accesses are charged their share, by count, of the exits of their class. */
static void add_access_cost(const struct meter *meter, enum event event, double count, int step,
                            struct reading *reading)
{
    SCOPED(scoped_array) const Wire__Row **rows = NULL;
    double exits = 0;
    array_each(row, meter->subject->keys[EVENT_VMEXIT])
        if ((*row)->row_class && strcmp((*row)->row_class, event_kinds[event].name) == 0) {
            arrput(rows, *row);
            exits += or_zero(row_figure(*row, FIGURE_COUNT, step));
        }
    array_each(row, rows)
        add_exit_cost(reading, *row, step, count / fmax(exits, count));
}

/* The vCPU time for which a signal's event was measured. Without rows, the table's total tells. */
static double watched_seconds(const struct meter *meter, size_t index, int step)
{
    const Wire__Table *table = meter->survey->tables[meter->rule->signals[index].event];
    if (meter->rows[index])
        return row_figure(meter->rows[index][0], FIGURE_VCPU_SECONDS, step);
    if (!table || isnan(row_figure(table->total, FIGURE_VCPU_SECONDS, step)))
        return NAN;
    return row_figure(meter->subject->row, FIGURE_VCPU_SECONDS, step);
}

static void add_signal(const struct meter *meter, size_t index, int step, struct reading *reading)
{
    const struct rule *rule = meter->rule;
    enum event event = rule->signals[index].event;
    double amount = 0;
    array_each(row, meter->rows[index]) {
        amount += meter_amount(meter, *row, step);
        if (event == EVENT_VMEXIT)
            add_exit_cost(reading, *row, step, 1);
    }
    /* A failure may show both as an exit and as an exit to the VMM. */
    reading->amount =
        rule->level == LEVEL_COUNT ? fmax(reading->amount, amount) : reading->amount + amount;
    if (rule->level == LEVEL_TIME_SHARE) {
        reading->cost_seconds += amount;
        reading->cost_is_cpu = rule->time_is_cpu;
    } else if (event != EVENT_VMEXIT && amount > 0) {
        add_access_cost(meter, event, amount, step, reading);
    }
}

static struct reading read_guest(const struct meter *meter, int step)
{
    const struct rule *rule = meter->rule;
    const Wire__Row *guest = meter->subject->row;
    struct reading reading = {.cost_is_cpu = true};
    double vcpu_seconds = 0;
    for (size_t index = 0; index < MOST_SIGNALS && rule->signals[index].pattern; index++) {
        add_signal(meter, index, step, &reading);
        if (meter->rows[index] || !vcpu_seconds)
            vcpu_seconds = or_zero(watched_seconds(meter, index, step));
    }
    if (rule->level == LEVEL_AGAINST_PAST) {
        vcpu_seconds = or_zero(row_figure(guest, FIGURE_VCPU_SECONDS, step));
        reading.amount = meter_amount(meter, guest, step);
        add_exit_cost(&reading, guest, step,
                      fmax(1 - meter->baseline * vcpu_seconds / reading.amount, 0));
    }
    reading.seconds = vcpu_seconds / fmax(row_figure(guest, FIGURE_VCPUS, step), 1);
    reading.extent = rule->level == LEVEL_RATE ? reading.seconds : vcpu_seconds;
    return reading;
}

static struct reading read_host(const struct meter *meter, int step)
{
    const Wire__Row *host = meter->subject->row;
    struct span span = survey_span(meter->survey, step);
    double seconds = (double)(span.end_ns - span.start_ns) / NS_PER_SECOND;
    if (meter->rule->level == LEVEL_AGAINST_PEERS) {
        double used = row_figure(host, FIGURE_CPU_NS, step) / NS_PER_SECOND;
        double extent = row_figure(host, FIGURE_VCPU_SECONDS, step);
        double excess = fmax(1 - meter->baseline * extent / used, 0);
        return (struct reading){seconds, used, extent,
                                excess * row_figure(host, FIGURE_CORES, step) * seconds, true};
    }
    bool of_memory = meter->rule->level == LEVEL_MEMORY_PRESSURE;
    double stalled =
        row_figure(host, of_memory ? FIGURE_MEMORY_PRESSURE : FIGURE_IO_PRESSURE, step);
    double blocked =
        row_figure(host, FIGURE_BLOCKED_SHARE, step) * row_figure(host, FIGURE_VCPUS, step);
    return (struct reading){seconds, stalled * seconds, seconds, blocked * seconds, false};
}

struct reading meter_read(const struct meter *meter, int step)
{
    struct reading reading =
        rule_is_of_hosts(meter->rule) ? read_host(meter, step) : read_guest(meter, step);
    return reading.extent > 0 && !isnan(reading.amount) ? reading : (struct reading){0};
}

double meter_level(const struct meter *meter, struct reading reading)
{
    if (meter->rule->level == LEVEL_COUNT)
        return reading.amount;
    bool is_rate = meter->rule->level == LEVEL_RATE || meter->rule->level == LEVEL_RATE_PER_VCPU;
    if (is_rate && reading.cost_is_cpu)
        reading.amount = fmax(reading.amount, reading.cost_seconds / SLOW_EXIT_SECONDS);
    double figure = reading.amount / reading.extent;
    return rule_has_baseline(meter->rule)
               ? figure / fmax(meter->baseline, meter->rule->least_baseline)
               : figure;
}

static double wait_share(const struct examinee *guest, int step)
{
    array_each(row, guest->keys[EVENT_STATE])
        if ((*row)->key && strcmp((*row)->key, state_names[STATE_WAIT]) == 0)
            return row_figure(*row, FIGURE_TIME_NS, step) / NS_PER_SECOND /
                   row_figure(*row, FIGURE_VCPU_SECONDS, step);
    return 0;
}

bool meter_fires(const struct meter *meter, int step, double threshold)
{
    struct reading reading = meter_read(meter, step);
    double least_wait_share = meter->rule->least_wait_share;
    return reading.seconds > 0 && meter_level(meter, reading) >= threshold &&
           (!least_wait_share || wait_share(meter->subject, step) >= least_wait_share);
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
}
