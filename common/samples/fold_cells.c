#include "common/samples/fold_cells.h"

#include "common/samples/fold_tasks.h"

enum { LIMIT_KEYS_OF_GUEST = 4096 };

/* Whether a process is a guest is decided when the interval ends. */
struct blamed {
    const struct process *process;
    struct culprit culprit;
};

_Static_assert(sizeof(struct blamed) == sizeof(void *) + sizeof(uint32_t) + sizeof KEY_THROTTLING,
               "a catalog's key has no padding");

/* A guest picks its ports, addresses and registers. They have an allowance of their own, as have
 * its culprits, so that they cannot push out its exit reasons. */
static bool admit(struct cells *cells, const struct cell_key *key)
{
    if (key->event == EVENT_TRACEPOINT || key->event == EVENT_STATE)
        return true;
    uint64_t process = (uintptr_t)key->thread->process;
    uint64_t guest_key[] = {process, key->value, key->event << 8 | key->flag};
    if (intern_table_has(&cells->guest_keys, guest_key, sizeof guest_key))
        return true;

    uint64_t allowance[] = {process, event_kinds[key->event].is_access ? EVENT_MMIO : key->event};
    uint32_t number = intern_table_add(&cells->allowances, allowance, sizeof allowance);
    if (number == arrlenu(cells->keys_used))
        arrput(cells->keys_used, 0);
    if (cells->keys_used[number] == LIMIT_KEYS_OF_GUEST)
        return false;
    cells->keys_used[number]++;
    intern_table_add(&cells->guest_keys, guest_key, sizeof guest_key);
    return true;
}

/* Returns INTERN_TABLE_MISSING if the interval is full. */
static uint32_t find_or_add(struct cells *cells, struct cell_key key)
{
    uint32_t number = intern_table_find(&cells->numbers, &key, sizeof key);
    if (number != INTERN_TABLE_MISSING || arrlen(cells->all) == LIMIT_INTERVAL_ROWS)
        return number;
    if (!admit(cells, &key)) {
        key.value = key.flag = 0;
        key.overflowed = true;
    }
    number = intern_table_add(&cells->numbers, &key, sizeof key);
    if (number == arrlenu(cells->all))
        arrput(cells->all, (struct cell){.key = key});
    return number;
}

struct measure *cells_look_up(struct cells *cells, struct cell_key key, uint32_t *number)
{
    *number = find_or_add(cells, key);
    return *number == INTERN_TABLE_MISSING ? &cells->homeless : &cells->all[*number].measure;
}

uint64_t cells_culprit(struct cells *cells, const struct process *process,
                       const struct culprit *culprit)
{
    return intern_table_add(&cells->culprits, &(struct blamed){process, *culprit},
                            sizeof(struct blamed));
}

const char *cells_culprit_key(const struct process *process, struct culprit *culprit)
{
    if (process && process->guest)
        return process->guest->name;
    return *culprit->name ? culprit_key(culprit->pid, culprit->name) : KEY_OTHER;
}

static void name_culprit(const struct blamed *blamed, struct row_key *row, struct builder *builder)
{
    struct culprit culprit = blamed->culprit;
    if (blamed->process && blamed->process->guest)
        row->peer = builder_guest(builder, blamed->process->guest);
    row->key = builder_key(builder, cells_culprit_key(blamed->process, &culprit));
}

static const char *key_text(const struct cell_key *key, struct trace_keys *keys,
                            const struct decoder *decoder)
{
    if (key->overflowed)
        return KEY_OTHER;
    if (key->event == EVENT_TRACEPOINT)
        return decoder_kvm_name(decoder, key->value);
    if (key->event == EVENT_STATE)
        return state_names[key->value];
    return trace_keys_text(keys, key->event, key->flag, key->value, key->flag);
}

static void write_cell(const struct cells *cells, const struct cell *cell, struct trace_keys *keys,
                       const struct decoder *decoder, struct builder *builder)
{
    const struct cell_key *key = &cell->key;
    struct row_key row = row_key_of(key->event, NONE, NONE, NONE);
    if (key->event == EVENT_WAIT && !key->overflowed)
        name_culprit(intern_table_key(&cells->culprits, key->value), &row, builder);
    else
        row.key = builder_key(builder, key_text(key, keys, decoder));
    if (key->thread && key->thread->process->guest) {
        row.guest = builder_guest(builder, key->thread->process->guest);
        row.vcpu = key->vcpu == NONE && key->thread->vcpus ? key->thread->vcpus[0] : key->vcpu;
    }
    if (key->event == EVENT_VMEXIT)
        row.row_class = key->saw_mmio ? CLASS_MMIO : trace_keys_class(keys, key->flag, key->value);
    measure_merge(builder_row(builder, row), &cell->measure);
}

void cells_write(struct cells *cells, struct trace_keys *keys, const struct decoder *decoder,
                 struct builder *builder)
{
    array_each(cell, cells->all)
        write_cell(cells, cell, keys, decoder, builder);
    builder_gap(builder, WIRE__GAP__KIND__TABLE_FULL, cells->homeless.count);
    cells_clear(cells);
}

void cells_clear(struct cells *cells)
{
    array_each(cell, cells->all)
        measure_clear(&cell->measure);
    arrfree(cells->all);
    intern_table_clear(&cells->numbers);
    intern_table_clear(&cells->guest_keys);
    intern_table_clear(&cells->allowances);
    intern_table_clear(&cells->culprits);
    arrfree(cells->keys_used);
    measure_clear(&cells->homeless);
}
