/* A reading copies the slot, and subtracts from each cell what it held the last time. A span
 * that is still open gets its count and its time so far, which are taken back when it closes and
 * shows whole. The ledger is cut at the boundary in the same way. Idle cells and lines are
 * retired, then freed.
 *
 * If the slot cannot be copied in a steady state, nothing is subtracted, so the next reading has
 * it all. */
#include "agent/capture/bpf/slot_reader.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A probe takes nanoseconds, unless this host is itself a guest and has lost the CPU. */
enum { QUICK_TRIES = 100, SLOW_TRIES = 2000, SLOW_TRY_US = 500 };

static inline void copy_words(void *to, const void *from, size_t size)
{
#pragma GCC unroll 64
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t word =
            __atomic_load_n((const uint64_t *)((const char *)from + offset), __ATOMIC_RELAXED);
        memcpy((char *)to + offset, &word, sizeof word);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

static bool copy_header(struct slot_header *copy, const struct slot_header *header)
{
    for (int attempt = 0; attempt < QUICK_TRIES + SLOW_TRIES; attempt++) {
        uint32_t sequence = __atomic_load_n(&header->sequence, __ATOMIC_ACQUIRE);
        if (sequence % 2 == 0) {
            copy_words(copy, header, sizeof *copy);
            if (__atomic_load_n(&header->sequence, __ATOMIC_RELAXED) == sequence)
                return true;
        }
        if (attempt >= QUICK_TRIES)
            usleep(SLOW_TRY_US);
    }
    return false;
}

/* The fields that a new epoch changes are read against the order in which they are written. */
static void copy_cell(struct slot *copy, const struct slot *slot, size_t index)
{
    const struct cell *from = &slot->cells[index];
    struct cell *to = &copy->cells[index];
    to->untimed = __atomic_load_n(&from->untimed, __ATOMIC_RELAXED);
    copy->unbucketed[index] = __atomic_load_n(&slot->unbucketed[index], __ATOMIC_ACQUIRE);
    copy_words(&to->sums, &from->sums, sizeof to->sums);
    copy_words(&to->extremes, &from->extremes, sizeof to->extremes);
    to->epoch = __atomic_load_n(&from->epoch, __ATOMIC_ACQUIRE);
    if (to->epoch == copy->header.epoch)
        copy_words(&copy->former[index], &slot->former[index], sizeof(struct extremes));
}

/* Histograms first: whatever they hold is then in the cells too. */
static void copy_cells(struct slot_reading *reading, const struct slot *slot)
{
    struct slot *copy = &reading->copy;
    memset(reading->first_lines, SLOT_LINES, sizeof reading->first_lines);
#pragma GCC unroll 8
    for (size_t line = 0; line < SLOT_LINES; line++) {
        uint16_t owner = __atomic_load_n(&slot->line_owners[line], __ATOMIC_ACQUIRE);
        if (!owner)
            continue;
        copy->line_owners[line] = owner;
        copy_words(&copy->lines[line], &slot->lines[line], sizeof(struct line));
        reading->next_lines[line] = reading->first_lines[LINE_CELL(owner)];
        reading->first_lines[LINE_CELL(owner)] = line;
    }
    uint8_t *used = reading->used;
#pragma GCC unroll 8
    for (size_t index = 0; index < SLOT_CELLS; index++) {
        uint64_t key = __atomic_load_n(&slot->cells[index].key, __ATOMIC_ACQUIRE);
        if (!key)
            continue;
        *used++ = index;
        copy->cells[index].key = key;
        copy_cell(copy, slot, index);
    }
    reading->used_count = used - reading->used;
}

/* An exit's key can change while it is open. The accesses of one exit can share its start. */
static bool same_span(const struct span *left, const struct span *right)
{
    return left->key && right->key && left->since_ns == right->since_ns &&
           (left->key == right->key || KEY_TABLE(left->key) == TABLE_EXIT);
}

static bool is_halted(const struct slot_header *header)
{
    return (header->state < STATE_IDLE ? header->state : header->resumes) == STATE_POLL;
}

/* The thread lost its CPU before KVM had found out what the exit is. */
static bool awaits_class(const struct slot_header *header, struct slot_moment moment)
{
    uint64_t key = header->spans[TABLE_EXIT].key;
    return header->state == STATE_WAIT && header->resumes == STATE_KERNEL && !(key & KEY_FLAG) &&
           moment.is_undecided(moment.context, key & KEY_VALUE);
}

/* Most spans close within microseconds, and an exit may yet turn out to be MMIO. So an open span is
 * charged only if it is a halt, was open at the last boundary too, or will never be seen closed. */
static bool is_due(const struct slot_reader *reader, const struct slot_header *header,
                   enum table table, struct slot_moment moment)
{
    const struct advance *advance = &reader->advances[table];
    bool is_stalled = same_span(&header->spans[table], &advance->span) &&
                      (advance->given || table != TABLE_EXIT || !awaits_class(header, moment));
    return header->spans[table].key &&
           (is_stalled || is_halted(header) || header->ended || moment.boundary.flush);
}

/* A span that is charged while open must not be in the copied cells as well. If one closed during
 * the copy, copy again; by then any open span is new, and can wait. */
static bool copy_slot(const struct slot_reader *reader, const struct slot *slot,
                      struct slot_moment moment, struct slot_reading *reading, bool due[SPAN_COUNT])
{
    struct slot *copy = &reading->copy;
    for (bool first = true;; first = false) {
        if (!copy_header(&copy->header, &slot->header))
            return false;
        bool any_due = false;
        for (enum table table = 0; table < SPAN_COUNT; table++) {
            bool is_old = same_span(&copy->header.spans[table], &reader->advances[table].span);
            due[table] = is_due(reader, &copy->header, table, moment) && (first || is_old);
            any_due |= due[table];
        }
        copy_cells(reading, slot);

        struct slot_header after;
        if (any_due && !copy_header(&after, &slot->header))
            return false;
        bool settled = true;
        for (enum table table = 0; table < SPAN_COUNT; table++)
            settled &= !due[table] || same_span(&copy->header.spans[table], &after.spans[table]);
        if (settled)
            return true;
    }
}

static struct measure *add_measure(struct slot_reading *reading, uint64_t key)
{
    arrput(reading->measures, (struct keyed_measure){.key = key});
    return &arrlast(reading->measures).measure;
}

_Static_assert(SLOT_CELLS + SLOT_LINES <= UINT8_MAX, "a place fits a byte");

/* Those of a cell or line that had no place start as zeros. They are valid until the next call. */
static inline union totals *totals_at(struct slot_reader *reader, uint8_t *place)
{
    if (*place)
        return &reader->totals[*place - 1];
    *place = reader->first_free;
    if (*place) {
        reader->first_free = reader->totals[*place - 1].next_free;
    } else {
        *place = ++reader->total_count;
        reader->totals = memory_resize(reader->totals, *place * sizeof(union totals));
    }
    return memset(&reader->totals[*place - 1], 0, sizeof(union totals));
}

static void free_totals(struct slot_reader *reader, uint8_t *place)
{
    union totals *totals = totals_at(reader, place);
    totals->next_free = reader->first_free;
    reader->first_free = *place;
    *place = 0;
}

/* What a cell's lines have gained. Only the buckets from `low` up to `high` are set. */
struct gain {
    uint64_t *counts;
    uint32_t low;
    uint32_t high;
    uint64_t total;
};

/* Returns whether the line has changed since the last reading. */
static bool subtract_line(struct slot_reader *reader, const struct slot *copy, size_t line,
                          struct gain *gain)
{
    const struct line *now = &copy->lines[line];
    struct line *before = &totals_at(reader, &reader->line_places[line])->line;
    if (memcmp(now, before, sizeof *now) == 0)
        return false;

    uint32_t first = LINE_NUMBER(copy->line_owners[line]) * LINE_BUCKETS;
    if (gain->low == gain->high)
        gain->low = gain->high = first;
    for (; gain->low > first; gain->low -= LINE_BUCKETS)
        memset(&gain->counts[gain->low - LINE_BUCKETS], 0, LINE_BUCKETS * sizeof(uint64_t));
    for (; gain->high <= first; gain->high += LINE_BUCKETS)
        memset(&gain->counts[gain->high], 0, LINE_BUCKETS * sizeof(uint64_t));
    uint64_t *counts = gain->counts + first;
    uint64_t total = 0;
#pragma GCC unroll 8
    for (uint32_t index = 0; index < LINE_BUCKETS; index++) {
        uint32_t more = now->buckets[index] - before->buckets[index];
        counts[index] += more;
        total += more;
    }
    gain->total += total;
    *before = *now;
    return true;
}

/* A line that is not linked yet is still being claimed. */
static void retire_line(struct slot *slot, size_t line, uint16_t owner)
{
    if (LINE_NUMBER(owner) < CELL_LINKS) {
        uint8_t *link = &slot->cells[LINE_CELL(owner)].links[LINE_NUMBER(owner)];
        if (__atomic_load_n(link, __ATOMIC_RELAXED) != FIRST_LINK + line)
            return;
        __atomic_store_n(link, 0, __ATOMIC_SEQ_CST);
    }
    __atomic_store_n(&slot->line_owners[line], owner | LINE_RETIRED, __ATOMIC_RELAXED);
}

static void free_line(struct slot_reader *reader, struct slot *slot, size_t line)
{
    free_totals(reader, &reader->line_places[line]);
    slot->lines[line] = (struct line){0};
    __atomic_store_n(&slot->line_owners[line], 0, __ATOMIC_RELEASE);
}

static void subtract_lines(struct slot_reader *reader, struct slot *slot,
                           const struct slot_reading *reading, size_t index, struct gain *gain)
{
    const struct slot *copy = &reading->copy;
    for (size_t line = reading->first_lines[index]; line < SLOT_LINES;
         line = reading->next_lines[line]) {
        bool changed = subtract_line(reader, copy, line, gain);
        if (copy->line_owners[line] & LINE_RETIRED || copy->cells[index].key & KEY_RETIRED)
            free_line(reader, slot, line);
        else if (!changed)
            retire_line(slot, line, copy->line_owners[line]);
    }
}

static struct histogram histogram_of(const struct gain *gain)
{
    uint32_t low = gain->low;
    uint32_t high = gain->high;
    while (low < high && !gain->counts[low])
        low++;
    while (low < high && !gain->counts[high - 1])
        high--;
    return low < high ? (struct histogram){gain->counts + low, low, high - low}
                      : (struct histogram){0};
}

static void add_sums(struct measure *measure, enum table table, const struct sums *now,
                     const struct sums *before)
{
    uint64_t completed_ns = now->completed_ns - before->completed_ns;
    uint64_t part_ns = now->part_ns - before->part_ns;
    measure->completed_ns += completed_ns + (table == TABLE_EXIT ? part_ns : 0);
    measure->time_ns += part_ns + (table == TABLE_WAIT ? 0 : completed_ns);
    measure->cpu_ns += table == TABLE_EXIT ? completed_ns : 0;
}

static void add_extremes(struct measure *measure, struct extremes extremes)
{
    if (!extremes.max_ns)
        return;
    measure->min_ns = measure->max_ns ? MIN(measure->min_ns, extremes.min_ns) : extremes.min_ns;
    measure->max_ns = MAX(measure->max_ns, extremes.max_ns);
}

/* Returns whether the cell has changed since the last reading. */
static bool subtract_cell(struct slot_reader *reader, struct slot_reading *reading, size_t index,
                          struct gain *gain)
{
    const struct slot *copy = &reading->copy;
    const struct cell *cell = &copy->cells[index];
    struct cell_totals now = {cell->sums, cell->untimed, copy->unbucketed[index]};
    struct cell_totals *before = &totals_at(reader, &reader->cell_places[index])->cell;
    if (!gain->total && memcmp(&now, before, sizeof now) == 0)
        return false;

    struct measure *measure = add_measure(reading, cell->key & ~KEY_RETIRED);
    uint64_t completed = gain->total + (uint32_t)(now.unbucketed - before->unbucketed);
    measure->completed += completed;
    measure->count += completed + (uint32_t)(now.untimed - before->untimed);
    add_sums(measure, KEY_TABLE(cell->key), &now.sums, &before->sums);
    measure->histogram = histogram_of(gain);
    if (completed)
        add_extremes(measure, cell->extremes);
    /* A span has closed since this reading began the new epoch. */
    if (completed && cell->epoch == copy->header.epoch)
        add_extremes(measure, copy->former[index]);
    *before = now;
    return true;
}

static void recycle_cell(struct slot_reader *reader, struct slot *slot, size_t index, uint64_t key)
{
    struct cell *cell = &slot->cells[index];
    if (!(key & KEY_RETIRED)) {
        __atomic_store_n(&cell->key, key | KEY_RETIRED, __ATOMIC_SEQ_CST);
        return;
    }
    free_totals(reader, &reader->cell_places[index]);
    slot->unbucketed[index] = 0;
    memset(&cell->untimed, 0, sizeof *cell - offsetof(struct cell, untimed));
    __atomic_store_n(&cell->key, 0, __ATOMIC_RELEASE);
}

static void subtract_cells(struct slot_reader *reader, struct slot *slot,
                           struct slot_reading *reading)
{
    for (size_t place = 0; place < reading->used_count; place++) {
        size_t index = reading->used[place];
        uint64_t key = reading->copy.cells[index].key;
        struct gain gain = {.counts = reading->buckets[place]};
        subtract_lines(reader, slot, reading, index, &gain);
        bool changed = subtract_cell(reader, reading, index, &gain);
        if (index >= EXIT_CELLS_FIRST && (!changed || key & KEY_RETIRED))
            recycle_cell(reader, slot, index, key);
    }
}

/* The span has closed, so its whole is in this reading: under its key, as MMIO, or as overflow. */
static void take_back(struct slot_reading *reading, const struct advance *advance)
{
    uint64_t key = advance->span.key;
    const uint64_t places[] = {key, key | KEY_FLAG, KEY_OF(KEY_TABLE(key), KEY_OVERFLOW)};
    for (int must_cover = 1; must_cover >= 0; must_cover--)
        for (size_t index = 0; index < LENGTH(places); index++)
            array_each(keyed, reading->measures) {
                struct measure *measure = &keyed->measure;
                if (keyed->key != places[index] || !measure->count ||
                    (must_cover && measure->time_ns < advance->time_ns))
                    continue;
                measure->count--;
                measure->time_ns -= MIN(measure->time_ns, advance->time_ns);
                measure->cpu_ns -= MIN(measure->cpu_ns, advance->cpu_ns);
                return;
            }
}

/* Returns how much `*given` had to grow to reach `total`. */
static uint64_t catch_up(uint64_t *given, uint64_t total)
{
    uint64_t more = total > *given ? total - *given : 0;
    *given += more;
    return more;
}

static void give(struct slot_reading *reading, struct advance *advance, struct slot_moment moment)
{
    const struct slot_header *header = &reading->copy.header;
    const struct span *span = &advance->span;
    struct measure *measure = add_measure(reading, span->key);
    measure->count += !advance->given;
    advance->given = true;

    /* What a thread does after its last exit is not the handling of that exit. */
    uint64_t now_ns = MAX(moment.boundary.now_ns, header->since_ns);
    if (!moment.timing || header->ended || now_ns < span->since_ns)
        return;
    measure->time_ns += catch_up(&advance->time_ns, now_ns - span->since_ns);
    if (KEY_TABLE(span->key) == TABLE_EXIT) {
        uint64_t until_ns = header->state >= STATE_IDLE ? header->since_ns : now_ns;
        measure->cpu_ns +=
            catch_up(&advance->cpu_ns, elapsed_ns(span->since_ns + header->off_cpu_ns, until_ns));
    }
}

static void settle_spans(struct slot_reader *reader, struct slot_moment moment,
                         const bool due[SPAN_COUNT], struct slot_reading *reading)
{
    for (enum table table = 0; table < SPAN_COUNT; table++) {
        struct advance *advance = &reader->advances[table];
        const struct span *span = &reading->copy.header.spans[table];
        if (!same_span(span, &advance->span)) {
            if (advance->given)
                take_back(reading, advance);
            *advance = (struct advance){0};
        }
        advance->span = *span;
        if (due[table])
            give(reading, advance, moment);
    }
}

/* The time in each state, up to the start of the present one. */
static void find_ledger(const struct slot_header *header, uint64_t ledger_ns[STATE_COUNT])
{
    memcpy(ledger_ns, header->ledger_ns, sizeof header->ledger_ns);
    ledger_ns[STATE_KERNEL] += header->plain_ns;
    uint64_t others_ns = 0;
    for (enum state state = 0; state < STATE_COUNT; state++)
        others_ns += state == STATE_GUEST ? 0 : ledger_ns[state];
    ledger_ns[STATE_GUEST] = elapsed_ns(header->claimed_ns + others_ns, header->since_ns);
}

/* The slot is read a moment after the boundary. Time past the boundary is kept for the next
 * interval, from each state in proportion. */
static void settle_ledger(struct slot_reader *reader, uint64_t now_ns, struct slot_reading *reading)
{
    const struct slot_header *header = &reading->copy.header;
    uint64_t ledger_ns[STATE_COUNT];
    find_ledger(header, ledger_ns);
    uint64_t total_ns = 0;
    for (enum state state = 0; state < STATE_COUNT; state++) {
        uint64_t seen_ns = ledger_ns[state];
        if (state == header->state && !header->ended && now_ns > header->since_ns)
            seen_ns += now_ns - header->since_ns;
        reading->ledger_ns[state] = seen_ns - MIN(seen_ns, reader->ledger_ns[state]);
        total_ns += reading->ledger_ns[state];
    }
    uint64_t early_ns = header->since_ns > now_ns ? MIN(header->since_ns - now_ns, total_ns) : 0;
    for (enum state state = 0; state < STATE_COUNT; state++) {
        uint64_t *part_ns = &reading->ledger_ns[state];
        if (early_ns)
            *part_ns -= (uint64_t)((unsigned __int128)*part_ns * early_ns / total_ns);
        reader->ledger_ns[state] += *part_ns;
    }
}

bool slot_read(struct slot_reader *reader, struct slot *slot, struct slot_moment moment,
               struct slot_reading *reading)
{
    bool due[SPAN_COUNT];
    array_reset(reading->measures);
    memset(reading->ledger_ns, 0, sizeof reading->ledger_ns);
    __atomic_store_n(&slot->header.epoch, FIRST_EPOCH + reader->readings + 1, __ATOMIC_SEQ_CST);
    if (!copy_slot(reader, slot, moment, reading, due))
        return false;
    reader->readings++;
    subtract_cells(reader, slot, reading);
    settle_spans(reader, moment, due, reading);
    if (moment.sched)
        settle_ledger(reader, moment.boundary.now_ns, reading);
    reading->missed = catch_up(&reader->missed, reading->copy.header.missed);
    return true;
}

void slot_reader_clear(struct slot_reader *reader)
{
    free(reader->totals);
    *reader = (struct slot_reader){0};
}

void slot_reading_clear(struct slot_reading *reading)
{
    arrfree(reading->measures);
}
