/* An interval's content, and its packed form: compressed columns of small numbers. */
#pragma once

#include "common/model/interval.h"
#include "common/model/row.h"

/* A vCPU that existed during the interval. A guest whose vCPUs are not known has one entry, with
 * the vCPU NONE, or none at all. */
struct presence {
    uint32_t guest;
    uint32_t vcpu;
    /* In a sum: the covered time in which it did not, and the time before and after it. */
    uint64_t absent_ns;
    uint64_t late_ns;
    uint64_t early_ns;
};

/* A figure of a guest or, with the guest NONE, of the host. One that is absent is not known. */
struct gauge {
    uint32_t guest;
    uint32_t kind;
    uint64_t value;
    uint64_t absent_ns; /* the part of a rollup's duration for which it is not known */
};

/* The highest that a figure of a guest, or with NONE of the host, was in any one interval. */
struct peak {
    uint32_t guest;
    uint32_t kind;
    uint64_t value;
    uint64_t offset_ms; /* of that interval's start, from the millisecond of the rollup's */
};

/* The mean of one of the host's figures, over the intervals whose middles lie in one hour. */
struct load {
    uint32_t hour; /* counted from the one in which the interval starts */
    uint32_t kind;
    uint64_t mean;
    uint64_t known_ns;
};

/* Rows of one event that lie side by side, by their indexes. */
struct row_run {
    uint32_t first;
    uint32_t end;
};

/* Appends the runs of a growable array of rows, from that index on. */
void rows_find_runs(const struct row *rows, uint32_t first, struct row_run **runs);

/* Growable arrays. */
struct contents {
    struct row *rows;
    struct presence *vcpus;
    struct gauge *gauges;
    /* Only in a sum. A rollup's host rows repeat the exits and the ledger, with no guests. */
    struct peak *peaks;
    struct load *loads;
    struct row *host_rows;
    /* Only once unpacked: all rows and host rows, so that a reader can pass over other events. */
    struct row_run *runs;
    struct row_run *host_runs;
};

/* For contents that own their rows' histograms. */
void contents_clear(struct contents *contents);

/* Holds compression state and results between calls. One thread may use it at a time. */
struct columns;

struct columns *columns_new(void);
void columns_free(struct columns *columns);

/* Packs all but the host rows. The result is valid until the next columns_pack(). */
struct bytes columns_pack(struct columns *columns, const struct contents *contents);
/* The same, more tightly: for a layer of a rollup, a pulse or a detail interval. */
struct bytes columns_pack_layer(struct columns *columns, const struct contents *contents);

/* Unpacks an untrusted interval, and checks every index, limit and invariant. The result is valid
 * until the next columns_unpack(). Rows may be of events that this version does not know. */
const struct contents *columns_unpack(struct columns *columns, const struct interval *interval,
                                      struct error *error);
/* What the last columns_unpack() wrote, even if it failed. A few bytes can unpack to very many. */
size_t columns_unpacked_bytes(const struct columns *columns);
