#include "aggregator/planner/digested.h"

#include <sys/param.h>

/* The present figures are taken from what ends then. */
static int64_t find_latest_ns(struct digest *const *digests)
{
    int64_t latest_ns = 0;
    array_each(digest, digests)
        if ((*digest)->head.probes)
            latest_ns = MAX(latest_ns, interval_end_ns(&(*digest)->head));
    return latest_ns;
}

static bool can_answer(struct digest *const *digests, const struct query *query)
{
    int64_t latest_ns = find_latest_ns(digests);
    array_each(digest, digests) {
        struct interval names = digest_names(*digest);
        bool is_new = digest == digests || digest[-1]->cast != (*digest)->cast;
        if ((interval_end_ns(&names) == latest_ns && names.rolled.further) ||
            (is_new && !query_takes_digest(query, &names)))
            return false;
    }
    return true;
}

bool digested_choose(struct digested *digested, struct recent *recent, const struct query *query,
                     const char *host)
{
    struct digest **digests = NULL;
    struct span window = query_window(query);
    bool is_whole = recent_take(recent, host, window.start_ns, window.end_ns, &digests) &&
                    can_answer(digests, query);
    if (is_whole && digests)
        arrput(digested->hosts, digests);
    else
        digests_release(&digests);
    return is_whole;
}

/* Whether it had the same guests and probes all along, and the query can do with a pool of them. */
static bool is_steady(struct digest *const *digests, const struct query *query)
{
    array_each(digest, digests)
        if ((*digest)->cast != digests[0]->cast || (*digest)->has_comings ||
            (*digest)->head.probes != digests[0]->head.probes ||
            (*digest)->head.events_missing != digests[0]->head.events_missing)
            return false;
    struct interval names = digest_names(arrlast(digests));
    return interval_end_ns(&names) == find_latest_ns(digests) && query_takes_pool(query, &names) &&
           (arrlen(digests) == 1 ||
            interval_end_ns(&digests[arrlen(digests) - 2]->head) < interval_end_ns(&names));
}

static void add_sums(struct guest_sums *all, const struct digest *digest)
{
    uint64_t covered_ns = 0;
    for (size_t beat = 0; beat < digest->shape.beats; beat++)
        covered_ns += digest->beats[beat].covered_ns;
    for (size_t place = 0; place < digest->shape.guests; place++) {
        const struct share *share = &digest->shares[place];
        struct guest_sums *sums = &all[place];
        sums->latest = (struct exit_sums){0, share->work.time_ns, share->work.cpu_ns, covered_ns};
        for (size_t beat = 0; beat < digest->shape.beats; beat++)
            sums->latest.count += digest->beat_counts[place * digest->shape.beats + beat];
        sums->whole = (struct exit_sums){sums->whole.count + sums->latest.count,
                                         saturating_add(sums->whole.time_ns, share->work.time_ns),
                                         saturating_add(sums->whole.cpu_ns, share->work.cpu_ns),
                                         sums->whole.covered_ns + covered_ns};
        for (size_t state = 0; state < STATE_COUNT; state++)
            sums->state_ns[state] = saturating_add(sums->state_ns[state], share->state_ns[state]);
    }
}

static void offer_steady(struct digest *const *digests, struct query *query)
{
    struct member **members = digests[0]->cast->members;
    SCOPED(scoped_free) struct guest_sums *sums = memory_zeroed(arrlenu(members), sizeof *sums);
    array_each(digest, digests)
        add_sums(sums, *digest);
    for (size_t place = 0; place < arrlenu(members); place++) {
        sums[place].vcpus = members[place]->vcpu_count;
        query_offer_guest(query, members[place]->identity, &sums[place]);
    }
}

static void offer_names(struct digest *const *digests, struct query *query)
{
    array_each(digest, digests)
        if (digest == digests || digest[-1]->cast != (*digest)->cast)
            array_each(member, (*digest)->cast->members)
                query_offer_guest(query, (*member)->identity, NULL);
}

void digested_shortlist(struct digested *digested, struct query *query)
{
    bool has_steady = false;
    array_each(host, digested->hosts) {
        arrput(digested->is_steady, is_steady(*host, query));
        has_steady |= arrlast(digested->is_steady);
    }
    for (size_t host = 0; has_steady && host < arrlenu(digested->hosts); host++)
        (digested->is_steady[host] ? offer_steady : offer_names)(digested->hosts[host], query);
    digested->is_pooled = query_choose_pooled(query);
    digested->pool = member_new_pool();
}

/* Returns NULL if too few of the host's guests go into its pool. One whose vCPUs are not known
 * stays apart, since it makes the totals of vCPUs unknown. */
static struct cast *pool_guests(struct digested *digested, const struct cast *cast, uint32_t *lines,
                                struct pooled *pooled)
{
    const bool *is_pooled = digested->is_pooled + digested->guests_fed;
    digested->guests_fed += arrlenu(cast->members);
    SCOPED(scoped_array) struct member **members = NULL;
    arrput(members, digested->pool);
    for (size_t place = 0; place < arrlenu(cast->members); place++) {
        size_t vcpus = cast->members[place]->vcpu_count;
        if (is_pooled[place] && vcpus) {
            *pooled = (struct pooled){pooled->guests + 1, pooled->vcpus + vcpus};
        } else {
            lines[place] = arrlenu(members);
            arrput(members, cast->members[place]);
        }
    }
    if (pooled->guests < 2)
        return NULL;
    struct cast *fewer = cast_of_members(cast, members);
    fewer->number = cast->number; /* the query meets no other cast of this host */
    return fewer;
}

bool digested_feed(struct digested *digested, size_t host, struct query *query, struct error *error)
{
    struct digest **digests = digested->hosts[host];
    SCOPED(scoped_free) uint32_t *lines = memory_zeroed(digests[0]->shape.guests, sizeof *lines);
    struct pooled pooled = {0};
    struct cast *fewer =
        digested->is_steady[host] ? pool_guests(digested, digests[0]->cast, lines, &pooled) : NULL;
    int64_t latest_ns = find_latest_ns(digests);
    bool is_taken = true;
    for (size_t next = 0, count; is_taken && next < arrlenu(digests); next += count) {
        count = digests_summable(digests + next, arrlenu(digests) - next);
        while (count > 1 && interval_end_ns(&digests[next + count - 1]->head) >= latest_ns)
            count--;
        struct digest *sum = fewer       ? digests_pool(digests + next, count, fewer, lines)
                             : count > 1 ? digests_sum(digests + next, count)
                                         : NULL;
        digested->show.view.pooled = fewer ? pooled : (struct pooled){0};
        is_taken =
            query_add_digest(query, digest_show(&digested->show, sum ?: digests[next]), error);
        digest_release(sum);
    }
    cast_release(fewer);
    return is_taken;
}

void digested_clear(struct digested *digested)
{
    array_each(host, digested->hosts)
        digests_release(host);
    arrfree(digested->hosts);
    arrfree(digested->is_steady);
    free(digested->is_pooled);
    member_release(digested->pool);
    digest_show_clear(&digested->show);
}
