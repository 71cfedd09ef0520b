#include "common/model/rare_keys.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/base/order.h"

/* Until a rollup fills its bucket, what is rare so far may still turn out to be the main key. So it
 * keeps more of each event: up to the first figure for a guest, and the second for all. */
enum { KEPT_WHILE_UNFILLED = 64, KEPT_OF_ALL_GUESTS = 8192 };

static size_t kept_of(const struct row *row)
{
    return row->key.guest == NONE ? 0 : event_kind(row->key.event)->kept_keys;
}

bool rare_keys_may_fold(const struct row *row)
{
    return kept_of(row);
}

static size_t spare_of(const struct interval *interval)
{
    return MIN(KEPT_WHILE_UNFILLED, KEPT_OF_ALL_GUESTS / MAX(interval->guest_count, 1));
}

size_t rare_keys_most_rows(const struct interval *interval, const struct row *row)
{
    return kept_of(row) ? MAX(kept_of(row), spare_of(interval)) + 1 : SIZE_MAX;
}

static uint64_t weight_of(const struct row *row)
{
    return event_kind(row->key.event)->is_delay ? row->measure.time_ns : row->measure.count;
}

static const char *key_text(const struct interval *interval, const struct row *row)
{
    return row->key.key < interval->key_count ? interval->keys[row->key.key] : "";
}

/* By event and guest, and then the heaviest first. Ties go by name, not by order of arrival. */
static int compare_rows(const void *left_row, const void *right_row, void *context)
{
    const struct interval *interval = context;
    const struct row *left = left_row;
    const struct row *right = right_row;
    int order =
        COMPARE(left->key.event, right->key.event) ?: COMPARE(left->key.guest, right->key.guest);
    order = order ?: COMPARE(weight_of(right), weight_of(left));
    order = order ?: strcmp(key_text(interval, left), key_text(interval, right));
    if (order || left->key.peer == NONE || right->key.peer == NONE)
        return order ?: COMPARE(left->key.peer, right->key.peer);
    return COMPARE(interval->guests[left->key.peer]->pid, interval->guests[right->key.peer]->pid);
}

static void add_to_other(struct row **others, const struct row *row, uint32_t other_key)
{
    struct row_key key = row->key;
    key.key = other_key;
    key.peer = NONE;
    /* A guest's are at the end, one for each class. */
    for (ptrdiff_t index = arrlen(*others) - 1; index >= 0; index--) {
        struct row *other = &(*others)[index];
        if (other->key.guest != key.guest || other->key.event != key.event)
            break;
        if (other->key.row_class == key.row_class) {
            measure_merge(&other->measure, &row->measure);
            return;
        }
    }
    arrput(*others, (struct row){.key = key});
    measure_merge(&arrlast(*others).measure, &row->measure);
}

void rare_keys_fold(const struct interval *interval, bool is_unfinished, uint32_t other_key,
                    struct row **rows)
{
    if (!arrlen(*rows))
        return;
    qsort_r(*rows, arrlenu(*rows), sizeof **rows, compare_rows, (void *)interval);
    bool is_filled = (int64_t)interval->duration_ns + NS_PER_SECOND / 2 >=
                     tier_kinds[interval->rolled.tier].length_ns;
    size_t spare = is_filled && !is_unfinished ? 0 : spare_of(interval);
    SCOPED(scoped_array) struct row *others = NULL;
    struct row_key previous = {.event = NONE};
    size_t rank = 0;
    size_t kept = 0;
    array_each(row, *rows) {
        if (row->key.event != previous.event || row->key.guest != previous.guest)
            rank = 0;
        previous = row->key;
        bool is_other = row->key.key == other_key && row->key.peer == NONE;
        size_t limit = MAX(kept_of(row), spare);
        if (kept_of(row) && (is_other || rank++ >= limit)) {
            row->measure.histogram = (struct histogram){0};
            add_to_other(&others, row, other_key);
        } else {
            (*rows)[kept++] = *row;
        }
    }
    arrsetlen(*rows, kept);
    array_each(other, others)
        arrput(*rows, *other);
}
