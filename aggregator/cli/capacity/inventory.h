/* Which guests each host has at the end of the window, and what is allocated to them. It borrows
 * from an answer. Names are untrusted, and NaN is not known. */
#pragma once

#include "aggregator/analysis/fit.h"
#include "common/base/intern_table.h"
#include "proto/answer.pb-c.h"

struct sized_guest {
    const char *name;
    struct fit_size size;
};

struct machine {
    const char *name;
    struct fit_host fit;
    double cores;
    struct sized_guest *guests; /* a growable array, which the inventory owns */
};

/* It starts as zeros. */
struct inventory {
    struct intern_table names;
    struct machine *machines;
    const Wire__Table *guests; /* those that have left too */
};

/* The tables are by host, and by host and guest with facts. */
void inventory_take(struct inventory *inventory, const Wire__Table *hosts,
                    const Wire__Table *guests);
/* The host without its size. Nothing is known of one that did not report. */
struct machine inventory_find(struct inventory *inventory, const char *host);
void inventory_clear(struct inventory *inventory);

struct fit_size inventory_size_of_guest(const Wire__Row *row);

/* failover.c. Whether each guest finds room on another host, whichever one host fails. */

/* The first failure that strands guests, trying the fullest host first. */
struct failover {
    size_t stranded;       /* guests; zero if there is no such failure */
    const char *lost_host; /* NULL if they find no room even with every host up */
    struct sized_guest largest;
};

/* Both arrays are growable. The homeless are placed before any host fails. A host whose allocation
 * is not known is left out. */
struct failover failover_check(const struct machine *machines, const struct sized_guest *homeless,
                               struct fit_ratios ratios);
