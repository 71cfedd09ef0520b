#include "aggregator/recent/recent.h"

#include <string.h>
#include <sys/param.h>

enum {
    /* The last few stay apart: a window's last interval is needed alone, and they may be later. */
    KEPT_APART = 3,
    MOST_DIGESTS = 128,
    /* One host may take this much, or that part of all the memory. */
    HOST_BYTES = 16 << 20,
    HOST_PART = 4,
};

/* A query takes its window when it begins. */
#define SLACK_NS (3 * NS_PER_SECOND)
/* If hosts that did not fit came back at once, they would push others out, and none would be whole.
 */
#define EXILE_NS (600 * NS_PER_SECOND)

struct tray {
    pthread_mutex_t lock;
    bool knows_archive;      /* a commit has told it where the archive ended */
    bool has_unstored;       /* it has had pulses before their detail was stored */
    int64_t whole_ns;        /* it has every stored interval whose middle is not before this */
    struct digest **digests; /* in order of start; none crosses a multiple of the grain */
    size_t bytes;
};

struct recent *recent_new(size_t memory_bytes)
{
    struct recent *recent = NEW(struct recent);
    pthread_mutex_init(&recent->lock, NULL);
    pthread_mutex_init(&recent->catching_up, NULL);
    recent->limit_bytes = memory_bytes;
    return recent;
}

void recent_free(struct recent *recent)
{
    if (!recent)
        return;
    array_each(tray, recent->trays) {
        digests_release(&(*tray)->digests);
        pthread_mutex_destroy(&(*tray)->lock);
        free(*tray);
    }
    arrfree(recent->trays);
    intern_table_clear(&recent->names);
    pthread_mutex_destroy(&recent->lock);
    pthread_mutex_destroy(&recent->catching_up);
    free(recent);
}

static int64_t grain_start_ns(int64_t time_ns)
{
    return time_ns - time_ns % RECENT_GRAIN_NS;
}

static int64_t middle_of(const struct beat *beat)
{
    return beat->start_ns + (int64_t)(beat->duration_ns / 2);
}

static int64_t last_middle_ns(const struct digest *digest)
{
    return middle_of(&digest->beats[digest->shape.beats - 1]);
}

void recent_set_reach(struct recent *recent, int64_t reach_ns)
{
    recent->reach_ns = reach_ns;
}

static int64_t kept_since_ns(const struct recent *recent, int64_t now_ns)
{
    return grain_start_ns(now_ns - MAX(RECENT_SPAN_NS, recent->reach_ns) - SLACK_NS);
}

static struct tray *find_tray(struct recent *recent, const char *host)
{
    pthread_mutex_lock(&recent->lock);
    uint32_t number = intern_table_find(&recent->names, host, strlen(host));
    struct tray *tray = number == INTERN_TABLE_MISSING ? NULL : recent->trays[number];
    pthread_mutex_unlock(&recent->lock);
    return tray;
}

struct digest *recent_digest(struct recent *recent, const struct interval *interval,
                             const struct contents *contents, int64_t now_ns)
{
    if (interval_middle_ns(interval) < kept_since_ns(recent, now_ns))
        return NULL;
    const struct tray *tray = find_tray(recent, interval->host->name);
    return digest_new(interval, contents,
                      tray && arrlen(tray->digests) ? arrlast(tray->digests)->cast : NULL);
}

static struct tray *add_tray(struct recent *recent, const char *host)
{
    struct tray *tray = NEW(struct tray);
    tray->knows_archive = recent->is_of_shared_store;
    pthread_mutex_init(&tray->lock, NULL);
    pthread_mutex_lock(&recent->lock);
    intern_table_add_text(&recent->names, host);
    arrput(recent->trays, tray);
    pthread_mutex_unlock(&recent->lock);
    return tray;
}

/* How many of the run's sequence numbers in that range it has. */
static uint64_t count_held(const struct tray *tray, uint64_t run, uint64_t first, uint64_t last)
{
    uint64_t count = 0;
    array_each(digest, tray->digests) {
        const struct interval *head = &(*digest)->head;
        uint64_t from = MAX(first, head->sequence);
        uint64_t end = MIN(last, interval_last_sequence(head)) + 1;
        count += head->run == run && from < end ? end - from : 0;
    }
    return count;
}

static bool holds(const struct tray *tray, const struct interval *interval)
{
    return count_held(tray, interval->run, interval->sequence, interval->sequence);
}

bool recent_has(struct recent *recent, const struct interval *pulse)
{
    const struct tray *tray = find_tray(recent, pulse->host->name);
    return tray && holds(tray, pulse);
}

void recent_note_unstored(struct recent *recent, const char *host)
{
    struct tray *tray = find_tray(recent, host);
    if (tray)
        tray->has_unstored = true;
}

/* A pulse whose detail was lost is stored alone, with a gap that its digest lacks. */
bool recent_can_skip(struct recent *recent, const char *host, const struct block_extent *stored)
{
    const struct tray *tray = find_tray(recent, host);
    if (!tray || stored->end_ns <= tray->whole_ns)
        return tray;
    return stored->measured && (stored->last > stored->first || !tray->has_unstored) &&
           count_held(tray, stored->run, stored->first, stored->last) ==
               block_interval_count(stored);
}

static void insert(struct recent *recent, struct tray *tray, struct digest *digest)
{
    size_t place = arrlenu(tray->digests);
    while (place && tray->digests[place - 1]->head.start_ns > digest->head.start_ns)
        place--;
    struct cast *neighbour = arrlen(tray->digests) ? tray->digests[MAX(place, 1) - 1]->cast : NULL;
    digest->cast = cast_adopt(digest->cast, neighbour, --recent->casts);
    arrins(tray->digests, place, digest);
}

static void compact(struct tray *tray)
{
    size_t kept = 0;
    size_t count = arrlenu(tray->digests);
    for (size_t index = 0; index < count; index++) {
        struct digest *next = tray->digests[index];
        struct digest *last = kept ? tray->digests[kept - 1] : NULL;
        int64_t middle_ns = last_middle_ns(next);
        if (middle_ns < tray->whole_ns) {
            digest_release(next);
        } else if (last && index + KEPT_APART < count &&
                   grain_start_ns(last_middle_ns(last)) == grain_start_ns(middle_ns) &&
                   digests_summable((struct digest *[]){last, next}, 2) == 2) {
            tray->digests[kept - 1] = digests_sum((struct digest *[]){last, next}, 2);
            digest_release(last);
            digest_release(next);
        } else {
            tray->digests[kept++] = next;
        }
    }
    arrsetlen(tray->digests, kept);
}

static void tidy(struct recent *recent, struct tray *tray, int64_t now_ns)
{
    tray->whole_ns = MAX(tray->whole_ns, kept_since_ns(recent, now_ns));
    compact(tray);
    recent->bytes -= tray->bytes;
    tray->bytes = 0;
    const struct cast *cast = NULL;
    array_each(digest, tray->digests) {
        tray->bytes += (*digest)->bytes + ((*digest)->cast == cast ? 0 : (*digest)->cast->bytes);
        cast = (*digest)->cast;
    }
    if (tray->bytes > MAX(HOST_BYTES, recent->limit_bytes / HOST_PART) ||
        arrlen(tray->digests) > MOST_DIGESTS || recent->bytes + tray->bytes > recent->limit_bytes) {
        array_each(digest, tray->digests) {
            tray->whole_ns = MAX(tray->whole_ns, last_middle_ns(*digest) + 1);
            digest_release(*digest);
        }
        arrfree(tray->digests);
        tray->whole_ns = MAX(tray->whole_ns, now_ns + EXILE_NS);
        tray->bytes = 0;
    }
    recent->bytes += tray->bytes;
}

void recent_add(struct recent *recent, const struct commit_outcome *outcome, int64_t now_ns)
{
    struct tray *tray = find_tray(recent, outcome->host);
    if (!tray && outcome->added && (outcome->digests || recent->is_of_shared_store))
        tray = add_tray(recent, outcome->host);
    if (!tray) {
        array_each(digest, outcome->digests)
            digest_release(*digest);
        return;
    }

    pthread_mutex_lock(&tray->lock);
    if (!tray->knows_archive && outcome->offered) {
        tray->whole_ns = MAX(tray->whole_ns, outcome->former_end_ns);
        tray->knows_archive = true;
    }
    /* What was sent again is here already. Unless all else is new, it cannot be told what is. */
    uint64_t known = 0;
    array_each(digest, outcome->digests)
        known += holds(tray, &(*digest)->head);
    bool is_told = known + outcome->added == outcome->offered;
    tray->whole_ns = MAX(tray->whole_ns, is_told ? outcome->undigested_ns : outcome->end_ns);
    array_each(digest, outcome->digests)
        if (last_middle_ns(*digest) >= tray->whole_ns && !holds(tray, &(*digest)->head))
            insert(recent, tray, *digest);
        else
            digest_release(*digest);
    tidy(recent, tray, now_ns);
    pthread_mutex_unlock(&tray->lock);
}

void recent_add_pulse(struct recent *recent, const struct interval *pulse,
                      const struct contents *contents, int64_t now_ns)
{
    if (interval_middle_ns(pulse) < kept_since_ns(recent, now_ns))
        return;
    struct digest *digest = recent_digest(recent, pulse, contents, now_ns);
    struct tray *tray = find_tray(recent, pulse->host->name) ?: add_tray(recent, pulse->host->name);
    pthread_mutex_lock(&tray->lock);
    if (!digest)
        tray->whole_ns = MAX(tray->whole_ns, interval_end_ns(pulse));
    else if (interval_middle_ns(pulse) >= tray->whole_ns && !holds(tray, pulse))
        insert(recent, tray, digest);
    else
        digest_release(digest);
    tidy(recent, tray, now_ns);
    pthread_mutex_unlock(&tray->lock);
}

void recent_sweep(struct recent *recent, int64_t now_ns)
{
    array_each(tray, recent->trays)
        if ((*tray)->whole_ns < kept_since_ns(recent, now_ns)) {
            pthread_mutex_lock(&(*tray)->lock);
            tidy(recent, *tray, now_ns);
            pthread_mutex_unlock(&(*tray)->lock);
        }
}

bool recent_take(struct recent *recent, const char *host, int64_t since_ns, int64_t until_ns,
                 struct digest ***taken)
{
    struct tray *tray = find_tray(recent, host);
    if (!tray)
        return false;
    pthread_mutex_lock(&tray->lock);
    bool is_exact = tray->knows_archive && tray->whole_ns <= since_ns;
    array_each(digest, tray->digests) {
        if (last_middle_ns(*digest) < since_ns || middle_of((*digest)->beats) >= until_ns)
            continue;
        is_exact &= middle_of((*digest)->beats) >= since_ns && last_middle_ns(*digest) < until_ns;
        (*digest)->uses++;
        arrput(*taken, *digest);
    }
    pthread_mutex_unlock(&tray->lock);
    return is_exact;
}
