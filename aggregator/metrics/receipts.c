#include "aggregator/metrics/receipts.h"

#include <sys/param.h>

/* As many as an agent may leave unacknowledged. In practice there are a few. */
enum { MOST_RANGES = 512 };

struct receipt {
    uint64_t run;
    uint64_t first;
    uint64_t last;
};

bool receipts_add(struct receipts *receipts, const struct interval *interval)
{
    struct receipt added = {interval->run, interval->sequence, interval_last_sequence(interval)};
    array_each(range, receipts->ranges)
        if (range->run == added.run && range->first <= added.last && added.first <= range->last)
            return false;
    for (ptrdiff_t index = arrlen(receipts->ranges) - 1; index >= 0; index--) {
        struct receipt range = receipts->ranges[index];
        if (range.run != added.run ||
            (range.last + 1 != added.first && added.last + 1 != range.first))
            continue;
        added.first = MIN(added.first, range.first);
        added.last = MAX(added.last, range.last);
        arrdel(receipts->ranges, index);
    }
    if (arrlen(receipts->ranges) == MOST_RANGES)
        arrdel(receipts->ranges, 0);
    arrput(receipts->ranges, added);
    return true;
}

void receipts_clear(struct receipts *receipts)
{
    arrfree(receipts->ranges);
}
