/* What happened to hosts and guests within the window: reboots, upgrades, restarts, migrations. */
#include <string.h>
#include <sys/param.h>

#include "aggregator/query/answer.h"
#include "aggregator/query/label.h"
#include "aggregator/query/life_marks.h"
#include "aggregator/query/table.h"
#include "common/base/order.h"
#include "common/model/life.h"
#include "common/model/message.h"

enum { LIMIT_ERAS = 1000, LIMIT_MARKS = 10000 };

static const struct watched_fact {
    const char *kind;
    size_t offset;
    bool is_shown;
} watched_facts[] = {
    {"reboot", offsetof(Wire__Host, boot_id), false},
    {"kernel", offsetof(Wire__Host, kernel), true},
    {"agent_version", offsetof(Wire__Host, agent_version), true},
    {"capture", offsetof(Wire__Host, capture), true},
};

static char *fact_of(const Wire__Host *host, const struct watched_fact *fact)
{
    return *(char *const *)((const char *)host + fact->offset);
}

static bool is_in_era(const struct era *era, const struct interval *interval)
{
    for (size_t index = 0; index < LENGTH(watched_facts); index++)
        if (strcmp(fact_of(era->facts, &watched_facts[index]),
                   fact_of(interval->host, &watched_facts[index])) != 0)
            return false;
    return era->run == interval->run;
}

void host_note_era(struct roster *roster, struct host *host, const struct interval *interval)
{
    for (size_t index = arrlenu(host->eras); index--;)
        if (is_in_era(&host->eras[index], interval)) {
            host->eras[index].start_ns = MIN(host->eras[index].start_ns, interval->start_ns);
            return;
        }
    if (arrlen(host->eras) < LIMIT_ERAS)
        arrput(host->eras, ((struct era){roster_keep_facts(roster, NULL, interval->host),
                                         interval->run, interval->start_ns}));
}

static int compare_eras(const void *left, const void *right)
{
    const struct era *one = left;
    const struct era *other = right;
    return COMPARE(one->start_ns, other->start_ns);
}

/* It borrows the texts. */
static Wire__Mark mark_of(int64_t time_ns, const char *kind, const struct host *host)
{
    Wire__Mark mark = WIRE__MARK__INIT;
    mark.time_ns = time_ns;
    mark.kind = (char *)kind;
    mark.host = (char *)host_name(host->facts);
    return mark;
}

static void add_host_marks(const struct host *host, Wire__Mark **marks)
{
    array_sort(host->eras, compare_eras);
    for (size_t era = 1; era < arrlenu(host->eras); era++)
        for (size_t index = 0; index < LENGTH(watched_facts); index++) {
            const struct watched_fact *fact = &watched_facts[index];
            char *before = fact_of(host->eras[era - 1].facts, fact);
            char *after = fact_of(host->eras[era].facts, fact);
            Wire__Mark mark = mark_of(host->eras[era].start_ns, fact->kind, host);
            mark.before = fact->is_shown ? before : NULL;
            mark.after = fact->is_shown ? after : NULL;
            if (*before && *after && strcmp(before, after) != 0)
                arrput(*marks, mark);
        }
}

static bool is_in_table(const struct table *table, const struct guest *guest)
{
    return table->whole.coverages[guest->host].relevant &&
           filter_passes_incarnation(table->filter, table->roster->hosts[guest->host].facts,
                                     guest->facts, guest->incarnation);
}

static void add_guest_mark(const struct table *table, const struct guest *guest, Wire__Mark **marks)
{
    const struct roster *roster = table->roster;
    const struct guest *previous = &roster->guests[guest->previous];
    bool has_moved = previous->host != guest->host;
    Wire__Mark mark = mark_of(guest->seen.start_ns, has_moved ? "migration" : "restart",
                              &roster->hosts[guest->host]);
    mark.guest = guest->facts->name;
    mark.has_pid = true;
    mark.pid = guest->facts->pid;
    mark.uuid = *guest->facts->uuid ? guest->facts->uuid : NULL;
    mark.before = has_moved ? (char *)host_name(roster->hosts[previous->host].facts) : NULL;
    mark.after = has_moved ? mark.host : NULL;
    if (table->selection->event == EVENT_LIFE &&
        !filter_passes_key(table->filter, roster, roster_text(table->roster, mark.kind)))
        return;
    if (is_in_table(table, guest) || is_in_table(table, previous))
        arrput(*marks, mark);
}

static int compare_marks(const void *left, const void *right)
{
    const Wire__Mark *one = left;
    const Wire__Mark *other = right;
    int order = COMPARE(one->time_ns, other->time_ns) ?: strcmp(one->host, other->host);
    order = order ?: strcmp(one->guest ?: "", other->guest ?: "");
    order = order ?: COMPARE(one->pid, other->pid);
    order = order ?: (int)life_kind_named(one->kind) - (int)life_kind_named(other->kind);
    return order ?: strcmp(other->kind, one->kind);
}

void table_find_marks(const struct table *table, struct life_marks *life, Wire__Answer *answer)
{
    SCOPED(scoped_array) Wire__Mark *marks = NULL;
    for (size_t number = 0; number < arrlenu(table->whole.coverages); number++)
        if (table->whole.coverages[number].relevant)
            add_host_marks(&table->roster->hosts[number], &marks);
    array_each(guest, table->roster->guests)
        if (guest->previous != NONE)
            add_guest_mark(table, guest, &marks);
    life_marks_list(life, table->roster, &marks);
    if (!marks)
        return;
    if (arrlen(marks) > LIMIT_MARKS && table->selection->event == EVENT_LIFE)
        answer_add_notice(answer, "only the last 10,000 events are listed; narrow the window or "
                                  "the filter");
    array_sort(marks, compare_marks);
    answer->n_marks = MIN(arrlenu(marks), LIMIT_MARKS);
    answer->marks = memory_zeroed(answer->n_marks, sizeof *answer->marks);
    for (size_t index = 0; index < answer->n_marks; index++)
        answer->marks[index] = message_copy(&marks[arrlenu(marks) - answer->n_marks + index]);
}
