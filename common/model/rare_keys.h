/* Folds each guest's rare addresses, wait culprits and call chains into `other` rows. */
#pragma once

#include "common/model/columns.h"

bool rare_keys_may_fold(const struct row *row);
/* How many rows of that one's guest, event and class a rollup keeps, even with more guests. */
size_t rare_keys_most_rows(const struct interval *interval, const struct row *row);
/* Takes rows of the interval, and reorders them. Those that are folded get the key `other_key`,
 * and end up merged, without histograms. Rows that are yet to be added to others keep more. */
void rare_keys_fold(const struct interval *interval, bool is_unfinished, uint32_t other_key,
                    struct row **rows);
