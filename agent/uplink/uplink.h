/* Delivers intervals to the aggregator: the libuv shell around the sender and its spool. */
#pragma once

#include "agent/uplink/settings.h"

struct uplink;

/* Opens the identity and the spool, and starts to connect. It keeps no pointer into `settings`. */
struct uplink *uplink_open(uv_loop_t *loop, const struct uplink_settings *settings,
                           struct error *error);
/* What is not acknowledged stays in the spool. The loop must run on for its handles to close. */
void uplink_close(struct uplink *uplink);

/* Shares the interval's histograms per guest, spools it and, if it can, sends it at once. */
void uplink_submit(struct uplink *uplink, const struct interval *interval);

/* Calls back once, from the loop, when all is acknowledged. The callback may close the uplink. */
void uplink_when_settled(struct uplink *uplink, void (*settled)(void *context), void *context);
