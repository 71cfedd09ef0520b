/* The counters of what a host does for a guest beside running its vCPUs. Disks, devices and
 * interfaces are added up, so that a guest has the same few series however many it has. */
#pragma once

#include "common/model/columns.h"
#include "common/model/life.h"

enum { THREAD_ROLES = 7, REQUEST_CLASSES = 3, DIRECTIONS = 2, DETAIL_EVENTS = 4, LIFE_STATES = 2 };

/* The labels of those. */
extern const char *const thread_role_names[THREAD_ROLES];
const char *detail_event_name(uint32_t index);
const char *life_state_name(uint32_t index);

struct request_figures {
    double requests[REQUEST_CLASSES];
    double seconds[REQUEST_CLASSES];
    double bytes[REQUEST_CLASSES]; /* a flush has none */
    double queue_seconds[REQUEST_CLASSES];
};

/* It is all doubles, and starts as zeros. */
struct service_figures {
    /* From detail intervals. */
    struct {
        double cpu_seconds[THREAD_ROLES];
        double wait_seconds[THREAD_ROLES];
    } threads;
    struct request_figures disk;
    struct request_figures block;
    struct {
        double packets[DIRECTIONS];
        double bytes[DIRECTIONS];
        double drops[DIRECTIONS];
    } net;
    double measured_seconds[DETAIL_EVENTS];

    /* From pulses. */
    struct {
        double events[LIFE_KINDS];
        double seconds[LIFE_STATES];
    } life;
    double gauges[GAUGE_COUNT]; /* of guests; times are added up, and levels are the latest */
};

/* It starts as zeros. */
struct services {
    struct service_figures figures;
    uint32_t events; /* a bit for each that was measured last time */
    uint32_t gauges; /* likewise */
};

/* What to take of an interval. One that travels whole has both. */
enum { SERVICES_OF_PULSE = 1, SERVICES_OF_DETAIL = 2 };

/* As usage_add(). */
void services_add(struct services *host, struct services *const *guests,
                  const struct interval *interval, const struct contents *contents, unsigned taken);
/* With NaN for all that is not measured now. `probes` are those of the host's latest interval. */
struct service_figures services_shown(const struct services *sum, uint32_t probes);
