#include "aggregator/analysis/fit.h"

#include <math.h>

#include "common/base/memory.h"
#include "common/base/order.h"

bool fit_parse_ratio(const char *text, void *field, struct error *error)
{
    char *rest;
    double ratio = *(double *)field = strtod(text, &rest);
    return (!*rest && ratio >= 0.01 && ratio <= 1000) ||
           FAIL_WRONG_CALL(error, "'%s' is not a ratio from 0.01 to 1000, such as 1.5", text);
}

bool fit_has_room(const struct fit_host *host, struct fit_size guest, struct fit_ratios ratios)
{
    return guest.cpus <= host->size.cpus && guest.memory_bytes <= host->size.memory_bytes &&
           host->allocated.cpus + guest.cpus <= ratios.cpu * host->size.cpus &&
           host->allocated.memory_bytes + guest.memory_bytes <=
               ratios.memory * host->size.memory_bytes;
}

void fit_add(struct fit_host *host, struct fit_size guest)
{
    host->allocated.cpus += guest.cpus;
    host->allocated.memory_bytes += guest.memory_bytes;
}

void fit_remove(struct fit_host *host, struct fit_size guest)
{
    fit_add(host, (struct fit_size){-guest.cpus, -guest.memory_bytes});
}

static int falling(double one, double other)
{
    return COMPARE(fmax(other, -1), fmax(one, -1));
}

static int compare_guests(const void *left, const void *right, void *context)
{
    const struct fit_size *guests = context;
    size_t one = *(const size_t *)left;
    size_t other = *(const size_t *)right;
    return falling(guests[one].memory_bytes, guests[other].memory_bytes) ?: falling(guests[one].cpus, guests[other].cpus) ?: COMPARE(one, other);
}

static size_t find_tightest(const struct fit_problem *problem, size_t guest)
{
    size_t best = FIT_NOWHERE;
    double least_bytes = INFINITY;
    for (size_t index = 0; index < problem->host_count; index++) {
        const struct fit_host *host = &problem->hosts[index];
        double free_bytes =
            problem->ratios.memory * host->size.memory_bytes - host->allocated.memory_bytes;
        if (free_bytes < least_bytes &&
            fit_has_room(host, problem->guests[guest], problem->ratios) &&
            (!problem->allows || problem->allows(problem->context, guest, index))) {
            best = index;
            least_bytes = free_bytes;
        }
    }
    return best;
}

size_t fit_place(const struct fit_problem *problem, size_t *targets)
{
    size_t count = problem->guest_count;
    SCOPED(scoped_free) size_t *order = memory_zeroed(count + 1, sizeof *order);
    for (size_t guest = 0; guest < count; guest++) {
        order[guest] = guest;
        if (targets)
            targets[guest] = FIT_NOWHERE;
    }
    qsort_r(order, count, sizeof *order, compare_guests, (void *)problem->guests);
    size_t unplaced = 0;
    for (const size_t *guest = order; guest < order + count; guest++) {
        size_t host = find_tightest(problem, *guest);
        if (host == FIT_NOWHERE)
            unplaced++;
        else
            fit_add(&problem->hosts[host], problem->guests[*guest]);
        if (targets)
            targets[*guest] = host;
    }
    return unplaced;
}
