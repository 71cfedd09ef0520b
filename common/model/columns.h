/* An interval's content, and its packed form: compressed columns of small numbers. */
#pragma once

#include "common/model/interval.h"
#include "common/model/row.h"

/* A vCPU that existed during the interval. A guest whose vCPUs are not known has one entry, with
 * the vCPU NONE, or none at all. */
struct presence {
    uint32_t guest;
    uint32_t vcpu;
};

/* A figure of a guest or, with the guest NONE, of the host. One that is absent is not known. */
struct gauge {
    uint32_t guest;
    uint32_t kind;
    uint64_t value;
};

/* Three growable arrays. */
struct contents {
    struct row *rows;
    struct presence *vcpus;
    struct gauge *gauges;
};

/* Holds compression state and results between calls. One thread may use it at a time. */
struct columns;

struct columns *columns_new(void);
void columns_free(struct columns *columns);

/* The result is valid until the next columns_pack(). */
struct bytes columns_pack(struct columns *columns, const struct contents *contents);

/* Unpacks an untrusted interval, and checks every index, limit and invariant. The result is valid
 * until the next columns_unpack(). Rows may be of events that this version does not know. */
const struct contents *columns_unpack(struct columns *columns, const struct interval *interval,
                                      struct error *error);
