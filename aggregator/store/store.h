/* The archive. Nothing here is particular to a database; store_kind.h puts one behind it.
 * Calls block. Any thread may use the store, and each thread that reads has its own view.
 *
 * An interval is stored fresh. Later one transaction adds it to the minute, hour and day tiers and
 * moves it to the second tier. So all tiers hold the same intervals, each from its horizon on, and
 * any of them with the fresh ones is everything, once. */
#pragma once

#include "aggregator/store/block.h"
#include "common/base/clock.h"
#include "common/model/grain.h"
#include "common/model/ranking.h"

struct store;

/* What is kept; retention.h has the rule. Days are kept as long as hours. */
struct retention {
    uint64_t keep_ns[TIER_DAY]; /* none is shorter than the one before */
    uint64_t disk_bytes;        /* zero is no cap */
    uint64_t reserve_bytes;     /* to keep free on the disk; zero is none */
};
/* A tenth of the file system, and at most 1 GiB. */
#define RESERVE_BY_VOLUME UINT64_MAX

/* The horizon that the retention asks for. */
int64_t retention_cutoff_ns(const struct retention *retention, enum tier tier, int64_t present_ns);

/* It holds from the next store_trim() on. */
void store_set_retention(struct store *store, const struct retention *retention);
/* Close the views first. */
void store_close(struct store *store);

enum change_kind {
    /* Adds those of an agent's intervals that are new. One that overlaps imported data in time is
     * noted as received and left out, since its exits are counted already. */
    CHANGE_ADD,
    /* Keeps a block of an import out of sight. */
    CHANGE_STAGE,
    /* Adds all that the import staged, or nothing if a new interval overlaps another run's. */
    CHANGE_PUBLISH,
    /* Forgets what the import staged. Opening the store does that too. */
    CHANGE_DISCARD,
};

struct change {
    enum change_kind kind;
    uint64_t import;    /* the caller's number for it, not used twice while the store is open */
    struct block block; /* to add or stage */

    /* Results of CHANGE_ADD, which only a store that no other aggregator writes to may set. */
    uint64_t added;        /* how many of the intervals were new */
    int64_t former_end_ns; /* of the last interval that the host had before */

    /* Results of CHANGE_PUBLISH. CHANGE_ADD can be refused too, and is then not acknowledged. */
    char *refusal;              /* why nothing was added, or NULL */
    Wire__ImportedHost **hosts; /* a growable array */
};

void change_forget_results(struct change *change);
void change_clear(struct change *change);

/* Applies the changes in order and makes them durable. If it fails, it may be tried again. */
bool store_commit(struct store *store, struct change *const *changes, size_t count,
                  struct error *error);

/* All zeros if the store does not look after a disk. */
struct store_space {
    uint64_t reserve_bytes;
    bool is_short; /* the disk is down to the reserve, so data is dropped before its time */
    bool is_full;  /* the last commit was refused for that */
    /* Data must be rolled up before anything can be dropped. Commits should wait. */
    bool is_crowded;
};

struct store_space store_space(const struct store *store);

struct stored_host {
    Wire__Host *facts; /* the latest */
    int64_t first_ns;  /* the start of its first interval */
    int64_t last_ns;   /* the end of its last */
    bool has_agent;    /* if not, all its data was imported */
};

/* The intervals of one tier, or the fresh ones, whose middles lie in a span. */
struct segment {
    enum tier tier;
    bool fresh;
    int64_t since_ns;
    int64_t until_ns;
};

struct store_scan {
    const char *const *hosts; /* NULL for all */
    size_t host_count;
    const struct segment *segments;
    size_t segment_count;
    bool overlapping; /* an interval need only overlap its segment */
    bool in_order;    /* of time across all hosts, and not only for each, which is slower */
    /* How much of a rollup to read, given its summary. NULL reads all. */
    enum depth (*depth)(void *context, const struct interval *summary);
    interval_visitor *visit;
    /* Asked often, with the part that is done. Returning false, with the error set, stops it. */
    bool (*may_go_on)(void *context, double done, struct error *error);
    void *context;
    const struct grain *grain; /* if set, the store may add rows up */
    /* May be set, with `depth`. If it agrees, given the summary, the store may give one rollup in
     * place of several days; see day_sum.h. That has loads only if they are needed. */
    bool (*takes_day_sum)(void *context, const struct interval *summary);
    bool needs_loads;
    /* If set, the store may make it before it visits anything. It then marks what it has ranked. */
    struct ranking *ranking;
    /* May be set. The store may leave out the blocks for which it returns true. */
    bool (*skips)(void *context, const char *host, const struct block_extent *extent);
    /* May be set. Before the scan fails for its number of blocks, it is told of a host that has far
     * more than its share of them. */
    void (*blame)(void *context, const char *host);
    /* If set, it has a length for each tier, and intervals that are no longer may be left out. A
     * second's length is less one second for each further sequence number, and may be negative. */
    const int64_t *longer_ns;
    /* If not zero: a detail interval that holds one of these moments, and has its middle before the
     * first or after the second, is visited too. A segment of seconds must end there. */
    int64_t first_edge_ns;
    int64_t last_edge_ns;
};

/* For `depth`. */
enum depth store_only_summary(void *context, const struct interval *summary);

/* A tier holds every interval whose middle is not before its horizon. A horizon is an edge of the
 * next coarser tier, and is not before that of a coarser tier. It moves back only out of the
 * future. */
struct horizons {
    int64_t of_ns[TIER_COUNT];
    bool capped[TIER_COUNT]; /* the cap or the reserve moved it last */
};

struct store_view;

struct store_view *store_view_open(const struct store *store, struct error *error);
void store_view_close(struct store_view *view);
struct store_space store_view_space(const struct store_view *view);

/* From here to store_view_end(), the view sees the archive as it was at one moment. */
bool store_view_begin(struct store_view *view, struct horizons *horizons, struct error *error);
void store_view_end(struct store_view *view);
/* A host that was over its share of the cap has lost more. Moves the horizons up to those of the
 * hosts that are wanted. */
bool store_view_narrow(struct store_view *view, bool (*wants)(void *context, const char *host),
                       void *context, struct horizons *horizons, struct error *error);

/* Points `*hosts` at a growable array in order of name, which is valid until the next call. With
 * a growable array of names in that order, it has only those. */
bool store_view_hosts(struct store_view *view, const char *const *names,
                      const struct stored_host **hosts, struct error *error);
/* Visits the guests that had this name or UUID, with all else that they were called, and all that
 * share a UUID with them. With NULL it visits all. */
typedef void guest_visitor(void *context, const struct stored_guest *guest);
bool store_view_guests(struct store_view *view, const char *wanted, guest_visitor *visit,
                       void *context, struct error *error);
/* About how many bytes a scan to that depth would read. It stops counting past the limit. */
uint64_t store_view_weigh(struct store_view *view, const struct store_scan *scan, enum depth depth,
                          uint64_t limit);
/* Visits the intervals of the segments, block by block. In
 * place of a damaged block comes one interval that declares a gap. */
bool store_view_scan(struct store_view *view, const struct store_scan *scan, struct error *error);

/* Each does a short stretch of work in one transaction, and says whether there is more to do.
 * One thread at a time may call them. */

/* Rolls up fresh intervals of minutes that are over. Commits go on while it works them out. */
bool store_roll(struct store *store, struct store_view *view, int64_t now_ns, bool *more,
                struct error *error);
/* Drops what is past its retention, the cap or the reserve, and gives the disk back. It also
 * repairs the horizons, so call it before store_roll(). */
struct trim_time {
    int64_t wall_ns;
    uint64_t since_boot_ns; /* which nobody can set */
};
bool store_trim(struct store *store, struct trim_time now, bool *more, struct error *error);
