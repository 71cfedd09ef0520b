#include "aggregator/recent/digest.h"

#include <string.h>
#include <sys/param.h>

#include "common/model/pulse.h"

enum { MOST_REASONS = 128 }; /* far above real use */

_Static_assert(GAUGE_COUNT <= 32, "a set of gauges is a uint32_t");

/* An interval's guests may come in any order, and a cast's are sorted. */
struct making {
    struct digest *digest;
    const struct interval *interval;
    const struct contents *contents;
    struct cast *cast;
    struct digest_shape shape;
    uint64_t weight;
    struct {
        uint32_t key;
        uint32_t row_class;
    } reasons[MOST_REASONS];
    size_t last_reason;
    uint32_t *places; /* NONE for a guest whose vCPUs are not known */
};

static bool lists_whole_stays(const struct presence *vcpus)
{
    array_each(vcpu, vcpus)
        if (vcpu->absent_ns || vcpu->late_ns || vcpu->early_ns)
            return false;
    return true;
}

/* Returns MOST_REASONS if there are too many. Rows of one reason are mostly side by side. */
static inline size_t find_reason(struct making *making, const struct row_key *key)
{
    size_t *count = &making->shape.reasons;
    size_t index = making->last_reason;
    for (size_t step = 0; step < *count; step++, index = index + 1 < *count ? index + 1 : 0)
        if (making->reasons[index].key == key->key &&
            making->reasons[index].row_class == key->row_class)
            return making->last_reason = index;
    if (*count == MOST_REASONS || strlen(making->interval->keys[key->key]) >= DIGEST_KEY_BYTES)
        return MOST_REASONS;
    making->reasons[*count].key = key->key;
    making->reasons[*count].row_class = key->row_class;
    return making->last_reason = (*count)++;
}

static inline bool is_usual(const struct making *making, const struct row_key *key)
{
    return key->guest != NONE && making->places[key->guest] != NONE && key->key != NONE &&
           key->peer == NONE && key->row_class != CLASS_LATENCY;
}

static bool is_pulse_histogram(const struct making *making, const struct row *row)
{
    const struct measure *measure = &row->measure;
    return making->interval->pulse_number && !measure->count && !measure->time_ns &&
           !measure->completed && (row->key.guest == NONE) == pulse_histogram_is_by_key(row);
}

static bool is_usual_exit(struct making *making, const struct row *row)
{
    if (is_pulse_histogram(making, row))
        return !pulse_histogram_is_by_key(row) || find_reason(making, &row->key) < MOST_REASONS;
    return is_usual(making, &row->key) && find_reason(making, &row->key) < MOST_REASONS &&
           !(making->interval->pulse_number && row->measure.histogram.length);
}

static bool size_up_exits(struct making *making, const struct row *row, const struct row *end)
{
    struct digest_shape *shape = &making->shape;
    for (; row < end; row++) {
        if (!is_usual_exit(making, row))
            return false;
        const struct histogram *histogram = &row->measure.histogram;
        making->weight = saturating_add(making->weight, row->measure.count);
        if (!histogram->length)
            continue;
        making->weight = saturating_add(making->weight, histogram_total(histogram));
        digest_shape_cover(shape, histogram->first, histogram->first + histogram->length);
    }
    return making->weight <= UINT32_MAX;
}

static void take_histogram(struct digest *digest, size_t line, const struct histogram *histogram)
{
    uint32_t *buckets = digest_buckets(digest, line);
    for (uint32_t index = 0; index < histogram->length; index++)
        buckets[histogram->first - digest->shape.first_bucket + index] += histogram->counts[index];
}

static bool take_exits(struct making *making, const struct row *row, const struct row *end)
{
    struct digest *digest = making->digest;
    size_t guests = digest->shape.guests;
    for (; row < end; row++) {
        if (is_pulse_histogram(making, row)) {
            take_histogram(digest,
                           pulse_histogram_is_by_key(row) ? guests + find_reason(making, &row->key)
                                                          : making->cast->places[row->key.guest],
                           &row->measure.histogram);
            continue;
        }
        size_t reason = find_reason(making, &row->key);
        uint32_t place = making->places[row->key.guest];
        struct measure measure = row->measure;
        digest->counts[reason * guests + place] += measure.count;
        digest->beat_counts[guests + reason] += measure.count;
        digest->beat_counts[place] += measure.count;
        digest->reasons[reason].measure.count += measure.count;
        measure.count = 0;
        if (measure_is_empty(&measure))
            continue;
        bool is_halt = row->key.row_class == CLASS_HALT;
        take_histogram(digest, guests + reason, &measure.histogram);
        if (!is_halt)
            take_histogram(digest, place, &measure.histogram);
        measure.histogram = (struct histogram){0};
        measure_merge(&digest->reasons[reason].measure, &measure);
        struct share *share = &digest->shares[place];
        measure_merge(is_halt ? &share->halts : &share->work, &measure);
    }
    return true;
}

static bool take_states(struct making *making, const struct row *row, const struct row *end)
{
    size_t state = 0;
    for (uint32_t key = NONE; row < end; row++) {
        if (!is_usual(making, &row->key) || row->key.row_class || row->measure.count ||
            row->measure.completed)
            return false;
        if (row->key.key != key) {
            key = row->key.key;
            state = state_named(making->interval->keys[key]);
        }
        if (state == STATE_COUNT)
            return false;
        uint64_t *sum_ns = &making->digest->shares[making->places[row->key.guest]].state_ns[state];
        *sum_ns = saturating_add(*sum_ns, row->measure.time_ns);
        sum_ns = &making->digest->state_ns[state];
        *sum_ns = saturating_add(*sum_ns, row->measure.time_ns);
    }
    return true;
}

static void add_reading(const struct digest *digest, struct gauge_reading *reading, uint64_t value)
{
    *reading = (struct gauge_reading){saturating_add(reading->value, value),
                                      digest->head.duration_ns, interval_end_ns(&digest->head)};
}

static bool take_gauge(struct making *making, const struct gauge *gauge)
{
    struct digest *digest = making->digest;
    if (gauge->kind >= GAUGE_COUNT)
        return true;
    if (gauge->absent_ns || (gauge->guest != NONE) != gauge_kinds[gauge->kind].is_of_guest)
        return false;
    add_reading(digest, &digest->gauges[gauge->kind], gauge->value);
    digest->last_available_bytes = digest->gauges[GAUGE_MEMORY_AVAILABLE_BYTES].value;
    if (gauge->guest == NONE)
        return true;
    size_t place = making->cast->places[gauge->guest];
    add_reading(digest, &digest_readings(digest, gauge->kind)[place], gauge->value);
    if (gauge->kind == GAUGE_RESIDENT_BYTES) {
        double byte_ns = (double)gauge->value * (double)interval_covered_ns(making->interval);
        digest->resident_byte_ns += byte_ns;
        digest->shares[place].resident_byte_ns += byte_ns;
    }
    return true;
}

static bool take_event(struct making *making, enum event event,
                       bool (*take)(struct making *, const struct row *, const struct row *))
{
    const struct row *rows = making->contents->rows;
    array_each(run, making->contents->runs)
        if (rows[run->first].key.event == event &&
            !take(making, rows + run->first, rows + run->end))
            return false;
    return true;
}

/* Each gets its own span, and no more time than its interval had. */
static void take_gaps(struct digest *digest, const struct interval *interval)
{
    uint64_t left_ns = interval->duration_ns;
    for (size_t index = 0; index < interval->gap_count; index++) {
        const Wire__Gap *given = interval->gaps[index];
        Wire__Gap gap = WIRE__GAP__INIT;
        gap.kind = given->kind;
        gap.count = given->count;
        gap.start_ns = given->end_ns ? given->start_ns : interval->start_ns;
        gap.end_ns = given->end_ns ? given->end_ns : interval_end_ns(interval);
        if (gap.kind == WIRE__GAP__KIND__THROTTLED) {
            gap.count = MIN(gap.count, left_ns);
            left_ns -= gap.count;
        }
        digest->gaps[index] = gap;
    }
}

static bool fill(struct making *making)
{
    const struct interval *interval = making->interval;
    struct digest *digest = making->digest;
    digest->weight = making->weight;
    digest->beats[0] =
        (struct beat){interval->start_ns, interval->duration_ns, interval_covered_ns(interval)};
    take_gaps(digest, interval);
    for (size_t place = 0; place < making->shape.guests; place++)
        digest->shares[place].end_beat = 1;
    for (size_t index = 0; index < making->shape.reasons; index++) {
        const char *key = interval->keys[making->reasons[index].key];
        memcpy(digest->reasons[index].name.key, key, strlen(key));
        digest->reasons[index].name.row_class = making->reasons[index].row_class;
    }
    array_each(gauge, making->contents->gauges)
        if (!take_gauge(making, gauge))
            return false;
    return take_event(making, EVENT_VMEXIT, take_exits) &&
           take_event(making, EVENT_STATE, take_states);
}

struct digest *digest_new(const struct interval *interval, const struct contents *contents,
                          struct cast *last)
{
    static const struct contents nothing;
    contents = contents ?: &nothing;
    if (interval->rolled.tier || interval->rolled.further || !lists_whole_stays(contents->vcpus))
        return NULL;
    struct cast *cast = cast_new(interval, contents->vcpus, last);
    size_t places_bytes = interval->guest_count * sizeof *cast->places;
    SCOPED(scoped_free)
    uint32_t *places = memset(memory_resize(NULL, places_bytes), 0xff, places_bytes);
    array_each(vcpu, contents->vcpus)
        if (vcpu->vcpu != NONE)
            places[vcpu->guest] = cast->places[vcpu->guest];
    struct making making = {
        .interval = interval,
        .contents = contents,
        .cast = cast,
        .shape = {interval->guest_count, .beats = 1, .gaps = interval->gap_count},
        .places = places};
    if (!take_event(&making, EVENT_VMEXIT, size_up_exits)) {
        cast_release(making.cast);
        return NULL;
    }
    array_each(gauge, contents->gauges)
        if (gauge->guest != NONE && gauge->kind < GAUGE_COUNT)
            making.shape.guest_gauges |= 1U << gauge->kind;
    struct interval head = {.run = interval->run,
                            .sequence = interval->sequence,
                            .start_ns = interval->start_ns,
                            .duration_ns = interval->duration_ns,
                            .probes = interval->probes,
                            .events_missing = interval->events_missing,
                            .rolled = {TIER_MINUTE, .longest_ns = interval->duration_ns}};
    making.digest = digest_allocate(&head, making.shape);
    making.digest->cast = making.cast;
    if (fill(&making))
        return making.digest;
    digest_release(making.digest);
    return NULL;
}

struct digest *digest_allocate(const struct interval *head, struct digest_shape shape)
{
    size_t lines = shape.guests + shape.reasons;
    size_t counts = shape.reasons * shape.guests +
                    lines * (shape.beats + shape.end_bucket - shape.first_bucket);
    size_t readings = shape.guests * __builtin_popcount(shape.guest_gauges);
    size_t bytes = sizeof(struct digest) + readings * sizeof(struct gauge_reading) +
                   shape.beats * sizeof(struct beat) + shape.gaps * sizeof(Wire__Gap) +
                   shape.reasons * sizeof(struct reason) + shape.guests * sizeof(struct share) +
                   counts * sizeof(uint32_t);
    struct digest *digest = memory_zeroed(1, bytes);
    *digest = (struct digest){1, .head = *head, .shape = shape, .bytes = bytes};
    digest->beats = (struct beat *)(digest + 1);
    digest->gaps = (Wire__Gap *)(digest->beats + shape.beats);
    digest->reasons = (struct reason *)(digest->gaps + shape.gaps);
    digest->shares = (struct share *)(digest->reasons + shape.reasons);
    digest->readings = (struct gauge_reading *)(digest->shares + shape.guests);
    digest->counts = (uint32_t *)(digest->readings + readings);
    digest->beat_counts = digest->counts + shape.reasons * shape.guests;
    digest->buckets = digest->beat_counts + lines * shape.beats;
    return digest;
}

void digest_release(struct digest *digest)
{
    if (!digest || --digest->uses)
        return;
    cast_release(digest->cast);
    free(digest);
}

void digests_release(struct digest ***digests)
{
    array_each(digest, *digests)
        digest_release(*digest);
    arrfree(*digests);
}
