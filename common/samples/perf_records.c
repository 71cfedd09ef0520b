#include "common/samples/perf_records.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/param.h>

#include "common/base/order.h"
#include "common/model/row.h"
#include "common/samples/cursor.h"

enum { LIMIT_SOURCES = 8192, LIMIT_IDS = 1 << 20, WORD = sizeof(uint64_t), PLAN_BITS = 8 };
enum { AHEAD_BYTES = 2048, CACHE_LINE_BYTES = 64 };
enum { ALIKE_BYTES = 256 }; /* read_alike() takes no larger sample */

struct perf_id {
    uint64_t id;
    uint32_t source;
};

/* How to read the samples that have one id. */
struct sample_plan {
    uint64_t id;
    /* Of the last one that was found sound, if read_alike() may take those that match it. */
    uint64_t header;
    uint32_t raw_size;
    struct record_layout layout;
    uint32_t sample_type;
    uint32_t read_format;
    bool is_made;
    bool is_of_use;
    /* Places in the body. The time follows the task, and the rest has no fixed size. */
    uint8_t task_place, cpu_place, rest_place;
};

bool perf_record_parse(struct bytes bytes, bool big_endian, struct perf_record *record,
                       struct error *error)
{
    struct cursor cursor = {bytes, big_endian, false};
    record->type = cursor_u32(&cursor);
    record->misc = cursor_u16(&cursor);
    record->size = cursor_u16(&cursor);
    /* perf's own types, from 64 on, are far from using up a byte. */
    if (record->size < PERF_RECORD_HEADER_BYTES || record->type == 0 || record->type > UINT8_MAX)
        return FAIL(error, "a record has the type %" PRIu32 " and the size %" PRIu32, record->type,
                    record->size);
    record->body =
        cursor_bytes(&cursor, MIN(cursor.rest.size, record->size - PERF_RECORD_HEADER_BYTES));
    return true;
}

/* Big-endian compilers fill bit fields from the top. */
static bool attribute_flag(uint64_t flags, unsigned position, bool big_endian)
{
    return flags >> (big_endian ? 63 - position : position) & 1;
}

static void forget_plans(struct perf_records *records)
{
    free(records->plans);
    records->plans = NULL;
}

bool perf_records_add_source(struct perf_records *records, struct bytes attribute, struct bytes ids,
                             struct error *error)
{
    enum { FLAG_FREQ = 10, FLAG_SAMPLE_ID_ALL = 18 };
    struct cursor cursor = {attribute, records->big_endian, false};
    struct perf_source source = {.type = cursor_u32(&cursor), .tracepoint = DECODER_IGNORED};
    cursor_u32(&cursor);
    source.config = cursor_u64(&cursor);
    uint64_t period = cursor_u64(&cursor);
    source.sample_type = cursor_u64(&cursor);
    source.read_format = cursor_u64(&cursor);
    uint64_t flags = cursor_u64(&cursor);
    source.sample_id_all = attribute_flag(flags, FLAG_SAMPLE_ID_ALL, records->big_endian);
    /* A tracepoint that reports its period is sampled every time, whatever period was asked for. */
    source.skips_events = attribute_flag(flags, FLAG_FREQ, records->big_endian) ||
                          (period != 1 && !(source.sample_type & PERF_SAMPLE_PERIOD));
    source.id_count = ids.size / WORD;
    if (cursor.overrun)
        return FAIL(error, "an event's description is too short");
    if (arrlen(records->sources) == LIMIT_SOURCES ||
        arrlenu(records->ids) + ids.size / WORD > LIMIT_IDS)
        return FAIL(error, "there are more than %d events or %d ids", LIMIT_SOURCES, LIMIT_IDS);

    for (cursor.rest = ids; cursor.rest.size >= WORD;)
        perf_records_add_id(records, arrlenu(records->sources), cursor_u64(&cursor));
    arrput(records->sources, source);
    forget_plans(records);
    return true;
}

void perf_records_add_id(struct perf_records *records, uint32_t source, uint64_t id)
{
    arrput(records->ids, ((struct perf_id){id, source}));
    forget_plans(records);
}

void perf_records_clear(struct perf_records *records)
{
    arrfree(records->sources);
    arrfree(records->ids);
    forget_plans(records);
    arrfree(records->latest_on_cpu_ns);
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(((const struct perf_id *)left)->id, ((const struct perf_id *)right)->id);
}

static bool fail_for_source(struct error *error)
{
    return FAIL(error, "a record belongs to no event that was described");
}

static void sort_ids(struct perf_records *records)
{
    array_sort(records->ids, compare_ids);
    records->plans = memory_zeroed(1 << PLAN_BITS, sizeof *records->plans);
}

static const struct perf_source *source_of_id(const struct perf_records *records, uint64_t id)
{
    if (arrlen(records->sources) == 1)
        return records->sources;
    if (!records->ids)
        return NULL;
    const struct perf_id *found = bsearch(&(struct perf_id){.id = id}, records->ids,
                                          arrlenu(records->ids), sizeof *records->ids, compare_ids);
    return found ? &records->sources[found->source] : NULL;
}

/* The size of those of the one-word fields in `mask` that are present. */
static size_t size_of(uint64_t present, uint64_t mask)
{
    size_t size = 0;
    for (present &= mask; present; present &= present - 1)
        size += WORD;
    return size;
}

/* perf puts the id at the same place for all sources: first in a sample and last in any other
 * record, unless all have the same layout. This gives the size of those fields that are between. */
static size_t distance_of_id(const struct perf_records *records, uint64_t fields)
{
    uint64_t layout = records->sources->sample_type;
    return layout & PERF_SAMPLE_IDENTIFIER ? 0 : size_of(layout, fields);
}

/* A lone source's samples need no id, so its place is then beyond any body. */
static size_t sample_id_place(const struct perf_records *records)
{
    if (arrlen(records->sources) == 1)
        return UINT16_MAX;
    return distance_of_id(records,
                          PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
}

__attribute__((cold)) static bool make_plan(const struct perf_records *records, uint64_t id,
                                            struct sample_plan *plan, struct error *error)
{
    const struct perf_source *source = source_of_id(records, id);
    if (!source)
        return fail_for_source(error);
    uint64_t type = source->sample_type;
    *plan = (struct sample_plan){.id = id,
                                 .sample_type = type,
                                 .read_format = source->read_format,
                                 .is_made = true,
                                 .is_of_use = source->tracepoint != DECODER_IGNORED};
    if (plan->is_of_use)
        plan->layout = *decoder_layout(records->decoder, source->tracepoint);
    plan->task_place = size_of(type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP);
    plan->cpu_place = plan->task_place + 2 * WORD +
                      size_of(type, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID);
    plan->rest_place = plan->cpu_place + size_of(type, PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD);
    return true;
}

/* For a record that is not a sample. Those that perf made up have the id zero. */
static const struct perf_source *find_source(const struct perf_records *records, struct cursor body)
{
    if (!records->sources->sample_id_all)
        return records->sources;
    cursor_bytes(&body, body.rest.size - WORD -
                            distance_of_id(records, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
    return source_of_id(records, cursor_u64(&body)) ?: records->sources;
}

static void skip_counters(struct cursor *cursor, uint64_t format)
{
    enum { FORMAT_LOST = 1 << 4 };
    uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;
    cursor_bytes(cursor,
                 size_of(format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    cursor_skip(cursor, count, WORD + size_of(format, PERF_FORMAT_ID | FORMAT_LOST));
}

/* The call chain comes after any counters. It is empty if there is none, and lies at the end of the
 * body if it does not fit. */
static struct bytes find_chain(const struct sample_plan *plan, struct bytes body, bool big_endian)
{
    struct cursor cursor = {body, big_endian, false};
    cursor_bytes(&cursor, plan->rest_place);
    if (plan->sample_type & PERF_SAMPLE_READ)
        skip_counters(&cursor, plan->read_format);
    uint64_t frames = plan->sample_type & PERF_SAMPLE_CALLCHAIN ? cursor_u64(&cursor) : 0;
    struct bytes chain = cursor_bytes(&cursor, MIN(frames, UINT32_MAX) * WORD);
    return cursor.overrun ? (struct bytes){body.data + body.size, 0} : chain;
}

static inline void note_cpu(struct perf_records *records, uint32_t cpu, uint64_t time_ns)
{
    while (UNLIKELY(arrlenu(records->latest_on_cpu_ns) <= cpu)) {
        if (cpu >= LIMIT_TRACED_CPUS)
            return;
        arrput(records->latest_on_cpu_ns, 0);
    }
    records->latest_on_cpu_ns[cpu] = time_ns;
}

__attribute__((cold)) static bool fail_for_sample(struct error *error)
{
    return FAIL(error, "a sample does not fit the format of its tracepoint");
}

static inline struct sample_plan *plan_of(struct sample_plan *plans, uint64_t id)
{
    return &plans[id * GOLDEN_RATIO >> (64 - PLAN_BITS)];
}

/* A sample's header as a little-endian word, with all the bits of its `misc` set. */
static inline uint64_t header_word(uint64_t size)
{
    return size << 48 | (uint64_t)UINT16_MAX << 32 | PERF_RECORD_SAMPLE;
}

static bool read_sample(struct perf_records *records, struct bytes body, struct error *error)
{
    bool big_endian = records->big_endian;
    size_t id_place = sample_id_place(records);
    uint64_t id = body.size < id_place + WORD ? 0 : load_u64(body.data + id_place, big_endian);
    struct sample_plan *plan = plan_of(records->plans, id);
    if ((plan->id != id || !plan->is_made) && !make_plan(records, id, plan, error))
        return false;
    if (!plan->is_of_use)
        return true;

    size_t raw_place = plan->rest_place;
    if (UNLIKELY(plan->sample_type & (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN))) {
        struct bytes chain = find_chain(plan, body, big_endian);
        raw_place = chain.data + chain.size - body.data;
    }
    raw_place += sizeof(uint32_t);
    if (body.size < raw_place)
        return fail_for_sample(error);
    struct bytes raw = {body.data + raw_place,
                        load_u32(body.data + raw_place - sizeof(uint32_t), big_endian)};
    if (body.size - raw_place < raw.size)
        return fail_for_sample(error);

    const uint8_t *task = body.data + plan->task_place;
    uint64_t time_ns = load_u64(task + WORD, big_endian);
    struct order *order = records->order;
    if (!order_make_room(order, time_ns, error))
        return false;
    struct trace_event *event = order->next;
    event->time_ns = time_ns;
    event->pid = load_u32(task, big_endian);
    event->tid = load_u32(task + sizeof(uint32_t), big_endian);
    uint32_t cpu = load_u32(body.data + plan->cpu_place, big_endian); /* or what follows */
    event->cpu = UNLIKELY(!(plan->sample_type & PERF_SAMPLE_CPU)) ? NONE : cpu;
    if (!record_decode(&plan->layout, raw, big_endian, event))
        return fail_for_sample(error);
    if (UNLIKELY(plan->sample_type & PERF_SAMPLE_CALLCHAIN) && trace_event_begins_sleep(event))
        event->interned_key = interned_keys_chain(decoder_interned_keys(records->decoder),
                                                  find_chain(plan, body, big_endian), big_endian);
    note_cpu(records, event->cpu, time_ns);
    if (UNLIKELY(event->pid == 0))
        records->out_of_sight += event->kind == TRACE_EXIT;
    if (!order_check_time(&records->latest_ns, time_ns, error))
        return false;
    order_keep(order);
    if (record_layout_is_plain(&plan->layout) && body.size < ALIKE_BYTES - 2 * WORD &&
        (plan->sample_type & (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_CPU)) ==
            PERF_SAMPLE_CPU) {
        plan->header = header_word(PERF_RECORD_HEADER_BYTES + body.size);
        plan->raw_size = raw.size;
    }
    return true;
}

/* Zero unless a whole little-endian sample comes next. */
static size_t sample_size(const uint8_t *data, const uint8_t *end)
{
    uint64_t header = end - data < PERF_RECORD_HEADER_BYTES ? 0 : load_u64(data, false);
    ptrdiff_t size = (ptrdiff_t)(header >> 48);
    return (uint32_t)header == PERF_RECORD_SAMPLE && size >= PERF_RECORD_HEADER_BYTES &&
                   size <= end - data
               ? size
               : 0;
}

/* Most samples carry on the run of the one that was just read: they are of the same CPU, a little
 * later, and have the sizes of the last of their kind. This takes those, from `data` until one
 * begins at `last`, and returns where it stopped. */
__attribute__((noinline)) static const uint8_t *read_alike(struct perf_records *records,
                                                           const uint8_t *data, const uint8_t *last)
{
    struct order *order = records->order;
    struct sample_plan *plans = records->plans;
    struct trace_event *restrict event = order->next;
    size_t id_place = sample_id_place(records);
    uint64_t id_mask = id_place == UINT16_MAX ? 0 : UINT64_MAX;
    id_place &= id_mask;
    for (const struct trace_event *end = order->end; event < end && data < last; event++) {
        __builtin_prefetch(data + AHEAD_BYTES);
        __builtin_prefetch(data + AHEAD_BYTES + CACHE_LINE_BYTES);
        uint64_t header = load_u64(data, false);
        const uint8_t *body = data + PERF_RECORD_HEADER_BYTES;
        uint64_t id = load_u64(body + id_place, false) & id_mask;
        const struct sample_plan *plan = plan_of(plans, id);
        if (UNLIKELY(plan->id != id || plan->header != (header | (uint64_t)UINT16_MAX << 32)))
            break;
        const uint8_t *task = body + plan->task_place;
        const uint8_t *rest = body + plan->rest_place;
        event->time_ns = load_u64(task + WORD, false);
        event->pid = load_u32(task, false);
        event->tid = load_u32(task + sizeof(uint32_t), false);
        event->cpu = load_u32(body + plan->cpu_place, false);
        if (UNLIKELY(load_u32(rest, false) != plan->raw_size || !event->pid ||
                     event->time_ns - event[-1].time_ns > INT32_MAX || event->cpu != event[-1].cpu))
            break;
        record_read_fields(&plan->layout, (struct bytes){rest + sizeof(uint32_t), plan->raw_size},
                           RECORD_ROOMY, event);
        data += header >> 48;
    }
    order->next = --event;
    note_cpu(records, event->cpu, event->time_ns);
    records->latest_ns = MAX(records->latest_ns, event->time_ns);
    order_keep(order);
    return data;
}

bool perf_records_read_samples(struct perf_records *records, struct bytes bytes, size_t *size,
                               struct error *error)
{
    *size = 0;
    if (records->big_endian || !records->plans || !bytes.size)
        return true;
    const uint8_t *end = bytes.data + bytes.size;
    for (size_t its_size; (its_size = sample_size(bytes.data + *size, end));) {
        const uint8_t *sample = bytes.data + *size;
        const struct trace_event *former = records->order->next;
        struct bytes body = {sample + PERF_RECORD_HEADER_BYTES,
                             its_size - PERF_RECORD_HEADER_BYTES};
        if (!read_sample(records, body, error))
            return false;
        sample += its_size;
        if (records->order->next != former && end - sample > ALIKE_BYTES)
            sample = read_alike(records, sample, end - ALIKE_BYTES);
        *size = sample - bytes.data;
    }
    return true;
}

/* Takes the time and the CPU off the end of a record that is not a sample. */
static void read_trailer(const struct perf_source *source, struct cursor *body,
                         struct trace_event *event)
{
    uint64_t layout = source->sample_id_all ? source->sample_type : 0;
    size_t size =
        size_of(layout, PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                            PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
    struct cursor trailer = *body;
    body->rest = cursor_bytes(&trailer, body->rest.size - size);
    cursor_bytes(&trailer, size_of(layout, PERF_SAMPLE_TID));
    event->time_ns = layout & PERF_SAMPLE_TIME ? cursor_u64(&trailer) : 0;
    cursor_bytes(&trailer, size_of(layout, PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
    event->cpu = layout & PERF_SAMPLE_CPU ? cursor_u32(&trailer) : NONE;
}

bool perf_records_lose(struct perf_records *records, uint32_t cpu, uint64_t end_ns, uint64_t count,
                       struct error *error)
{
    uint64_t start_ns =
        cpu < arrlenu(records->latest_on_cpu_ns) ? records->latest_on_cpu_ns[cpu] : 0;
    records->lost = saturating_add(records->lost, count);
    return order_add_loss(records->order, cpu, start_ns ? MIN(start_ns, end_ns) : end_ns, end_ns,
                          count, error);
}

static void read_task(uint32_t type, struct cursor *cursor, struct trace_event *event)
{
    event->pid = cursor_u32(cursor);
    if (type == PERF_RECORD_COMM) {
        event->kind = TRACE_NAME;
        event->tid = cursor_u32(cursor);
        /* The name is padded with zeros to a whole word. */
        struct bytes name = cursor_bytes(cursor, MIN(cursor->rest.size, TASK_NAME_BYTES - 1));
        if (name.size)
            memcpy(event->name, name.data, strnlen((const char *)name.data, name.size));
        return;
    }
    event->kind = type == PERF_RECORD_FORK ? TRACE_FORK : TRACE_END;
    cursor_u32(cursor);
    event->tid = cursor_u32(cursor);
    event->value = cursor_u32(cursor);
    event->time_ns = cursor_u64(cursor);
}

static bool read_other(struct perf_records *records, const struct perf_source *source,
                       const struct perf_record *record, struct cursor cursor, struct error *error)
{
    uint32_t type = record->type;
    struct trace_event event = {.flag = type == PERF_RECORD_COMM &&
                                        (record->misc & PERF_RECORD_MISC_COMM_EXEC)};
    read_trailer(source, &cursor, &event);
    if (type == PERF_RECORD_LOST) {
        cursor_u64(&cursor);
        event.value = cursor_u64(&cursor);
    } else {
        read_task(type, &cursor, &event);
    }
    if (cursor.overrun)
        return FAIL(error, "a record of type %" PRIu32 " is too short", type);
    if (event.time_ns && !order_check_time(&records->latest_ns, event.time_ns, error))
        return false;
    if (type != PERF_RECORD_LOST)
        return order_add(records->order, &event, error);
    return perf_records_lose(records, event.cpu, event.time_ns ? event.time_ns : records->latest_ns,
                             event.value, error);
}

bool perf_records_read(struct perf_records *records, const struct perf_record *record,
                       struct error *error)
{
    uint32_t type = record->type;
    struct cursor cursor = {record->body, records->big_endian, false};
    if (type == PERF_RECORD_LOST_SAMPLES)
        records->lost_in_all = saturating_add(records->lost_in_all, cursor_u64(&cursor));
    if (type != PERF_RECORD_SAMPLE && type != PERF_RECORD_LOST && type != PERF_RECORD_COMM &&
        type != PERF_RECORD_FORK && type != PERF_RECORD_EXIT)
        return true;

    if (!records->sources)
        return fail_for_source(error);
    if (!records->plans)
        sort_ids(records);
    if (type == PERF_RECORD_SAMPLE)
        return read_sample(records, record->body, error);
    return read_other(records, find_source(records, cursor), record, cursor, error);
}
