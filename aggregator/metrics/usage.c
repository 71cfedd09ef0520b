#include "aggregator/metrics/usage.h"

#include <math.h>

#include "common/base/clock.h"

/* Without kvm_userspace_exit, the VMM's time cannot be told from the kernel's. */
enum { LACKS_VMM = 1 << PART_COUNT };

unsigned usage_parts(const struct interval *interval)
{
    const struct event_kind *exits = &event_kinds[EVENT_VMEXIT];
    if (!interval_covered_ns(interval))
        return 0;
    return interval_measures(interval, EVENT_VMEXIT, exits->counted_by) << PART_EXITS |
           interval_measures(interval, EVENT_VMEXIT, exits->timed_by) << PART_HANDLING |
           interval_measures(interval, EVENT_VMEXIT, exits->cpu_timed_by) << PART_EXIT_CPU |
           interval_measures(interval, EVENT_STATE, event_kinds[EVENT_STATE].timed_by)
               << PART_LEDGER |
           (interval->events_missing & 1U << EVENT_USERSPACE ? LACKS_VMM : 0);
}

/* Rows of one key are side by side, and are added up before they are converted. */
static void add_rows(struct usage *usage, const struct interval *interval, const struct row *row,
                     const struct row *end, unsigned parts)
{
    struct measure sum = {0};
    const struct row_key *key = &row->key;
    for (; row < end; row++) {
        sum.count = saturating_add(sum.count, row->measure.count);
        sum.time_ns = saturating_add(sum.time_ns, row->measure.time_ns);
        sum.cpu_ns = saturating_add(sum.cpu_ns, row->measure.cpu_ns);
    }
    if (key->event == EVENT_STATE) {
        enum state state = key->key == NONE ? STATE_COUNT : state_named(interval->keys[key->key]);
        if (state < STATE_COUNT && parts & 1U << PART_LEDGER)
            usage->states[state] += (double)sum.time_ns;
        return;
    }
    uint32_t row_class = row_class_is_of_exits(key->row_class) ? key->row_class : CLASS_OTHER;
    usage->exits[row_class] += parts & 1U << PART_EXITS ? (double)sum.count : 0;
    usage->handling[row_class] += parts & 1U << PART_HANDLING ? (double)sum.time_ns : 0;
    usage->exit_cpu[row_class] += parts & 1U << PART_EXIT_CPU ? (double)sum.cpu_ns : 0;
}

/* `vcpus` has each guest's, and gets NaN for one that has rows without any. */
static void add_run(struct usage *host, struct usage *const *guests, double *vcpus,
                    const struct interval *interval, const struct row *row, const struct row *end)
{
    unsigned parts = usage_parts(interval);
    for (const struct row *of_key = row, *of_guest = row; row < end; row++) {
        bool ends_key = row + 1 == end || row[1].key.key != row->key.key ||
                        row[1].key.row_class != row->key.row_class;
        uint32_t guest = row->key.guest;
        if (!ends_key && row[1].key.guest == guest)
            continue;
        if (guest != NONE && vcpus[guest] == 0)
            vcpus[guest] = NAN;
        if (guest != NONE && guests[guest])
            add_rows(guests[guest], interval, of_guest, row + 1, parts);
        if (ends_key)
            add_rows(host, interval, of_key, row + 1, parts);
        of_guest = row + 1;
        of_key = ends_key ? row + 1 : of_key;
    }
}

void usage_add(struct usage *host, struct usage *const *guests, const struct interval *interval,
               const struct contents *contents)
{
    SCOPED(scoped_free) double *vcpus = memory_zeroed(interval->guest_count, sizeof *vcpus);
    array_each(vcpu, contents->vcpus)
        vcpus[vcpu->guest] += vcpu->vcpu != NONE;
    const struct row *rows = contents->rows;
    array_each(run, contents->runs)
        if (event_kind(rows[run->first].key.event)->is_summarized)
            add_run(host, guests, vcpus, interval, rows + run->first, rows + run->end);
    host->vcpus = 0;
    for (size_t guest = 0; guest < interval->guest_count; guest++) {
        host->vcpus += vcpus[guest];
        if (guests[guest])
            guests[guest]->vcpus = vcpus[guest];
    }
}

static double seconds_if(bool is_known, double time_ns)
{
    return is_known ? time_ns / NS_PER_SECOND : NAN;
}

struct usage usage_shown(const struct usage *sum, unsigned parts)
{
    struct usage shown = {.vcpus = parts ? sum->vcpus : NAN};
    for (size_t index = 0; index < CLASS_COUNT; index++) {
        bool is_exit = row_class_is_of_exits(index);
        unsigned costs = is_exit && index != CLASS_HALT ? parts : 0;
        shown.exits[index] = is_exit && parts & 1U << PART_EXITS ? sum->exits[index] : NAN;
        shown.handling[index] = seconds_if(costs & 1U << PART_HANDLING, sum->handling[index]);
        shown.exit_cpu[index] = seconds_if(costs & 1U << PART_EXIT_CPU, sum->exit_cpu[index]);
    }
    for (size_t state = 0; state < STATE_COUNT; state++)
        shown.states[state] =
            seconds_if(parts & 1U << PART_LEDGER && !(state == STATE_VMM && parts & LACKS_VMM),
                       sum->states[state]);
    return shown;
}
