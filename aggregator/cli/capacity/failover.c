/* Whether each guest finds room on another host, whichever one host fails. */
#include "aggregator/cli/capacity/inventory.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/memory.h"
#include "common/base/order.h"

/* In a large group, this many of the emptiest hosts usually take all guests of another. */
enum { EMPTIEST = 64 };

static void machines_free(struct machine **machines)
{
    array_each(machine, *machines)
        arrfree(machine->guests);
    arrfree(*machines);
}

static int compare_fullest_first(const void *left, const void *right, void *ratios)
{
    const struct machine *one = left;
    const struct machine *other = right;
    double excess = one->fit.allocated.memory_bytes - other->fit.allocated.memory_bytes -
                    ((const struct fit_ratios *)ratios)->memory *
                        (one->fit.size.memory_bytes - other->fit.size.memory_bytes);
    return COMPARE(0, excess) ?: strverscmp(one->name, other->name);
}

/* Tries the machines from `first` on, but for the lost one. Guests move in only if none is lost. */
static struct failover place(struct machine *machines, size_t first, const struct machine *lost,
                             const struct sized_guest *guests, struct fit_ratios ratios)
{
    SCOPED(scoped_array) struct fit_host *hosts = NULL;
    SCOPED(scoped_array) struct fit_size *sizes = NULL;
    const struct fit_host no_host = {.size = {NAN, NAN}};
    for (size_t index = first; index < arrlenu(machines); index++)
        arrput(hosts, &machines[index] == lost ? no_host : machines[index].fit);
    array_each(guest, guests)
        arrput(sizes, guest->size);
    SCOPED(scoped_free) size_t *targets = memory_zeroed(arrlenu(sizes) + 1, sizeof *targets);
    struct fit_problem problem = {ratios, hosts, arrlenu(hosts), .guests = sizes,
                                  .guest_count = arrlenu(sizes)};
    struct failover failover = {fit_place(&problem, targets),
                                .lost_host = lost ? lost->name : NULL};
    array_each(guest, guests) {
        size_t target = targets[guest - guests];
        if (target < arrlenu(hosts) && !lost) {
            arrput(machines[first + target].guests, *guest);
            fit_add(&machines[first + target].fit, guest->size);
        } else if (target == FIT_NOWHERE &&
                   !(guest->size.memory_bytes <= failover.largest.size.memory_bytes)) {
            failover.largest = *guest;
        }
    }
    return failover;
}

struct failover failover_check(const struct machine *machines, const struct sized_guest *homeless,
                               struct fit_ratios ratios)
{
    SCOPED(machines_free) struct machine *known = NULL;
    array_each(machine, machines) {
        const struct fit_host *fit = &machine->fit;
        if (isnan(fit->size.cpus + fit->size.memory_bytes + fit->allocated.cpus +
                  fit->allocated.memory_bytes))
            continue;
        arrput(known, ((struct machine){machine->name, .fit = *fit}));
        array_each(guest, machine->guests)
            arrput(arrlast(known).guests, *guest);
    }
    struct failover failover = place(known, 0, NULL, homeless, ratios);
    if (failover.stranded || !known)
        return failover;
    size_t count = arrlenu(known);
    qsort_r(known, count, sizeof *known, compare_fullest_first, &ratios);
    array_each(lost, known) {
        if (!place(known, count - MIN(count, EMPTIEST), lost, lost->guests, ratios).stranded)
            continue;
        failover = place(known, 0, lost, lost->guests, ratios);
        if (failover.stranded)
            return failover;
    }
    return (struct failover){0};
}
