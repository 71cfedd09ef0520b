#include "aggregator/planner/guest_lookup.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/query/lineage.h"
#include "common/base/clock.h"
#include "common/model/row.h"

/* A stored guest's times are those of whole blocks. */
#define BLUR_NS (120 * NS_PER_SECOND)

enum claim { NEVER, ONCE, AT_LAST };

static const char *keep(struct guest_lookup *lookup, const char *text)
{
    return text ? intern_table_key(&lookup->texts, intern_table_add_text(&lookup->texts, text))
                : NULL;
}

static bool is_called(const struct guest_lookup *lookup, const char *name, const char *uuid)
{
    return strcmp(name, lookup->typed) == 0 || strcasecmp(uuid, lookup->typed) == 0;
}

void guest_lookup_add(struct guest_lookup *lookup, const struct stored_guest *guest,
                      const char *cluster)
{
    uint32_t number =
        intern_table_add(&lookup->numbers, &guest->incarnation, sizeof guest->incarnation);
    if (number == arrlenu(lookup->all))
        arrput(lookup->all,
               ((struct guest_match){keep(lookup, guest->host), keep(lookup, cluster),
                                     guest->incarnation, .first_ns = guest->first_ns}));
    struct guest_match *known = &lookup->all[number];
    if (guest->last_ns >= known->last_ns) {
        known->name = keep(lookup, guest->name);
        known->uuid = keep(lookup, guest->uuid);
        known->last_ns = guest->last_ns;
    }
    known->first_ns = MIN(known->first_ns, guest->first_ns);
    known->was_called_so |= is_called(lookup, guest->name, guest->uuid);
}

void guest_lookup_finish(struct guest_lookup *lookup)
{
    size_t count = arrlenu(lookup->all);
    SCOPED(scoped_free) struct sighting *sightings = memory_zeroed(count + 1, sizeof *sightings);
    array_each(each, lookup->all)
        sightings[each - lookup->all] =
            (struct sighting){each->uuid, guest_uuid_hash(each->uuid),     each->cluster,     NULL,
                              each->name, {each->first_ns, each->last_ns}, .blur_ns = BLUR_NS};
    lineage_link(sightings, count);
    SCOPED(scoped_free) bool *has_successor = memory_zeroed(count + 1, sizeof(bool));
    for (size_t index = 0; index < count; index++)
        if (sightings[index].previous != NONE)
            has_successor[sightings[index].previous] = true;

    /* By the first incarnation of each history. */
    SCOPED(scoped_free) enum claim *claims = memory_zeroed(count + 1, sizeof *claims);
    enum claim best = ONCE;
    for (size_t index = 0; index < count; index++) {
        const struct guest_match *each = &lookup->all[index];
        enum claim claim = each->was_called_so ? ONCE : NEVER;
        if (!has_successor[index] && is_called(lookup, each->name, each->uuid))
            claim = best = AT_LAST;
        claims[sightings[index].first] = MAX(claims[sightings[index].first], claim);
    }
    for (size_t index = 0; index < count; index++)
        lookup->all[index].is_meant = claims[sightings[index].first] == best;
}

void guest_lookup_clear(struct guest_lookup *lookup)
{
    arrfree(lookup->all);
    intern_table_clear(&lookup->numbers);
    intern_table_clear(&lookup->texts);
}
