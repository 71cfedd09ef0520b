#include "common/model/rollup_rows.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/model/message.h"

struct gauge_total {
    unsigned __int128 sum; /* of a level, weighted by time */
    uint64_t known_ns;
};

/* Of a vCPU, counted from the rollup's start. */
struct stay {
    uint64_t first_ns;
    uint64_t end_ns;
    uint64_t present_ns;
};

static bool has_same_host(const struct rollup *rollup, const struct interval *interval)
{
    SCOPED(scoped_array) uint8_t *encoding = NULL;
    message_pack(interval->host, &encoding);
    return arrlenu(encoding) == arrlenu(rollup->host_encoding) &&
           (!arrlenu(encoding) || memcmp(encoding, rollup->host_encoding, arrlenu(encoding)) == 0);
}

static bool renames_a_guest(const struct rollup *rollup, const struct interval *interval)
{
    SCOPED(scoped_array) uint8_t *encoding = NULL;
    for (size_t index = 0; index < interval->guest_count; index++) {
        const Wire__Guest *guest = interval->guests[index];
        array_reset(encoding);
        message_pack(guest, &encoding);
        arrput(encoding, 0);
        if (reducer_find_guest(&rollup->sums, guest) != NONE &&
            !intern_table_has(&rollup->guest_encodings, encoding, arrlenu(encoding)))
            return true;
    }
    return false;
}

/* Where nothing was measured, the reason is all there is to keep. */
static bool measures_the_same(const struct interval *left, const struct interval *right)
{
    if (left->probes != right->probes || left->events_missing != right->events_missing)
        return false;
    return left->probes || (left->gap_count == right->gap_count &&
                            (!left->gap_count || left->gaps[0]->kind == right->gaps[0]->kind));
}

static int64_t bucket_of(const struct rollup *rollup, const struct interval *interval)
{
    return interval_middle_ns(interval) / (rollup->length_ns ?: tier_kinds[rollup->tier].length_ns);
}

static bool follows(const struct rollup *rollup, const struct interval *next)
{
    const struct interval *own = &rollup->interval;
    struct interval joined = {.start_ns = own->start_ns,
                              .duration_ns = own->duration_ns + next->duration_ns};
    return next->run == own->run && next->sequence == interval_last_sequence(own) + 1 &&
           intervals_touch(interval_end_ns(own), next->start_ns) &&
           bucket_of(rollup, next) == bucket_of(rollup, own) &&
           bucket_of(rollup, &joined) == bucket_of(rollup, own);
}

bool rollup_continues(const struct rollup *rollup, const struct interval *interval)
{
    const struct interval *own = &rollup->interval;
    return !own->host || (follows(rollup, interval) && measures_the_same(own, interval) &&
                          MAX(rollup->tier, interval->rolled.tier) == own->rolled.tier &&
                          has_same_host(rollup, interval) && !renames_a_guest(rollup, interval));
}

static void extend(struct rollup *rollup, const struct interval *added)
{
    struct interval *own = &rollup->interval;
    if (!own->host) {
        *own = (struct interval){.host = message_copy(added->host),
                                 .run = added->run,
                                 .sequence = added->sequence,
                                 .start_ns = added->start_ns,
                                 .probes = added->probes,
                                 .events_missing = added->events_missing,
                                 .rolled.tier = MAX(rollup->tier, added->rolled.tier)};
        message_pack(added->host, &rollup->host_encoding);
    }
    own->duration_ns += added->duration_ns;
    own->rolled.further = interval_last_sequence(added) - own->sequence;
    own->rolled.longest_ns = MAX(own->rolled.longest_ns, interval_longest_ns(added));
}

static void add_gap(struct rollup *rollup, const struct interval *added, Wire__Gap gap)
{
    if (!gap.end_ns) {
        gap.start_ns = added->start_ns;
        gap.end_ns = interval_end_ns(added);
    }
    if (gap.kind == WIRE__GAP__KIND__THROTTLED)
        gap.count = MIN(gap.count, added->duration_ns);
    if (arrlen(rollup->sums.gaps) >= LIMIT_INTERVAL_GAPS / 2 &&
        gap.kind > WIRE__GAP__KIND__DETAIL_LOST)
        gap.kind = WIRE__GAP__KIND__UNSPECIFIED;
    reducer_gap(&rollup->sums, &gap);
}

static uint32_t number_guest(struct rollup *rollup, const Wire__Guest *guest)
{
    uint32_t fresh = arrlenu(rollup->sums.guests);
    uint32_t number = reducer_guest(&rollup->sums, guest);
    if (number == fresh) {
        SCOPED(scoped_array) uint8_t *encoding = NULL;
        message_pack(guest, &encoding);
        arrput(encoding, 0);
        intern_table_add(&rollup->guest_encodings, encoding, arrlenu(encoding));
    }
    return number;
}

static struct measure *row_of(struct rollup *rollup, uint32_t *last, const struct row_key *key)
{
    return reducer_row(&rollup->sums, key, last);
}

static struct measure *host_row_of(struct rollup *rollup, const struct row_key *key)
{
    return reducer_row(&rollup->host_sums, key, &rollup->last_host_row);
}

/* Histograms are most of an interval's size. Those of exits stay for each key of the host, and for
 * each guest's exits other than halts together. */
static void add_measured_row(struct rollup *rollup, const struct row_key *key,
                             const struct row *row)
{
    if (event_kind(key->event)->is_summarized)
        measure_merge(host_row_of(rollup, &(struct row_key){key->event, NONE, NONE, key->key,
                                                            key->row_class, NONE, NONE}),
                      &row->measure);
    const struct histogram *histogram = &row->measure.histogram;
    if (key->event == EVENT_VMEXIT && key->row_class != CLASS_HALT && histogram->length) {
        struct row_key own = row_key_of(EVENT_VMEXIT, key->guest, NONE, NONE);
        histogram_merge(&row_of(rollup, &rollup->last_histogram, &own)->histogram, histogram);
    }
    struct row bare;
    if (histogram->length && !keeps_histogram(key)) {
        bare = *row;
        bare.measure.histogram = (struct histogram){0};
        row = &bare;
    }
    if (row_says_something(row))
        measure_merge(row_of(rollup, &rollup->last_row, key), &row->measure);
}

static void add_rows(struct rollup *rollup, struct unpacked added, const struct numbering *to)
{
    enum { AHEAD = 12, CACHED_ROWS = 32768 };
    const struct row *rows = added.contents->rows;
    bool outgrows_cache = arrlen(rows) > CACHED_ROWS;
    array_each(row, rows) {
        if (outgrows_cache && row - rows + AHEAD < arrlen(rows)) {
            struct row_key later = key_in_tier(rollup, to, row[AHEAD].key);
            intern_table_prefetch(&rollup->sums.row_numbers, &later, sizeof later);
        }
        struct row_key key = key_in_tier(rollup, to, row->key);
        if (added.interval->rolled.tier || !rollup->tier)
            measure_merge(row_of(rollup, &rollup->last_row, &key), &row->measure);
        else
            add_measured_row(rollup, &key, row);
    }
    array_each(row, added.contents->host_rows) {
        struct row_key key = key_in_tier(rollup, to, row->key);
        measure_merge(host_row_of(rollup, &key), &row->measure);
    }
}

static void add_presence(struct rollup *rollup, const struct interval *added,
                         const struct numbering *to, struct presence presence)
{
    uint32_t number =
        reducer_vcpu(&rollup->sums, renumber(to->guests, presence.guest), presence.vcpu);
    uint64_t end_ns = rollup->interval.duration_ns;
    if (number == arrlenu(rollup->stays))
        arrput(rollup->stays,
               (struct stay){.first_ns = end_ns - added->duration_ns + presence.late_ns});
    rollup->stays[number].end_ns = end_ns - presence.early_ns;
    rollup->stays[number].present_ns += interval_covered_ns(added) - presence.absent_ns;
}

/* In a rollup, the vCPU NONE says that a guest had rows while its vCPUs were not known. */
static void add_vcpus(struct rollup *rollup, struct unpacked added, const struct numbering *to)
{
    SCOPED(scoped_free) bool *listed = memory_zeroed(added.interval->guest_count + 1, sizeof(bool));
    array_each(vcpu, added.contents->vcpus)
        if (vcpu->vcpu != NONE || interval_is_sum(added.interval)) {
            add_presence(rollup, added.interval, to, *vcpu);
            listed[vcpu->guest] = true;
        }
    array_each(row, added.contents->rows)
        if (row->key.guest != NONE && !listed[row->key.guest]) {
            add_presence(rollup, added.interval, to,
                         (struct presence){.guest = row->key.guest, .vcpu = NONE});
            listed[row->key.guest] = true;
        }
}

static void add_gauge(struct rollup *rollup, struct gauge gauge, uint64_t known_ns)
{
    if (gauge.kind >= GAUGE_COUNT || !known_ns)
        return;
    uint32_t key[] = {gauge.guest, gauge.kind};
    uint32_t number = intern_table_add(&rollup->gauge_numbers, key, sizeof key);
    if (number == arrlenu(rollup->gauge_totals)) {
        arrput(rollup->sums.contents.gauges, gauge);
        arrput(rollup->gauge_totals, (struct gauge_total){0});
    }
    struct gauge_total *total = &rollup->gauge_totals[number];
    total->sum +=
        (unsigned __int128)gauge.value * (gauge_kinds[gauge.kind].is_level ? known_ns : 1);
    total->known_ns = saturating_add(total->known_ns, known_ns);
}

/* The host gets the sums of its guests' gauges, so that its summary has them. */
static void add_gauges(struct rollup *rollup, struct unpacked added, const struct numbering *to)
{
    const struct interval *interval = added.interval;
    struct gauge sums[GAUGE_COUNT] = {0};
    array_each(original, added.contents->gauges) {
        struct gauge gauge = *original;
        gauge.guest = renumber(to->guests, gauge.guest);
        uint64_t known_ns = interval->duration_ns - gauge.absent_ns;
        add_gauge(rollup, gauge, known_ns);
        if (gauge.guest == NONE || gauge.kind >= GAUGE_COUNT ||
            !gauge_kinds[gauge.kind].is_of_guest)
            continue;
        if (gauge_kinds[gauge.kind].is_level)
            gauge.value = (unsigned __int128)gauge.value * known_ns / interval->duration_ns;
        sums[gauge.kind] = (struct gauge){NONE, gauge.kind,
                                          saturating_add(sums[gauge.kind].value, gauge.value), 0};
    }
    for (size_t kind = 0; kind < GAUGE_COUNT && rollup->tier && !interval->rolled.tier; kind++)
        if (sums[kind].guest == NONE)
            add_gauge(rollup, sums[kind], interval->duration_ns);
}

static void add_peaks(struct rollup *rollup, struct unpacked added, const struct numbering *to)
{
    SCOPED(scoped_array) struct peak *peaks = NULL;
    peaks_find(added.interval, added.contents, &peaks);
    array_each(peak, peaks) {
        peak->guest = renumber(to->guests, peak->guest);
        uint32_t key[] = {peak->guest, peak->kind};
        uint32_t number = intern_table_add(&rollup->peak_numbers, key, sizeof key);
        if (number == arrlenu(rollup->summits)) {
            arrput(rollup->sums.contents.peaks, *peak);
            arrput(rollup->summits, (struct summit){0});
        }
        summit_merge(&rollup->summits[number], summit_of(added.interval, peak));
    }
}

static void add_loads(struct rollup *rollup, struct unpacked added)
{
    SCOPED(scoped_array) struct load *loads = NULL;
    loads_find(added.interval, added.contents, &loads);
    int64_t hour_ns = tier_kinds[TIER_HOUR].length_ns;
    int64_t later = added.interval->start_ns / hour_ns - rollup->interval.start_ns / hour_ns;
    array_each(load, loads) {
        load->hour = MAX(load->hour + later, 0);
        uint32_t key[] = {load->hour, load->kind};
        uint32_t number = intern_table_add(&rollup->load_numbers, key, sizeof key);
        if (number == arrlenu(rollup->load_sums)) {
            arrput(rollup->sums.contents.loads, *load);
            arrput(rollup->load_sums, (struct load_sum){0});
        }
        load_sum_add(&rollup->load_sums[number], load);
    }
}

void rollup_add(struct rollup *rollup, struct unpacked added)
{
    const struct interval *interval = added.interval;
    extend(rollup, interval);
    for (size_t index = 0; index < interval->gap_count; index++)
        add_gap(rollup, interval, *interval->gaps[index]);
    SCOPED(numbering_clear) struct numbering to = {0};
    for (size_t index = 0; index < interval->guest_count; index++)
        arrput(to.guests, number_guest(rollup, interval->guests[index]));
    for (size_t index = 0; index < interval->key_count; index++)
        arrput(to.keys, reducer_key(&rollup->sums, interval->keys[index]));
    reducer_lend_names(&rollup->sums, &rollup->interval);

    add_rows(rollup, added, &to);
    add_vcpus(rollup, added, &to);
    add_peaks(rollup, added, &to);
    add_gauges(rollup, added, &to);
    add_loads(rollup, added);
}

struct unpacked rollup_view(struct rollup *rollup)
{
    const struct interval *own = &rollup->interval;
    rollup->view = rollup->sums.contents;
    rollup->view.host_rows = rollup->host_sums.contents.rows;
    struct contents *contents = &rollup->view;
    uint64_t covered_ns = interval_covered_ns(own);
    for (size_t index = 0; index < arrlenu(contents->vcpus); index++) {
        const struct stay *stay = &rollup->stays[index];
        contents->vcpus[index].absent_ns = covered_ns - MIN(stay->present_ns, covered_ns);
        contents->vcpus[index].late_ns = stay->first_ns;
        contents->vcpus[index].early_ns = own->duration_ns - stay->end_ns;
    }
    for (size_t index = 0; index < arrlenu(contents->gauges); index++) {
        const struct gauge_total *total = &rollup->gauge_totals[index];
        struct gauge *gauge = &contents->gauges[index];
        gauge->value =
            MIN(total->sum / (gauge_kinds[gauge->kind].is_level ? total->known_ns : 1), UINT64_MAX);
        gauge->absent_ns = own->duration_ns - MIN(total->known_ns, own->duration_ns);
    }
    for (size_t index = 0; index < arrlenu(contents->peaks); index++) {
        int64_t offset_ms = rollup->summits[index].at_ns / NS_PER_MS - own->start_ns / NS_PER_MS;
        contents->peaks[index].value = rollup->summits[index].value;
        contents->peaks[index].offset_ms =
            MIN((uint64_t)MAX(offset_ms, 0), own->duration_ns / NS_PER_MS);
    }
    for (size_t index = 0; index < arrlenu(contents->loads); index++)
        load_sum_store(&rollup->load_sums[index], &contents->loads[index]);
    return (struct unpacked){own, contents};
}

void rollup_clear(struct rollup *rollup)
{
    message_free((void *)rollup->interval.host);
    reducer_clear(&rollup->sums);
    reducer_clear(&rollup->host_sums);
    void *arrays[] = {rollup->host_encoding, rollup->stays, rollup->gauge_totals, rollup->summits,
                      rollup->load_sums};
    for (size_t index = 0; index < LENGTH(arrays); index++)
        scoped_array(&arrays[index]);
    struct intern_table *intern_tables[] = {&rollup->guest_encodings, &rollup->gauge_numbers,
                                            &rollup->peak_numbers, &rollup->load_numbers};
    for (size_t index = 0; index < LENGTH(intern_tables); index++)
        intern_table_clear(intern_tables[index]);
    *rollup = (struct rollup){.tier = rollup->tier};
}
