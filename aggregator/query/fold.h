/* One interval, while it is added to a table. Private to fold.c and its two parts. */
#pragma once

#include "aggregator/query/table.h"

/* All is added to the sums of the whole window and, in a history, to those of its step. */
enum { WHOLE, STEP, LAYERS };

/* A guest of the interval, or the host itself. */
struct member {
    bool passes;
    bool listed;
    uint32_t vcpus;
    const struct presence *last_stay;
    bool has_left;          /* before the rollup's end */
    uint32_t cells[LAYERS]; /* of the last vCPU that was asked for, or NONE */
    uint32_t vcpu;
    uint32_t group_cell; /* plus one: that of its last row, which the next often shares */
    struct group_key group_key;
};

struct fold {
    struct table *table;
    const struct delivery *delivery;
    const struct interval *interval;
    struct sums *sums[LAYERS];
    size_t layers;
    int64_t step;
    unsigned traits;
    unsigned parts; /* of the event's measures, to take */
    bool takes_whole_host;
    bool host_has_scope; /* which its guests share, and so a row even without any */
    bool is_ranked;
    uint32_t pool_cell; /* plus one */
    uint64_t covered_ns;
    struct ticks ticks;
    const uint32_t *counts; /* of a digest's present row at each tick, or NULL */
    struct member *members; /* the guests, then the host */
    uint32_t *keys;         /* as texts of the roster, plus one; zero until first used */
    uint32_t state_key;     /* the last that was looked up, and what it names */
    enum state state;
};

static inline void cell_add(const struct fold *fold, struct cell *cell, struct tally added)
{
    int64_t end_ns = interval_end_ns(fold->interval);
    tally_add(&cell->whole, added);
    if (end_ns > cell->latest_ns) {
        cell->latest_ns = end_ns;
        cell->latest = (struct tally){0};
    }
    if (end_ns == cell->latest_ns)
        tally_add(&cell->latest, added);
}

static inline struct member *member_of(const struct fold *fold, uint32_t guest)
{
    return &fold->members[guest == NONE ? fold->interval->guest_count : guest];
}

static inline bool passes(const struct fold *fold, uint32_t guest, uint32_t vcpu)
{
    const Wire__Pin *pin = &fold->table->pin;
    return member_of(fold, guest)->passes && filter_passes_vcpu(fold->table->filter, vcpu) &&
           (!pin->n_vcpus || pin->vcpus[0] == vcpu);
}

static inline struct cell *cell_of(const struct fold *fold, const struct member *member,
                                   size_t layer)
{
    return &fold->sums[layer]->scope_cells[member->cells[layer]];
}

static inline struct scope *scope_of(const struct fold *fold, const struct member *member,
                                     size_t layer)
{
    return &fold->sums[layer]->scopes[cell_of(fold, member, layer)->owner];
}

/* fold_members.c */
void fold_filter_members(struct fold *fold);
bool fold_has_member_that_passes(const struct fold *fold);
void fold_add_members(struct fold *fold);
/* Notes that this interval speaks for the scope, and points the member at its cells. */
struct member *fold_enter_scope(struct fold *fold, uint32_t guest, uint32_t vcpu);

/* fold_rows.c */
void fold_add_rows(struct fold *fold);
