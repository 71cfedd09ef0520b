/* Decides whether a rollup can take another interval. One that passed a limit of the format could
 * not be read back, so every size here is an upper bound. */
#include <sys/param.h>

#include "common/model/rare_keys.h"
#include "common/model/rollup_rows.h"

/* A stored rollup is unpacked whenever it grows. So where guests or keys come and go, another
 * starts once it is a few times the size of what is added, and that much more. */
enum { GROWTH = 3, SPARE_GUESTS = 1024, SPARE_ROWS = 32768 };
enum { FULL_KEY_BYTES = 1 << 20, KEY_OVERHEAD_BYTES = 64 };

/* What the rollup lacks gets a number that none of its rows has. */
static struct numbering look_up(const struct reducer *sums, const struct interval *interval)
{
    struct numbering to = {0};
    for (size_t index = 0; index < interval->guest_count; index++)
        arrput(to.guests,
               MIN(reducer_find_guest(sums, interval->guests[index]), arrlenu(sums->guests)));
    for (size_t index = 0; index < interval->key_count; index++)
        arrput(to.keys, MIN(reducer_find_key(sums, interval->keys[index]), arrlenu(sums->keys)));
    return to;
}

/* No less than what would be stored, once rare keys are folded. */
struct size {
    size_t guests;
    size_t rows;
    size_t buckets;
    size_t vcpus;
};

static bool is_within_limits(const struct rollup *rollup, struct size size)
{
    /* A guest's are its gauges and peaks, and a row for the histogram of its exits. */
    enum { ROW_VALUES = 16, VCPU_VALUES = 5, GUEST_VALUES = 96 + HISTOGRAM_BUCKETS };
    size_t values = ROW_VALUES * size.rows + size.buckets + VCPU_VALUES * size.vcpus +
                    GUEST_VALUES * size.guests +
                    (ROW_VALUES + HISTOGRAM_BUCKETS) * arrlenu(rollup->host_sums.contents.rows);
    return size.guests <= LIMIT_INTERVAL_GUESTS && (!rollup->tier || values <= LIMIT_VALUES) &&
           size.rows <= (rollup->tier ? LIMIT_ROLLUP_ROWS : LIMIT_INTERVAL_ROWS);
}

static size_t count_histograms(const struct row *rows)
{
    size_t count = 0;
    array_each(row, rows)
        count += keeps_histogram(&row->key);
    return count;
}

/* A histogram takes all the buckets between its first and its last. */
static size_t count_new_buckets(const struct measure *known, const struct row *row)
{
    const struct histogram *added = &row->measure.histogram;
    if (!added->length || !keeps_histogram(&row->key))
        return 0;
    if (row->key.cpu != NONE || row->key.vcpu != NONE)
        return HISTOGRAM_BUCKETS; /* it is merged with others that are new */
    if (!known || !known->histogram.length)
        return added->length;
    const struct histogram *own = &known->histogram;
    return MAX(own->first + own->length, added->first + added->length) -
           MIN(own->first, added->first) - own->length;
}

static void add_what_is_new(struct size *size, const struct rollup *rollup, struct unpacked added)
{
    const struct reducer *sums = &rollup->sums;
    SCOPED(numbering_clear) struct numbering to = look_up(sums, added.interval);
    for (size_t index = 0; index < added.interval->guest_count; index++)
        size->guests += to.guests[index] == arrlenu(sums->guests);
    size_t alike = 0; /* new rows in a row that fold together */
    uint32_t hint = 0;
    array_each(row, added.contents->rows) {
        bool goes_on = row > added.contents->rows && row[-1].key.event == row->key.event &&
                       row[-1].key.guest == row->key.guest &&
                       row[-1].key.row_class == row->key.row_class;
        alike = goes_on ? alike : 0;
        if (rollup->tier && alike == rare_keys_most_rows(&rollup->interval, row))
            continue;
        struct row_key key = key_in_tier(rollup, &to, row->key);
        const struct measure *known = reducer_find_row(sums, &key, &hint);
        alike += !known;
        size->rows += !known;
        size->buckets += count_new_buckets(known, row);
    }
}

/* Looking the rows up is slow, so it first takes all to be new. */
static bool keeps_to_the_format(const struct rollup *rollup, struct unpacked added)
{
    const struct row *rows = rollup->sums.contents.rows;
    /* A guest may get one more row, for its histogram. */
    struct size size = {arrlenu(rollup->sums.guests), arrlenu(rows) + added.interval->guest_count,
                        .vcpus = arrlenu(rollup->stays) + arrlenu(added.contents->vcpus)};
    struct size most = {size.guests + added.interval->guest_count,
                        size.rows + arrlenu(added.contents->rows), .vcpus = size.vcpus};
    bool are_few = !rollup->tier || most.rows <= SPARE_ROWS;
    most.buckets =
        HISTOGRAM_BUCKETS *
        (are_few ? most.rows : count_histograms(rows) + count_histograms(added.contents->rows));
    if (is_within_limits(rollup, most))
        return true;
    if (!is_within_limits(rollup, size))
        return false;
    array_each(row, rows)
        size.buckets += keeps_histogram(&row->key) ? row->measure.histogram.length : 0;
    add_what_is_new(&size, rollup, added);
    return is_within_limits(rollup, size);
}

static bool has_room(const struct rollup *rollup, struct unpacked added)
{
    return arrlenu(rollup->sums.contents.rows) <
               SPARE_ROWS + GROWTH * arrlenu(added.contents->rows) &&
           keeps_to_the_format(rollup, added);
}

void rollup_fold_rare_keys(struct rollup *rollup)
{
    array_each(row, rollup->sums.contents.rows)
        if (rare_keys_may_fold(row))
            histogram_clear(&row->measure.histogram);
    uint32_t other_key = reducer_key(&rollup->sums, KEY_OTHER);
    reducer_lend_names(&rollup->sums, &rollup->interval);
    rare_keys_fold(&rollup->interval, true, other_key, &rollup->sums.contents.rows);
    reducer_reindex_rows(&rollup->sums);
}

bool rollup_make_room(struct rollup *rollup, struct unpacked added)
{
    if (!rollup->interval.host)
        return true;
    size_t key_bytes = rollup->sums.key_bytes + KEY_OVERHEAD_BYTES * arrlenu(rollup->sums.keys);
    if (!rollup_continues(rollup, added.interval) || key_bytes >= FULL_KEY_BYTES ||
        arrlenu(rollup->sums.guests) >= SPARE_GUESTS + GROWTH * added.interval->guest_count ||
        arrlenu(rollup->stays) + arrlenu(added.contents->vcpus) > LIMIT_INTERVAL_ROWS)
        return false;
    if (has_room(rollup, added))
        return true;
    if (!rollup->tier)
        return false;
    rollup_fold_rare_keys(rollup);
    return has_room(rollup, added);
}
