/* What the files of this folder share. The tables are in open.c. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "aggregator/store/sqlite/database.h"
#include "aggregator/store/sqlite/sqlite.h"
#include "aggregator/store/store_kind.h"
#include "aggregator/store/stored_rollup.h"

#define ARCHIVE_NAME "archive.db"
#define RESCUE_NAME ARCHIVE_NAME "-rescue"

enum { PAGE_BYTES = 4096 };

/* In the column `tier`: not rolled up yet. */
enum { TIER_FRESH = -1 };
/* In its place in a list of blocks: a row of `day_sums`. */
enum { TIER_DAY_SUM = TIER_COUNT };

struct store {
    const struct store_kind *kind;
    char *path;
    bool has_version;          /* the file has this program's */
    int lock;                  /* the folder */
    _Atomic int64_t latest_ns; /* that an interval can really end */
    struct {
        _Atomic uint64_t reserve_bytes;
        atomic_bool is_short;
        atomic_bool is_full;
        atomic_bool is_crowded;
    } space;
    struct {
        pthread_mutex_t mutex;
        int64_t *ids; /* a growable array, from the queries to whoever rolls */
    } damaged_sums;

    pthread_mutex_t writing; /* guards the next five */
    struct database database;
    struct block_codec codec;
    int64_t full_host;      /* whose intervals are refused, or zero */
    uint64_t awaited_bytes; /* the room that a commit was refused for */
    struct retention next_retention;

    /* Of whoever rolls and trims. The first two change only while writing. */
    struct retention retention;
    struct retention_clock clock;
    uint64_t others_bytes; /* what the other hosts may grow to while one is refused */
    bool rolls_early;      /* fresh data must make room before its minute is over */
    bool cannot_roll;
    uint64_t roll_bytes;           /* at once */
    uint64_t short_capacity_bytes; /* what the archive could take in all when it was last short */
    uint64_t short_ns;             /* since boot, as are the next three */
    uint64_t shrunk_ns;
    uint64_t quiet_until_ns[TIER_COUNT];
    uint64_t disk_quota_quiet_until_ns[TIER_COUNT];
    uint64_t log_bytes_tolerated;
    size_t turns;
};

struct cached_cast {
    int64_t id;
    Wire__Cast *cast;
};

struct store_view {
    const struct store_kind *kind;
    const struct store *store;
    struct database database;
    struct block_codec codec;
    struct columns *columns;
    struct stored_rollup_reader stored_rollup;
    struct cached_cast *casts; /* the last of each host, in this transaction */
    Wire__Cast *day_sum_cast;  /* of the last that was read */
    struct stored_host *hosts;
    struct intern_table damage_logged;
};

/* The blocks of tier ?3 that overlap the window from ?1 to ?2. An index on starts finds them,
 * because a block is no longer than its reach: for each of the few reaches, it is one short range.
 */
#define BLOCKS_IN_WINDOW(index)                                                                    \
    " FROM reaches CROSS JOIN blocks INDEXED BY " index " WHERE tier = ?3"                         \
    " AND reach = reaches.seconds AND start_ns > ?1 - reaches.seconds * 1000000000"                \
    " AND start_ns < ?2 AND end_ns > ?1"

/* In a trigger: changes the share of the row's host; see disk_quota.c. */
#define CHARGE(row, amount) " UPDATE shares SET bytes = bytes " amount " WHERE host = " row ".host;"

LIKE(close) sqlite_close;
LIKE(set_retention) sqlite_set_retention;
LIKE(commit) sqlite_commit;
LIKE(space) sqlite_space;
LIKE(roll) sqlite_roll;
LIKE(trim) sqlite_trim;
LIKE(view_open) sqlite_view_open;
LIKE(view_close) sqlite_view_close;
LIKE(view_space) sqlite_view_space;
LIKE(view_begin) sqlite_view_begin;
LIKE(view_end) sqlite_view_end;
LIKE(view_narrow) sqlite_view_narrow;
LIKE(view_hosts) sqlite_view_hosts;
LIKE(view_guests) sqlite_view_guests;
LIKE(view_weigh) sqlite_view_weigh;
LIKE(view_scan) sqlite_view_scan;

/* open.c */
bool archive_create_folder(const char *folder, struct error *error);
bool archive_check_format(const char *path, bool *is_new, struct error *error);
void store_begin_writing(struct store *store);
/* Commits if `keep` is set and no statement failed. Without `keep`, the error is set already. */
bool store_end_writing(struct store *store, bool keep, struct error *error);
/* A transaction whose work may delete blocks. SQLite cannot delete from a damaged page, so if it
 * meets one, the work is done again and the blocks' bytes are left where they are. */
bool store_write_deleting(struct store *store, void (*work)(struct store *store, void *context),
                          void *context, struct error *error);

/* write.c. The payload, and a rollup's summary, are there already. */
void block_insert(struct database *database, int64_t payload, const struct block_extent *extent,
                  int64_t host, bool imported, int64_t tier);

/* trim.c. All but the first are called while writing. */
void trim_load_clock(struct store *store);
/* What ends before this time would be dropped at once. */
int64_t store_oldest_kept_ns(struct store *store);
/* Of the blocks that start first in each reach. Zero if the tier is empty. */
int64_t trim_earliest_end_ns(struct database *database, int64_t tier);
void trim_move_horizon(struct database *database, enum tier tier, int64_t horizon_ns, bool capped);

/* room.c. While writing: takes one step, if the cap or the reserve asks for one. */
bool room_make(struct store *store, int64_t present_ns);

/* disk.c */
struct disk {
    uint64_t available_bytes; /* on the file system */
    uint64_t reserve_bytes;
    uint64_t wanted_bytes; /* to be available: the reserve, or more for a commit that waits */
    uint64_t file_bytes;
    uint64_t log_bytes;
    uint64_t used_bytes; /* of the file's pages */
    uint64_t free_bytes;
};

/* Fails if a backup from one folder to the other would eat into the reserve. */
bool disk_admit_copy(const char *from, const char *to, uint64_t bytes, struct error *error);
void disk_configure(struct store *store);
/* Whether the write-ahead log might not fit into the file. */
bool disk_may_block_log(const struct store *store);
/* How many of something one transaction has room for. It is at least one. */
uint64_t disk_affords(const struct store *store, uint64_t most, uint64_t bytes_each);
/* Returns whether there was one. */
bool disk_release_spare(const struct store *store);
/* After a trim. */
void disk_tidy(struct store *store, bool is_shrinking);
/* The rest are called while writing. */
struct disk disk_measure(struct store *store);
/* Fails if so much new data would leave too little room. */
bool disk_admit(struct store *store, uint64_t bytes, struct error *error);
void disk_allocate(struct store *store);
/* Takes one step, if the file has free pages to give back. */
bool disk_shrink_file(struct store *store);

/* rescue.c. Nothing may open the archive before the first. */
bool rescue_resume(const struct store *store, struct error *error);
bool rescue_if_stuck(const struct store *store, struct error *error);

/* disk_quota.c. All but the first are called while writing. */
void disk_quota_create(struct database *database);
/* Moves hosts' own horizons back out of the future. */
void disk_quota_repair(struct store *store);
/* The host whose share of so many bytes is too large, or zero. */
int64_t disk_quota_find_excess(struct store *store, uint64_t bytes);
/* Drops one unit of the next tier, if that ends by then. */
bool disk_quota_drop_oldest(struct store *store, int64_t host, enum tier tier, int64_t until_ns);
void disk_quota_tell_of_drop(struct store *store, const char *cause, int64_t host, enum tier tier);
/* From now on refuses this host, or with zero none. Returns whether that is enough: the others'
 * data is dropped only for their own growth. */
bool disk_quota_refuse(struct store *store, int64_t host);
/* Why the host's intervals cannot be taken for now, or NULL. The caller frees it. */
char *disk_quota_refusal(const struct store *store, int64_t host, const char *name);

/* read.c */
bool view_check(struct store_view *view, struct error *error);
void horizons_read(struct database *database, struct horizons *horizons);
/* From a row that begins with a host's name and facts. Damaged facts leave the name. */
Wire__Host *host_read_facts(sqlite3_stmt *row);

/* fetch.c */
enum payload_state { PAYLOAD_WHOLE, PAYLOAD_DAMAGED, PAYLOAD_FAILED };
/* Reads a block's stream, which is valid until the codec's next use. */
enum payload_state payload_read(struct database *database, struct block_codec *codec, int64_t id,
                                struct bytes *stream, struct error *error);

struct listed_block {
    int64_t payload;
    int64_t host;
    int64_t tier;
};

/* Reads a rollup into view->stored_rollup, to the scan's depth. */
enum payload_state view_read_stored_rollup(struct store_view *view, const struct store_scan *scan,
                                           const struct listed_block *block, struct error *error);
/* The same without its detail, and unpacked. It has no contents if it cannot be read. */
struct unpacked view_unpack_guests(struct store_view *view, const struct listed_block *block);
/* Gives each of a block's intervals to the scan's visitor, or a gap if the block is damaged. */
bool view_visit_block(struct store_view *view, const struct store_scan *scan,
                      const struct listed_block *block, struct error *error);

/* day_sums.c */
void day_sums_create(struct database *database);
/* Builds some that are stale, and says whether there may be more. */
bool day_sums_build(struct store *store, struct store_view *view, int64_t now_ns, bool *more,
                    struct error *error);
/* Finds the longest of the host's earliest sums in a span of the day tier, and narrows the span to
 * its days. */
bool view_find_day_sum(struct store_view *view, const char *host, struct segment *span,
                       struct listed_block *sum);
/* Reads one into view->stored_rollup. Returns false if the scan refuses it, or if it is damaged. It
 * is then built again. */
bool view_read_day_sum(struct store_view *view, const struct store_scan *scan, int64_t id);
/* Of a day sum or a rollup. Returns false if its guests cannot be ranked. */
bool view_read_totals(struct store_view *view, const struct listed_block *block,
                      struct guest_total **totals);
