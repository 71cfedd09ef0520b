#include "aggregator/metrics/services.h"

#include <math.h>
#include <string.h>

#include "common/base/clock.h"

_Static_assert(GAUGE_COUNT <= 32, "a set of gauges is a uint32_t");

const char *const thread_role_names[THREAD_ROLES] = {"vcpu",  "main",      "io",     "worker",
                                                     "vhost", "migration", KEY_OTHER};
static const enum life_kind life_states[LIFE_STATES] = {LIFE_PAUSED, LIFE_MIGRATING};

#define AT(field) offsetof(struct service_figures, field) / sizeof(double)
#define PLACE(field) AT(field), sizeof(((struct service_figures *)NULL)->field) / sizeof(double)

/* Where each event's figures are. The first come with the detail. */
static const struct place {
    enum event event;
    size_t first;
    size_t count;
} places[] = {{EVENT_THREAD, PLACE(threads)},
              {EVENT_DISK, PLACE(disk)},
              {EVENT_BLOCK, PLACE(block)},
              {EVENT_NET, PLACE(net)},
              {EVENT_LIFE, PLACE(life)}};

const char *detail_event_name(uint32_t index)
{
    return event_kinds[places[index].event].name;
}

const char *life_state_name(uint32_t index)
{
    return life_names[life_states[index]];
}

static uint32_t events_of(unsigned taken)
{
    uint32_t events = 0;
    for (size_t index = 0; index < LENGTH(places); index++)
        if (taken & (index < DETAIL_EVENTS ? SERVICES_OF_DETAIL : SERVICES_OF_PULSE))
            events |= 1U << places[index].event;
    return events;
}

static double seconds(uint64_t time_ns)
{
    return (double)time_ns / NS_PER_SECOND;
}

static void add_thread(struct service_figures *figures, const char *key, const struct measure *time)
{
    size_t role = 0;
    while (role < THREAD_ROLES - 1 && strcmp(key, thread_role_names[role]) != 0)
        role++;
    figures->threads.cpu_seconds[role] += seconds(time->cpu_ns);
    figures->threads.wait_seconds[role] += fmax(seconds(time->time_ns) - seconds(time->cpu_ns), 0);
}

static void add_life(struct service_figures *figures, const char *key, const struct measure *life)
{
    enum life_kind kind = life_kind_named(key);
    if (kind < LIFE_KINDS)
        figures->life.events[kind] += (double)life->count;
    for (size_t state = 0; state < LIFE_STATES; state++)
        figures->life.seconds[state] += kind == life_states[state] ? seconds(life->time_ns) : 0;
}

static void add_requests(struct request_figures *figures, enum row_side side, uint32_t index,
                         const struct measure *measure)
{
    if (index >= REQUEST_CLASSES)
        return;
    if (side == SIDE_BYTES) {
        figures->bytes[index] += (double)measure->count;
    } else if (side == SIDE_QUEUE) {
        figures->queue_seconds[index] += seconds(measure->completed_ns);
    } else {
        figures->requests[index] += (double)measure->count;
        figures->seconds[index] += seconds(measure->time_ns);
    }
}

static void add_row(struct service_figures *figures, const struct row *row, const char *key)
{
    const struct class_kind *kind = class_kind(row->key.row_class);
    uint32_t row_class = kind->side ? kind->beside : row->key.row_class;
    uint32_t event = row->key.event;
    if (event == EVENT_THREAD) {
        add_thread(figures, key, &row->measure);
    } else if (event == EVENT_LIFE) {
        add_life(figures, key, &row->measure);
    } else if (event != EVENT_NET) {
        add_requests(event == EVENT_DISK ? &figures->disk : &figures->block, kind->side,
                     row_class - CLASS_READ, &row->measure);
    } else if (row_class - CLASS_RECEIVE < DIRECTIONS) {
        double *sums = kind->side == SIDE_BYTES   ? figures->net.bytes
                       : kind->side == SIDE_DROPS ? figures->net.drops
                                                  : figures->net.packets;
        sums[row_class - CLASS_RECEIVE] += (double)row->measure.count;
    }
}

/* A guest of which a part cannot be measured has no series of that event, so that none reads low.
 */
static void add_run(struct services *host, struct services *const *guests,
                    const struct interval *interval, const struct row *row, const struct row *end)
{
    for (; row < end; row++) {
        if (row->key.guest == NONE)
            continue;
        struct services *guest = guests[row->key.guest];
        const char *key = row->key.key == NONE ? "" : interval->keys[row->key.key];
        if (row->key.row_class != CLASS_UNMEASURED)
            add_row(&host->figures, row, key);
        if (guest && row->key.row_class != CLASS_UNMEASURED)
            add_row(&guest->figures, row, key);
        else if (guest)
            guest->events &= ~(1U << row->key.event);
    }
}

/* The services may be NULL, here and below. */
static void add_gauge(struct services *services, const struct gauge *gauge)
{
    if (!services)
        return;
    services->gauges |= 1U << gauge->kind;
    services->figures.gauges[gauge->kind] +=
        gauge_kinds[gauge->kind].is_time ? seconds(gauge->value) : (double)gauge->value;
}

/* Forgets what was measured last time, and the levels. */
static void begin(struct services *services, uint32_t events, unsigned taken)
{
    if (!services)
        return;
    services->events = (services->events & ~events_of(taken)) | events;
    if (!(taken & SERVICES_OF_PULSE))
        return;
    services->gauges = 0;
    for (size_t kind = 0; kind < GAUGE_COUNT; kind++)
        if (gauge_kinds[kind].is_level)
            services->figures.gauges[kind] = 0;
}

void services_add(struct services *host, struct services *const *guests,
                  const struct interval *interval, const struct contents *contents, unsigned taken)
{
    uint32_t events = interval_covered_ns(interval) ? events_counted_by(interval->probes) : 0;
    events &= events_of(taken) & ~interval->events_missing;
    begin(host, events, taken);
    for (size_t guest = 0; guest < interval->guest_count; guest++)
        begin(guests[guest], events, taken);
    for (size_t index = 0; index < DETAIL_EVENTS; index++)
        if (events >> places[index].event & 1)
            host->figures.measured_seconds[index] += seconds(interval_covered_ns(interval));
    const struct row *rows = contents->rows;
    array_each(run, contents->runs) {
        uint32_t event = rows[run->first].key.event;
        if (event < EVENT_COUNT && events >> event & 1)
            add_run(host, guests, interval, rows + run->first, rows + run->end);
    }
    array_each(gauge, contents->gauges)
        if (taken & SERVICES_OF_PULSE && gauge->guest != NONE && gauge->kind < GAUGE_COUNT) {
            add_gauge(guests[gauge->guest], gauge);
            add_gauge(host, gauge);
        }
}

struct service_figures services_shown(const struct services *sum, uint32_t probes)
{
    struct service_figures shown = sum->figures;
    double *figures = (double *)&shown;
    uint32_t events = sum->events & events_counted_by(probes);
    for (const struct place *place = places; place < places + LENGTH(places); place++) {
        if (events >> place->event & 1)
            continue;
        for (size_t index = 0; index < place->count; index++)
            figures[place->first + index] = NAN;
        if (place - places < DETAIL_EVENTS)
            shown.measured_seconds[place - places] = NAN;
    }
    shown.disk.bytes[CLASS_FLUSH - CLASS_READ] = shown.block.bytes[CLASS_FLUSH - CLASS_READ] = NAN;
    for (size_t kind = 0; kind < GAUGE_COUNT; kind++)
        if (!probes || !(sum->gauges >> kind & 1))
            shown.gauges[kind] = NAN;
    return shown;
}
