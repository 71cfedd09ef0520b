/* Changes that an operator tries out. Each applies to every group, but for the retired hosts. */
#include "aggregator/cli/capacity/plan.h"

#include <math.h>
#include <string.h>

#include "common/base/memory.h"
#include "common/base/order.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

enum { MOST_ADDED = 10000, MOST_CPUS = 65536, MOST_TIMES_A_YEAR = 100 };

bool what_if_parse_count(const char *text, void *field, struct error *error)
{
    uint64_t count;
    bool is_valid = quantity_parse_number(text, MOST_ADDED, &count, error);
    *(uint32_t *)field = count;
    return is_valid;
}

bool what_if_parse_size(const char *text, void *field, struct error *error)
{
    SCOPED(scoped_free) char *copy = text_copy(text);
    char *memory = copy;
    const char *cpus = strsep(&memory, ":");
    uint64_t count;
    uint64_t bytes;
    /* A smaller size has most likely lost its unit. */
    if (!memory || !quantity_parse_number(cpus, MOST_CPUS, &count, error) || !count ||
        !quantity_parse_size(memory, &bytes, error) || bytes < 1 << 20)
        return FAIL_WRONG_CALL(error, "'%s' is not CPUs and memory, such as 8:32G", text);
    *(struct fit_size *)field = (struct fit_size){(double)count, (double)bytes};
    return true;
}

bool what_if_parse_guests(const char *text, void *field, struct error *error)
{
    struct added_guests *guests = field;
    SCOPED(scoped_free) char *copy = text_copy(text);
    char *size = copy;
    const char *count = strsep(&size, "x");
    if (!size)
        return FAIL_WRONG_CALL(error, "'%s' is not a count, vCPUs and memory, such as 20x4:16G",
                               text);
    return what_if_parse_count(count, &guests->count, error) &&
           what_if_parse_size(size, &guests->size, error);
}

bool what_if_parse_growth(const char *text, void *field, struct error *error)
{
    static const struct {
        const char *ending;
        double days;
    } periods[] = {{"%/week", 7}, {"%/month", DAYS_A_MONTH}, {"%/year", 365}};
    char *rest;
    double factor = 1 + strtod(text, &rest) / 100;
    for (size_t index = 0; rest != text && factor > 0 && index < LENGTH(periods); index++) {
        if (strcmp(rest, periods[index].ending) != 0)
            continue;
        double daily_factor = pow(factor, 1 / periods[index].days);
        *(struct growth *)field = (struct growth){text, daily_factor};
        return pow(daily_factor, 365) <= MOST_TIMES_A_YEAR ||
               FAIL_WRONG_CALL(error, "'%s' is more than %d times in a year", text,
                               MOST_TIMES_A_YEAR);
    }
    return FAIL_WRONG_CALL(error, "'%s' is not a rate such as 1%%/week, 3%%/month or 40%%/year",
                           text);
}

bool what_if_check(const struct what_if *what_if, const struct place *groups, struct error *error)
{
    array_each(name, what_if->retired) {
        bool is_found = false;
        array_each(group, groups)
            array_each(machine, group->machines)
                is_found |= strcmp(machine->name, *name) == 0;
        if (!is_found)
            return FAIL_WRONG_CALL(error, "--retire: no group has a host '%s' now", *name);
    }
    return true;
}

/* Hosts of one model differ a little in the memory that their firmware leaves. */
static int compare_sizes(const void *left, const void *right)
{
    struct fit_size one = ((const struct machine *)left)->fit.size;
    struct fit_size other = ((const struct machine *)right)->fit.size;
    return COMPARE(round(one.memory_bytes / 0x1p30), round(other.memory_bytes / 0x1p30))
               ?: COMPARE(one.cpus, other.cpus);
}

/* Of sizes that are equally common, the largest. */
static struct machine find_most_common(const struct machine *machines)
{
    SCOPED(scoped_array) struct machine *sorted = NULL;
    array_each(machine, machines)
        if (!isnan(machine->fit.size.cpus + machine->fit.size.memory_bytes))
            arrput(sorted, *machine);
    if (!sorted)
        return (struct machine){.fit.size = {NAN, NAN}, .cores = NAN};
    qsort(sorted, arrlenu(sorted), sizeof *sorted, compare_sizes);
    const struct machine *best = sorted;
    size_t most = 0;
    size_t run = 0;
    array_each(machine, sorted) {
        run = machine > sorted && compare_sizes(machine, machine - 1) == 0 ? run + 1 : 1;
        best = run >= most ? machine : best;
        most = run >= most ? run : most;
    }
    return (struct machine){.fit.size = best->fit.size, .cores = best->cores};
}

static void retire(struct place *group, const char *name)
{
    for (size_t index = 0; index < arrlenu(group->machines); index++) {
        if (strcmp(group->machines[index].name, name) != 0)
            continue;
        array_each(guest, group->machines[index].guests)
            arrput(group->homeless, *guest);
        arrdel(group->machines, index);
        return;
    }
}

static void grow(struct place *group, enum resource resource, double daily_factor)
{
    struct forecast *forecast = group->forecasts[resource];
    forecast->steps = 0;
    forecast->days = isnan(group->demand[resource]) ? 0 : FORECAST_LONGEST_DAYS;
    for (unsigned day = 0; day <= forecast->days; day++)
        for (enum edge edge = 0; edge < EDGE_COUNT; edge++)
            forecast->ahead[day][edge] = group->demand[resource] * pow(daily_factor, day);
}

static void add_demand(struct place *group, enum resource resource, double amount)
{
    struct forecast *forecast = group->forecasts[resource];
    group->demand[resource] += amount;
    for (unsigned day = 0; day <= forecast->days; day++)
        for (enum edge edge = 0; edge < EDGE_COUNT; edge++)
            forecast->ahead[day][edge] += amount;
}

/* They use as much of what they get as the group's guests do, or all if that is not known. */
static void add_guests(struct place *group, const struct added_guests *guests)
{
    for (enum resource resource = HARDWARE_COUNT; resource < RESOURCE_COUNT; resource++) {
        enum resource hardware = resource_kinds[resource].hardware;
        double allocated = guests->count * size_in(guests->size, resource);
        add_demand(group, hardware,
                   allocated * fmin(group->demand[hardware] / group->demand[resource], 1));
        add_demand(group, resource, allocated);
    }
    for (uint32_t index = 0; index < guests->count; index++)
        arrput(group->homeless, ((struct sized_guest){"a new guest", guests->size}));
}

void what_if_apply(const struct what_if *what_if, struct place *group)
{
    bool is_chosen = group->hosts && what_if->host_size.cpus > 0;
    group->new_host = is_chosen ? (struct machine){.fit.size = what_if->host_size, .cores = NAN}
                                : find_most_common(group->machines);
    group->new_host.name = "a new host";
    if (!group->hosts)
        return;
    array_each(name, what_if->retired)
        retire(group, *name);
    for (uint32_t index = 0; index < what_if->added_hosts; index++)
        arrput(group->machines, group->new_host);
    place_measure_group(group);
    for (enum resource resource = 0; what_if->growth.typed && resource < RESOURCE_COUNT; resource++)
        grow(group, resource, what_if->growth.daily_factor);
    add_guests(group, &what_if->added_guests);
}
