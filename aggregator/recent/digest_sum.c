#include <string.h>
#include <sys/param.h>

#include "aggregator/recent/digest.h"
#include "common/base/clock.h"
#include "common/base/intern_table.h"

enum { MOST_REASONS = 512 }; /* of all that are summed, so that finding each is quick */

size_t digests_summable(struct digest *const *digests, size_t count)
{
    const struct interval *first = &digests[0]->head;
    int64_t end_ns = interval_end_ns(first);
    uint64_t weight = digests[0]->weight;
    size_t reasons = digests[0]->shape.reasons;
    for (size_t index = 1; index < count; index++) {
        const struct interval *next = &digests[index]->head;
        weight += digests[index]->weight;
        reasons += digests[index]->shape.reasons;
        if (!cast_has_same_host(digests[index]->cast, digests[0]->cast) ||
            next->run != first->run ||
            next->sequence != interval_last_sequence(&digests[index - 1]->head) + 1 ||
            !intervals_touch(end_ns, next->start_ns) || !next->probes ||
            next->probes != first->probes || next->events_missing != first->events_missing ||
            weight > UINT32_MAX || reasons > MOST_REASONS)
            return index;
        end_ns += (int64_t)next->duration_ns;
    }
    return count;
}

/* Of the levels, queries take the latest, and of free memory also the mean. */
static void reading_add(struct gauge_reading *reading, struct gauge_reading next,
                        enum gauge_kind kind)
{
    if (!next.known_ns)
        return;
    uint64_t known_ns = reading->known_ns + next.known_ns;
    if (kind == GAUGE_MEMORY_AVAILABLE_BYTES)
        reading->value = ((unsigned __int128)reading->value * reading->known_ns +
                          (unsigned __int128)next.value * next.known_ns + known_ns / 2) /
                         known_ns;
    else
        reading->value =
            saturating_add(gauge_kinds[kind].is_level ? 0 : reading->value, next.value);
    reading->known_ns = known_ns;
    reading->end_ns = next.end_ns;
}

static void add_states(uint64_t *sums_ns, const uint64_t *next_ns)
{
    for (size_t state = 0; state < STATE_COUNT; state++)
        sums_ns[state] = saturating_add(sums_ns[state], next_ns[state]);
}

static void share_add(struct share *share, const struct share *next, uint32_t beat)
{
    if (!share->end_beat)
        share->first_beat = beat + next->first_beat;
    share->end_beat = beat + next->end_beat;
    measure_merge(&share->work, &next->work);
    measure_merge(&share->halts, &next->halts);
    add_states(share->state_ns, next->state_ns);
    share->resident_byte_ns += next->resident_byte_ns;
}

static void add_counts(uint32_t *restrict sums, const uint32_t *restrict counts, size_t length)
{
    for (size_t index = 0; index < length; index++)
        sums[index] += counts[index];
}

/* Where the next digest goes in the sum. */
struct summing {
    struct digest *sum;
    size_t beat;
    size_t gap;
    const uint16_t *reason;
    const uint32_t *lines; /* of its guests */
    bool is_pooled;
};

static void add_line(const struct summing *at, size_t into, const struct digest *next, size_t from)
{
    const struct digest_shape *shape = &next->shape;
    add_counts(at->sum->beat_counts + into * at->sum->shape.beats + at->beat,
               next->beat_counts + from * shape->beats, shape->beats);
    if (shape->end_bucket)
        add_counts(digest_buckets(at->sum, into) +
                       (shape->first_bucket - at->sum->shape.first_bucket),
                   digest_buckets(next, from), shape->end_bucket - shape->first_bucket);
}

static void add(struct summing *at, const struct digest *next)
{
    struct digest *sum = at->sum;
    size_t guests = sum->shape.guests;
    sum->weight += next->weight;
    for (size_t kind = 0; kind < GAUGE_COUNT; kind++) {
        reading_add(&sum->gauges[kind], next->gauges[kind], kind);
        const struct gauge_reading *readings = digest_readings(next, kind);
        struct gauge_reading *sums = digest_readings(sum, kind);
        for (size_t place = 0; readings && sums && place < next->shape.guests; place++)
            reading_add(&sums[at->lines[place]], readings[place], kind);
    }
    if (next->gauges[GAUGE_MEMORY_AVAILABLE_BYTES].known_ns)
        sum->last_available_bytes = next->last_available_bytes;
    sum->resident_byte_ns += next->resident_byte_ns;
    memcpy(sum->beats + at->beat, next->beats, next->shape.beats * sizeof *next->beats);
    memcpy(sum->gaps + at->gap, next->gaps, next->shape.gaps * sizeof *next->gaps);
    add_states(sum->state_ns, next->state_ns);
    for (size_t from = 0; from < next->shape.reasons; from++) {
        size_t into = at->reason[from];
        sum->reasons[into].name = next->reasons[from].name;
        measure_merge(&sum->reasons[into].measure, &next->reasons[from].measure);
        add_line(at, guests + into, next, next->shape.guests + from);
    }
    for (size_t place = 0; place < next->shape.guests; place++) {
        size_t line = at->lines[place];
        if (at->is_pooled && !line)
            continue;
        share_add(&sum->shares[line], &next->shares[place], at->beat);
        add_line(at, line, next, place);
        for (size_t from = 0; from < next->shape.reasons; from++)
            sum->counts[at->reason[from] * guests + line] +=
                next->counts[from * next->shape.guests + place];
    }
    at->reason += next->shape.reasons;
    at->beat += next->shape.beats;
    at->gap += next->shape.gaps;
}

/* The shortest and longest stay the host's. A pool adds only to totals, which have those anyway. */
static void take_away(struct measure *rest, const struct measure *part)
{
    rest->time_ns -= MIN(part->time_ns, rest->time_ns);
    rest->cpu_ns -= MIN(part->cpu_ns, rest->cpu_ns);
    rest->completed -= MIN(part->completed, rest->completed);
    rest->completed_ns -= MIN(part->completed_ns, rest->completed_ns);
}

static void subtract_counts(uint32_t *rest, const uint32_t *counts, size_t length)
{
    for (size_t index = 0; index < length; index++)
        rest[index] -= MIN(counts[index], rest[index]);
}

/* The pool has what the host has and the other guests have not. So its own guests, which are most
 * of each digest, are never read. */
static void fill_pool(struct digest *sum)
{
    const struct digest_shape *shape = &sum->shape;
    size_t width = shape->end_bucket - shape->first_bucket;
    struct share *pool = sum->shares;
    pool->end_beat = shape->beats;
    add_states(pool->state_ns, sum->state_ns);
    for (size_t key = 0, line = shape->guests; key < shape->reasons; key++, line++) {
        struct measure times = measure_only(&sum->reasons[key].measure, MEASURE_TIMES);
        bool is_halt = sum->reasons[key].name.row_class == CLASS_HALT;
        measure_merge(is_halt ? &pool->halts : &pool->work, &times);
        add_counts(sum->beat_counts, sum->beat_counts + line * shape->beats, shape->beats);
        add_counts(sum->buckets, digest_buckets(sum, line), is_halt ? 0 : width);
        uint32_t *counts = sum->counts + key * shape->guests;
        counts[0] = sum->reasons[key].measure.count;
        for (size_t guest = 1; guest < shape->guests; guest++)
            counts[0] -= counts[guest];
    }
    for (size_t guest = 1; guest < shape->guests; guest++) {
        const struct share *share = &sum->shares[guest];
        take_away(&pool->work, &share->work);
        take_away(&pool->halts, &share->halts);
        for (size_t state = 0; state < STATE_COUNT; state++)
            pool->state_ns[state] -= share->state_ns[state];
        subtract_counts(sum->beat_counts, sum->beat_counts + guest * shape->beats, shape->beats);
        subtract_counts(sum->buckets, digest_buckets(sum, guest), width);
    }
}

/* Sets the lines of a digest's guests. `later` are those of the digest that follows it, whose
 * guests go on in their lines if they were there without a break. */
static void find_lines(const struct digest *digest, const struct digest *next,
                       const uint32_t *later, uint32_t *lines, struct member ***members)
{
    SCOPED(intern_table_clear) struct intern_table places = {0};
    SCOPED(scoped_array) uint32_t *found = NULL;
    for (uint32_t place = 0; next && next->cast != digest->cast && place < next->shape.guests;
         place++)
        if (!next->shares[place].first_beat &&
            intern_table_add(&places, &next->cast->members[place], sizeof(void *)) ==
                arrlenu(found))
            arrput(found, place);
    for (uint32_t place = 0; place < digest->shape.guests; place++) {
        struct member *member = digest->cast->members[place];
        uint32_t number = intern_table_find(&places, &member, sizeof(void *));
        uint32_t there = next && next->cast == digest->cast ? place
                         : number < arrlenu(found)          ? found[number]
                                                            : NONE;
        bool goes_on = there != NONE && !next->shares[there].first_beat &&
                       digest->shares[place].end_beat == digest->shape.beats;
        lines[place] = goes_on ? later[there] : arrlenu(*members);
        if (!goes_on)
            arrput(*members, member);
    }
}

/* Returns the lines of all the digests' guests, one after another, which the caller frees. The
 * latest get the first lines, so that a query meets a guest's latest facts first. */
static uint32_t *number_guests(struct digest *const *digests, size_t count,
                               struct member ***members)
{
    size_t end = 0;
    for (size_t index = 0; index < count; index++)
        end += digests[index]->shape.guests;
    uint32_t *lines = memory_zeroed(end + 1, sizeof *lines);
    for (size_t index = count; index--;) {
        size_t start = end - digests[index]->shape.guests;
        find_lines(digests[index], index + 1 < count ? digests[index + 1] : NULL, lines + end,
                   lines + start, members);
        end = start;
    }
    return lines;
}

/* Numbers the reasons of all the digests, one after another, and returns how many differ. */
static size_t number_reasons(struct digest *const *digests, size_t count, uint16_t *numbers)
{
    const struct reason_name *names[MOST_REASONS];
    size_t known = 0;
    for (size_t index = 0; index < count; index++)
        for (size_t own = 0; own < digests[index]->shape.reasons; own++) {
            const struct reason_name *name = &digests[index]->reasons[own].name;
            bool is_in_place = own < known && memcmp(names[own], name, sizeof *name) == 0;
            size_t number = is_in_place ? own : 0;
            while (!is_in_place && number < known && memcmp(names[number], name, sizeof *name) != 0)
                number++;
            if (number == known)
                names[known++] = name;
            *numbers++ = number;
        }
    return known;
}

/* Takes the cast over. The lines are those of each digest in turn or, if pooled, the same for all.
 */
static struct digest *sum_into(struct digest *const *digests, size_t count, struct cast *cast,
                               const uint32_t *lines, bool is_pooled)
{
    uint16_t numbers[MOST_REASONS] = {0};
    struct digest_shape shape = {arrlenu(cast->members),
                                 .reasons = number_reasons(digests, count, numbers)};
    struct interval head = digests[0]->head;
    head.duration_ns = 0;
    for (size_t index = 0; index < count; index++) {
        const struct digest *next = digests[index];
        head.duration_ns += next->head.duration_ns;
        head.rolled.further = interval_last_sequence(&next->head) - head.sequence;
        head.rolled.longest_ns = MAX(head.rolled.longest_ns, next->head.rolled.longest_ns);
        shape.beats += next->shape.beats;
        shape.guest_gauges |= is_pooled ? 0 : next->shape.guest_gauges;
        shape.gaps += next->shape.gaps;
        if (next->shape.end_bucket)
            digest_shape_cover(&shape, next->shape.first_bucket, next->shape.end_bucket);
    }
    struct summing at = {digest_allocate(&head, shape), .reason = numbers, lines, is_pooled};
    at.sum->cast = cast;
    for (size_t index = 0; index < count; index++) {
        add(&at, digests[index]);
        at.lines += is_pooled ? 0 : digests[index]->shape.guests;
    }
    if (is_pooled)
        fill_pool(at.sum);
    for (size_t place = 0; place < shape.guests; place++)
        at.sum->has_comings |=
            at.sum->shares[place].first_beat || at.sum->shares[place].end_beat < shape.beats;
    return at.sum;
}

struct digest *digests_sum(struct digest *const *digests, size_t count)
{
    SCOPED(scoped_array) struct member **members = NULL;
    SCOPED(scoped_free) uint32_t *lines = number_guests(digests, count, &members);
    struct cast *last = digests[count - 1]->cast;
    bool is_same = arrlenu(last->members) == arrlenu(members);
    last->uses += is_same;
    return sum_into(digests, count, is_same ? last : cast_of_members(last, members), lines, false);
}

struct digest *digests_pool(struct digest *const *digests, size_t count, struct cast *fewer,
                            const uint32_t *lines)
{
    fewer->uses++;
    return sum_into(digests, count, fewer, lines, true);
}
