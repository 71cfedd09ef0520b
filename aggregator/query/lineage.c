#include "aggregator/query/lineage.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/query/roster.h"
#include "common/base/order.h"
#include "common/base/repeats.h"
#include "common/model/row.h"

/* The source of a migration lingers, paused, and two hosts' clocks differ. */
#define MIGRATION_NS (60 * NS_PER_SECOND)

/* More guests than this with one UUID at once are copies of an image, not a history. */
enum { LIMIT_OPEN_HISTORIES = 64 };

static int compare_identities(const struct sighting *one, const struct sighting *other)
{
    return strcasecmp(one->uuid, other->uuid) ?: strcmp(one->cluster ?: "", other->cluster ?: "") ?: strcmp(one->namespace ?: "", other->namespace ?: "");
}

static int compare_sightings(const void *left, const void *right)
{
    const struct sighting *one = *(struct sighting *const *)left;
    const struct sighting *other = *(struct sighting *const *)right;
    int order = compare_identities(one, other) ?: COMPARE(one->seen.start_ns, other->seen.start_ns);
    return order ?: COMPARE(one->seen.end_ns, other->seen.end_ns) ?: strcmp(one->name, other->name);
}

static bool may_follow(const struct sighting *earlier, const struct sighting *later)
{
    bool starts_later = later->seen.start_ns - earlier->seen.start_ns > JITTER_NS;
    bool ends_later = later->seen.end_ns - earlier->seen.end_ns > JITTER_NS;
    int64_t overlap_ns = earlier->seen.end_ns - later->seen.start_ns;
    int64_t allowed_ns = MAX(earlier->blur_ns, later->blur_ns) + JITTER_NS;
    if (starts_later && ends_later)
        allowed_ns += MIGRATION_NS;
    return overlap_ns <= 0 || ((starts_later || ends_later) && overlap_ns <= allowed_ns);
}

/* Where it could follow several, the same name decides, and then the latest end. */
static bool fits_better(const struct sighting *one, const struct sighting *other,
                        const struct sighting *later)
{
    bool has_the_name = strcmp(one->name, later->name) == 0;
    if (has_the_name != (strcmp(other->name, later->name) == 0))
        return has_the_name;
    return one->seen.end_ns > other->seen.end_ns;
}

/* `ends` holds the last sighting of each history of this identity. */
static void attach(struct sighting *sightings, struct sighting ***ends, struct sighting *later)
{
    struct sighting **best = NULL;
    array_each(end, *ends)
        if (may_follow(*end, later) && (!best || fits_better(*end, *best, later)))
            best = end;
    if (best) {
        later->first = (*best)->first;
        later->previous = *best - sightings;
        *best = later;
    } else if (arrlen(*ends) < LIMIT_OPEN_HISTORIES) {
        arrput(*ends, later);
    }
}

/* Most guests have their UUID to themselves, and need not be sorted. */
static struct sighting **find_kin(struct sighting *sightings, size_t count)
{
    SCOPED(repeats_clear) struct repeats repeats = repeats_new(count);
    for (size_t index = 0; index < count; index++)
        repeats_add(&repeats, sightings[index].uuid_hash);
    struct sighting **kin = NULL;
    for (size_t index = 0; index < count; index++)
        if (sightings[index].uuid_hash && repeats_may_have(&repeats, sightings[index].uuid_hash))
            arrput(kin, &sightings[index]);
    return kin;
}

void lineage_link(struct sighting *sightings, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        sightings[index].first = index;
        sightings[index].previous = NONE;
    }
    SCOPED(scoped_array) struct sighting **sorted = find_kin(sightings, count);
    array_sort(sorted, compare_sightings);
    SCOPED(scoped_array) struct sighting **ends = NULL;
    array_each(next, sorted) {
        if (next > sorted && compare_identities(next[-1], *next) != 0)
            array_reset(ends);
        attach(sightings, &ends, *next);
    }
}
