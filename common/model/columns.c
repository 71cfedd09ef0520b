#include "common/model/columns.h"

#include <string.h>
#include <sys/param.h>
#include <zstd.h>

#include "common/base/clock.h"
#include "common/model/figures.h"
#include "common/model/message.h"
#include "common/model/varints.h"

enum { COMPRESSION_LEVEL = 1, FEW_LOADS = 256, LAYERS = DEPTH_DETAIL + 1 };

enum column {
    EVENT,
    GUEST,
    VCPU,
    KEY,
    ROW_CLASS,
    CPU,
    PEER,
    COUNT,
    UNFINISHED,
    TIME,
    OFF_CPU,
    UNFINISHED_TIME,
    MINIMUM,
    SPREAD,
    FIRST_BUCKET,
    BUCKET_COUNT,
    ROW_COLUMNS
};

/* The numbers of the fields of Columns. Those of the rows' columns are in the order above. */
enum field_number {
    FIELD_ROWS = 1,
    FIELD_FIRST_COLUMN,
    FIELD_BUCKETS = 18,
    FIELD_PRESENT_GUEST,
    FIELD_PRESENT_VCPU,
    FIELD_GAUGE_GUEST,
    FIELD_GAUGE_KIND,
    FIELD_GAUGE_VALUE,
    FIELD_PRESENT_ABSENT,
    FIELD_GAUGE_ABSENT,
    FIELD_PEAK_GUEST,
    FIELD_PEAK_KIND,
    FIELD_PEAK_VALUE,
    FIELD_PEAK_OFFSET,
    FIELD_PRESENT_LATE,
    FIELD_PRESENT_EARLY,
    FIELD_LOAD_HOUR,
    FIELD_LOAD_KIND,
    FIELD_LOAD_MEAN,
    FIELD_LOAD_KNOWN,
    FIELD_MARKS_COMPLETED,
    FIELD_NUMBERS
};

#define FIELD(name)                                                                                \
    {                                                                                              \
        offsetof(Wire__Columns, n_##name), offsetof(Wire__Columns, name)                           \
    }
static const struct field {
    size_t length_offset;
    size_t values_offset;
} fields[ROW_COLUMNS] = {
    [EVENT] = FIELD(event),
    [GUEST] = FIELD(guest),
    [VCPU] = FIELD(vcpu),
    [KEY] = FIELD(key),
    [ROW_CLASS] = FIELD(row_class),
    [CPU] = FIELD(cpu),
    [PEER] = FIELD(peer),
    [COUNT] = FIELD(count),
    [UNFINISHED] = FIELD(unfinished),
    [TIME] = FIELD(time_ns),
    [OFF_CPU] = FIELD(off_cpu_ns),
    [UNFINISHED_TIME] = FIELD(unfinished_ns),
    [MINIMUM] = FIELD(min_ns),
    [SPREAD] = FIELD(spread_ns),
    [FIRST_BUCKET] = FIELD(first_bucket),
    [BUCKET_COUNT] = FIELD(bucket_count),
};

struct columns {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    uint8_t *plain;
    uint8_t *packed;
    uint64_t *unpacked[LAYERS][FIELD_NUMBERS]; /* the unpacked rows' histograms point into it */
    uint64_t *zeros;                           /* for a column that is left out */
    struct contents contents;
    size_t plain_bytes; /* these two count all layers of the last interval */
    size_t values;
};

static size_t *length_of(Wire__Columns *message, enum column column)
{
    return (size_t *)((char *)message + fields[column].length_offset);
}

static uint64_t **values_of(Wire__Columns *message, enum column column)
{
    return (uint64_t **)((char *)message + fields[column].values_offset);
}

void contents_clear(struct contents *contents)
{
    array_each(row, contents->rows)
        if (row->measure.histogram.counts)
            measure_clear(&row->measure);
    array_each(row, contents->host_rows)
        measure_clear(&row->measure);
    arrfree(contents->rows);
    arrfree(contents->vcpus);
    arrfree(contents->gauges);
    arrfree(contents->peaks);
    arrfree(contents->loads);
    arrfree(contents->host_rows);
    arrfree(contents->runs);
    arrfree(contents->host_runs);
}

struct columns *columns_new(void)
{
    return NEW(struct columns);
}

void columns_free(struct columns *columns)
{
    if (!columns)
        return;
    ZSTD_freeCCtx(columns->compressor);
    ZSTD_freeDCtx(columns->decompressor);
    arrfree(columns->plain);
    arrfree(columns->packed);
    arrfree(columns->zeros);
    for (size_t layer = 0; layer < LAYERS; layer++)
        for (size_t number = 0; number < FIELD_NUMBERS; number++)
            arrfree(columns->unpacked[layer][number]);
    array_reset(columns->contents.rows);
    array_reset(columns->contents.host_rows);
    contents_clear(&columns->contents);
    free(columns);
}

static uint64_t unfinished_of(uint64_t all, uint64_t completed, bool is_marked)
{
    return is_marked && !completed ? 0 : zigzag(all - completed) + is_marked;
}

static uint64_t completed_of(uint64_t all, uint64_t unfinished, bool is_marked)
{
    return is_marked && !unfinished ? 0 : all - unzigzag(unfinished - is_marked);
}

/* Stores differences where they are usually zero. Adding one wraps NONE to zero. */
static void flatten(const struct row *row, bool is_marked, uint64_t values[ROW_COLUMNS])
{
    const struct measure *measure = &row->measure;
    bool cpu_timed = row->key.event < EVENT_COUNT && event_kinds[row->key.event].cpu_timed_by;
    values[EVENT] = row->key.event;
    values[GUEST] = (uint32_t)(row->key.guest + 1);
    values[VCPU] = (uint32_t)(row->key.vcpu + 1);
    values[KEY] = (uint32_t)(row->key.key + 1);
    values[ROW_CLASS] = row->key.row_class;
    values[CPU] = (uint32_t)(row->key.cpu + 1);
    values[PEER] = (uint32_t)(row->key.peer + 1);
    values[COUNT] = measure->count;
    values[UNFINISHED] = unfinished_of(measure->count, measure->completed, is_marked);
    values[TIME] = measure->time_ns;
    values[OFF_CPU] = cpu_timed ? measure->time_ns - MIN(measure->cpu_ns, measure->time_ns) : 0;
    values[UNFINISHED_TIME] = unfinished_of(measure->time_ns, measure->completed_ns, is_marked);
    values[MINIMUM] = measure->min_ns;
    values[SPREAD] = measure->max_ns - measure->min_ns;
    values[FIRST_BUCKET] = measure->histogram.first;
    values[BUCKET_COUNT] = measure->histogram.length;
}

static void transpose_rows(const struct row *rows, Wire__Columns *message)
{
    size_t count = arrlenu(rows);
    if (!count)
        return;
    uint64_t *arrays[ROW_COLUMNS];
    uint64_t any[ROW_COLUMNS] = {0};
    for (enum column column = 0; column < ROW_COLUMNS; column++)
        arrays[column] = arraddnptr(*values_of(message, column), count);
    for (size_t index = 0; index < count; index++) {
        uint64_t values[ROW_COLUMNS];
        flatten(&rows[index], message->marks_completed, values);
#pragma GCC unroll 16
        for (enum column column = 0; column < ROW_COLUMNS; column++)
            any[column] |= arrays[column][index] = values[column];
        const struct histogram *histogram = &rows[index].measure.histogram;
        if (histogram->length)
            memcpy(arraddnptr(message->buckets, histogram->length), histogram->counts,
                   histogram->length * sizeof *histogram->counts);
    }
    for (enum column column = 0; column < ROW_COLUMNS; column++)
        *length_of(message, column) = any[column] ? count : 0;
}

static void transpose_loads(const struct load *loads, Wire__Columns *message)
{
    array_each(load, loads) {
        arrput(message->load_hour, load->hour);
        arrput(message->load_kind, load->kind);
        arrput(message->load_mean, load->mean);
        arrput(message->load_known_ns, load->known_ns);
    }
    message->n_load_hour = message->n_load_kind = message->n_load_mean = message->n_load_known_ns =
        arrlenu(loads);
}

/* Fills a message with growable arrays, which release_arrays() frees. */
static void transpose(const struct contents *contents, Wire__Columns *message)
{
    transpose_rows(contents->rows, message);
    array_each(vcpu, contents->vcpus) {
        arrput(message->present_guest, vcpu->guest);
        arrput(message->present_vcpu, vcpu->vcpu);
        arrput(message->present_absent_ns, vcpu->absent_ns);
        arrput(message->present_late_ns, vcpu->late_ns);
        arrput(message->present_early_ns, vcpu->early_ns);
        if (vcpu->absent_ns || vcpu->late_ns || vcpu->early_ns)
            message->n_present_absent_ns = message->n_present_late_ns =
                message->n_present_early_ns = arrlenu(contents->vcpus);
    }
    array_each(gauge, contents->gauges) {
        arrput(message->gauge_guest, gauge->guest + 1);
        arrput(message->gauge_kind, gauge->kind);
        arrput(message->gauge_value, gauge->value);
        arrput(message->gauge_absent_ns, gauge->absent_ns);
        if (gauge->absent_ns)
            message->n_gauge_absent_ns = arrlenu(contents->gauges);
    }
    array_each(peak, contents->peaks) {
        arrput(message->peak_guest, peak->guest + 1);
        arrput(message->peak_kind, peak->kind);
        arrput(message->peak_value, peak->value);
        arrput(message->peak_offset_ms, peak->offset_ms);
    }
    message->n_peak_guest = message->n_peak_kind = message->n_peak_value =
        message->n_peak_offset_ms = arrlenu(contents->peaks);
    transpose_loads(contents->loads, message);
    message->rows = arrlenu(contents->rows);
    message->n_buckets = arrlenu(message->buckets);
    message->n_present_guest = message->n_present_vcpu = arrlenu(contents->vcpus);
    message->n_gauge_guest = message->n_gauge_kind = message->n_gauge_value =
        arrlenu(contents->gauges);
}

static void release_arrays(Wire__Columns *message)
{
    for (enum column column = 0; column < ROW_COLUMNS; column++)
        arrfree(*values_of(message, column));
    arrfree(message->buckets);
    arrfree(message->present_guest);
    arrfree(message->present_vcpu);
    arrfree(message->gauge_guest);
    arrfree(message->gauge_kind);
    arrfree(message->gauge_value);
    arrfree(message->present_absent_ns);
    arrfree(message->present_late_ns);
    arrfree(message->present_early_ns);
    arrfree(message->gauge_absent_ns);
    arrfree(message->peak_guest);
    arrfree(message->peak_kind);
    arrfree(message->peak_value);
    arrfree(message->peak_offset_ms);
    arrfree(message->load_hour);
    arrfree(message->load_kind);
    arrfree(message->load_mean);
    arrfree(message->load_known_ns);
}

static struct bytes compress(struct columns *columns, const Wire__Columns *message)
{
    array_reset(columns->plain);
    message_pack(message, &columns->plain);

    if (!columns->compressor)
        columns->compressor = ZSTD_createCCtx();
    size_t room = ZSTD_compressBound(arrlenu(columns->plain));
    arrsetcap(columns->packed, room);
    size_t size = ZSTD_compressCCtx(columns->compressor, columns->packed, room, columns->plain,
                                    arrlenu(columns->plain), COMPRESSION_LEVEL);
    if (ZSTD_isError(size))
        abort(); /* with this much room, only a lack of memory fails */
    arrsetlen(columns->packed, size);
    return buffer_bytes(columns->packed);
}

struct bytes columns_pack(struct columns *columns, const struct contents *contents)
{
    SCOPED(release_arrays) Wire__Columns message = WIRE__COLUMNS__INIT;
    transpose(contents, &message);
    return compress(columns, &message);
}

static void move_out(uint8_t **figures, unsigned field, const uint64_t *values, size_t *length)
{
    if (*length)
        figures_pack(figures, field, values, *length);
    *length = 0;
}

struct bytes columns_pack_layer(struct columns *columns, const struct contents *contents)
{
    SCOPED(release_arrays) Wire__Columns message = WIRE__COLUMNS__INIT;
    message.marks_completed = true;
    transpose(contents, &message);
    SCOPED(scoped_array) uint8_t *figures = NULL;
    for (enum column column = COUNT; column <= SPREAD; column++)
        move_out(&figures, FIELD_FIRST_COLUMN + column, *values_of(&message, column),
                 length_of(&message, column));
    move_out(&figures, FIELD_BUCKETS, message.buckets, &message.n_buckets);
    move_out(&figures, FIELD_PEAK_VALUE, message.peak_value, &message.n_peak_value);
    move_out(&figures, FIELD_PEAK_OFFSET, message.peak_offset_ms, &message.n_peak_offset_ms);
    if (message.n_load_mean > FEW_LOADS) {
        move_out(&figures, FIELD_LOAD_HOUR, message.load_hour, &message.n_load_hour);
        move_out(&figures, FIELD_LOAD_MEAN, message.load_mean, &message.n_load_mean);
        move_out(&figures, FIELD_LOAD_KNOWN, message.load_known_ns, &message.n_load_known_ns);
    }
    compress(columns, &message);
    if (figures)
        buffer_append(&columns->packed, figures, arrlenu(figures));
    return buffer_bytes(columns->packed);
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
