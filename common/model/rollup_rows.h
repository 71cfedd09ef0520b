/* What a rollup keeps of a row. Private to rollup.c and rollup_room.c. */
#pragma once

#include "common/model/rollup.h"

static inline struct row_key key_in_tier(const struct rollup *rollup, const struct numbering *to,
                                         struct row_key key)
{
    if (rollup->interval.rolled.tier > event_kind(key.event)->vcpus_until)
        key.vcpu = NONE;
    key.cpu = NONE;
    return numbering_apply(to, key);
}

static inline bool keeps_histogram(const struct row_key *key)
{
    return event_kind(key->event)->keeps_histograms ||
           (key->event != EVENT_VMEXIT && key->guest == NONE);
}
