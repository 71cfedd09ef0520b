#include "common/model/builder.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/catalog.h"
#include "common/base/text.h"
#include "common/model/message.h"

/* One interval's keys must fit into a frame, and beside the other names of a stream. */
enum { KEYS_BYTES = 4 << 20 };

/* What a finished interval points to. */
struct names {
    Wire__Guest **guests;
    struct catalog keys;
    const char **key_texts;
    size_t key_bytes;
    Wire__Gap **gaps;
};

struct builder {
    struct names names;
    struct catalog guest_numbers;
    struct catalog row_numbers;
    struct catalog vcpu_numbers;
    struct contents contents;
    uint32_t dropped_probes;

    struct names finished;
    struct columns *columns;
};

static void names_clear(struct names *names)
{
    array_each(guest, names->guests)
        message_free(*guest);
    arrfree(names->guests);
    catalog_clear(&names->keys);
    arrfree(names->key_texts);
    array_each(gap, names->gaps)
        free(*gap);
    arrfree(names->gaps);
}

static void forget_contents(struct builder *builder)
{
    catalog_clear(&builder->guest_numbers);
    catalog_clear(&builder->row_numbers);
    catalog_clear(&builder->vcpu_numbers);
    contents_clear(&builder->contents);
    builder->dropped_probes = 0;
}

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
    forget_contents(builder);
    names_clear(&builder->names);
    names_clear(&builder->finished);
    columns_free(builder->columns);
    free(builder);
}

uint32_t builder_guest(struct builder *builder, const Wire__Guest *guest)
{
    uint64_t identity[] = {guest->pid, guest->start_ns};
    uint32_t number = catalog_add(&builder->guest_numbers, identity, sizeof identity);
    if (number == arrlenu(builder->names.guests))
        arrput(builder->names.guests, message_copy(guest));
    return number;
}

void builder_restate_guest(struct builder *builder, const Wire__Guest *guest)
{
    uint64_t identity[] = {guest->pid, guest->start_ns};
    uint32_t number = catalog_find(&builder->guest_numbers, identity, sizeof identity);
    if (number == CATALOG_MISSING)
        return;
    message_free(builder->names.guests[number]);
    builder->names.guests[number] = message_copy(guest);
}

uint32_t builder_key(struct builder *builder, const char *text)
{
    struct names *names = &builder->names;
    uint32_t number = catalog_find(&names->keys, text, strlen(text));
    if (number != CATALOG_MISSING)
        return number;

    bool full =
        catalog_size(&names->keys) >= LIMIT_INTERVAL_KEYS - 1 || names->key_bytes > KEYS_BYTES;
    SCOPED(scoped_free) char *valid = text_utf8(full ? KEY_OTHER : text, LIMIT_KEY_BYTES);
    number = catalog_add_text(&names->keys, valid);
    if (number == arrlenu(names->key_texts)) {
        arrput(names->key_texts, catalog_key(&names->keys, number));
        names->key_bytes += strlen(valid);
    }
    return number;
}

struct measure *builder_row(struct builder *builder, struct row_key key)
{
    uint32_t number = catalog_add(&builder->row_numbers, &key, sizeof key);
    if (number == arrlenu(builder->contents.rows))
        arrput(builder->contents.rows, (struct row){.key = key});
    return &builder->contents.rows[number].measure;
}

void builder_vcpu(struct builder *builder, uint32_t guest, uint32_t vcpu)
{
    struct presence presence = {.guest = guest, .vcpu = vcpu};
    uint32_t number = catalog_add(&builder->vcpu_numbers, &presence, sizeof presence);
    if (number == arrlenu(builder->contents.vcpus))
        arrput(builder->contents.vcpus, presence);
}

void builder_gauge(struct builder *builder, struct gauge gauge)
{
    arrput(builder->contents.gauges, gauge);
}

void builder_gap(struct builder *builder, Wire__Gap__Kind kind, uint64_t count)
{
    if (!count)
        return;
    array_each(known, builder->names.gaps)
        if ((*known)->kind == kind) {
            (*known)->count = saturating_add((*known)->count, count);
            return;
        }
    Wire__Gap *gap = NEW(Wire__Gap);
    wire__gap__init(gap);
    gap->kind = kind;
    gap->count = count;
    arrput(builder->names.gaps, gap);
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

static void arrange_rows(struct builder *builder)
{
    struct row *rows = builder->contents.rows;
    if (!rows)
        return;
    rows_sort(rows);
    size_t kept = 0;
    size_t bytes = 0;
    array_each(row, rows) {
        bool is_dropped = row->key.event < EVENT_COUNT &&
                          event_kinds[row->key.event].counted_by & builder->dropped_probes;
        if (!is_dropped && row_says_something(row) && fits(row, kept, &bytes)) {
            rows[kept++] = *row;
            continue;
        }
        /* A row that holds only time is a loss too. */
        if (!is_dropped && !measure_is_empty(&row->measure))
            builder_gap(builder, WIRE__GAP__KIND__TABLE_FULL, MAX(row->measure.count, 1));
        measure_clear(&row->measure);
    }
    arrsetlen(builder->contents.rows, kept);
}

void builder_finish(struct builder *builder, struct interval *interval)
{
    arrange_rows(builder);
    interval->columns = columns_pack(builder->columns, &builder->contents);
    forget_contents(builder);
    names_clear(&builder->finished);
    builder->finished = builder->names;
    builder->names = (struct names){0};

    const struct names *names = &builder->finished;
    interval->guests = (const Wire__Guest *const *)names->guests;
    interval->guest_count = arrlenu(names->guests);
    interval->keys = names->key_texts;
    interval->key_count = arrlenu(names->key_texts);
    interval->gaps = names->gaps;
    interval->gap_count = arrlenu(names->gaps);
}

void builder_share_histograms(struct builder *builder)
{
    struct contents *contents = &builder->contents;
    SCOPED(scoped_free)
    uint32_t *vcpu_counts = memory_zeroed(arrlenu(builder->names.guests), sizeof(uint32_t));
    array_each(vcpu, contents->vcpus)
        vcpu_counts[vcpu->guest]++;
    for (size_t index = arrlenu(contents->rows); index--;) {
        struct row_key key = contents->rows[index].key;
        struct histogram own = contents->rows[index].measure.histogram;
        if (!own.length || key.vcpu == NONE || key.guest == NONE || vcpu_counts[key.guest] < 2)
            continue;
        contents->rows[index].measure.histogram = (struct histogram){0};
        key.vcpu = NONE;
        histogram_merge(&builder_row(builder, key)->histogram, &own);
        histogram_clear(&own);
    }
}

static uint32_t renumber(const uint32_t *numbers, uint32_t index)
{
    return index < arrlenu(numbers) ? numbers[index] : NONE;
}

void builder_add_interval(struct builder *builder, const struct interval *interval,
                          const struct contents *contents)
{
    SCOPED(scoped_array) uint32_t *guests = NULL;
    SCOPED(scoped_array) uint32_t *keys = NULL;
    for (size_t index = 0; index < interval->guest_count; index++)
        arrput(guests, builder_guest(builder, interval->guests[index]));
    for (size_t index = 0; index < interval->key_count; index++)
        arrput(keys, builder_key(builder, interval->keys[index]));
    for (size_t index = 0; index < interval->gap_count; index++)
        builder_gap(builder, interval->gaps[index]->kind, interval->gaps[index]->count);

    array_each(vcpu, contents->vcpus)
        builder_vcpu(builder, renumber(guests, vcpu->guest), vcpu->vcpu);
    array_each(original, contents->gauges) {
        struct gauge gauge = *original;
        gauge.guest = renumber(guests, gauge.guest);
        builder_gauge(builder, gauge);
    }
    array_each(row, contents->rows) {
        struct row_key key = row->key;
        key.guest = renumber(guests, key.guest);
        key.peer = renumber(guests, key.peer);
        key.key = renumber(keys, key.key);
        measure_merge(builder_row(builder, key), &row->measure);
    }
}
