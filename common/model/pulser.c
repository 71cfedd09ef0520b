#include "common/model/pulser.h"

#include <string.h>

#include "common/model/pulse.h"

/* These keep a detail interval well within the limits of a frame and of its pulses. */
enum { MOST_ROWS = 200000, FULL_BYTES = LIMIT_PULSES_BYTES / 2, NAME_BYTES = 16 };

static struct columns *columns_of(struct pulser *pulser)
{
    return pulser->columns = pulser->columns ?: columns_new();
}

/* The next one, if it is as long, would have its middle in the next detail interval. */
static bool reaches_edge(const struct pulser *pulser, const struct interval *interval)
{
    int64_t middle_ns = interval_middle_ns(interval);
    return middle_ns % pulser->length_ns + (int64_t)interval->duration_ns >= pulser->length_ns;
}

bool pulser_takes(struct pulser *pulser, const struct interval *interval)
{
    if (!pulser->length_ns || !interval->contents || !interval->sequence || interval->gap_count ||
        !interval->probes || interval->probes & PROBES_CLOSE_UP ||
        (int64_t)interval->duration_ns > pulser->length_ns / 3 * 2 ||
        arrlen(interval->contents->rows) > MOST_ROWS / 3 * 2)
        return false;
    if (pulser_is_empty(pulser))
        return !reaches_edge(pulser, interval);
    return rollup_make_room(&pulser->sums, (struct unpacked){interval, interval->contents});
}

/* The sums hold the names for as long as the pulse needs them. */
static void borrow_names(struct interval *pulse, const struct reducer *sums)
{
    const Wire__Guest **guests = memory_zeroed(pulse->guest_count + 1, sizeof *guests);
    for (size_t index = 0; index < pulse->guest_count; index++)
        guests[index] = sums->guests[reducer_find_guest(sums, pulse->guests[index])];
    const char **keys = memory_zeroed(pulse->key_count + 1, sizeof *keys);
    for (size_t index = 0; index < pulse->key_count; index++)
        keys[index] = sums->keys[reducer_find_key(sums, pulse->keys[index])];
    pulse->guests = guests;
    pulse->keys = keys;
}

static struct bytes pack_pulse(struct pulser *pulser, const struct interval *interval)
{
    SCOPED(contents_clear)
    struct contents own = {.rows = pulse_rows(interval->contents->rows, interval->guest_count)};
    struct contents all = *interval->contents;
    all.rows = own.rows;
    struct bytes packed = columns_pack_layer(columns_of(pulser), &all);
    return (struct bytes){memcpy(memory_resize(NULL, packed.size), packed.data, packed.size),
                          packed.size};
}

void pulser_add(struct pulser *pulser, const struct interval *interval)
{
    pulser->sums.length_ns = pulser->length_ns;
    size_t rows = arrlenu(interval->contents->rows);
    if (rows && pulser_is_empty(pulser)) /* room for a few more, where growing would double it */
        arrsetcap(pulser->sums.sums.contents.rows, rows + rows / 8);
    rollup_add(&pulser->sums, (struct unpacked){interval, interval->contents});
    struct interval pulse = *interval;
    pulse.host = pulser->sums.interval.host;
    pulse.gaps = NULL;
    pulse.contents = NULL;
    pulse.pulse_number = arrlenu(pulser->pulses) + 1;
    pulse.columns = pack_pulse(pulser, interval);
    borrow_names(&pulse, &pulser->sums.sums);
    const struct interval *last = pulser_is_empty(pulser) ? NULL : &arrlast(pulser->pulses);
    pulser->cast += !last || last->guest_count != pulse.guest_count ||
                    memcmp(last->guests, pulse.guests, pulse.guest_count * sizeof(void *)) != 0;
    pulse.cast = pulser->cast;
    arrput(pulser->pulses, pulse);
    pulser->bytes += pulse.columns.size + NAME_BYTES * (pulse.guest_count + pulse.key_count);
}

bool pulser_is_due(const struct pulser *pulser)
{
    return reaches_edge(pulser, &arrlast(pulser->pulses)) ||
           arrlen(pulser->pulses) == LIMIT_PULSES || pulser->bytes >= FULL_BYTES ||
           arrlen(pulser->sums.sums.contents.rows) >= MOST_ROWS;
}

struct interval pulser_view(const struct pulser *pulser)
{
    struct interval interval = pulser->sums.interval;
    interval.rolled.longest_ns = 0;
    interval.pulses = pulser->pulses;
    return interval;
}

struct interval pulser_finish(struct pulser *pulser)
{
    rows_sort(pulser->sums.sums.contents.rows);
    struct interval interval = pulser_view(pulser);
    interval.columns = columns_pack_layer(columns_of(pulser), rollup_view(&pulser->sums).contents);
    return interval;
}

void pulser_empty(struct pulser *pulser)
{
    array_each(pulse, pulser->pulses) {
        free((void *)pulse->guests);
        free((void *)pulse->keys);
        free((void *)pulse->columns.data);
    }
    arrfree(pulser->pulses);
    rollup_clear(&pulser->sums);
    pulser->bytes = 0;
}

void pulser_pack_whole(struct pulser *pulser, struct interval *interval)
{
    if (interval->contents)
        interval->columns = columns_pack(columns_of(pulser), interval->contents);
    interval->contents = NULL;
}

void pulser_clear(struct pulser *pulser)
{
    pulser_empty(pulser);
    columns_free(pulser->columns);
    pulser->columns = NULL;
}
