#include "common/model/row.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/memory.h"
#include "common/base/order.h"

struct row_key row_key_of(enum event event, uint32_t guest, uint32_t vcpu, uint32_t key)
{
    return (struct row_key){event, guest, vcpu, key, CLASS_NONE, NONE, NONE};
}

void measure_complete(struct measure *measure, uint64_t length_ns)
{
    measure->min_ns = measure->completed ? MIN(measure->min_ns, length_ns) : length_ns;
    measure->max_ns = MAX(measure->max_ns, length_ns);
    measure->completed = saturating_add(measure->completed, 1);
    measure->completed_ns = saturating_add(measure->completed_ns, length_ns);
    histogram_add(&measure->histogram, histogram_bucket(length_ns), 1);
}

void measure_merge(struct measure *into, const struct measure *from)
{
    if (from->completed) {
        into->min_ns = into->completed ? MIN(into->min_ns, from->min_ns) : from->min_ns;
        into->max_ns = MAX(into->max_ns, from->max_ns);
    }
    into->count = saturating_add(into->count, from->count);
    into->time_ns = saturating_add(into->time_ns, from->time_ns);
    into->cpu_ns = saturating_add(into->cpu_ns, from->cpu_ns);
    into->completed = saturating_add(into->completed, from->completed);
    into->completed_ns = saturating_add(into->completed_ns, from->completed_ns);
    if (from->histogram.length)
        histogram_merge(&into->histogram, &from->histogram);
}

bool measure_percentile(const struct measure *measure, unsigned percent, uint64_t *value_ns)
{
    if (!measure->completed || histogram_total(&measure->histogram) != measure->completed)
        return false;
    uint64_t middle_ns = histogram_percentile(&measure->histogram, percent);
    *value_ns = MIN(MAX(middle_ns, measure->min_ns), measure->max_ns);
    return true;
}

void measure_clear(struct measure *measure)
{
    histogram_clear(&measure->histogram);
    *measure = (struct measure){0};
}

bool row_says_something(const struct row *row)
{
    return !measure_is_empty(&row->measure) ||
           (row->key.event == EVENT_TRACEPOINT && row->key.guest == NONE);
}

static int compare_rows(const void *left_row, const void *right_row)
{
    const struct row_key *left = left_row;
    const struct row_key *right = right_row;
    if (left->event != right->event)
        return left->event < right->event ? -1 : 1;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    if (left->guest != right->guest)
        return left->guest < right->guest ? -1 : 1;
    return memcmp(left, right, sizeof *left);
}

void rows_sort(struct row *rows)
{
    array_sort(rows, compare_rows);
}
