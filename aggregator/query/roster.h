/* The hosts, guests and texts that a query has met, and when each host was heard. */
#pragma once

#include "aggregator/query/digest_view.h"
#include "aggregator/query/query.h"
#include "common/base/clock.h"
#include "common/base/intern_table.h"
#include "common/model/columns.h"
#include "common/model/ranges.h"

/* A hole that is no longer is no gap. It allows for a seam, so that every tier has the same. */
#define JITTER_NS (SEAM_NS + 50 * NS_PER_MS)

enum { GAP_KINDS = WIRE__GAP__KIND__DETAIL_LOST + 1 };

struct run {
    struct range *sequences;
    struct range *lost_sequences; /* another input may have measured these */
    struct range *measured;
};

/* A time during which a host's boot, kernel, agent and capture method stayed the same. */
struct era {
    Wire__Host *facts;
    uint64_t run;
    int64_t start_ns;
};

struct host {
    Wire__Host *facts;
    int64_t facts_ns;
    int64_t facts_cast;
    int64_t first_ns;
    int64_t last_ns;
    int64_t recording_end_ns;
    bool noted;
    bool connected;
    bool is_left_out;
    bool is_being_read;  /* it has had intervals since guests were last pooled */
    int64_t overhang_ns; /* how far a detail interval that counts as one may cross an edge */
    int64_t delay_ns;    /* its pulses are not to be had, so it is heard this much later */
    double strain;       /* the parts of the query's limits that its intervals took, added up */
    bool has_host_status;
    struct host_status host_status;
    /* Of the interval that was added last: its cast, and the numbers of its guests. */
    int64_t cast;
    uint32_t *guests;

    /* In the window. */
    struct intern_table run_numbers;
    struct run *runs;
    struct era *eras; /* noted only for marks */
    struct range *reported;
    struct range *measured;
    struct range *declared[GAP_KINDS];
    int64_t latest_ns;  /* the end of the latest interval that measured anything */
    int64_t longest_ns; /* of the intervals as they were measured */
};

struct guest {
    uint64_t incarnation;
    uint64_t uuid_hash;
    Wire__Guest *facts;
    int64_t facts_ns;
    int64_t facts_cast;
    bool is_borrowed;  /* its facts are */
    bool is_pool;      /* see pool.h; it is `seen` from its last arrival to its first departure */
    bool is_outranked; /* its rows go to the pool; see shortlist.h */
    enum { NOT_RANKED, RANKED_ALONE, RANKED_BY_UUID } ranked_as;
    uint32_t host;
    uint32_t cluster; /* these two labels are texts, or NONE */
    uint32_t namespace;
    struct span seen;   /* in the window */
    int64_t longest_ns; /* of its intervals */
    int64_t ranked_ns;  /* the end of `seen` when its rank kept it from the pool, or zero */
    uint64_t unranked;  /* what it has in intervals that the ranking lacks; of a pool, the most */
    /* Set by roster_link(). */
    uint32_t first;    /* the incarnation that opens its history */
    uint32_t previous; /* or NONE */
};

/* The steps of a history. Step N starts at origin_ns + N * length_ns. */
struct steps {
    int64_t length_ns; /* zero if the query has none */
    int64_t origin_ns; /* from -length_ns to zero, so that no step's number is negative */
    /* Those of the answer, set at the end. */
    int64_t first;
    size_t count;
};

static inline int64_t steps_number(const struct steps *steps, int64_t time_ns)
{
    return (time_ns - steps->origin_ns) / steps->length_ns;
}

static inline struct span steps_span(const struct steps *steps, int64_t step)
{
    int64_t start_ns = steps->origin_ns + step * steps->length_ns;
    return (struct span){start_ns, start_ns + steps->length_ns};
}

struct roster {
    struct span window;
    struct steps steps;
    int64_t now_ns;
    bool is_redacted;      /* the query has a redaction or a scope */
    bool keeps_only_names; /* of the guests' facts, with their UUIDs and pids */
    bool has_skipped_part; /* of a rollup that overlaps other intervals */
    struct ranking ranking;
    struct intern_table host_names;
    struct host *hosts;
    struct intern_table incarnations;
    struct guest *guests;
    struct intern_table texts;
    size_t text_bytes;
    size_t held_bytes; /* of copied facts, ranges, histograms and the answer; see cost.h */
    size_t memory_limit;
};

/* Frees the former copy of a host or guest, which may be NULL, and returns one of these facts. */
void *roster_keep_facts(struct roster *roster, void *former, const void *facts);
/* Returns a number that indexes the roster. Facts that are newer replace those held. */
uint32_t roster_host(struct roster *roster, const Wire__Host *facts, int64_t cast,
                     int64_t as_of_ns);
/* Sets that host's `guests` to those of the interval, and notes when each was seen. It borrows
 * the facts of a digest's guests. */
void roster_guests(struct roster *roster, uint32_t number, const struct interval *interval,
                   const struct contents *contents, const struct digest_view *digest);
/* Returns the number of the host's pool, which is seen for that time if it is new. */
uint32_t roster_pool(struct roster *roster, uint32_t host, struct span seen);
/* Replaces the guests that go by their hosts' pools. Returns a growable array of new numbers. */
uint32_t *roster_pool_guests(struct roster *roster, const bool *goes);
/* NULL is NONE. */
uint32_t roster_text(struct roster *roster, const char *text);
const char *roster_text_of(const struct roster *roster, uint32_t number);
/* Joins incarnations into histories. */
void roster_link(struct roster *roster);
void roster_clear(struct roster *roster);

/* Notes an interval of the window. Returns false if any of it was noted before. */
bool host_note_interval(struct roster *roster, struct host *host, const struct interval *interval);
/* marks.c */
void host_note_era(struct roster *roster, struct host *host, const struct interval *interval);
/* An interval that straddles an edge of the window may belong to the other side. This is how much
 * of the host's time may be lacking there for that reason. */
int64_t host_edge_ns(const struct host *host);
/* How long after a host's last interval its next may still be on its way. */
int64_t host_grace_ns(const struct host *host);
/* Whether it had stopped reporting by the window's end. */
bool host_is_silent(const struct roster *roster, const struct host *host);
/* The part of the window in which the host should have reported. It may be empty. */
struct span host_expected(const struct roster *roster, const struct host *host);
