/* Where the simulation reaches into the product: the linker redirects allocations, the log and the
 * end of the keeper's read here, and SQLite gets an allocator that can refuse. */
#pragma once

#include "tests/sim/world.h"

/* Call it before SQLite is used. Without `deduplicates`, SQLite skips all that the store writes to
 * its table of received ranges. */
void hooks_install(bool deduplicates);
/* NULL between worlds. */
void hooks_serve(struct world *world);
