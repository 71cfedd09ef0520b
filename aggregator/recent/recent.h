/* Each host's last minute, as digests that are made once, when its intervals arrive, and that all
 * viewers share. It does no I/O, and takes time as an argument.
 *
 * It only repeats what the archive holds, and the pulses that are on their way there. For each host
 * it knows from when on it has all of that, and before then it gives nothing, so that the caller
 * reads the archive. One thread at a time changes it, and any may read it meanwhile. */
#pragma once

#include <pthread.h>

#include "aggregator/recent/digest.h"
#include "aggregator/store/block.h"
#include "common/base/clock.h"
#include "common/base/intern_table.h"

/* It can give a window that begins on a multiple of the grain, at most the span and a grain ago. */
#define RECENT_SPAN_NS (60 * NS_PER_SECOND)
#define RECENT_GRAIN_NS (10 * NS_PER_SECOND)

struct recent {
    pthread_mutex_t lock; /* guards the next two against those who read */
    struct intern_table names;
    struct tray **trays;
    bool is_of_shared_store; /* queries fill it then, and not ingest; see planner/catch_up.h */
    pthread_mutex_t catching_up;
    size_t bytes;
    size_t limit_bytes;
    int64_t reach_ns;
    int64_t casts; /* they count down, and the archive's count up */
};

struct recent *recent_new(size_t memory_bytes);
void recent_free(struct recent *recent);

/* From now on it keeps enough for a window of this length, if that is longer than the span. */
void recent_set_reach(struct recent *recent, int64_t reach_ns);

/* Returns NULL if the interval is too old for a digest to be worth making, or cannot have one. */
struct digest *recent_digest(struct recent *recent, const struct interval *interval,
                             const struct contents *contents, int64_t now_ns);

/* What a commit did with some intervals of one host. */
struct commit_outcome {
    const char *host;
    uint64_t offered;
    uint64_t added;          /* were new to the archive */
    int64_t end_ns;          /* of the last that was offered */
    int64_t former_end_ns;   /* of the last that the archive had before */
    int64_t undigested_ns;   /* of the last that has no digest; or zero */
    struct digest **digests; /* a growable array */
};

/* Takes the digests over, but not their array. */
void recent_add(struct recent *recent, const struct commit_outcome *outcome, int64_t now_ns);
/* Its detail interval needs no digest. */
void recent_add_pulse(struct recent *recent, const struct interval *pulse,
                      const struct contents *contents, int64_t now_ns);

/* These three are for the thread that changes it. */
void recent_note_unstored(struct recent *recent, const char *host);
bool recent_has(struct recent *recent, const struct interval *pulse);
/* Whether the stored intervals have their digests, or could have none that is of use. */
bool recent_can_skip(struct recent *recent, const char *host, const struct block_extent *stored);

/* Drops what has grown old. */
void recent_sweep(struct recent *recent, int64_t now_ns);

/* Appends the host's digests whose intervals have their middles in a window, for the caller to
 * release. Returns whether they are all that the host has in it, and no more. */
bool recent_take(struct recent *recent, const char *host, int64_t since_ns, int64_t until_ns,
                 struct digest ***taken);
