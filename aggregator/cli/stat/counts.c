#include "aggregator/cli/stat/counts.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/repeated.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/event.h"

#define TABLE(...) &SELECTION("", .event = EVENT_TRACEPOINT, __VA_ARGS__)

const Wire__Selection *const counts_tables[COUNTS_TABLES] = {
    [TABLE_OF_HOSTS] = TABLE(BY("host"), .facts = true),
    [TABLE_OF_TRACEPOINTS] = TABLE(BY("key")),
    [TABLE_OF_GUESTS] = TABLE(BY("guest")),
    [TABLE_OF_COUNTS] = TABLE(BY("guest", "key")),
};

static void list_fields(struct counts *counts, const Wire__Table *tracepoints,
                        struct providers providers, const char *vendor)
{
    const struct statistics *statistics = providers.statistics;
    for (uint32_t field = 0; statistics && field < intern_table_size(&statistics->fields); field++)
        intern_table_add_text(&counts->fields, intern_table_key(&statistics->fields, field));
    repeated_each(row, tracepoints, rows) {
        if (!providers.tracepoints || !row->key || row->parent)
            continue;
        intern_table_add_text(&counts->fields, row->key);
        reasons_list(vendor, row->key, &counts->fields);
    }
    counts->listed_fields = intern_table_size(&counts->fields);
}

static void add_count(struct guest_counts *guest, uint32_t field, uint64_t count)
{
    while (arrlenu(guest->by_field) <= field)
        arrput(guest->by_field, 0);
    guest->by_field[field] += count;
}

static void guest_clear(struct guest_counts *guest)
{
    free(guest->name);
    arrfree(guest->by_field);
}

/* Returns the place in `guests`, which `places` numbers, of the guest that the row is about. */
static uint32_t place_of(struct counts *counts, struct intern_table *places, const Wire__Row *row)
{
    uint32_t place = intern_table_add(places, &row->incarnation, sizeof row->incarnation);
    if (!counts->guests || place == arrlenu(counts->guests))
        arrput(counts->guests,
               ((struct guest_counts){row->incarnation, row->pid,
                                      row->guest ? text_copy(row->guest) : NULL, NULL}));
    return place;
}

static void carry_over(struct counts *counts, const struct intern_table *places,
                       struct guest_counts *earlier, struct guest_choice kept)
{
    uint32_t place = intern_table_find(places, &earlier->incarnation, sizeof earlier->incarnation);
    if (place == INTERN_TABLE_MISSING && (kept.pid || kept.name) &&
        guest_is_chosen(earlier, kept)) {
        arrput(counts->guests, *earlier);
        return;
    }
    struct guest_counts *heir = &counts->guests[place == INTERN_TABLE_MISSING ? 0 : place];
    for (uint32_t field = 0; field < arrlenu(earlier->by_field); field++)
        add_count(heir, field, earlier->by_field[field]);
    guest_clear(earlier);
}

void counts_add(struct counts *counts, const Wire__Answer *answer, struct providers providers,
                struct guest_choice choice)
{
    const Wire__Table *hosts = answer->tables[TABLE_OF_HOSTS];
    const char *vendor =
        hosts->n_rows && hosts->rows[0]->facts ? hosts->rows[0]->facts->vendor : "";
    if (!intern_table_size(&counts->fields))
        list_fields(counts, answer->tables[TABLE_OF_TRACEPOINTS], providers, vendor);

    SCOPED(scoped_array) struct guest_counts *earlier = counts->guests;
    SCOPED(intern_table_clear) struct intern_table places = {0};
    counts->guests = NULL;
    place_of(counts, &places, &(Wire__Row){0});
    repeated_each(row, answer->tables[TABLE_OF_GUESTS], rows)
        place_of(counts, &places, row);

    repeated_each(row, answer->tables[TABLE_OF_COUNTS], rows) {
        if (!providers.tracepoints || !row->key)
            continue;
        SCOPED(scoped_free)
        char *child = row->parent ? reasons_respell(vendor, row->parent, row->key) : NULL;
        uint32_t field = intern_table_add_text(&counts->fields, child ? child : row->key);
        uint32_t place = place_of(counts, &places, row);
        add_count(&counts->guests[place], field, row->count);
    }
    array_each(guest, earlier)
        carry_over(counts, &places, guest, choice);
}

/* The first is the host's, for a VM that has yet to run a vCPU. */
static struct guest_counts *owner_of(const struct counts *counts, const struct vm_statistics *vm)
{
    array_each(guest, counts->guests)
        if (guest->pid == vm->pid)
            return guest;
    return counts->guests;
}

/* If two guests have one pid, one of them has ended. */
static bool has_statistics(const struct counts *counts, const struct statistics *statistics,
                           const struct guest_counts *guest)
{
    array_each(other, counts->guests)
        if (other != guest && other->pid == guest->pid)
            return false;
    array_each(vm, statistics->vms)
        if (vm->pid == guest->pid)
            return true;
    return false;
}

/* The statistics were listed first, so their fields have the same numbers here. */
void counts_add_statistics(struct counts *counts, const struct statistics *statistics,
                           struct guest_choice choice, enum falls falls, double scale)
{
    if (!statistics)
        return;
    array_each(vm, statistics->vms) {
        struct guest_counts *guest = owner_of(counts, vm);
        for (uint32_t field = 0; field < arrlenu(vm->changes); field++) {
            int64_t change = (int64_t)vm->changes[field];
            if (falls == FALLS_WRAP_AROUND || (change > 0 && !statistics->is_gauge[field]))
                add_count(guest, field, (int64_t)((double)change * scale));
        }
    }
    array_each(guest, counts->guests)
        counts->lacks_statistics |= guest->pid && guest_is_chosen(guest, choice) &&
                                    !has_statistics(counts, statistics, guest);
}

void counts_clear(struct counts *counts)
{
    array_each(guest, counts->guests)
        guest_clear(guest);
    arrfree(counts->guests);
    intern_table_clear(&counts->fields);
    counts->lacks_statistics = false;
}

uint64_t counts_of_guest(const struct counts *counts, const struct guest_counts *guest,
                         const char *field)
{
    uint32_t number = intern_table_find(&counts->fields, field, strlen(field));
    return number < arrlenu(guest->by_field) ? guest->by_field[number] : 0;
}

bool guest_is_chosen(const struct guest_counts *guest, struct guest_choice choice)
{
    return (!choice.pid || choice.pid == guest->pid) &&
           (!choice.name || (guest->name && strcmp(choice.name, guest->name) == 0));
}

uint64_t counts_sum(const struct counts *counts, struct guest_choice choice, const char *field)
{
    uint64_t sum = 0;
    array_each(guest, counts->guests)
        if (guest_is_chosen(guest, choice))
            sum += counts_of_guest(counts, guest, field);
    return sum;
}

bool counts_overflowed(const struct counts *counts, struct guest_choice choice, const char *field)
{
    int parent_length = (int)strcspn(field, "(");
    SCOPED(scoped_free) char *other = text_format("%.*s(OTHER)", parent_length, field);
    return field[parent_length] && counts_sum(counts, choice, other);
}

bool counts_check_choice(const struct counts *counts, struct guest_choice choice,
                         struct error *error)
{
    SCOPED(scoped_free) char *pids = NULL;
    size_t matches = 0;
    const char *nearest = NULL;
    array_each(guest, counts->guests) {
        if (guest_is_chosen(guest, choice))
            text_append(&pids, "%s%u", matches++ ? ", " : "", guest->pid);
        if (choice.name && guest->name)
            nearest = text_nearer(choice.name, nearest, guest->name);
    }
    if (choice.name && matches > 1)
        return FAIL(error, "several guests are called '%s'; choose by pid: %s", choice.name, pids);
    if (choice.name && !matches && nearest)
        return FAIL(error, "no guest is called '%s'; did you mean '%s'?", choice.name, nearest);
    if (choice.name && !matches)
        return FAIL(error, "no guest is called '%s'", choice.name);
    return !choice.pid || matches || FAIL(error, "no guest has the pid %u", choice.pid);
}

uint64_t rate_of(uint64_t count, int64_t duration_ns)
{
    double rate = (double)count * NS_PER_SECOND / (double)MAX(duration_ns, 1);
    return (uint64_t)MIN(rate + 0.5, (double)INT64_MAX);
}
