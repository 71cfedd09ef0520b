/* Takes a renewed certificate into the identity's file. The key and the trusted CAs stay, so the
 * old certificate remains good if anything fails, and an aggregator cannot change whom a host
 * trusts. */
#pragma once

#include "common/net/identity.h"
#include "proto/registry.pb-c.h"

/* Returns the identity that is now on disk, for the caller to close. */
struct identity *renewal_accept(const struct identity *current, const char *path,
                                const Wire__Certificates *offer, struct error *error);
