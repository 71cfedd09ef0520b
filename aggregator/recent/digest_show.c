/* Lays a digest out as rows, for the query engine. */
#include "aggregator/recent/digest.h"

struct interval digest_names(const struct digest *digest)
{
    struct interval interval = digest->head;
    interval.host = digest->cast->host->facts;
    interval.guests = digest->cast->guests;
    interval.guest_count = digest->shape.guests;
    interval.cast = digest->cast->number;
    return interval;
}

/* Where the rows of the guests, or those of the host, go. */
struct sheet {
    struct row **rows;
    struct row_run **runs;
    const uint32_t ***counts;
};

static inline void put(struct sheet sheet, struct row row, const uint32_t *beats)
{
    uint32_t place = arrlenu(*sheet.rows);
    if (!place || arrlast(*sheet.rows).key.event != row.key.event)
        arrput(*sheet.runs, ((struct row_run){place, place}));
    arrlast(*sheet.runs).end++;
    arrput(*sheet.rows, row);
    arrput(*sheet.counts, beats);
}

static struct row_key exit_key(uint32_t guest, uint32_t key, uint32_t row_class)
{
    return (struct row_key){EVENT_VMEXIT, guest, NONE, key, row_class, NONE, NONE};
}

static struct measure with_histogram(struct digest_show *show, const struct digest *digest,
                                     size_t line, struct measure measure)
{
    const uint32_t *buckets = digest_buckets(digest, line);
    uint32_t width = digest->shape.end_bucket - digest->shape.first_bucket;
    uint32_t first = 0;
    uint32_t end = width;
    while (first < end && !buckets[first])
        first++;
    while (first < end && !buckets[end - 1])
        end--;
    uint64_t *counts = show->buckets + line * width;
    for (uint32_t index = first; index < end; index++)
        counts[index - first] = buckets[index];
    measure.histogram = (struct histogram){counts, digest->shape.first_bucket + first, end - first};
    return measure;
}

static void show_exits(struct digest_show *show, const struct digest *digest, struct sheet guests,
                       struct sheet host)
{
    const struct digest_shape *shape = &digest->shape;
    const struct reason *reasons = digest->reasons;
    arrsetlen(show->buckets,
              1 + (shape->guests + shape->reasons) * (shape->end_bucket - shape->first_bucket));
    for (uint32_t key = 0; key < shape->reasons; key++) {
        size_t line = shape->guests + key;
        put(host,
            (struct row){exit_key(NONE, key, reasons[key].name.row_class),
                         with_histogram(show, digest, line, reasons[key].measure)},
            digest->beat_counts + line * shape->beats);
    }
    for (uint32_t guest = 0; guest < shape->guests; guest++) {
        size_t before = arrlenu(*guests.rows);
        for (uint32_t key = 0; key < shape->reasons; key++) {
            uint32_t count = digest->counts[key * shape->guests + guest];
            if (count)
                put(guests,
                    (struct row){exit_key(guest, key, reasons[key].name.row_class),
                                 {.count = count}},
                    NULL);
        }
        const struct share *share = &digest->shares[guest];
        struct measure work = with_histogram(show, digest, guest, share->work);
        if (arrlenu(*guests.rows) > before || !measure_is_empty(&work))
            put(guests, (struct row){exit_key(guest, NONE, CLASS_NONE), work},
                digest->beat_counts + guest * shape->beats);
        if (!measure_is_empty(&share->halts))
            put(guests, (struct row){exit_key(guest, NONE, CLASS_HALT), share->halts}, NULL);
    }
}

static void put_state(struct sheet sheet, uint32_t guest, uint32_t key, uint64_t time_ns)
{
    if (time_ns)
        put(sheet,
            (struct row){{EVENT_STATE, guest, NONE, key, CLASS_NONE, NONE, NONE},
                         {.time_ns = time_ns, .cpu_ns = time_ns}},
            NULL);
}

static void show_states(const struct digest *digest, struct sheet guests, struct sheet host)
{
    for (uint32_t state = 0; state < STATE_COUNT; state++) {
        uint32_t key = digest->shape.reasons + state;
        for (uint32_t guest = 0; guest < digest->shape.guests; guest++)
            put_state(guests, guest, key, digest->shares[guest].state_ns[state]);
        put_state(host, NONE, key, digest->state_ns[state]);
    }
}

static void put_gauge(struct digest_view *view, const struct digest *digest, uint32_t guest,
                      uint32_t kind, struct gauge_reading reading)
{
    if (!reading.known_ns)
        return;
    uint64_t absent_ns = view->interval.duration_ns - reading.known_ns;
    uint64_t last =
        kind == GAUGE_MEMORY_AVAILABLE_BYTES ? digest->last_available_bytes : reading.value;
    arrput(view->contents.gauges, ((struct gauge){guest, kind, reading.value, absent_ns}));
    double byte_ns =
        guest == NONE ? digest->resident_byte_ns : digest->shares[guest].resident_byte_ns;
    arrput(view->last_readings, ((struct last_reading){last, reading.end_ns, byte_ns}));
}

static void show_names(struct digest_show *show, const struct digest *digest)
{
    array_reset(show->keys);
    for (size_t index = 0; index < digest->shape.reasons; index++)
        arrput(show->keys, digest->reasons[index].name.key);
    for (size_t state = 0; state < STATE_COUNT; state++)
        arrput(show->keys, state_names[state]);
    array_reset(show->gaps);
    for (size_t index = 0; index < digest->shape.gaps; index++)
        arrput(show->gaps, &digest->gaps[index]);
    struct interval *interval = &show->view.interval;
    *interval = digest_names(digest);
    interval->keys = show->keys;
    interval->key_count = arrlenu(show->keys);
    interval->gaps = show->gaps;
    interval->gap_count = arrlenu(show->gaps);
}

/* A guest whose vCPUs are not known is listed only to say when it came or went. */
static void show_stays(const struct digest *digest, struct presence **vcpus)
{
    array_reset(*vcpus);
    const struct beat *beats = digest->beats;
    for (uint32_t guest = 0; guest < digest->shape.guests; guest++) {
        const struct share *share = &digest->shares[guest];
        struct presence stay = {.guest = guest, .vcpu = NONE};
        for (size_t beat = 0; beat < share->first_beat; beat++) {
            stay.late_ns += beats[beat].duration_ns;
            stay.absent_ns += beats[beat].covered_ns;
        }
        for (size_t beat = share->end_beat; beat < digest->shape.beats; beat++) {
            stay.early_ns += beats[beat].duration_ns;
            stay.absent_ns += beats[beat].covered_ns;
        }
        const struct member *member = digest->cast->members[guest];
        for (size_t index = 0; index < member->vcpu_count; index++) {
            stay.vcpu = member_vcpu(member, index);
            arrput(*vcpus, stay);
        }
        stay.absent_ns = PRESENCE_NOT_LISTED;
        if (stay.vcpu == NONE && (stay.late_ns || stay.early_ns))
            arrput(*vcpus, stay);
    }
}

const struct digest_view *digest_show(struct digest_show *show, const struct digest *digest)
{
    struct digest_view *view = &show->view;
    struct contents *contents = &view->contents;
    show_names(show, digest);
    view->beats = digest->beats;
    view->beat_count = digest->shape.beats;
    show_stays(digest, &contents->vcpus);
    struct sheet sheets[] = {{&contents->rows, &contents->runs, &view->row_counts},
                             {&contents->host_rows, &contents->host_runs, &view->host_row_counts}};
    for (size_t index = 0; index < LENGTH(sheets); index++) {
        array_reset(*sheets[index].rows);
        array_reset(*sheets[index].runs);
        array_reset(*sheets[index].counts);
    }
    show_exits(show, digest, sheets[0], sheets[1]);
    show_states(digest, sheets[0], sheets[1]);

    array_reset(contents->gauges);
    array_reset(view->last_readings);
    for (uint32_t kind = 0; kind < GAUGE_COUNT; kind++) {
        put_gauge(view, digest, NONE, kind, digest->gauges[kind]);
        const struct gauge_reading *readings = digest_readings(digest, kind);
        for (uint32_t guest = 0; readings && guest < digest->shape.guests; guest++)
            put_gauge(view, digest, guest, kind, readings[guest]);
    }
    return view;
}

void digest_show_clear(struct digest_show *show)
{
    struct contents *contents = &show->view.contents;
    array_reset(contents->rows);
    array_reset(contents->host_rows);
    contents_clear(contents);
    arrfree(show->view.row_counts);
    arrfree(show->view.host_row_counts);
    arrfree(show->view.last_readings);
    arrfree(show->keys);
    arrfree(show->gaps);
    arrfree(show->buckets);
}
