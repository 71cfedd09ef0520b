/* Has ClickHouse rank the guests of a listing's rollups, as ranking.h describes. */
#include "aggregator/store/clickhouse/parts.h"
#include "common/base/text.h"

bool ranking_fetch(const struct listing *listing, struct store_view *view,
                   const struct store_scan *scan, struct error *error)
{
    static const char *const columns[] = {
        [RANK_BY_COUNT] = "count", [RANK_BY_TIME] = "time_ns", [RANK_BY_CPU] = "cpu_ns"};
    struct ranking *ranking = scan->ranking;
    SCOPED(choice_clear) struct choice choice = {0};
    array_each(row, listing->rows)
        if (row->is_rollup && row->facts_hash)
            choice_add(&choice, listing, row, 0, 0);
    /* The first row, of no incarnation, counts the intervals. A replica may lack some. */
    SCOPED(scoped_free)
    char *select =
        text_format("SELECT sum(own) AS total, groupArray(incarnation) FROM (SELECT incarnation,"
                    " sum(if(incarnation = 0, toUInt64(1), figure)) AS own FROM intervals ARRAY "
                    "JOIN measures.event AS"
                    " event, measures.class AS class, measures.incarnation AS incarnation, "
                    "measures.%s AS figure",
                    columns[ranking->by]);
    SCOPED(scoped_free)
    char *rest = text_format(
        "AND (event = %d OR (event = %d AND class != %d AND incarnation != 0)) GROUP BY "
        "incarnation)"
        " AS sums ANY LEFT JOIN (SELECT incarnation, max(lower(uuid)) AS known_uuid FROM guests"
        " WHERE match(uuid, '[^0-]') GROUP BY incarnation) AS uuids USING incarnation"
        " GROUP BY if(known_uuid = '', incarnation, cityHash64(known_uuid))"
        " ORDER BY max(incarnation) != 0, total DESC LIMIT %zu",
        EVENT_TALLY, EVENT_VMEXIT, ranking->by == RANK_BY_COUNT ? -1 : CLASS_HALT,
        1 + ranking_depth(ranking));
    SCOPED(reply_clear) struct reply reply = {0};
    if (!choice_run(&choice, view, scan, select, rest, &reply, error))
        return false;
    SCOPED(scoped_array) struct contender *contenders = NULL;
    for (uint64_t place = 0; reply_has_more(&reply); place++) {
        uint64_t sum = take_number(&reply, 8);
        for (uint64_t left = take_length(&reply); left; left--)
            arrput(contenders, ((struct contender){take_number(&reply, 8), place, sum}));
    }
    if (!reply_check(&reply, error))
        return false;
    if (contenders && !contenders->incarnation && contenders->sum == choice.count) {
        arrdel(contenders, 0);
        ranking_cut(ranking, contenders);
    }
    return true;
}
