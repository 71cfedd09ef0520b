#include "common/model/ranking.h"

#include <math.h>

#include "common/base/order.h"
#include "common/base/repeats.h"

bool ranking_has(const struct ranking *ranking, uint64_t incarnation)
{
    return intern_table_has(&ranking->leaders, &incarnation, sizeof incarnation);
}

uint64_t ranked_sum_of(const struct row *row, enum ranked_sum by)
{
    if (by == RANK_BY_COUNT)
        return row->measure.count;
    return row->key.row_class == CLASS_HALT ? 0
           : by == RANK_BY_TIME             ? row->measure.time_ns
                                            : row->measure.cpu_ns;
}

bool guest_totals_find(struct unpacked rollup, struct guest_total **totals)
{
    const struct interval *interval = rollup.interval;
    uint64_t boot = host_boot_hash(interval->host->name, interval->host);
    array_reset(*totals);
    for (size_t index = 0; index < interval->guest_count; index++) {
        const Wire__Guest *guest = interval->guests[index];
        arrput(*totals, ((struct guest_total){guest_incarnation_in(boot, guest),
                                              .uuid_hash = guest_uuid_hash(guest->uuid)}));
    }
    array_each(row, rollup.contents->rows) {
        if (row->key.event != EVENT_VMEXIT && row->key.event != EVENT_STATE)
            continue;
        if (row->key.guest >= arrlenu(*totals))
            return false;
        uint64_t *sums = (*totals)[row->key.guest].sums;
        for (enum ranked_sum by = 0; row->key.event == EVENT_VMEXIT && by < RANKED_SUMS; by++)
            sums[by] = saturating_add(sums[by], ranked_sum_of(row, by));
    }
    return true;
}

size_t ranking_depth(const struct ranking *ranking)
{
    return 4 * ranking->limit + 16;
}

static int compare_contenders(const void *left, const void *right)
{
    const struct contender *one = left;
    const struct contender *other = right;
    return COMPARE(other->sum, one->sum) ?: COMPARE(one->identity, other->identity);
}

void ranking_cut(struct ranking *ranking, struct contender *contenders)
{
    array_sort(contenders, compare_contenders);
    size_t identities = 1;
    for (size_t end = 1; end < arrlenu(contenders); end++) {
        if (identities >= shortlist_length(ranking->limit) &&
            contenders[end].sum < contenders[end - 1].sum) {
            ranking->best_of_rest = contenders[end].sum;
            while (end--)
                intern_table_add(&ranking->leaders, &contenders[end].incarnation, sizeof(uint64_t));
            return;
        }
        identities += contenders[end].identity != contenders[end - 1].identity;
    }
}

/* A guest may have had no UUID in its first seconds. */
void contest_add(struct contest *contest, const struct guest_total *total, enum ranked_sum by)
{
    size_t place = arrlenu(contest->contenders) - intern_table_size(&contest->of_host);
    place += intern_table_add(&contest->of_host, &total->incarnation, sizeof total->incarnation);
    if (place == arrlenu(contest->contenders))
        arrput(contest->contenders,
               ((struct contender){total->incarnation, total->incarnation, 0}));
    struct contender *own = &contest->contenders[place];
    own->identity = total->uuid_hash ?: own->identity;
    own->sum = saturating_add(own->sum, total->sums[by]);
}

void contest_end_host(struct contest *contest)
{
    intern_table_clear(&contest->of_host);
}

static int compare_identities(const void *left, const void *right)
{
    return COMPARE((*(struct contender *const *)left)->identity,
                   (*(struct contender *const *)right)->identity);
}

/* Gives each the sum of its identity. Returns a growable array with each identity's rank once. */
static double *join_identities(struct contender *contenders)
{
    SCOPED(repeats_clear) struct repeats repeats = repeats_new(arrlenu(contenders));
    array_each(each, contenders)
        repeats_add(&repeats, each->identity);
    SCOPED(scoped_array) struct contender **kin = NULL;
    double *ranks = NULL;
    array_each(each, contenders)
        if (repeats_may_have(&repeats, each->identity))
            arrput(kin, each);
        else
            arrput(ranks, -(double)each->sum);
    array_sort(kin, compare_identities);
    for (size_t first = 0, end = 0; first < arrlenu(kin);) {
        uint64_t sum = 0;
        for (; end < arrlenu(kin) && kin[end]->identity == kin[first]->identity; end++)
            sum = saturating_add(sum, kin[end]->sum);
        while (first < end)
            kin[first++]->sum = sum;
        arrput(ranks, -(double)sum);
    }
    return ranks;
}

void contest_decide(struct contest *contest, struct ranking *ranking)
{
    SCOPED(scoped_array) double *ranks = join_identities(contest->contenders);
    double last = ranks_find_last(ranks, arrlenu(ranks), ranking_depth(ranking));
    SCOPED(scoped_array) struct contender *first = NULL;
    array_each(each, contest->contenders)
        if (-(double)each->sum <= last)
            arrput(first, *each);
    ranking_cut(ranking, first);
}

void contest_clear(struct contest *contest)
{
    arrfree(contest->contenders);
    intern_table_clear(&contest->of_host);
}

static int compare_ranks(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

double ranks_find_last(const double *ranks, size_t count, size_t limit)
{
    SCOPED(scoped_array) double *best = NULL;
    double last = INFINITY;
    for (size_t index = 0; index < count; index++) {
        if (ranks[index] < last)
            arrput(best, ranks[index]);
        if (best &&
            (arrlenu(best) == 2 * limit || (index + 1 == count && arrlenu(best) >= limit))) {
            array_sort(best, compare_ranks);
            arrsetlen(best, limit);
            last = arrlast(best);
        }
    }
    return last;
}
