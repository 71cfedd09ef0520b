/* About how much memory a query holds. What has a fixed size is worked out from its number; the
 * rest is added to the roster's `held_bytes` as it is allocated. */
#pragma once

#include "aggregator/query/table.h"

/* What is not in `held_bytes`, for a growable array of tables. */
size_t cost_of_sums(const struct roster *roster, const struct table *tables);
/* Fails if that much more than `held_bytes` is over the roster's limit. */
bool cost_check(const struct roster *roster, size_t more_bytes, struct error *error);
