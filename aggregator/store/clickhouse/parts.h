/* What the files of this folder share.
 *
 * ClickHouse has no transactions, so nothing here is changed in place and any write may be
 * repeated. A row of `intervals` is an interval of one tier, and names the sequence numbers that it
 * covers. A reader lists rows, and takes a set in which no number occurs twice. That one rule
 * disposes of intervals that were sent again, of rollups that have grown since, and of seconds that
 * a rollup holds already. A declared gap keeps only the numbers that nothing else has. A second is
 * fresh for as long as no rollup covers it. */
#pragma once

#include <pthread.h>

#include "aggregator/store/clickhouse/clickhouse.h"
#include "aggregator/store/clickhouse/client.h"
#include "aggregator/store/store_kind.h"
#include "common/base/clock.h"
#include "common/model/columns.h"

enum {
    FORMAT_VERSION = 2,
    /* Hosts fall into slots by a hash of their names, and each slot is one aggregator's to roll. */
    SLOTS = 256,
    /* What was acknowledged is in sight this long after its `written`, at the latest. That takes in
     * the time limit of an INSERT, the delay of a replica, and clocks that differ. */
    SETTLING_SECONDS = 60,
    /* An aggregator that has not been heard of for this long is gone. */
    ABSENCE_SECONDS = 10,
    /* The `event` of the one measure that every interval has, so that a sum can count them. */
    EVENT_TALLY = INT8_MAX,
    /* The fields of each tier's clock. */
    CLOCK_MARKS = 3 * TIER_DAY,
};

_Static_assert((int)EVENT_COUNT <= EVENT_TALLY && CLASS_COUNT <= INT8_MAX,
               "each is stored as an Int8");

/* For a statement that must not read a replica that is behind. To a query, what that lacks is a
 * gap. */
#define ONLY_CURRENT_REPLICAS "&fallback_to_stale_replicas_for_distributed_queries=0"

/* Conditions on `intervals`. The second needs the temporary table `wanted_hosts`. */
#define PERIODS " AND period >= toDateTime(%" PRIu32 ") AND period <= toDateTime(%" PRIu32 ")"
#define HOSTS " AND host GLOBAL IN (SELECT wanted_host FROM wanted_hosts)"

/* The length of a tier's `period`, by which rows are sorted, and `shelf`, by which they are
 * dropped. */
extern const struct tier_layout {
    uint32_t period_seconds;
    uint32_t partition_seconds;
} tier_layouts[TIER_COUNT];

struct store_view {
    const struct store_kind *kind;
    struct store *store;
    struct client client;
    struct columns *columns;
    struct block_codec codec;
    struct stored_host *hosts;

    /* As of view_begin(). Times in seconds are by ClickHouse's clock. */
    struct horizons horizons;
    uint32_t generation; /* of the horizons, the marks `rolled` and hosts' last moments */
    uint64_t clock_marks[CLOCK_MARKS];
    uint32_t rolled[SLOTS]; /* all that was written before this is rolled up */
    uint32_t grown;         /* when the last shard was added; zero with only one */
    uint32_t markers;       /* how many the shards had then */
    uint32_t began;
    uint64_t began_ns; /* monotonic */

    struct cursor *cursors; /* into each sender's peer messages */
    uint64_t claims;
    uint64_t *shunned_ns; /* monotonic; until when each node is not asked for the journal */
    uint64_t claimed_ns;  /* monotonic; zero without the journal's lock */
};

/* Gathers rows, and inserts them. The owner sets the view, and begins it. */
struct writer {
    struct store_view *view;
    uint32_t written;
    uint8_t *intervals;
    uint8_t *hosts;
    uint8_t *guests;
    uint8_t *horizons;
};

/* One round over the slots that this aggregator has. */
struct round {
    bool slots[SLOTS];
    struct intern_table hosts;
    uint64_t *digests;           /* for each of those, of its seconds that may be due */
    struct intern_table settled; /* digests with which a host had nothing to roll */
    uint32_t done;               /* how many of the hosts */
    int64_t due_ns;
    uint32_t since[SLOTS];
    uint32_t began;
    uint64_t began_ns; /* monotonic, as are the next three */
    uint64_t next_ns;
    uint64_t busy_ns; /* when there last was something to roll */
    uint64_t idle_until_ns;
    bool has_left_some;
    uint32_t generation;
    /* No round since `watched` has found anything to roll that was written before `clean`. */
    uint32_t watched;
    uint32_t clean;
};

struct store {
    const struct store_kind *kind;
    struct location location;
    char *parameters;
    atomic_size_t preferred_node;
    bool has_replicas;
    uint32_t markers; /* how many the shards have; see layout.c */
    uint64_t member;  /* this aggregator's number */

    pthread_mutex_t mutex; /* for the next three */
    struct retention retention;
    uint64_t *members; /* all that are alive */
    uint64_t met_ns;   /* monotonic; when that was learnt */

    /* Of the thread that commits. */
    struct store_view *committing;
    struct staging *stagings;
    struct intern_table noted_hosts;
    uint64_t *noted_guests; /* for each, a hash of the guests and the minute last written */

    /* Of the thread that rolls and trims. */
    struct round round;
    struct store_view *trimming;
    int64_t newest_at_start_ns; /* does not change */
    struct retention_clock clock;
    uint32_t clock_version; /* that this aggregator stored last */
    uint64_t next_trim_ns;
    int64_t guests_dropped_ns;
    struct horizons hidden;   /* as they were at the time of the next */
    uint64_t hidden_since_ns; /* since boot */
};

LIKE(commit) clickhouse_commit;
LIKE(roll) clickhouse_roll;
LIKE(trim) clickhouse_trim;
LIKE(view_begin) clickhouse_view_begin;
LIKE(view_narrow) clickhouse_view_narrow;
LIKE(view_hosts) clickhouse_view_hosts;
LIKE(view_guests) clickhouse_view_guests;
LIKE(view_weigh) clickhouse_view_weigh;
LIKE(view_scan) clickhouse_view_scan;
extern const struct sharing clickhouse_sharing;

/* schema.c */
bool schema_create(struct store *store, struct error *error);
/* What the name of a table ends in, where one node's own rows are meant. */
const char *schema_local_suffix(const struct store *store);
/* The list for an ARRAY JOIN of these measures, named with commas or spaces between. The caller
 * frees it. */
char *schema_measures(const char *names);
/* What stands in the brackets of an Enum8 of those that this program knows. The caller frees it. */
char *schema_event_names(void);
char *schema_class_names(void);
extern const char *const schema_views[3];

/* migration.c */
/* Fails for a format that is later than this program's. */
bool migration_check_format(uint64_t version, struct error *error);
/* Changes nothing. It fails if a migration is due and would not reach every node. */
bool migration_check(struct client *client, bool has_replicas, struct error *error);
/* At the client's node. It may leave the views to be created. */
bool migration_run(struct client *client, struct error *error);

/* layout.c. The owner sets the first four fields. */
struct layout {
    struct client *client;
    char *table_names; /* in quotes, with commas between; `shards` is made last */
    size_t table_count;
    bool has_replicas;

    bool is_replicated; /* the tables are, or are to be */
    struct marker *markers;
};

/* The first comes before any table is created, and the second after all are. */
bool layout_check(struct layout *layout, struct error *error);
bool layout_mark(struct layout *layout, struct error *error);
void layout_clear(struct layout *layout);

/* read.c */
bool view_refresh(struct store_view *view, struct error *error);
uint32_t view_now(const struct store_view *view);
/* The earliest mark of all slots, or of the chosen ones. */
uint32_t view_rolled(const struct store_view *view, const bool *slots);
void view_forget_hosts(struct store_view *view);
/* A mark only ever rises. */
void put_mark(uint8_t **rows, const char *name, uint32_t number, uint64_t value);
/* So a mark that a wrong clock may raise too far belongs to a generation. */
void put_timed_mark(uint8_t **rows, const char *name, uint32_t generation, uint32_t number,
                    uint64_t value);
bool marks_raise(struct store_view *view, const uint8_t *rows, struct error *error);

/* listing.c. A row of `intervals`, without its large columns. */
struct listed {
    uint32_t host; /* a number of the listing's */
    enum tier tier;
    struct block_extent extent;
    bool imported;
    bool is_rollup;
    bool is_withdrawn;
    bool is_firm; /* it was measured, or is the gap that stands in a rollup for what was */
    bool is_part; /* its extent is less than what is stored */
    uint32_t period;
    uint64_t version;
    uint32_t written;
    uint32_t bytes;
    uint64_t id;
    uint64_t
        facts_hash; /* equal where host, guests, probes and tier are; zero if not to be summed */
    struct bytes fetched;
};

/* It starts as zeros. */
struct listing {
    struct intern_table hosts;
    struct listed *rows; /* in order of host, run and sequence */
};

/* Adds the latest version of each row that the scan's hosts and segments take in. Fresh seconds are
 * those written since their slot's time. With too many rows, it fails with the code E2BIG. */
bool listing_read(struct listing *listing, struct store_view *view, const struct store_scan *scan,
                  const uint32_t fresh_since[SLOTS], struct error *error);
/* Fills an empty listing, with rows in which no sequence number occurs twice. */
bool listing_read_chosen(struct listing *listing, struct store_view *view,
                         const struct store_scan *scan, struct error *error);
void listing_clear(struct listing *listing);
int64_t listed_middle_ns(const struct listed *row);

/* Tells some listed rows to a statement, as the temporary tables `wanted` and `wanted_hosts`. */
struct choice {
    uint8_t *ids;
    uint8_t *hosts;
    uint8_t *leaders;   /* may be filled with incarnations, for a table of that name */
    uint32_t last_host; /* plus one */
    uint32_t periods[TIER_COUNT][2];
    size_t count;
};

void choice_add(struct choice *choice, const struct listing *listing, const struct listed *row,
                uint32_t bundle, uint32_t place);
/* Runs SELECT_AND_FROM, a condition for the chosen rows, and REST. The scan may be NULL. */
bool choice_run(const struct choice *choice, struct store_view *view, const struct store_scan *scan,
                const char *select_and_from, const char *rest, struct reply *reply,
                struct error *error);
void choice_clear(struct choice *choice);
/* Points `fetched` of each row of a growable array into the reply. If a row has been replaced
 * since it was listed, it fails with the code EAGAIN. */
bool listing_fetch(const struct listing *listing, struct store_view *view,
                   const struct store_scan *scan, struct listed **rows, const char *column,
                   struct reply *reply, struct error *error);
bool fail_as_replaced(struct error *error);

/* reshard.c. The first notes the time if the shards have more markers than the view has read of. */
bool reshard_note(struct store_view *view, struct error *error);
/* For the hosts and times of the listing's seconds, once those are rolled up. */
bool reshard_withdraw(struct store_view *view, const struct listing *listing, struct error *error);

/* cover.c. Rows are growable arrays. This sorts them, and drops former and withdrawn versions. */
void cover_keep_latest(struct listed **rows);
/* Leaves those of the sorted rows, and parts of gaps, in which no sequence number occurs twice.
 * Appends the firm rows that lose to `*dropped`, if set. */
void cover_choose(struct listed **rows, struct listed **dropped);
/* The chosen row that has the extent's first number, or NULL. Lowers the extent's last number to
 * the last for which the answer is the same. */
struct listed *cover_find(const struct listed *rows, uint32_t host, struct block_extent *extent);
struct listed cover_cut(const struct listed *whole, const struct block_extent *numbers);

/* visit.c. Only WALK_STOPPED is the visitor's doing. */
enum walked { WALKED, WALK_STOPPED, WALK_UNREADABLE, WALK_CUT_SHORT };
enum walked visit_stream(struct bytes stream, interval_visitor *visit, void *context,
                         struct error *error);
/* Visits what was fetched from `packed`, or else a gap. */
bool visit_packed(const struct listing *listing, struct store_view *view, const struct listed *row,
                  interval_visitor *visit, void *context, struct error *error);
bool visit_as_damaged(const char *host, const struct listed *row, interval_visitor *visit,
                      void *context, struct error *error);
/* Of what was fetched from `outline`. */
bool header_is_sound(struct store_view *view, const struct listed *row);

/* ranking.c */
bool ranking_fetch(const struct listing *listing, struct store_view *view,
                   const struct store_scan *scan, struct error *error);

/* sums.c. It starts as zeros. */
struct sums {
    struct bundle *bundles;
    struct place *places; /* one for each row that was asked for */
};

/* Has ClickHouse add up a growable array of rows. It may fail as listing_fetch() does. */
bool sums_fetch(struct sums *sums, const struct listing *listing, struct store_view *view,
                const struct store_scan *scan, struct listed **rows, struct error *error);
/* Visits the row at that index, of which the `outline` was fetched. */
bool sums_visit(const struct sums *sums, size_t index, struct store_view *view,
                const struct store_scan *scan, const struct listed *row, struct error *error);
void sums_clear(struct sums *sums);

/* writer.c. Adding flushes once much has gathered. */
struct filing {
    enum tier tier;
    bool imported;
    bool is_firm; /* even if it is a gap */
};

bool writer_add(struct writer *writer, const struct interval *interval, struct filing filing,
                struct error *error);
void writer_withdraw(struct writer *writer, const char *host, const struct listed *row);
void writer_note_host(struct writer *writer, const struct stored_host *host);
void writer_note_horizon(struct writer *writer, const char *host, enum tier tier, int64_t time_ns);
void writer_note_guest(void *writer, const struct stored_guest *guest);
bool writer_flush(struct writer *writer, struct error *error);
void writer_clear(struct writer *writer);
uint32_t partition_of(enum tier tier, uint32_t seconds);
uint32_t period_of(enum tier tier, int64_t time_ns);
uint64_t facts_hash_of(const struct interval *interval);

/* roll.c */
void round_clear(struct round *round);

/* commit.c */
void stagings_clear(struct store *store);

/* trim.c */
/* What ends before this time would be dropped at once. */
int64_t trim_oldest_kept_ns(const struct store_view *view, int64_t newest_ns);
/* The `is_last` of the hosts' last moments in the view's generation. */
uint8_t trim_last_rank(const struct store_view *view);
bool trim_find_newest(struct store_view *view, int64_t *newest_ns, struct error *error);

/* exchange.c. It has none while it is not sure who else is alive. */
void find_own_slots(struct store *store, bool slots[SLOTS]);
bool has_lost_touch(struct store *store);
/* The statement selects a member, a number and a content. */
bool peer_messages_select(struct store_view *view, const struct statement *statement,
                          struct peer_message **peer_messages, struct error *error);

/* journal.c */
__typeof__(*((struct sharing *)0)->lock) journal_lock;
__typeof__(*((struct sharing *)0)->unlock) journal_unlock;
__typeof__(*((struct sharing *)0)->read) journal_read;
__typeof__(*((struct sharing *)0)->append) journal_append;
