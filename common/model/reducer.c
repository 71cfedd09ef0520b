#include "common/model/reducer.h"

#include <string.h>
#include <sys/param.h>

#include "common/model/message.h"

_Static_assert(INTERN_TABLE_MISSING == NONE, "what a catalog lacks has no number");

uint32_t reducer_guest(struct reducer *reducer, const Wire__Guest *guest)
{
    uint64_t identity[] = {guest->pid, guest->start_ns};
    uint32_t number = intern_table_add(&reducer->guest_numbers, identity, sizeof identity);
    if (number == arrlenu(reducer->guests))
        arrput(reducer->guests, message_copy(guest));
    return number;
}

uint32_t reducer_find_guest(const struct reducer *reducer, const Wire__Guest *guest)
{
    uint64_t identity[] = {guest->pid, guest->start_ns};
    return intern_table_find(&reducer->guest_numbers, identity, sizeof identity);
}

uint32_t reducer_key(struct reducer *reducer, const char *text)
{
    uint32_t number = intern_table_add_text(&reducer->key_numbers, text);
    if (number == arrlenu(reducer->keys)) {
        arrput(reducer->keys, intern_table_key(&reducer->key_numbers, number));
        reducer->key_bytes += strlen(text);
    }
    return number;
}

uint32_t reducer_find_key(const struct reducer *reducer, const char *text)
{
    return intern_table_find(&reducer->key_numbers, text, strlen(text));
}

/* An interval's rows are sorted, so most go where the last one went, or just after. */
static uint32_t find_row_near(const struct row *rows, const struct row_key *key, uint32_t hint)
{
    for (uint32_t number = hint; number < MIN(hint + 2, arrlenu(rows)); number++)
        if (memcmp(&rows[number].key, key, sizeof *key) == 0)
            return number;
    return NONE;
}

struct measure *reducer_row(struct reducer *reducer, const struct row_key *key, uint32_t *hint)
{
    struct row **rows = &reducer->contents.rows;
    uint32_t number = find_row_near(*rows, key, *hint);
    if (number == NONE)
        number = intern_table_add(&reducer->row_numbers, key, sizeof *key);
    if (number == arrlenu(*rows))
        arrput(*rows, (struct row){.key = *key});
    *hint = number;
    return &(*rows)[number].measure;
}

const struct measure *reducer_find_row(const struct reducer *reducer, const struct row_key *key,
                                       uint32_t *hint)
{
    uint32_t number = find_row_near(reducer->contents.rows, key, *hint);
    if (number == NONE)
        number = intern_table_find(&reducer->row_numbers, key, sizeof *key);
    if (number == NONE)
        return NULL;
    *hint = number;
    return &reducer->contents.rows[number].measure;
}

void reducer_reindex_rows(struct reducer *reducer)
{
    intern_table_clear(&reducer->row_numbers);
    array_each(row, reducer->contents.rows)
        intern_table_add(&reducer->row_numbers, &row->key, sizeof row->key);
}

uint32_t reducer_vcpu(struct reducer *reducer, uint32_t guest, uint32_t vcpu)
{
    uint32_t key[] = {guest, vcpu};
    uint32_t number = intern_table_add(&reducer->vcpu_numbers, key, sizeof key);
    if (number == arrlenu(reducer->contents.vcpus))
        arrput(reducer->contents.vcpus, ((struct presence){.guest = guest, .vcpu = vcpu}));
    return number;
}

void reducer_gap(struct reducer *reducer, const Wire__Gap *gap)
{
    array_each(known, reducer->gaps)
        if ((*known)->kind == gap->kind) {
            (*known)->count = saturating_add((*known)->count, gap->count);
            (*known)->end_ns = MAX((*known)->end_ns, gap->end_ns);
            return;
        }
    arrput(reducer->gaps, message_copy(gap));
}

void reducer_lend_names(const struct reducer *reducer, struct interval *interval)
{
    interval->guests = (const Wire__Guest *const *)reducer->guests;
    interval->guest_count = arrlenu(reducer->guests);
    interval->keys = reducer->keys;
    interval->key_count = arrlenu(reducer->keys);
    interval->gaps = reducer->gaps;
    interval->gap_count = arrlenu(reducer->gaps);
}

void reducer_drop_contents(struct reducer *reducer)
{
    contents_clear(&reducer->contents);
    intern_table_clear(&reducer->row_numbers);
    intern_table_clear(&reducer->vcpu_numbers);
}

void reducer_clear(struct reducer *reducer)
{
    reducer_drop_contents(reducer);
    array_each(guest, reducer->guests)
        message_free(*guest);
    array_each(gap, reducer->gaps)
        message_free(*gap);
    arrfree(reducer->guests);
    arrfree(reducer->keys);
    arrfree(reducer->gaps);
    intern_table_clear(&reducer->guest_numbers);
    intern_table_clear(&reducer->key_numbers);
    reducer->key_bytes = 0;
}

void numbering_clear(struct numbering *numbering)
{
    arrfree(numbering->guests);
    arrfree(numbering->keys);
}
