/* Chooses among the intervals of files that overlap, such as two exports of one host. A rollup
 * cannot be taken apart, so each is read whole or not at all. The choice leaves out the fewest
 * measured intervals, whatever the order of the files. It starts as zeros. */
#include "aggregator/cli/source/files.h"

#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/query/label.h"
#include "common/base/order.h"
#include "common/base/text.h"

/* All in sequence numbers. */
struct offered_run {
    struct range *singles;
    struct range *rollups; /* a plain array, with the tier as the count */
    struct range *chosen;  /* the same, in order and apart */
    struct range *held;    /* by those */
};

static struct offered_run *find_run(struct overlaps *overlaps, const struct interval *interval)
{
    SCOPED(scoped_free)
    char *name = text_format("%" PRIx64 " %s", interval->run, host_name(interval->host));
    uint32_t number = intern_table_add_text(&overlaps->run_numbers, name);
    if (number == arrlenu(overlaps->runs))
        arrput(overlaps->runs, (struct offered_run){0});
    return &overlaps->runs[number];
}

/* Of those that end alike, the shortest and finest comes first. */
static int compare_ends(const void *left, const void *right)
{
    const struct range *one = left;
    const struct range *other = right;
    return COMPARE(one->end, other->end) ?: COMPARE(other->start, one->start) ?: COMPARE(one->count, other->count);
}

static size_t count_before(const struct range *rollups, size_t index)
{
    size_t low = 0;
    for (size_t high = index; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (rollups[middle].end <= rollups[index].start)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Weighted interval scheduling: a rollup is worth the numbers that only rollups hold. */
static void choose(struct offered_run *run)
{
    const struct range *rollups = run->rollups;
    size_t count = arrlenu(rollups);
    qsort(run->rollups, count, sizeof *rollups, compare_ends);
    SCOPED(scoped_free) int64_t *best = memory_zeroed(count + 1, sizeof *best);
    for (size_t index = 0; index < count; index++) {
        struct range own = rollups[index];
        int64_t worth = own.end - own.start - ranges_length(run->singles, own.start, own.end);
        best[index + 1] = MAX(best[index], best[count_before(rollups, index)] + worth);
    }
    while (count--)
        if (best[count + 1] > best[count]) {
            arrput(run->chosen, rollups[count]);
            ranges_add(&run->held, rollups[count], 0);
            count = count_before(rollups, count);
        }
    array_sort(run->chosen, compare_ends);
}

static bool has_overlap(const struct offered_run *run)
{
    SCOPED(scoped_array) struct range *offered = NULL;
    ranges_add_all(&offered, run->singles, 0, INT64_MAX);
    array_each(rollup, run->rollups) {
        if (ranges_length(offered, rollup->start, rollup->end))
            return true;
        ranges_add(&offered, *rollup, 0);
    }
    return false;
}

bool overlaps_choose(struct overlaps *overlaps)
{
    array_each(run, overlaps->runs)
        overlaps->is_chosen |= has_overlap(run);
    array_each(run, overlaps->runs)
        if (overlaps->is_chosen && run->rollups)
            choose(run);
    return overlaps->is_chosen;
}

bool overlaps_admit(struct overlaps *overlaps, const struct interval *interval)
{
    if (!interval->probes)
        return true;
    struct offered_run *run = find_run(overlaps, interval);
    struct range numbers = {(int64_t)interval->sequence,
                            (int64_t)interval_last_sequence(interval) + 1, interval->rolled.tier};
    if (overlaps->is_chosen && interval->rolled.tier)
        return run->chosen &&
               bsearch(&numbers, run->chosen, arrlenu(run->chosen), sizeof numbers, compare_ends);
    if (overlaps->is_chosen)
        return !ranges_contain(run->held, numbers.start);
    if (interval->rolled.tier)
        arrput(run->rollups, numbers);
    else
        ranges_add(&run->singles, numbers, 0);
    return true;
}

bool overlaps_lose_some(const struct overlaps *overlaps)
{
    if (!overlaps->is_chosen)
        return false;
    array_each(run, overlaps->runs) {
        SCOPED(scoped_array) struct range *read = NULL;
        ranges_add_all(&read, run->singles, 0, INT64_MAX);
        ranges_add_all(&read, run->held, 0, INT64_MAX);
        array_each(rollup, run->rollups)
            if (ranges_length(read, rollup->start, rollup->end) < rollup->end - rollup->start)
                return true;
    }
    return false;
}

void overlaps_clear(struct overlaps *overlaps)
{
    array_each(run, overlaps->runs) {
        arrfree(run->singles);
        arrfree(run->rollups);
        arrfree(run->chosen);
        arrfree(run->held);
    }
    arrfree(overlaps->runs);
    intern_table_clear(&overlaps->run_numbers);
    overlaps->is_chosen = false;
}
