#include "agent/capture/bpf/rows.h"

#include <string.h>

#include "agent/bpf/process_key.h"
#include "common/samples/culprit.h"
#include "common/samples/trace_event.h"

static const enum event table_events[TABLE_COUNT] = {
    [TABLE_EXIT] = EVENT_VMEXIT, [TABLE_MMIO] = EVENT_MMIO,           [TABLE_IOPORT] = EVENT_IOPORT,
    [TABLE_MSR] = EVENT_MSR,     [TABLE_USERSPACE] = EVENT_USERSPACE, [TABLE_WAIT] = EVENT_WAIT,
};

static void name_culprit(const struct capture_context *context, const struct vcpus_bpf *skeleton,
                         uint64_t cell_key, struct row_name *key)
{
    uint64_t process = cell_key & KEY_VALUE;
    const struct guest *peer = guests_find(context->guests, process);
    char name[CULPRIT_NAME_BYTES] = KEY_OTHER;
    if (cell_key & CULPRIT_THROTTLING) {
        key->key = builder_key(context->builder, KEY_THROTTLING);
    } else if (peer) {
        key->key = builder_key(context->builder, peer->facts.name);
        key->peer = builder_guest(context->builder, &peer->facts);
    } else {
        if (program_call(skeleton->progs.name_culprit, process))
            memcpy(name, &skeleton->bss->culprit_name, sizeof skeleton->bss->culprit_name);
        key->key = builder_key(context->builder, culprit_key(process_key_pid(process), name));
    }
}

static struct row_name name_of(const struct capture_context *context,
                               const struct vcpus_bpf *skeleton, enum event event,
                               uint64_t cell_key)
{
    uint64_t value = cell_key & KEY_VALUE;
    bool flag = cell_key & KEY_FLAG;
    struct row_name name = {cell_key, NONE, CLASS_NONE, NONE};
    if (cell_key & KEY_OVERFLOW)
        name.key = builder_key(context->builder, KEY_OTHER);
    else if (event == EVENT_WAIT)
        name_culprit(context, skeleton, cell_key, &name);
    else
        name.key = builder_key(context->builder,
                               trace_keys_text(context->keys, event, context->isa, value, flag));

    if (event == EVENT_VMEXIT && cell_key & KEY_OVERFLOW)
        name.row_class = CLASS_OTHER;
    else if (event == EVENT_VMEXIT)
        name.row_class = flag ? CLASS_MMIO : trace_keys_class(context->keys, context->isa, value);
    return name;
}

void rows_add_reading(const struct capture_context *context, const struct vcpus_bpf *skeleton,
                      struct row_names *names, const struct guest *guest, uint32_t vcpu,
                      const struct slot_reading *reading)
{
    struct builder *builder = context->builder;
    uint32_t guest_index = builder_guest(builder, &guest->facts);
    builder_vcpu(builder, guest_index, vcpu);
    builder_gap(builder, WIRE__GAP__KIND__LOST_EVENTS, reading->missed);

    array_each(keyed, reading->measures) {
        enum event event = table_events[KEY_TABLE(keyed->key)];
        if (!(context->settings->probes & event_kinds[event].counted_by))
            continue;
        struct row_name *name = &names->cells[keyed->key * GOLDEN_RATIO >> (64 - ROW_NAME_BITS)];
        if (name->cell_key != keyed->key)
            *name = name_of(context, skeleton, event, keyed->key);
        struct row_key key = {event,           guest_index, vcpu,      name->key,
                              name->row_class, NONE,        name->peer};
        builder_add_row(builder, &key, &keyed->measure);
    }
    struct row_key key = row_key_of(EVENT_STATE, guest_index, vcpu, NONE);
    for (enum state state = 0; state < STATE_COUNT; state++) {
        if (!reading->ledger_ns[state])
            continue;
        if (!names->states[state])
            names->states[state] = builder_key(builder, state_names[state]) + 1;
        key.key = names->states[state] - 1;
        builder_add_row(builder, &key, &(struct measure){.time_ns = reading->ledger_ns[state]});
    }
}
