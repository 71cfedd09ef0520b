/* Lays contents out column by column, and packs those. columns_unpack.c is the way back. */
#include "common/model/columns_layout.h"

#include <string.h>
#include <sys/param.h>

#include "common/model/figures.h"
#include "common/model/message.h"
#include "common/model/varints.h"

enum { COMPRESSION_LEVEL = 1, FEW_LOADS = 256 };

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
