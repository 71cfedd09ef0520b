/* Where a tracepoint's record holds what a trace event needs. The decoder works that out once, and
 * this is what is left to do for each record. */
#pragma once

#include "common/base/intern_table.h"
#include "common/model/row.h"
#include "common/samples/cursor.h"
#include "common/samples/exit_code.h"
#include "common/samples/interned_keys.h"
#include "common/samples/keys.h"
#include "common/samples/trace_event.h"

/* A field as part of a word of the record, so that one of any size is a single load. */
struct record_field {
    uint64_t mask; /* zero for one that is absent */
    uint32_t word_place;
    uint16_t shift;
    uint16_t place; /* of its first byte */
};

/* How the fields, as they were read, turn into what trace_event.h describes. */
enum refinement {
    REFINE_NOTHING,
    REFINE_X86_EXIT,
    REFINE_DIRECTION,
    REFINE_MMIO,
    REFINE_FAST_MMIO,
    REFINE_ARM_EXIT,
    REFINE_VMGEXIT,
    REFINE_HVC,
    REFINE_USERSPACE,
    REFINE_SWITCH,
    REFINE_PLACEMENT
};

/* The addresses in the guest at which exits happened. An event holds only a number for its own,
 * which would otherwise make every event larger for the few traces that want it. */
struct exit_addresses {
    bool are_kept;
    struct intern_table numbers;
};

/* Zero if there are too many. */
uint64_t exit_addresses_number(struct exit_addresses *addresses, uint64_t address);

struct record_layout {
    struct record_field value, detail, vcpu, kernel_tid, address;
    size_t fields_end;
    size_t exact_size;    /* if not zero, a record has this size or a word less */
    uint32_t absent_vcpu; /* NONE if the record has no such field, and else zero */
    enum refinement refinement;
    struct interned_keys *interned_keys; /* NULL unless the detail is a name or a function */
    struct exit_addresses *addresses;    /* NULL unless it has an address */
    uint16_t tracepoint;
    uint8_t kind;
    uint8_t flag; /* zero; with it, the three are copied as one */
};

enum record_form {
    RECORD_LITTLE_ENDIAN,
    RECORD_BIG_ENDIAN,
    RECORD_ROOMY, /* little-endian, short, and a word past its end can be read */
};

static inline uint64_t record_field_read(const struct record_field *field, struct bytes record,
                                         enum record_form form)
{
    if (form == RECORD_ROOMY)
        return load_u64(record.data + field->place, false) & field->mask;
    return load_u64(record.data + field->word_place, form == RECORD_BIG_ENDIAN) >> field->shift &
           field->mask;
}

__attribute__((always_inline)) static inline void
record_refine(enum refinement refinement, uint64_t detail, struct trace_event *event)
{
    enum { MMIO_UNSATISFIED_READ, MMIO_READ, MMIO_WRITE };
    if (refinement == REFINE_X86_EXIT) {
        event->flag = detail == ISA_INTEL || detail == ISA_AMD ? detail : 0;
        event->value &= detail == ISA_INTEL ? EXIT_CODE_INTEL_MASK : UINT32_MAX;
    } else if (refinement == REFINE_DIRECTION || refinement == REFINE_FAST_MMIO) {
        event->flag = detail || refinement == REFINE_FAST_MMIO;
    } else if (refinement == REFINE_MMIO) {
        event->flag = detail == MMIO_WRITE;
        event->kind = detail == MMIO_UNSATISFIED_READ ? TRACE_MMIO_UNSATISFIED : TRACE_MMIO;
    } else if (refinement == REFINE_ARM_EXIT) {
        event->flag = ISA_ARM;
        event->value =
            (uint32_t)(detail == EXIT_ARM_TRAP ? event->value : EXIT_CODE_ARM_NO_TRAP | detail);
    } else if (refinement == REFINE_VMGEXIT) {
        event->flag = ISA_AMD;
        event->value &= UINT32_MAX;
    } else if (refinement == REFINE_HVC) {
        event->kind = arm_call_suspends(event->value) ? TRACE_EXIT_CAUSE : TRACE_OTHER;
        event->flag = ISA_ARM;
        event->value = EXIT_CODE_ARM_SUSPEND;
    } else if (refinement == REFINE_USERSPACE) {
        event->flag = (int32_t)detail < 0;
        event->value = event->flag ? -(uint32_t)detail : event->value;
    } else if (refinement == REFINE_SWITCH) {
        event->flag =
            detail; /* the bit above these marks a preemption, and has moved between kernels */
    } else {
        event->target_cpu = detail;
    }
}

/* For a record that reaches `fields_end`. It sets all but the time, task, CPU and what is numbered.
 */
__attribute__((always_inline)) static inline void
record_read_fields(const struct record_layout *layout, struct bytes record, enum record_form form,
                   struct trace_event *event)
{
    event->tracepoint = layout->tracepoint;
    event->kind = layout->kind;
    event->flag = layout->flag;
    event->vcpu = record_field_read(&layout->vcpu, record, form) | layout->absent_vcpu;
    event->kernel_tid = record_field_read(&layout->kernel_tid, record, form);
    event->value = record_field_read(&layout->value, record, form);
    if (layout->refinement)
        record_refine(layout->refinement, record_field_read(&layout->detail, record, form), event);
}

/* Whether that is all that record_decode() would do. */
static inline bool record_layout_is_plain(const struct record_layout *layout)
{
    return !layout->exact_size && !layout->interned_keys &&
           !(layout->addresses && layout->addresses->are_kept);
}

/* A string lies after the fields. Its own field holds its length above its offset. */
static inline bool record_read_interned_key(struct interned_keys *keys, struct bytes record,
                                            uint64_t detail, struct trace_event *event)
{
    uint64_t offset = detail & UINT16_MAX;
    if (event->kind == TRACE_WORK_BEGINS)
        event->interned_key = interned_keys_function(keys, detail);
    else if (offset + (detail >> 16) <= record.size)
        event->interned_key =
            interned_keys_name(keys, (struct bytes){record.data + offset, detail >> 16});
    else
        return false;
    return true;
}

/* Sets all of the event but its time, task and CPU. Fails if the record does not fit. */
static inline bool record_decode(const struct record_layout *layout, struct bytes record,
                                 bool big_endian, struct trace_event *event)
{
    if (record.size < layout->fields_end ||
        (UNLIKELY(layout->exact_size) && record.size != layout->exact_size &&
         record.size != layout->exact_size - sizeof(uint64_t)))
        return false;
    enum record_form form = big_endian ? RECORD_BIG_ENDIAN : RECORD_LITTLE_ENDIAN;
    record_read_fields(layout, record, form, event);
    if (UNLIKELY(layout->interned_keys))
        return record_read_interned_key(layout->interned_keys, record,
                                        record_field_read(&layout->detail, record, form), event);
    if (layout->addresses && UNLIKELY(layout->addresses->are_kept))
        event->value |= exit_addresses_number(layout->addresses,
                                              record_field_read(&layout->address, record, form))
                        << 32;
    return true;
}
