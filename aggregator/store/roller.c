#include "aggregator/store/roller.h"

#include "common/base/clock.h"

/* A minute's last interval ends on its edge, give or take, and is here a moment later. */
#define EDGE_NS (250 * NS_PER_MS)
#define PATIENCE_NS (5 * NS_PER_SECOND)

int64_t roller_due_ns(int64_t now_ns)
{
    return tier_floor(TIER_MINUTE, now_ns - PATIENCE_NS) + EDGE_NS;
}

static bool is_replaced(const struct roller *roller, int64_t id)
{
    array_each(replaced, roller->replaced)
        if (*replaced == id)
            return true;
    return false;
}

/* Adds the stored rollup on that side of the interval to the tier's rollup, if it fits. */
static bool take_neighbour(struct roller *roller, enum tier tier, const struct interval *interval,
                           enum side side, struct neighbour *found)
{
    struct rollup *rollup = &roller->rollups[tier];
    if (!roller->find(roller->context, tier, interval, side, found) ||
        is_replaced(roller, found->id) || !rollup_continues(rollup, found->interval))
        return false;
    struct error error;
    struct unpacked added = {found->interval,
                             columns_unpack(roller->columns, found->interval, &error)};
    if (!added.contents || !rollup_make_room(rollup, added))
        return false;
    rollup_add(rollup, added);
    return true;
}

static void note_replaced(struct roller *roller, enum tier tier, const struct neighbour *found)
{
    arrput(roller->replaced, found->id);
    roller->imported[tier] |= found->imported;
}

static void take_successor(struct roller *roller, enum tier tier)
{
    const struct interval *own = &roller->rollups[tier].interval;
    struct neighbour found;
    if (own->host && take_neighbour(roller, tier, own, SIDE_AFTER, &found))
        note_replaced(roller, tier, &found);
}

static void take_predecessor(struct roller *roller, enum tier tier, struct unpacked next)
{
    struct neighbour found;
    if (!take_neighbour(roller, tier, next.interval, SIDE_BEFORE, &found))
        return;
    if (rollup_make_room(&roller->rollups[tier], next))
        note_replaced(roller, tier, &found);
    else
        rollup_clear(&roller->rollups[tier]);
}

static void emit(struct roller *roller, enum tier tier)
{
    if (!roller->rollups[tier].interval.host)
        return;
    struct stored_rollup stored = {.imported = roller->imported[tier]};
    stored_rollup_pack(&stored, &roller->rollups[tier], roller->columns);
    arrput(roller->stored_rollups, stored);
    rollup_clear(&roller->rollups[tier]);
    roller->imported[tier] = false;
}

static void feed(struct roller *roller, enum tier tier, struct unpacked minute)
{
    struct rollup *rollup = &roller->rollups[tier];
    rollup->tier = tier;
    if (!rollup_continues(rollup, minute.interval))
        take_successor(roller, tier);
    if (!rollup_make_room(rollup, minute))
        emit(roller, tier);
    if (!rollup->interval.host)
        take_predecessor(roller, tier, minute);
    rollup_add(rollup, minute);
    roller->imported[tier] |= roller->imported[TIER_SECOND];
}

static void pass_on(struct roller *roller)
{
    struct rollup *fresh = &roller->rollups[TIER_SECOND];
    if (!fresh->interval.host)
        return;
    /* So many would leave no room for an earlier rollup of any tier. */
    if (arrlen(fresh->sums.contents.rows) > LIMIT_ROLLUP_ROWS / 2)
        rollup_fold_rare_keys(fresh);
    struct unpacked minute = rollup_view(fresh);
    for (enum tier tier = TIER_MINUTE; tier < TIER_COUNT; tier++)
        if (interval_middle_ns(minute.interval) >= roller->horizons_ns[tier])
            feed(roller, tier, minute);
    rollup_clear(fresh);
    roller->imported[TIER_SECOND] = false;
}

void roller_add(struct roller *roller, const struct interval *interval, bool imported)
{
    Wire__Gap gap = WIRE__GAP__INIT;
    gap.kind = WIRE__GAP__KIND__DAMAGED;
    gap.count = interval->rolled.further + 1;
    struct interval stand_in = interval_as_gap(interval, (Wire__Gap *[]){&gap});
    struct rollup *fresh = &roller->rollups[TIER_SECOND];
    fresh->tier = TIER_MINUTE;
    if (!rollup_continues(fresh, interval))
        pass_on(roller);

    struct error error;
    struct unpacked added = {interval, columns_unpack(roller->columns, interval, &error)};
    if (added.contents && !rollup_make_room(fresh, added)) {
        pass_on(roller);
        added.contents = columns_unpack(roller->columns, interval, &error);
    }
    const struct contents nothing = {0};
    if (!added.contents) {
        pass_on(roller);
        added = (struct unpacked){&stand_in, &nothing};
    }
    rollup_add(fresh, added);
    roller->imported[TIER_SECOND] |= imported;
}

void roller_finish(struct roller *roller)
{
    pass_on(roller);
    for (enum tier tier = TIER_MINUTE; tier < TIER_COUNT; tier++) {
        take_successor(roller, tier);
        emit(roller, tier);
    }
}

void roller_clear(struct roller *roller)
{
    for (enum tier tier = TIER_SECOND; tier < TIER_COUNT; tier++)
        rollup_clear(&roller->rollups[tier]);
    array_each(stored, roller->stored_rollups)
        stored_rollup_clear(stored);
    arrfree(roller->stored_rollups);
    arrfree(roller->replaced);
}
