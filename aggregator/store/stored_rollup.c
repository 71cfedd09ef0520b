#include "aggregator/store/stored_rollup.h"

#include <endian.h>
#include <libdeflate.h>
#include <string.h>

#include "common/model/message.h"
#include "common/model/rare_keys.h"
#include "common/model/soundness.h"

enum { CHECKSUM_BYTES = 4, UNPACKING_BUDGET = 256 << 20 };

uint8_t *message_seal(const void *message)
{
    uint8_t *sealed = NULL;
    buffer_append(&sealed, &(uint32_t){0}, CHECKSUM_BYTES);
    message_pack(message, &sealed);
    uint32_t checksum =
        htobe32(libdeflate_crc32(0, sealed + CHECKSUM_BYTES, arrlenu(sealed) - CHECKSUM_BYTES));
    memcpy(sealed, &checksum, CHECKSUM_BYTES);
    return sealed;
}

void *message_unseal(const ProtobufCMessageDescriptor *type, struct bytes sealed,
                     struct error *error)
{
    if (sealed.size >= CHECKSUM_BYTES) {
        struct bytes body = {sealed.data + CHECKSUM_BYTES, sealed.size - CHECKSUM_BYTES};
        uint32_t checksum = htobe32(libdeflate_crc32(0, body.data, body.size));
        if (memcmp(sealed.data, &checksum, CHECKSUM_BYTES) == 0)
            return message_unpack(type, body, UNPACKING_BUDGET, error);
    }
    error_set(error, "its checksum does not match");
    return NULL;
}

/* The layers' contents, which borrow the rollup's histograms, and the keys that are still used. */
struct packing {
    const struct interval *interval;
    struct contents layers[STORED_ROLLUP_LAYERS];
    uint32_t other_key; /* may be one past the interval's keys */
    struct intern_table used_keys;
};

static void packing_clear(struct packing *packing)
{
    for (size_t layer = 0; layer < STORED_ROLLUP_LAYERS; layer++) {
        array_reset(packing->layers[layer].rows);
        contents_clear(&packing->layers[layer]);
    }
    intern_table_clear(&packing->used_keys);
}

static void put_row(struct contents *layer, struct row row)
{
    /* It means nothing without completed spans, and so packs as a zero. */
    if (row.key.event == EVENT_STATE && !row.measure.completed)
        row.measure.completed_ns = row.measure.time_ns;
    arrput(layer->rows, row);
}

static void deal_out(struct packing *packing, const struct contents *contents,
                     enum depth layer_of_loads)
{
    struct contents *layers = packing->layers;
    array_each(row, contents->host_rows)
        put_row(&layers[DEPTH_SUMMARY], *row);
    array_each(row, contents->rows)
        put_row(&layers[event_kind(row->key.event)->is_summarized ? DEPTH_GUESTS : DEPTH_DETAIL],
                *row);
    array_each(vcpu, contents->vcpus)
        arrput(layers[DEPTH_SUMMARY].vcpus, *vcpu);
    array_each(gauge, contents->gauges)
        arrput(layers[gauge->guest == NONE ? DEPTH_SUMMARY : DEPTH_GUESTS].gauges, *gauge);
    array_each(peak, contents->peaks)
        arrput(layers[peak->guest == NONE ? DEPTH_SUMMARY : DEPTH_GUESTS].peaks, *peak);
    array_each(load, contents->loads)
        arrput(layers[layer_of_loads].loads, *load);

    const struct interval *interval = packing->interval;
    while (packing->other_key < interval->key_count &&
           strcmp(interval->keys[packing->other_key], KEY_OTHER) != 0)
        packing->other_key++;
    rare_keys_fold(interval, false, packing->other_key, &layers[DEPTH_DETAIL].rows);
}

static uint8_t *pack_layer(struct packing *packing, enum depth depth, Wire__Interval *head,
                           struct columns *columns)
{
    struct contents *contents = &packing->layers[depth];
    SCOPED(scoped_array) char **new_keys = NULL;
    array_each(row, contents->rows) {
        if (row->key.key == NONE)
            continue;
        const char *text =
            row->key.key == packing->other_key ? KEY_OTHER : packing->interval->keys[row->key.key];
        uint32_t fresh = intern_table_size(&packing->used_keys);
        row->key.key = intern_table_add_text(&packing->used_keys, text);
        if (row->key.key == fresh)
            arrput(new_keys, (char *)text);
    }
    rows_sort(contents->rows);
    Wire__Layer layer = WIRE__LAYER__INIT;
    layer.keys = new_keys;
    layer.n_keys = arrlenu(new_keys);
    layer.columns = message_bytes(columns_pack_layer(columns, contents));
    layer.interval = head;
    return message_seal(&layer);
}

static void pack_unchecked(struct stored_rollup *stored, struct unpacked whole,
                           struct columns *columns)
{
    const struct interval *interval = whole.interval;
    Wire__Cast cast = WIRE__CAST__INIT;
    cast.host = (Wire__Host *)interval->host;
    cast.guests = (Wire__Guest **)interval->guests;
    cast.n_guests = interval->guest_count;
    stored->cast = message_seal(&cast);

    Wire__Interval head;
    Wire__Rollup rollup;
    interval_to_message(interval, &head, &rollup);
    SCOPED(packing_clear) struct packing packing = {.interval = interval};
    deal_out(&packing, whole.contents, stored->layer_of_loads);
    for (enum depth depth = DEPTH_SUMMARY; depth <= DEPTH_DETAIL; depth++)
        stored->layers[depth] =
            pack_layer(&packing, depth, depth == DEPTH_SUMMARY ? &head : NULL, columns);
}

/* A stored rollup that did not unpack would fail every query that met it. */
static bool is_readable(const struct stored_rollup *stored, struct columns *columns)
{
    struct error error;
    SCOPED(scoped_message)
    Wire__Cast *cast = cast_unpack(buffer_bytes(stored->cast), &error);
    SCOPED(stored_rollup_reader_clear) struct stored_rollup_reader reader = {0};
    return cast && stored_rollup_read_whole(&reader, cast, stored, &error) &&
           columns_unpack(columns, &reader.interval, &error);
}

void stored_rollup_pack(struct stored_rollup *stored, struct rollup *rollup,
                        struct columns *columns)
{
    struct unpacked whole = rollup_view(rollup);
    stored->tier = rollup->tier;
    stored->extent = block_extent_of(whole.interval);
    pack_unchecked(stored, whole, columns);
    if (is_readable(stored, columns))
        return;

    Wire__Gap gap = WIRE__GAP__INIT;
    gap.kind = WIRE__GAP__KIND__REJECTED;
    gap.count = block_interval_count(&stored->extent);
    struct interval stand_in = interval_as_gap(whole.interval, &(Wire__Gap *){&gap});
    stored_rollup_clear(stored);
    stored->extent.measured = false;
    pack_unchecked(stored, (struct unpacked){&stand_in, &(struct contents){0}}, columns);
}

void stored_rollup_clear(struct stored_rollup *stored)
{
    arrfree(stored->cast);
    for (size_t layer = 0; layer < STORED_ROLLUP_LAYERS; layer++)
        arrfree(stored->layers[layer]);
}

Wire__Cast *cast_unpack(struct bytes sealed, struct error *error)
{
    Wire__Cast *cast = message_unseal(&wire__cast__descriptor, sealed, error);
    bool sound = cast && (!cast->host || soundness_check_host(cast->host, error));
    for (size_t index = 0; sound && index < cast->n_guests; index++)
        sound = soundness_check_guest(cast->guests[index], error);
    if (sound)
        return cast;
    message_free(cast);
    return NULL;
}

bool stored_rollup_read_layer(struct stored_rollup_reader *reader, enum depth depth,
                              struct bytes sealed, struct error *error)
{
    const Wire__Layer *layer = reader->layers[depth] =
        message_unseal(&wire__layer__descriptor, sealed, error);
    if (!layer)
        return false;
    struct interval *interval = &reader->interval;
    for (size_t index = 0; index < layer->n_keys; index++) {
        if (!soundness_check_key(layer->keys[index], error))
            return false;
        arrput(reader->keys, layer->keys[index]);
    }
    interval->keys = reader->keys;
    interval->key_count = arrlenu(reader->keys);
    struct bytes *places[] = {&interval->rolled.summary, &interval->columns,
                              &interval->rolled.detail};
    *places[depth] = (struct bytes){layer->columns.data, layer->columns.len};
    return true;
}

bool stored_rollup_read_summary(struct stored_rollup_reader *reader, const Wire__Cast *cast,
                                struct bytes sealed, struct error *error)
{
    stored_rollup_reader_clear(reader);
    if (!stored_rollup_read_layer(reader, DEPTH_SUMMARY, sealed, error))
        return false;
    const Wire__Interval *head = reader->layers[DEPTH_SUMMARY]->interval;
    if (!head || !head->rollup || !cast->host)
        return FAIL(error, "it describes no interval");
    if (!soundness_check_interval(head, error))
        return false;
    struct interval interval = interval_of_message(head);
    interval.host = cast->host;
    interval.guests = (const Wire__Guest *const *)cast->guests;
    interval.guest_count = cast->n_guests;
    interval.keys = reader->interval.keys;
    interval.key_count = reader->interval.key_count;
    interval.rolled.summary = reader->interval.rolled.summary;
    reader->interval = interval;
    return true;
}

bool stored_rollup_read_whole(struct stored_rollup_reader *reader, const Wire__Cast *cast,
                              const struct stored_rollup *stored, struct error *error)
{
    bool read = stored_rollup_read_summary(reader, cast, buffer_bytes(stored->layers[0]), error);
    for (enum depth depth = DEPTH_GUESTS; read && depth <= DEPTH_DETAIL; depth++)
        read = stored_rollup_read_layer(reader, depth, buffer_bytes(stored->layers[depth]), error);
    return read;
}

void stored_rollup_reader_clear(struct stored_rollup_reader *reader)
{
    for (size_t layer = 0; layer < STORED_ROLLUP_LAYERS; layer++)
        message_free(reader->layers[layer]);
    arrfree(reader->keys);
    *reader = (struct stored_rollup_reader){0};
}
