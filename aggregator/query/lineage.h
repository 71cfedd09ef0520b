/* Which incarnations are one guest. Those with one UUID in one scope are, unless they ran at
 * once for longer than a migration takes. */
#pragma once

#include "aggregator/query/query.h"

/* A guest as it was seen for some time. */
struct sighting {
    const char *uuid;
    uint64_t uuid_hash;
    /* These two labels say where the UUID is unique, and may be NULL. KubeVirt may make it from the
     * name alone, and so give it to two tenants. */
    const char *cluster;
    const char *namespace;
    const char *name;
    struct span seen;
    int64_t blur_ns; /* the longest interval that it was seen in */

    /* Results, as indexes of sightings. */
    uint32_t first;    /* the one that opens its history */
    uint32_t previous; /* or NONE */
};

void lineage_link(struct sighting *sightings, size_t count);
