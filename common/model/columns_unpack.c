/* Each layer is decompressed, decoded into arrays of numbers, and turned into rows and lists. The
 * bytes are untrusted: a bad length, index or sum fails the whole interval. */
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/model/columns_layout.h"
#include "common/model/figures.h"
#include "common/model/varints.h"

static uint64_t completed_of(uint64_t all, uint64_t unfinished, bool is_marked)
{
    return is_marked && !unfinished ? 0 : all - unzigzag(unfinished - is_marked);
}

static bool decompress(struct columns *columns, struct bytes packed, struct bytes *plain,
                       struct error *error)
{
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (size == ZSTD_CONTENTSIZE_ERROR || size == ZSTD_CONTENTSIZE_UNKNOWN)
        return FAIL(error, "the columns are not a zstd frame of known size");
    if (size > LIMIT_COLUMNS_BYTES)
        return FAIL(error, "the columns take %llu bytes, over the limit of %d", size,
                    LIMIT_COLUMNS_BYTES);

    if (!columns->decompressor)
        columns->decompressor = ZSTD_createDCtx();
    columns->plain_bytes += size;
    arrsetcap(columns->plain, size);
    size_t done =
        ZSTD_decompressDCtx(columns->decompressor, columns->plain, size, packed.data, packed.size);
    if (ZSTD_isError(done))
        return FAIL(error, "the columns do not decompress: %s", ZSTD_getErrorName(done));
    *plain = (struct bytes){columns->plain, done};
    return true;
}

void rows_find_runs(const struct row *rows, uint32_t first, struct row_run **runs)
{
    for (uint32_t end = first, all = arrlenu(rows); first < all; first = end) {
        while (end < all && rows[end].key.event == rows[first].key.event)
            end++;
        arrput(*runs, ((struct row_run){first, end}));
    }
}

/* The columns of some rows. The three passes over them each keep their values in registers. */
struct flat_rows {
    const uint64_t *of[ROW_COLUMNS];
    size_t count;
    bool is_marked;
};

/* Sets the rows as if they had only a count and a time, as most of a pulse's do. Each pass returns
 * how many rows from the front are sound. */
static size_t inflate_keys(struct flat_rows flat, const struct interval *interval, struct row *rows)
{
    size_t guests = interval->guest_count;
    size_t keys = interval->key_count;
    for (size_t at = 0; at < flat.count; at++) {
        uint64_t event = flat.of[EVENT][at];
        uint64_t guest = flat.of[GUEST][at];
        uint64_t vcpu = flat.of[VCPU][at];
        uint64_t key = flat.of[KEY][at];
        uint64_t row_class = flat.of[ROW_CLASS][at];
        uint64_t time_ns = flat.of[TIME][at];
        if (guest > guests || key > keys || (event | vcpu | row_class) > UINT32_MAX)
            return at;
        /* In two parts, since gcc would zero a whole row with a slow string instruction. */
        rows[at].key = (struct row_key){event, guest - 1, vcpu - 1, key - 1, row_class, NONE, NONE};
        rows[at].measure = (struct measure){flat.of[COUNT][at], time_ns, .cpu_ns = time_ns};
    }
    return flat.count;
}

static size_t count_up_to_last(const uint64_t *values, size_t count, size_t least)
{
    while (count >= least + 4 &&
           !(values[count - 1] | values[count - 2] | values[count - 3] | values[count - 4]))
        count -= 4;
    return count;
}

static size_t inflate_spans(struct flat_rows flat, const struct interval *interval,
                            struct row *rows)
{
    static const enum column others[] = {UNFINISHED, UNFINISHED_TIME, OFF_CPU, MINIMUM, SPREAD, CPU,
                                         PEER};
    size_t count = flat.is_marked ? 0 : flat.count;
    for (size_t index = 0; index < LENGTH(others); index++)
        count = MAX(count, count_up_to_last(flat.of[others[index]], flat.count, count));
    for (size_t at = 0; at < count; at++) {
        struct measure *measure = &rows[at].measure;
        if (flat.of[CPU][at] > UINT32_MAX || flat.of[PEER][at] > interval->guest_count ||
            __builtin_sub_overflow(measure->time_ns, flat.of[OFF_CPU][at], &measure->cpu_ns) ||
            __builtin_add_overflow(flat.of[MINIMUM][at], flat.of[SPREAD][at], &measure->max_ns))
            return at;
        rows[at].key.cpu = flat.of[CPU][at] - 1;
        rows[at].key.peer = flat.of[PEER][at] - 1;
        measure->min_ns = flat.of[MINIMUM][at];
        measure->completed = completed_of(measure->count, flat.of[UNFINISHED][at], flat.is_marked);
        measure->completed_ns =
            completed_of(measure->time_ns, flat.of[UNFINISHED_TIME][at], flat.is_marked);
    }
    return flat.count;
}

static size_t inflate_histograms(struct flat_rows flat, uint64_t *buckets, struct row *rows)
{
    size_t left = arrlenu(buckets);
    for (size_t at = 0; at < flat.count; at++) {
        uint64_t first = flat.of[FIRST_BUCKET][at];
        uint64_t length = flat.of[BUCKET_COUNT][at];
        if (!(first | length))
            continue;
        if (first > HISTOGRAM_BUCKETS || length > MIN(HISTOGRAM_BUCKETS - first, left))
            return at;
        uint64_t *counts = length ? buckets + (arrlenu(buckets) - left) : NULL;
        rows[at].measure.histogram = (struct histogram){counts, first, length};
        left -= length;
    }
    return flat.count;
}

static bool unpack_rows(struct columns *columns, uint64_t *const *unpacked,
                        const struct interval *interval, struct row **rows, struct row_run **runs,
                        struct error *error)
{
    size_t count = arrlen(unpacked[FIELD_ROWS]) ? arrlast(unpacked[FIELD_ROWS]) : 0;
    size_t limit = interval->rolled.tier ? LIMIT_ROLLUP_ROWS : LIMIT_INTERVAL_ROWS;
    if (count > limit)
        return FAIL(error, "%zu rows are over the limit of %zu", count, limit);
    while (arrlenu(columns->zeros) < count)
        arrput(columns->zeros, 0);
    const uint64_t *marks = unpacked[FIELD_MARKS_COMPLETED];
    struct flat_rows flat = {.count = count, .is_marked = arrlen(marks) && arrlast(marks)};
    for (enum column column = 0; column < ROW_COLUMNS; column++) {
        size_t length = arrlenu(unpacked[FIELD_FIRST_COLUMN + column]);
        if (length && length != count)
            return FAIL(error, "a column has %zu values for %zu rows", length, count);
        flat.of[column] = length ? unpacked[FIELD_FIRST_COLUMN + column] : columns->zeros;
    }
    if (!count)
        return true;
    uint32_t first = arrlenu(*rows);
    struct row *added = arraddnptr(*rows, count);
    flat.count = inflate_keys(flat, interval, added);
    flat.count = inflate_spans(flat, interval, added);
    flat.count = inflate_histograms(flat, unpacked[FIELD_BUCKETS], added);
    if (flat.count < count)
        return FAIL(error, "row %zu has a value out of range", flat.count);
    rows_find_runs(*rows, first, runs);
    return true;
}

/* From a column that may be left out. */
static uint64_t time_at(const uint64_t *column, size_t index, uint64_t longest_ns)
{
    return index < arrlenu(column) ? MIN(column[index], longest_ns) : 0;
}

static bool unpack_vcpus(uint64_t *const *unpacked, const struct interval *interval,
                         struct presence **vcpus, struct error *error)
{
    const uint64_t *guests = unpacked[FIELD_PRESENT_GUEST];
    size_t count = arrlenu(guests);
    if (count != arrlenu(unpacked[FIELD_PRESENT_VCPU]) || count > LIMIT_INTERVAL_ROWS)
        return FAIL(error, "the list of vCPUs has a bad length");
    uint64_t covered_ns = interval_covered_ns(interval);
    for (size_t index = 0; index < count; index++) {
        if (guests[index] >= interval->guest_count)
            return FAIL(error, "a vCPU belongs to an unknown guest");
        struct presence vcpu = {guests[index], unpacked[FIELD_PRESENT_VCPU][index],
                                time_at(unpacked[FIELD_PRESENT_ABSENT], index, covered_ns),
                                time_at(unpacked[FIELD_PRESENT_LATE], index, interval->duration_ns),
                                0};
        vcpu.early_ns =
            time_at(unpacked[FIELD_PRESENT_EARLY], index, interval->duration_ns - vcpu.late_ns);
        arrput(*vcpus, vcpu);
    }
    return true;
}

static bool unpack_gauges(uint64_t *const *unpacked, const struct interval *interval,
                          struct gauge **gauges, struct error *error)
{
    const uint64_t *guests = unpacked[FIELD_GAUGE_GUEST];
    size_t count = arrlenu(guests);
    if (count != arrlenu(unpacked[FIELD_GAUGE_KIND]) ||
        count != arrlenu(unpacked[FIELD_GAUGE_VALUE]) || count > LIMIT_INTERVAL_ROWS)
        return FAIL(error, "the list of gauges has a bad length");
    for (size_t index = 0; index < count; index++) {
        if (guests[index] > interval->guest_count)
            return FAIL(error, "a gauge belongs to an unknown guest");
        struct gauge gauge = {guests[index] - 1, unpacked[FIELD_GAUGE_KIND][index],
                              unpacked[FIELD_GAUGE_VALUE][index],
                              time_at(unpacked[FIELD_GAUGE_ABSENT], index, interval->duration_ns)};
        arrput(*gauges, gauge);
    }
    return true;
}

static bool unpack_peaks(uint64_t *const *unpacked, const struct interval *interval,
                         struct peak **peaks, struct error *error)
{
    const uint64_t *guests = unpacked[FIELD_PEAK_GUEST];
    size_t count = arrlenu(guests);
    if (count != arrlenu(unpacked[FIELD_PEAK_KIND]) ||
        count != arrlenu(unpacked[FIELD_PEAK_VALUE]) ||
        count != arrlenu(unpacked[FIELD_PEAK_OFFSET]) || count > LIMIT_INTERVAL_ROWS)
        return FAIL(error, "the list of peaks has a bad length");
    for (size_t index = 0; index < count; index++) {
        struct peak peak = {guests[index] - 1, unpacked[FIELD_PEAK_KIND][index],
                            unpacked[FIELD_PEAK_VALUE][index], unpacked[FIELD_PEAK_OFFSET][index]};
        if (guests[index] > interval->guest_count ||
            peak.offset_ms > interval->duration_ns / NS_PER_MS + 1)
            return FAIL(error, "a peak belongs to an unknown guest, or to another time");
        arrput(*peaks, peak);
    }
    return true;
}

static bool unpack_loads(uint64_t *const *unpacked, const struct interval *interval,
                         struct load **loads, struct error *error)
{
    const uint64_t *hours = unpacked[FIELD_LOAD_HOUR];
    size_t count = arrlenu(hours);
    if (count != arrlenu(unpacked[FIELD_LOAD_KIND]) ||
        count != arrlenu(unpacked[FIELD_LOAD_MEAN]) ||
        count != arrlenu(unpacked[FIELD_LOAD_KNOWN]) || count > LIMIT_INTERVAL_ROWS)
        return FAIL(error, "the list of loads has a bad length");
    uint64_t last = interval->duration_ns / tier_kinds[TIER_HOUR].length_ns + 2;
    for (size_t index = 0; index < count; index++) {
        if (hours[index] > last)
            return FAIL(error, "a load belongs to another time");
        struct load load = {hours[index], unpacked[FIELD_LOAD_KIND][index],
                            unpacked[FIELD_LOAD_MEAN][index],
                            MIN(unpacked[FIELD_LOAD_KNOWN][index], interval->duration_ns)};
        arrput(*loads, load);
    }
    return true;
}

static bool unpack_layer(struct columns *columns, const struct interval *interval, enum depth layer,
                         struct bytes packed, struct error *error)
{
    struct contents *contents = &columns->contents;
    uint64_t **unpacked = columns->unpacked[layer];
    if (!packed.size)
        return true;
    /* zstd's codes for failure are larger than any frame, and decompressing then says why. */
    struct bytes frame = {packed.data,
                          MIN(ZSTD_findFrameCompressedSize(packed.data, packed.size), packed.size)};
    struct bytes figures = {packed.data + frame.size, packed.size - frame.size};
    struct bytes plain;
    return decompress(columns, frame, &plain, error) &&
           varints_unpack(plain, unpacked, FIELD_NUMBERS, LIMIT_VALUES, &columns->values, error) &&
           figures_unpack(figures, unpacked, FIELD_NUMBERS, LIMIT_VALUES, &columns->values,
                          error) &&
           unpack_rows(columns, unpacked, interval,
                       layer == DEPTH_SUMMARY ? &contents->host_rows : &contents->rows,
                       layer == DEPTH_SUMMARY ? &contents->host_runs : &contents->runs, error) &&
           unpack_vcpus(unpacked, interval, &contents->vcpus, error) &&
           unpack_gauges(unpacked, interval, &contents->gauges, error) &&
           unpack_peaks(unpacked, interval, &contents->peaks, error) &&
           unpack_loads(unpacked, interval, &contents->loads, error);
}

const struct contents *columns_unpack(struct columns *columns, const struct interval *interval,
                                      struct error *error)
{
    struct contents *contents = &columns->contents;
    array_reset(contents->rows);
    array_reset(contents->vcpus);
    array_reset(contents->gauges);
    array_reset(contents->peaks);
    array_reset(contents->loads);
    array_reset(contents->host_rows);
    array_reset(contents->runs);
    array_reset(contents->host_runs);
    columns->plain_bytes = columns->values = 0;
    bool unpacked =
        unpack_layer(columns, interval, DEPTH_SUMMARY, interval->rolled.summary, error) &&
        unpack_layer(columns, interval, DEPTH_GUESTS, interval->columns, error) &&
        unpack_layer(columns, interval, DEPTH_DETAIL, interval->rolled.detail, error);
    return unpacked ? contents : NULL;
}

size_t columns_unpacked_bytes(const struct columns *columns)
{
    const struct contents *contents = &columns->contents;
    return columns->plain_bytes + MIN(columns->values, LIMIT_VALUES) * sizeof(uint64_t) +
           (arrlenu(contents->rows) + arrlenu(contents->host_rows)) * sizeof *contents->rows;
}
