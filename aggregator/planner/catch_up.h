/* Brings the digests of a shared archive up to date, for one query.
 *
 * Other aggregators write to that archive too, so ingest cannot keep them. Instead each query that
 * is to take digests first lists its window, and reads only the intervals that have none yet. What
 * could still be replaced, such as a gap, gets none, and its host is read from the archive. */
#pragma once

#include "aggregator/recent/live.h"
#include "aggregator/recent/recent.h"
#include "aggregator/store/store.h"

/* `planned` is the scan that would read the window, which ends now. */
bool catch_up(struct recent *recent, struct store_view *view, const struct store_scan *planned,
              const struct live_view *pulses, struct error *error);
