/* Adds an interval's rows to their groups, and its ledger to the scopes. */
#include <string.h>

#include "aggregator/query/fold.h"
#include "common/base/text.h"
#include "common/model/pulse.h"

/* Rows of one key are side by side. */
static enum state state_of(struct fold *fold, uint32_t key)
{
    if (key == fold->state_key)
        return fold->state;
    fold->state_key = key;
    fold->state = key == NONE ? STATE_COUNT : state_named(fold->interval->keys[key]);
    return fold->state;
}

static void add_state(struct fold *fold, const struct row *row)
{
    enum state state = state_of(fold, row->key.key);
    if (state == STATE_COUNT)
        return;
    const struct member *member = fold_enter_scope(fold, row->key.guest, row->key.vcpu);
    for (size_t layer = 0; layer < fold->layers; layer++) {
        uint64_t *sum_ns = &scope_of(fold, member, layer)->state_ns[state];
        *sum_ns = saturating_add(*sum_ns, row->measure.time_ns);
        struct cell *cell = cell_of(fold, member, layer);
        if (state == STATE_GUEST)
            cell->guest_ns = saturating_add(cell->guest_ns, row->measure.time_ns);
        if (state == STATE_WAIT)
            cell->wait_ns = saturating_add(cell->wait_ns, row->measure.time_ns);
        if (state == STATE_POLL)
            cell_add(fold, cell, (struct tally){.cpu_ns = row->measure.time_ns});
    }
}

/* The tracepoint whose children, in kvm_stat, are this row's event; or NULL. */
static const char *parent_of(const struct table *table, const struct row *row)
{
    if (table->selection->event != EVENT_TRACEPOINT || !(table->dimensions & BY_KEY) ||
        row->key.key == NONE)
        return NULL;
    if (row->key.event == EVENT_VMEXIT)
        return "kvm_exit";
    return row->key.event == EVENT_USERSPACE ? "kvm_userspace_exit" : NULL;
}

static uint32_t key_of(struct fold *fold, const struct row *row, const char *parent)
{
    static const char prefix[] = "KVM_EXIT_";
    struct roster *roster = fold->table->roster;
    if (row->key.key == NONE)
        return row->key.peer == NONE
                   ? NONE
                   : roster_text(roster, fold->interval->guests[row->key.peer]->name);
    const char *text = fold->interval->keys[row->key.key];
    if (parent) {
        text += strncmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
        SCOPED(scoped_free) char *child = text_format("%s(%s)", parent, text);
        return roster_text(roster, child);
    }
    if (!fold->keys[row->key.key])
        fold->keys[row->key.key] = roster_text(roster, text) + 1;
    return fold->keys[row->key.key] - 1;
}

static bool passes_key(struct table *table, uint32_t key, uint32_t row_class)
{
    const Wire__Pin *pin = &table->pin;
    if (*pin->row_class && strcmp(pin->row_class, row_class_name(row_class)) != 0)
        return false;
    if (*pin->key &&
        (key == NONE || strcmp(pin->key, intern_table_key(&table->roster->texts, key)) != 0))
        return false;
    return table->ignores_key_pattern || filter_passes_key(table->filter, table->roster, key);
}

/* A guest's shared histograms, and the note that a tracepoint was watched, belong to no vCPU or no
 * guest, and must not make a group of their own. In a rollup they belong to no key either. */
static bool has_no_place(const struct table *table, const struct row *row)
{
    return !row->measure.count && !row->measure.time_ns && !row->measure.completed &&
           ((row->key.vcpu == NONE && table->dimensions & BY_VCPU) ||
            (row->key.key == NONE && row->key.peer == NONE &&
             table->dimensions & (BY_KEY | BY_CLASS)) ||
            (row->key.guest == NONE && table->dimensions & BY_GUEST));
}

static void add_side(struct group *group, struct cell *cell, enum row_side side,
                     const struct measure *measure)
{
    flow_add(&cell->flow, (struct flow){.bytes = side == SIDE_BYTES ? measure->count : 0,
                                        .drops = side == SIDE_DROPS ? measure->count : 0});
    if (side == SIDE_QUEUE) {
        group->queued = saturating_add(group->queued, measure->completed);
        group->queued_ns = saturating_add(group->queued_ns, measure->completed_ns);
    }
}

static void add_measure(struct fold *fold, size_t layer, struct cell *cell, const struct row *row,
                        uint32_t key)
{
    struct table *table = fold->table;
    struct group *group = &fold->sums[layer]->groups[cell->owner];
    group->traits |= fold->traits;
    enum row_side side = class_kind(row->key.row_class)->side;
    if (side) {
        add_side(group, cell, side, &row->measure);
        return;
    }
    bool is_halt = row->key.row_class == CLASS_HALT;
    bool is_delay = row->key.row_class == CLASS_LATENCY;
    struct measure measure = row->measure;
    if (table->selection->without_percentiles || (layer == STEP && !table->wants_step_percentiles))
        measure.histogram = (struct histogram){0};
    struct measure *sum = is_delay ? &group->delays : is_halt ? &group->halts : &group->work;
    uint32_t buckets = sum->histogram.length;
    measure_merge(sum, &measure);
    table->histogram_bytes += (sum->histogram.length - buckets) * sizeof(uint64_t);
    if (!(fold->parts & MEASURE_HISTOGRAM) && fold->delivery->detail != DETAIL_FOLLOWS)
        *(is_halt ? &group->unbinned_halts : &group->unbinned_work) += measure.completed;
    if (is_delay && !(table->dimensions & BY_CLASS) && !*table->pin.row_class)
        return;

    uint64_t count = measure.count;
    uint64_t cpu_ns = is_halt ? 0 : measure.cpu_ns;
    cell_add(fold, cell, (struct tally){count, cpu_ns, 0, 0});
    cell->flow.time_ns = saturating_add(cell->flow.time_ns, measure.time_ns);
    if (fold->parts & MEASURE_TIMES)
        timed_tally_add(&cell->latest_timed,
                        (struct timed_tally){interval_end_ns(fold->interval), cpu_ns});
    if (layer == STEP)
        return;
    if (table->wants_leading_key && key != NONE && count)
        table_count_key(table, cell->owner, key, count);
    if (fold->counts || !fold->delivery->digest)
        ticks_add(&fold->ticks, group, fold->counts, count);
}

/* A rollup's `other` may hold a part of any key, which matters where single keys are asked for. */
static void note_folded_keys(const struct fold *fold, const struct row *row, bool is_shown)
{
    struct table *table = fold->table;
    if (!fold->interval->rolled.tier || fold->delivery->digest || row->key.key == NONE ||
        (is_shown && !(table->dimensions & BY_KEY)) ||
        strcmp(fold->interval->keys[row->key.key], KEY_OTHER) != 0)
        return;
    table->hides_folded_keys |= !is_shown;
    table_host_coverage(table, fold->delivery->host)->has_folded_keys = true;
}

static void add_unmeasured(struct fold *fold, const struct row *row, uint32_t reason)
{
    const struct member *member = fold_enter_scope(fold, row->key.guest, row->key.vcpu);
    for (size_t layer = 0; layer < fold->layers; layer++) {
        struct scope *scope = scope_of(fold, member, layer);
        scope->unmeasured = reason == NONE ? scope->unmeasured : reason + 1;
        scope->traits |= row->measure.time_ns ? 0 : MEASURED_IN_PART;
        scope->unmeasured_vcpu_seconds +=
            (double)member->vcpus * (double)row->measure.time_ns / NS_PER_SECOND;
    }
}

static void add_row(struct fold *fold, const struct row *row, const char *parent)
{
    struct table *table = fold->table;
    uint32_t key = key_of(fold, row, parent);
    const struct class_kind *kind = class_kind(row->key.row_class);
    if (kind->side == SIDE_UNMEASURED) {
        add_unmeasured(fold, row, key);
        return;
    }
    if (has_no_place(table, row))
        return;
    uint32_t row_class = kind->side ? kind->beside : (uint32_t)(kind - class_kinds);
    bool is_shown = passes_key(table, key, row_class);
    note_folded_keys(fold, row, is_shown);
    if (!is_shown)
        return;
    if (fold->is_ranked && !fold->interval->is_ranked && row->key.guest != NONE) {
        struct guest *guest = &table->roster->guests[fold->delivery->guests[row->key.guest]];
        guest->unranked =
            saturating_add(guest->unranked, ranked_sum_of(row, table->roster->ranking.by));
    }
    bool by_key = table->dimensions & BY_KEY;
    struct member *member = fold_enter_scope(fold, row->key.guest, row->key.vcpu);
    struct group_key group_key = {
        .scope = cell_of(fold, member, WHOLE)->owner,
        .key = by_key ? key : NONE,
        .row_class = table->dimensions & BY_CLASS ? row_class : NONE,
        .cpu = table->dimensions & BY_CPU ? row->key.cpu : NONE,
        .peer = by_key && row->key.peer != NONE ? fold->delivery->guests[row->key.peer] : NONE,
        .parent = roster_text(table->roster, parent),
    };
    for (size_t layer = 0; layer < fold->layers; layer++)
        if (row->key.guest != NONE && !member->vcpus)
            scope_of(fold, member, layer)->traits |= VCPUS_UNKNOWN;
    if (!member->group_cell || memcmp(&member->group_key, &group_key, sizeof group_key) != 0) {
        member->group_key = group_key;
        member->group_cell = 1 + (table_group_cell(table, group_key, fold->delivery->host) -
                                  table->whole.group_cells);
    }
    struct cell *cell = &table->whole.group_cells[member->group_cell - 1];
    add_measure(fold, WHOLE, cell, row, key);
    if (table->metrics) {
        uint32_t number = step_group_cell(table, cell, fold->step);
        add_measure(fold, STEP, &table->steps.group_cells[number], row, key);
    }
}

static void add_part_of_row(struct fold *fold, const struct row *row)
{
    unsigned parts = fold->parts;
    if (fold->interval->pulse_number && pulse_histogram_is_by_key(row) != fold->takes_whole_host)
        parts &= ~MEASURE_HISTOGRAM;
    struct row part = {row->key, measure_only(&row->measure, parts)};
    if (!measure_is_empty(&part.measure))
        add_row(fold, &part, NULL);
}

static void add_run(struct fold *fold, const struct row *rows, const struct row_run *run,
                    const uint32_t *const *counts)
{
    const struct table *table = fold->table;
    uint32_t event = rows[run->first].key.event;
    bool is_own = event == table->selection->event;
    bool is_state = table->wants_ledger && event == EVENT_STATE && !(fold->traits & LEDGER_OFF) &&
                    fold->parts & MEASURE_COUNT;
    if (!is_own && !is_state && table->selection->event != EVENT_TRACEPOINT)
        return;
    for (const struct row *row = rows + run->first; row < rows + run->end; row++) {
        const char *parent = parent_of(table, row);
        bool is_wanted = fold->traits & COUNTED && (parent || is_own);
        if (!(is_wanted || is_state) || !passes(fold, row->key.guest, row->key.vcpu))
            continue;
        fold->counts = counts ? counts[row - rows] : NULL;
        if (is_state)
            add_state(fold, row);
        if (is_wanted && fold->delivery->detail == DETAIL_WHOLE)
            add_row(fold, row, parent);
        else if (is_wanted)
            add_part_of_row(fold, row);
    }
}

void fold_add_rows(struct fold *fold)
{
    bool reads_summary = fold->interval->rolled.tier && fold->takes_whole_host &&
                         event_kind(fold->table->selection->event)->is_summarized;
    const struct contents *contents = fold->delivery->contents;
    const struct row *rows = reads_summary ? contents->host_rows : contents->rows;
    const struct row_run *runs = reads_summary ? contents->host_runs : contents->runs;
    const struct digest_view *digest = fold->delivery->digest;
    const uint32_t *const *counts = !digest         ? NULL
                                    : reads_summary ? digest->host_row_counts
                                                    : digest->row_counts;
    array_each(run, runs)
        add_run(fold, rows, run, counts);
}
