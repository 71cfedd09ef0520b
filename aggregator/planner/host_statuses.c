#include "aggregator/planner/host_statuses.h"

#include <string.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/interval.h"

char *host_statuses_describe_clock(int64_t own_error_ns, bool is_confirmed)
{
    return text_format("the aggregator's clock is %.0f seconds %s %s",
                       (double)llabs(own_error_ns) / NS_PER_SECOND,
                       own_error_ns < 0 ? "behind" : "ahead of",
                       is_confirmed ? "the time that its hosts keep, so it goes by theirs; set the "
                                      "aggregator's clock"
                                    : "that of its only host, by which it goes, though nothing "
                                      "says which of the two is wrong; check both clocks");
}

/* It counts where its middle is, and the next one takes its whole length and its delivery. */
int64_t host_statuses_reach_ns(int64_t interval_ns)
{
    int64_t seconds = (interval_ns + NS_PER_SECOND / 2) / NS_PER_SECOND;
    return seconds > 1 ? (3 * seconds + 1) / 2 * NS_PER_SECOND + DELIVERY_NS : 0;
}

int64_t host_statuses_now_ns(const struct host_statuses *statuses)
{
    return clock_wall_ns() - statuses->clock_error_ns;
}

struct host_status *host_statuses_of(struct host_statuses *statuses, const char *host)
{
    uint32_t number = intern_table_add_text(&statuses->names, host);
    if (number == arrlenu(statuses->all))
        arrput(statuses->all, (struct host_status){0});
    return &statuses->all[number];
}

const struct host_status *host_statuses_find(const struct host_statuses *statuses, const char *host)
{
    uint32_t number = intern_table_find(&statuses->names, host, strlen(host));
    return number == INTERN_TABLE_MISSING ? NULL : &statuses->all[number];
}

void host_statuses_clear(struct host_statuses *statuses)
{
    intern_table_clear(&statuses->names);
    arrfree(statuses->all);
}
