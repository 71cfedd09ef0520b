/* Turns intervals into rows. Each holds its interval three ways: `packed` is all of it, `measures`
 * has its rows by guest for ClickHouse to add up, and `outline` is the rest. */
#include <openssl/sha.h>
#include <sys/param.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/model/message.h"

enum {
    FULL_BYTES = 16 << 20,
    /* Every measure repeats its key and its guest's name. */
    LIMIT_TEXTS_BYTES = 16 << 20,
    INSERT_TIMEOUT_MS = 25000, /* see SETTLING_SECONDS */
};

/* Its key's vCPU and CPU are no longer needed, and stand for something else. */
#define IS_BARE(key) ((key).vcpu)
#define IS_OF_HOST(key) ((key).cpu)

struct measures {
    struct intern_table keys;
    struct row *rows;
    size_t texts_bytes;
};

static void measures_clear(struct measures *measures)
{
    intern_table_clear(&measures->keys);
    array_each(row, measures->rows)
        measure_clear(&row->measure);
    arrfree(measures->rows);
    measures->texts_bytes = 0;
}

static const char *guest_name(const struct interval *interval, uint32_t guest)
{
    return guest == NONE ? "" : interval->guests[guest]->name;
}

static const char *key_text(const struct interval *interval, const struct row_key *key)
{
    return key->key == NONE ? guest_name(interval, key->peer) : interval->keys[key->key];
}

/* A row that has only a histogram, and no guest or no key, has no place in some tables. An event
 * or a class that only a later program knows keeps its number, for that program to add up. */
static void add_measures(struct measures *measures, const struct interval *interval,
                         const struct row *rows, bool are_of_host)
{
    array_each(row, rows) {
        struct row_key key = row->key;
        if (key.event >= EVENT_TALLY)
            continue;
        key.row_class = key.row_class <= INT8_MAX ? key.row_class : CLASS_OTHER;
        IS_OF_HOST(key) = are_of_host;
        IS_BARE(key) = (key.guest == NONE || key.key == NONE) && !row->measure.count &&
                       !row->measure.time_ns && !row->measure.completed;
        uint32_t number = intern_table_add(&measures->keys, &key, sizeof key);
        if (number == arrlenu(measures->rows)) {
            arrput(measures->rows, (struct row){.key = key});
            measures->texts_bytes +=
                strlen(key_text(interval, &key)) + strlen(guest_name(interval, key.guest));
        }
        measure_merge(&measures->rows[number].measure, &row->measure);
    }
}

static void put_histogram(uint8_t **output, const struct histogram *histogram, bool as_counts)
{
    size_t used = 0;
    for (uint32_t at = 0; at < histogram->length; at++)
        used += histogram->counts[at] != 0;
    put_length(output, used);
    for (uint32_t at = 0; at < histogram->length; at++)
        if (histogram->counts[at] && as_counts)
            put_number(output, histogram->counts[at], 8);
        else if (histogram->counts[at])
            put_number(output, histogram->first + at, 1);
}

static void put_measures(uint8_t **output, const struct interval *interval, const struct row *rows)
{
#define PUT_COLUMN(put, ...)                                                                       \
    put_length(output, arrlenu(rows));                                                             \
    array_each(row, rows)                                                                          \
    put(output, __VA_ARGS__)

    SCOPED(scoped_free)
    uint64_t *incarnations = memory_zeroed(interval->guest_count + 1, sizeof *incarnations);
    for (size_t index = 0; index < interval->guest_count; index++)
        incarnations[index + 1] =
            guest_incarnation(interval->host->name, interval->host, interval->guests[index]);
    PUT_COLUMN(put_number, row->key.event, 1);
    PUT_COLUMN(put_number, row->key.row_class, 1);
    PUT_COLUMN(put_number, IS_OF_HOST(row->key) == true, 1);
    PUT_COLUMN(put_number, row->key.key != NONE, 1);
    PUT_COLUMN(put_number, row->key.guest + 1, 2);
    PUT_COLUMN(put_number, row->key.peer + 1, 2);
    PUT_COLUMN(put_number, incarnations[row->key.guest + 1], 8);
    PUT_COLUMN(put_number, row->measure.count, 8);
    PUT_COLUMN(put_number, row->measure.time_ns, 8);
    PUT_COLUMN(put_number, row->measure.cpu_ns, 8);
    PUT_COLUMN(put_number, row->measure.completed, 8);
    PUT_COLUMN(put_number, row->measure.completed_ns, 8);
    PUT_COLUMN(put_number, row->measure.min_ns, 8);
    PUT_COLUMN(put_number, row->measure.max_ns, 8);
    PUT_COLUMN(put_text, guest_name(interval, row->key.guest));
    PUT_COLUMN(put_text, key_text(interval, &row->key));
    PUT_COLUMN(put_histogram, &row->measure.histogram, false);
    PUT_COLUMN(put_histogram, &row->measure.histogram, true);
}

/* Where a guest has rows and no known vCPU, it matters which interval has those rows. */
static bool knows_all_vcpus(const struct interval *interval, const struct contents *contents)
{
    SCOPED(scoped_free) bool *known = memory_zeroed(interval->guest_count + 1, sizeof *known);
    array_each(vcpu, contents->vcpus)
        known[vcpu->guest] |= vcpu->vcpu != NONE;
    array_each(row, contents->rows)
        if (row->key.guest != NONE && !known[row->key.guest])
            return false;
    return true;
}

uint64_t facts_hash_of(const struct interval *interval)
{
    SCOPED(scoped_array) uint8_t *all = NULL;
    for (size_t index = 0; index <= interval->guest_count; index++) {
        put_number(&all, arrlenu(all), 4);
        message_pack(index ? (const void *)interval->guests[index - 1] : interval->host, &all);
    }
    put_number(&all, interval->probes, 4);
    put_number(&all, interval->events_missing, 4);
    put_number(&all, interval->rolled.tier, 1);
    uint64_t digest[SHA256_DIGEST_LENGTH / 8];
    SHA256(all, arrlenu(all), (uint8_t *)digest);
    return le64toh(digest[0]) | 1;
}

static void put_header(uint8_t **output, struct columns *columns, struct interval header,
                       struct contents contents)
{
    contents.rows = contents.host_rows = NULL;
    header.key_count = 0;
    header.pulses = NULL;
    header.rolled.summary = header.rolled.detail = (struct bytes){0};
    header.columns = header.rolled.tier ? columns_pack_layer(columns, &contents)
                                        : columns_pack(columns, &contents);
    SCOPED(stream_writer_clear) struct stream_writer stream = {0};
    stream_write_interval(&stream, &header);
    put_bytes(output, buffer_bytes(stream.output));
}

uint32_t period_of(enum tier tier, int64_t time_ns)
{
    uint32_t seconds = MIN(MAX(time_ns, 0) / NS_PER_SECOND, UINT32_MAX);
    return seconds - seconds % tier_layouts[tier].period_seconds;
}

uint32_t partition_of(enum tier tier, uint32_t seconds)
{
    return seconds - seconds % tier_layouts[tier].partition_seconds;
}

/* Of two rollups or gaps that start alike the longer stays, and of two measured seconds the
 * earlier, which may be rolled up already. This machine's clock orders those of one second. */
static uint64_t version_of(const struct listed *row, uint32_t written)
{
    if (row->tier || !row->is_firm)
        return 2 * row->extent.last + row->is_withdrawn;
    return ~((uint64_t)written << 32 | (uint32_t)(clock_wall_ns() / 1000));
}

static void put_head(struct writer *writer, const char *host, const struct listed *row)
{
    uint8_t **output = &writer->intervals;
    if (!arrlen(*output))
        writer->written = view_now(writer->view);
    uint32_t period = period_of(row->tier, listed_middle_ns(row));
    uint32_t shelved = row->tier ? period : writer->written;
    uint64_t id;
    arc4random_buf(&id, sizeof id);
    put_number(output, row->tier, 1);
    put_number(output, period, 4);
    put_text(output, host);
    put_number(output, row->extent.run, 8);
    put_number(output, row->extent.first, 8);
    put_number(output, row->extent.last, 8);
    put_number(output, row->extent.start_ns, 8);
    put_number(output, row->extent.end_ns, 8);
    put_number(output, row->extent.measured, 1);
    put_number(output, row->imported, 1);
    put_number(output, row->is_rollup, 1);
    put_number(output, row->is_withdrawn, 1);
    put_number(output, row->is_firm, 1);
    put_number(output, writer->written, 4);
    put_number(output, row->bytes, 4);
    put_number(output, id, 8);
    put_number(output, row->facts_hash, 8);
    put_number(output, version_of(row, writer->written), 8);
    put_number(output, partition_of(row->tier, shelved), 4);
}

static void put_conditions(uint8_t **output, const struct interval *interval)
{
    const Wire__Host *host = interval->host;
    put_number(output, interval->probes ? interval_covered_ns(interval) : 0, 8);
    put_number(output, interval->probes, 4);
    put_number(output, host->origin == WIRE__ORIGIN__GENERATED, 1);
    for (int of_values = 0; of_values < 2; of_values++) {
        put_length(output, host->n_labels);
        for (size_t index = 0; index < host->n_labels; index++)
            put_text(output, of_values ? host->labels[index]->value : host->labels[index]->name);
    }
}

bool writer_add(struct writer *writer, const struct interval *interval, struct filing filing,
                struct error *error)
{
    struct store_view *view = writer->view;
    filing.is_firm |= interval->probes != 0;
    Wire__Gap gap = WIRE__GAP__INIT;
    gap.kind = WIRE__GAP__KIND__DAMAGED;
    gap.count = interval->rolled.further + 1;
    const struct interval stand_in = interval_as_gap(interval, (Wire__Gap *[]){&gap});
    const struct contents nothing = {0};
    const struct contents *contents = columns_unpack(view->columns, interval, error);
    if (!contents) {
        interval = &stand_in;
        contents = &nothing;
    }
    SCOPED(measures_clear) struct measures measures = {0};
    add_measures(&measures, interval, contents->rows, false);
    add_measures(&measures, interval, contents->host_rows, true);
    bool is_too_large = measures.texts_bytes > LIMIT_TEXTS_BYTES;
    if (is_too_large)
        measures_clear(&measures);
    arrput(measures.rows,
           ((struct row){row_key_of((enum event)EVENT_TALLY, NONE, NONE, NONE), {.count = 1}}));

    SCOPED(block_clear) struct block block = {0};
    block_add(&block, interval);
    struct bytes packed = block_pack(&view->codec, &block);
    bool can_be_summed = !is_too_large && knows_all_vcpus(interval, contents);
    put_head(writer, block.host,
             &(struct listed){.tier = filing.tier,
                              .extent = block.extent,
                              .imported = filing.imported,
                              .is_firm = filing.is_firm,
                              .is_rollup = interval->rolled.tier,
                              .bytes = packed.size,
                              .facts_hash = can_be_summed ? facts_hash_of(interval) : 0});
    put_conditions(&writer->intervals, interval);
    put_header(&writer->intervals, view->columns, *interval, *contents);
    put_bytes(&writer->intervals, packed);
    put_measures(&writer->intervals, interval, measures.rows);
    return arrlenu(writer->intervals) + arrlenu(writer->guests) < FULL_BYTES ||
           writer_flush(writer, error);
}

void writer_withdraw(struct writer *writer, const char *host, const struct listed *row)
{
    Wire__Host facts = WIRE__HOST__INIT;
    facts.name = (char *)host;
    const struct interval nothing = {.host = &facts};
    put_head(writer, host,
             &(struct listed){
                 .tier = row->tier, .extent = row->extent, .is_withdrawn = true, .is_firm = true});
    put_conditions(&writer->intervals, &nothing);
    put_text(&writer->intervals, "");
    put_text(&writer->intervals, "");
    put_measures(&writer->intervals, &nothing, NULL);
}

/* Each host and guest has a row for its first moment and one for its last. */
static void put_moment(uint8_t **output, uint8_t is_last, int64_t first_ns, int64_t last_ns)
{
    put_number(output, is_last, 1);
    put_number(output, is_last ? last_ns : first_ns, 8);
    put_number(output, is_last ? last_ns : ~first_ns, 8);
}

void writer_note_host(struct writer *writer, const struct stored_host *host)
{
    SCOPED(scoped_array) uint8_t *facts = NULL;
    for (int is_last = 0; is_last < 2; is_last++) {
        if (is_last)
            message_pack(host->facts, &facts);
        put_number(&writer->hosts, !host->has_agent, 1);
        put_text(&writer->hosts, host->facts->name);
        /* A host's last moment of a later generation replaces those before. */
        put_moment(&writer->hosts, is_last ? trim_last_rank(writer->view) : 0, host->first_ns,
                   host->last_ns);
        put_bytes(&writer->hosts, buffer_bytes(facts));
    }
}

void writer_note_horizon(struct writer *writer, const char *host, enum tier tier, int64_t time_ns)
{
    put_text(&writer->horizons, host);
    put_number(&writer->horizons, tier, 1);
    put_number(&writer->horizons, time_ns, 8);
    put_number(&writer->horizons, time_ns, 8);
}

void writer_note_guest(void *writer, const struct stored_guest *guest)
{
    uint8_t **output = &((struct writer *)writer)->guests;
    for (int is_last = 0; is_last < 2; is_last++) {
        put_text(output, guest->host);
        put_number(output, guest->incarnation, 8);
        put_text(output, guest->name);
        put_text(output, guest->uuid);
        put_moment(output, is_last, guest->first_ns, guest->last_ns);
    }
}

static bool insert(struct writer *writer, const char *sql, uint8_t **rows, struct error *error)
{
    bool done =
        !arrlen(*rows) ||
        client_run(&writer->view->client,
                   &(struct statement){sql, *rows, .timeout_ms = INSERT_TIMEOUT_MS}, NULL, error);
    array_reset(*rows);
    return done;
}

/* Names come first, so that no interval is stored that a query would not look for. */
bool writer_flush(struct writer *writer, struct error *error)
{
    bool has_intervals = arrlen(writer->intervals);
    return insert(writer, "INSERT INTO horizons FORMAT RowBinary", &writer->horizons, error) &&
           insert(writer, "INSERT INTO guests FORMAT RowBinary", &writer->guests, error) &&
           insert(writer, "INSERT INTO hosts FORMAT RowBinary", &writer->hosts, error) &&
           insert(writer, "INSERT INTO intervals FORMAT RowBinary", &writer->intervals, error) &&
           (!has_intervals ||
            view_now(writer->view) - writer->written <= INSERT_TIMEOUT_MS / 1000 ||
            FAIL(error, "ClickHouse took more than %d seconds to store a few intervals",
                 INSERT_TIMEOUT_MS / 1000));
}

void writer_clear(struct writer *writer)
{
    arrfree(writer->intervals);
    arrfree(writer->hosts);
    arrfree(writer->guests);
    arrfree(writer->horizons);
}
