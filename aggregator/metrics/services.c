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
static void add_run(struct services *all, const struct interval *interval, const struct row *rows,
                    const struct row_run *run)
{
    for (const struct row *row = rows + run->first; row < rows + run->end; row++) {
        if (row->key.guest == NONE)
            continue;
        const char *key = row->key.key == NONE ? "" : interval->keys[row->key.key];
        if (row->key.row_class == CLASS_UNMEASURED) {
            all[row->key.guest].events &= ~(1U << row->key.event);
            continue;
        }
        add_row(&all[row->key.guest].figures, row, key);
        add_row(&all[interval->guest_count].figures, row, key);
    }
}

static void add_gauge(struct services *services, const struct gauge *gauge)
{
    services->gauges |= 1U << gauge->kind;
    services->figures.gauges[gauge->kind] +=
        gauge_kinds[gauge->kind].is_time ? seconds(gauge->value) : (double)gauge->value;
}

struct services *services_split(const struct interval *interval, const struct contents *contents,
                                unsigned taken)
{
    struct services *all = memory_zeroed(interval->guest_count + 1, sizeof *all);
    struct services *host = &all[interval->guest_count];
    uint32_t events = interval_covered_ns(interval) ? events_counted_by(interval->probes) : 0;
    events &= events_of(taken) & ~interval->events_missing;
    for (struct services *each = all; each <= host; each++)
        each->events = events;
    for (size_t index = 0; index < DETAIL_EVENTS; index++)
        if (events >> places[index].event & 1)
            host->figures.measured_seconds[index] = seconds(interval_covered_ns(interval));
    array_each(run, contents->runs) {
        uint32_t event = contents->rows[run->first].key.event;
        if (event < EVENT_COUNT && events >> event & 1)
            add_run(all, interval, contents->rows, run);
    }
    array_each(gauge, contents->gauges)
        if (taken & SERVICES_OF_PULSE && gauge->guest != NONE && gauge->kind < GAUGE_COUNT) {
            add_gauge(&all[gauge->guest], gauge);
            add_gauge(host, gauge);
        }
    return all;
}

void services_add(struct services *sum, const struct services *latest, unsigned taken)
{
    double *figures = (double *)&sum->figures;
    const double *added = (const double *)&latest->figures;
    for (size_t index = 0; index < AT(gauges); index++)
        figures[index] += added[index];
    sum->events = (sum->events & ~events_of(taken)) | latest->events;
    if (!(taken & SERVICES_OF_PULSE))
        return;
    sum->gauges = latest->gauges;
    for (size_t kind = 0; kind < GAUGE_COUNT; kind++)
        sum->figures.gauges[kind] = latest->figures.gauges[kind] +
                                    (gauge_kinds[kind].is_level ? 0 : sum->figures.gauges[kind]);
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
