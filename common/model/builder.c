#include "common/model/builder.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/text.h"
#include "common/model/message.h"
#include "common/model/pulse.h"
#include "common/model/reducer.h"

/* One interval's keys must fit into a frame, and beside the other names of a stream. */
enum { KEYS_BYTES = 4 << 20 };

struct builder {
    struct reducer sums;
    uint32_t hint;
    uint32_t dropped_probes;
    bool shares_histograms;
    /* Rows that were not looked up, and their buckets one after the other. */
    struct row *added;
    uint64_t *added_buckets;

    struct reducer finished; /* what the last interval points to */
    struct columns *columns;
};

struct builder *builder_new(void)
{
    struct builder *builder = NEW(struct builder);
    builder->columns = columns_new();
    return builder;
}

void builder_free(struct builder *builder)
{
    if (!builder)
        return;
    reducer_clear(&builder->sums);
    reducer_clear(&builder->finished);
    arrfree(builder->added);
    arrfree(builder->added_buckets);
    columns_free(builder->columns);
    free(builder);
}

uint32_t builder_guest(struct builder *builder, const Wire__Guest *guest)
{
    return reducer_guest(&builder->sums, guest);
}

void builder_restate_guest(struct builder *builder, const Wire__Guest *guest)
{
    uint32_t number = reducer_find_guest(&builder->sums, guest);
    if (number == NONE)
        return;
    message_free(builder->sums.guests[number]);
    builder->sums.guests[number] = message_copy(guest);
}

uint32_t builder_key(struct builder *builder, const char *text)
{
    struct reducer *sums = &builder->sums;
    uint32_t number = reducer_find_key(sums, text);
    if (number != NONE)
        return number;
    bool full = arrlen(sums->keys) >= LIMIT_INTERVAL_KEYS - 1 || sums->key_bytes > KEYS_BYTES;
    SCOPED(scoped_free) char *valid = text_utf8(full ? KEY_OTHER : text, LIMIT_KEY_BYTES);
    return reducer_key(sums, valid);
}

struct measure *builder_row(struct builder *builder, struct row_key key)
{
    return reducer_row(&builder->sums, &key, &builder->hint);
}

void builder_add_row(struct builder *builder, const struct row_key *key,
                     const struct measure *measure)
{
    struct row *row = arraddnptr(builder->added, 1);
    row->key = *key;
    row->measure = *measure;
    const struct histogram *histogram = &measure->histogram;
    if (histogram->length)
        memcpy(arraddnptr(builder->added_buckets, histogram->length), histogram->counts,
               histogram->length * sizeof *histogram->counts);
}

void builder_unmeasured(struct builder *builder, uint32_t guest, enum event event,
                        const char *reason, uint64_t wholly_ns)
{
    struct row_key key =
        row_key_of(event, guest, NONE, reason ? builder_key(builder, reason) : NONE);
    key.row_class = CLASS_UNMEASURED;
    struct measure *measure = builder_row(builder, key);
    measure->count = 1;
    measure->time_ns = wholly_ns;
}

void builder_vcpu(struct builder *builder, uint32_t guest, uint32_t vcpu)
{
    reducer_vcpu(&builder->sums, guest, vcpu);
}

void builder_gauge(struct builder *builder, struct gauge gauge)
{
    arrput(builder->sums.contents.gauges, gauge);
}

void builder_gap(struct builder *builder, Wire__Gap__Kind kind, uint64_t count)
{
    Wire__Gap gap = WIRE__GAP__INIT;
    gap.kind = kind;
    gap.count = count;
    if (count)
        reducer_gap(&builder->sums, &gap);
}

void builder_drop(struct builder *builder, uint32_t probes)
{
    builder->dropped_probes |= probes;
}

/* The sizes are generous for anything that one host can measure in one interval. */
static bool fits(const struct row *row, size_t rows_so_far, size_t *bytes_so_far)
{
    enum { ROW_BYTES = 48, RESERVE_BYTES = LIMIT_COLUMNS_BYTES / 4 };
    *bytes_so_far += ROW_BYTES + 3 * row->measure.histogram.length;
    return rows_so_far < LIMIT_INTERVAL_ROWS &&
           *bytes_so_far <= LIMIT_COLUMNS_BYTES - RESERVE_BYTES;
}

/* A stable counting sort by one field of the keys. Values from `most` on count as one. */
static void sort_by(struct row ***rows, size_t count, size_t field, uint32_t most)
{
    SCOPED(scoped_free) struct row **from = *rows;
    SCOPED(scoped_free) uint32_t *places = memory_zeroed(most + 2, sizeof *places);
    struct row **to = memory_resize(NULL, count * sizeof(struct row *));
    for (size_t index = 0; index < count; index++)
        places[MIN(*(const uint32_t *)((const char *)from[index] + field), most) + 1]++;
    for (uint32_t value = 0; value < most; value++)
        places[value + 1] += places[value];
    for (size_t index = 0; index < count; index++)
        to[places[MIN(*(const uint32_t *)((const char *)from[index] + field), most)]++] =
            from[index];
    *rows = to;
}

/* Lists the rows of both kinds by event, key and guest. */
static struct row **list_rows(struct builder *builder, size_t count)
{
    struct row **rows = memory_resize(NULL, count * sizeof(struct row *));
    struct row **next = rows;
    uint64_t *buckets = builder->added_buckets;
    array_each(row, builder->added) {
        row->measure.histogram.counts = buckets;
        if (row->measure.histogram.length)
            buckets += row->measure.histogram.length;
        *next++ = row;
    }
    array_each(row, builder->sums.contents.rows)
        *next++ = row;
    sort_by(&rows, count, offsetof(struct row, key.guest), arrlenu(builder->sums.guests));
    sort_by(&rows, count, offsetof(struct row, key.key), arrlenu(builder->sums.keys));
    sort_by(&rows, count, offsetof(struct row, key.event), UINT8_MAX);
    return rows;
}

/* As memcmp() does, of rows that have one event, key and guest. */
static inline int compare_listed(const void *left_place, const void *right_place)
{
    const struct row_key *left = *(void *const *)left_place;
    const struct row_key *right = *(void *const *)right_place;
    if (left->vcpu != right->vcpu)
        return be32toh(left->vcpu) < be32toh(right->vcpu) ? -1 : 1;
    return memcmp(left, right, sizeof *left);
}

/* Puts the first rows that have one event, key and guest in the order of rows_sort(). Returns how
 * many they are. */
static inline size_t order_group(struct row **rows, size_t count)
{
    const struct row_key *first = &rows[0]->key;
    bool is_ordered = true;
    size_t size = 1;
    for (; size < count && rows[size]->key.guest == first->guest &&
           rows[size]->key.key == first->key && rows[size]->key.event == first->event;
         size++)
        is_ordered = is_ordered && compare_listed(&rows[size - 1], &rows[size]) <= 0;
    if (!is_ordered)
        qsort(rows, size, sizeof(struct row *), compare_listed);
    return size;
}

/* Appends the vCPUs' rows of a group without their histograms, and leaves those in the group as
 * rows without a vCPU. Returns the size of what is left, which is in order again. */
static size_t take_vcpus(struct row **merged, struct row **group, size_t size)
{
    size_t left = 0;
    for (size_t index = 0; index < size; index++) {
        struct row *row = group[index];
        if (row->key.vcpu != NONE) {
            rows_append(merged, &row->key, &row->measure, MEASURE_COUNT | MEASURE_TIMES);
            if (!row->measure.histogram.length)
                continue;
            row->key.vcpu = NONE;
            row->measure = measure_only(&row->measure, MEASURE_HISTOGRAM);
        }
        group[left++] = row;
    }
    return left ? order_group(group, left) : 0;
}

/* Leaves one row for each key, in the order of rows_sort(). Comparing them all took a tenth of an
 * agent's time. */
static void merge_rows(struct builder *builder)
{
    struct contents *contents = &builder->sums.contents;
    size_t guest_count = builder->shares_histograms ? arrlenu(builder->sums.guests) : 0;
    SCOPED(scoped_free) uint32_t *vcpu_counts = memory_zeroed(guest_count, sizeof(uint32_t));
    array_each(vcpu, contents->vcpus)
        if (vcpu->guest < guest_count)
            vcpu_counts[vcpu->guest]++;

    size_t count = arrlenu(builder->added) + arrlenu(contents->rows);
    SCOPED(scoped_free) struct row **rows = list_rows(builder, count);
    SCOPED(contents_clear) struct contents looked_up = {.rows = contents->rows};
    struct row *merged = NULL;
    if (count)
        arrsetcap(merged, count + (guest_count ? count / 2 : 0));
    for (size_t first = 0, size; first < count; first += size) {
        struct row **group = rows + first;
        size_t left = size = order_group(group, count - first);
        uint32_t guest = group[0]->key.guest;
        if (guest < guest_count && vcpu_counts[guest] > 1)
            left = take_vcpus(&merged, group, size);
        for (size_t index = 0; index < left; index++)
            rows_append(&merged, &group[index]->key, &group[index]->measure, MEASURE_ALL);
    }
    contents->rows = merged;
    arrfree(builder->added);
    arrfree(builder->added_buckets);
}

static void arrange_rows(struct builder *builder)
{
    struct row *rows = builder->sums.contents.rows;
    if (!rows)
        return;
    struct row *kept = rows;
    size_t bytes = 0;
    for (struct row *row = rows, *end = rows + arrlen(rows); row < end; row++) {
        bool is_dropped = builder->dropped_probes &&
                          event_kind(row->key.event)->counted_by & builder->dropped_probes;
        bool is_empty = measure_is_empty(&row->measure);
        if (!is_dropped && (!is_empty || row_says_something(row)) &&
            fits(row, kept - rows, &bytes)) {
            if (kept != row)
                *kept = *row;
            kept++;
            continue;
        }
        /* A row that holds only time is a loss too. */
        if (!is_dropped && !is_empty)
            builder_gap(builder, WIRE__GAP__KIND__TABLE_FULL, MAX(row->measure.count, 1));
        measure_clear(&row->measure);
    }
    arrsetlen(builder->sums.contents.rows, (size_t)(kept - rows));
    rows_find_runs(builder->sums.contents.rows, 0, &builder->sums.contents.runs);
}

void builder_finish_unpacked(struct builder *builder, struct interval *interval)
{
    merge_rows(builder);
    arrange_rows(builder);
    reducer_clear(&builder->finished);
    builder->finished = builder->sums;
    builder->sums = (struct reducer){0};
    builder->dropped_probes = 0;
    builder->shares_histograms = false;
    reducer_lend_names(&builder->finished, interval);
    interval->contents = &builder->finished.contents;
}

void builder_release(struct builder *builder)
{
    reducer_drop_contents(&builder->finished);
}

void builder_finish(struct builder *builder, struct interval *interval)
{
    builder_finish_unpacked(builder, interval);
    interval->columns = columns_pack(builder->columns, interval->contents);
    interval->contents = NULL;
    builder_release(builder);
}

void builder_share_histograms(struct builder *builder)
{
    builder->shares_histograms = true;
}

void builder_add_interval(struct builder *builder, const struct interval *interval,
                          const struct contents *contents)
{
    SCOPED(numbering_clear) struct numbering to = {0};
    for (size_t index = 0; index < interval->guest_count; index++)
        arrput(to.guests, builder_guest(builder, interval->guests[index]));
    for (size_t index = 0; index < interval->key_count; index++)
        arrput(to.keys, builder_key(builder, interval->keys[index]));
    for (size_t index = 0; index < interval->gap_count; index++)
        builder_gap(builder, interval->gaps[index]->kind, interval->gaps[index]->count);

    array_each(vcpu, contents->vcpus)
        builder_vcpu(builder, renumber(to.guests, vcpu->guest), vcpu->vcpu);
    array_each(original, contents->gauges) {
        struct gauge gauge = *original;
        gauge.guest = renumber(to.guests, gauge.guest);
        builder_gauge(builder, gauge);
    }
    array_each(row, contents->rows) {
        struct row_key key = numbering_apply(&to, row->key);
        builder_add_row(builder, &key, &row->measure);
    }
}
