#include "aggregator/query/life_marks.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/query/label.h"
#include "common/base/order.h"
#include "common/model/life.h"

/* The key, name and UUID are texts of the roster. Its guests are not, since pools renumber them. */
struct life_note {
    uint32_t subject;
    uint32_t host;
    uint32_t pid;
    uint32_t key;
    uint32_t name;
    uint32_t uuid;
    struct span first; /* the interval in which it began */
    int64_t end_ns;    /* of the last in which it went on */
    bool outlasts;     /* that one */
    uint64_t count;
    uint64_t time_ns;
};

bool life_marks_may_be_in(const struct interval *interval)
{
    for (size_t index = 0; interval->probes & PROBES_LIFE && index < interval->key_count; index++)
        if (life_kind_named(interval->keys[index]) != LIFE_KINDS)
            return true;
    return false;
}

static bool absorb(struct life_note *note, const struct life_note *next)
{
    bool is_same_interval = next->first.start_ns == note->first.start_ns;
    bool goes_on = !next->count && next->first.start_ns > note->first.start_ns &&
                   next->first.start_ns <= note->end_ns + JITTER_NS;
    if (!is_same_interval && !goes_on)
        return false;
    note->name = next->name; /* a guest's lookup may have ended since */
    note->uuid = next->uuid;
    note->count = saturating_add(note->count, next->count);
    note->time_ns = saturating_add(note->time_ns, next->time_ns);
    if (next->end_ns >= note->end_ns)
        note->outlasts = next->outlasts || (is_same_interval && note->outlasts);
    note->end_ns = MAX(note->end_ns, next->end_ns);
    return true;
}

/* An agent tells of a pause only while it lasts. */
static bool outlasts(const struct interval *interval, const struct row *row)
{
    return row->measure.time_ns >= interval_covered_ns(interval) / 100 * 99 ||
           (row->measure.count && !interval_is_sum(interval) &&
            life_kind_named(interval->keys[row->key.key]) == LIFE_PAUSED);
}

static void add_row(struct life_marks *life, const struct table *table,
                    const struct delivery *delivery, const struct row *row)
{
    struct roster *roster = table->roster;
    const struct interval *interval = delivery->interval;
    if (row->key.guest == NONE || row->key.key == NONE || row->key.row_class != CLASS_NONE)
        return;
    const Wire__Guest *guest = interval->guests[row->key.guest];
    uint64_t incarnation = roster->guests[delivery->guests[row->key.guest]].incarnation;
    if (!filter_passes_incarnation(table->filter, interval->host, guest, incarnation))
        return;
    uint32_t key = roster_text(roster, interval->keys[row->key.key]);
    if (table->selection->event == EVENT_LIFE && !filter_passes_key(table->filter, roster, key))
        return;
    uint64_t subject[] = {delivery->host, incarnation, key};
    struct life_note note = {
        .subject = intern_table_add(&life->subjects, subject, sizeof subject),
        .host = delivery->host,
        .pid = guest->pid,
        .key = key,
        .name = roster_text(roster, guest->name),
        .uuid = roster_text(roster, *guest->uuid ? guest->uuid : NULL),
        .first = {interval->start_ns, interval_end_ns(interval)},
        .end_ns = interval_end_ns(interval),
        .outlasts = outlasts(interval, row),
        .count = row->measure.count,
        .time_ns = row->measure.time_ns,
    };
    if (note.subject == arrlenu(life->latest))
        arrput(life->latest, 0);
    else if (absorb(&life->notes[life->latest[note.subject]], &note))
        return;
    life->latest[note.subject] = arrlenu(life->notes);
    arrput(life->notes, note);
    roster->held_bytes += 2 * (sizeof note + sizeof(Wire__Mark));
}

void life_marks_add(struct life_marks *life, const struct table *table,
                    const struct delivery *delivery)
{
    const struct row *rows = delivery->contents->rows;
    if (!table_covers_host(table, delivery->interval->host))
        return;
    /* A pulse has counts and times in rows of their own, and a count begins a new mark. */
    for (int counts = 1; counts >= 0; counts--)
        array_each(run, delivery->contents->runs)
            for (const struct row *row = rows + run->first;
                 row < rows + run->end && row->key.event == EVENT_LIFE; row++)
                if ((row->measure.count > 0) == counts)
                    add_row(life, table, delivery, row);
}

static int compare_notes(const void *left, const void *right)
{
    const struct life_note *one = left;
    const struct life_note *other = right;
    return COMPARE(one->subject, other->subject)
               ?: COMPARE(one->first.start_ns, other->first.start_ns);
}

static char *text_of(const struct roster *roster, uint32_t number)
{
    return number == NONE ? NULL : (char *)intern_table_key(&roster->texts, number);
}

static Wire__Mark mark_of(const struct life_note *note, const struct roster *roster)
{
    const struct host *host = &roster->hosts[note->host];
    char *key = text_of(roster, note->key);
    enum life_kind kind = life_kind_named(key);
    char *colon = kind == LIFE_KINDS ? NULL : strchr(key, ':');
    Wire__Mark mark = WIRE__MARK__INIT;
    mark.time_ns = note->first.start_ns;
    mark.kind = colon ? (char *)life_names[kind] : key;
    mark.detail = colon ? colon + 1 : NULL;
    mark.host = (char *)host_name(host->facts);
    mark.guest = text_of(roster, note->name);
    mark.uuid = text_of(roster, note->uuid);
    mark.has_pid = mark.has_count = mark.has_within_ns = true;
    mark.pid = note->pid;
    mark.count = note->count;
    mark.within_ns = note->first.end_ns - note->first.start_ns;
    mark.has_duration_ns = mark.has_is_ongoing = note->time_ns > 0;
    mark.duration_ns = note->time_ns;
    mark.is_ongoing = note->outlasts && note->end_ns >= host->latest_ns;
    return mark;
}

/* Intervals may have come in any order. */
void life_marks_list(struct life_marks *life, const struct roster *roster, Wire__Mark **marks)
{
    size_t count = arrlenu(life->notes);
    array_sort(life->notes, compare_notes);
    for (size_t index = 0; index < count;) {
        struct life_note note = life->notes[index++];
        while (index < count && life->notes[index].subject == note.subject &&
               absorb(&note, &life->notes[index]))
            index++;
        arrput(*marks, mark_of(&note, roster));
    }
}

void life_marks_clear(struct life_marks *life)
{
    arrfree(life->notes);
    arrfree(life->latest);
    intern_table_clear(&life->subjects);
}
