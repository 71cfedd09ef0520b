#include "common/samples/order.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/base/file.h"

enum { RUN_EVENTS = 2048, REFILL_EVENTS = 256, RUN_OVERHEAD_BYTES = 96 };

/* Ascending events. A spilled run has more of them in the file. */
struct run {
    uint64_t next_ns; /* of its next event, while it is in its place in the heap */
    uint64_t serial;
    size_t next;
    size_t count;
    bool spilled;
    off_t file_offset;
    off_t file_end;
    struct trace_event events[];
};

static struct run *run_new(size_t count)
{
    struct run *run = memory_resize(NULL, sizeof *run + count * sizeof(struct trace_event));
    *run = (struct run){.count = count};
    return run;
}

static void arrive_in(struct order *order, struct run *run)
{
    order->arriving = run;
    order->next = run->events;
    order->end = run->events + RUN_EVENTS;
}

struct order *order_new(size_t memory_limit_bytes)
{
    struct order *order = NEW(struct order);
    order->limit_bytes = memory_limit_bytes;
    order->file = -1;
    arrive_in(order, run_new(RUN_EVENTS));
    return order;
}

void order_free(struct order *order)
{
    if (!order)
        return;
    array_each(run, order->heap)
        free(*run);
    arrfree(order->heap);
    free(order->arriving);
    scoped_close(&order->file);
    free(order);
}

static uint64_t next_time_ns(const struct run *run)
{
    return run->events[run->next].time_ns;
}

static bool precedes(const struct run *left, const struct run *right)
{
    return left->next_ns != right->next_ns ? left->next_ns < right->next_ns
                                           : left->serial < right->serial;
}

static void heap_add(struct order *order, struct run *run)
{
    size_t place = arrlenu(order->heap);
    run->next_ns = next_time_ns(run);
    arrput(order->heap, run);
    for (; place && precedes(run, order->heap[(place - 1) / 2]); place = (place - 1) / 2)
        order->heap[place] = order->heap[(place - 1) / 2];
    order->heap[place] = run;
}

static void heap_sink_first(struct order *order)
{
    struct run **heap = order->heap;
    size_t count = arrlenu(heap);
    struct run *run = heap[0];
    run->next_ns = next_time_ns(run);
    size_t place = 0;
    for (size_t child = 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], run))
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = run;
}

static size_t run_bytes(size_t count)
{
    return RUN_OVERHEAD_BYTES + count * sizeof(struct trace_event);
}

/* A full run is handed over, and a shorter one is copied. */
static void seal_arriving(struct order *order)
{
    size_t count = order->next - order->arriving->events;
    if (!count)
        return;
    struct run *run = run_new(count);
    if (count == RUN_EVENTS) {
        struct run *empty = run;
        run = order->arriving;
        arrive_in(order, empty);
    } else {
        memcpy(run->events, order->arriving->events, count * sizeof(struct trace_event));
        arrive_in(order, order->arriving);
    }
    run->serial = order->serial++;
    order->held_bytes += run_bytes(count);
    heap_add(order, run);
}

static bool refill(struct order *order, struct run *run, struct error *error)
{
    off_t size =
        MIN(run->file_end - run->file_offset, (off_t)(REFILL_EVENTS * sizeof(struct trace_event)));
    if (pread(order->file, run->events, size, run->file_offset) != size)
        return FAIL_ERRNO(error, "cannot read a temporary file");
    /* Where the file system cannot give the space back early, it is only held longer. */
    (void)fallocate(order->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, run->file_offset,
                    size);
    run->file_offset += size;
    run->next = 0;
    run->count = size / sizeof(struct trace_event);
    return true;
}

/* Ends the life of the events that were taken last. */
static bool mend_heap(struct order *order, struct error *error)
{
    if (!order->first_was_taken)
        return true;
    struct run *run = order->heap[0];
    if (run->next == run->count && run->file_offset < run->file_end && !refill(order, run, error))
        return false;
    if (run->next == run->count) {
        order->held_bytes -= run->spilled ? 0 : run_bytes(run->count);
        arrdelswap(order->heap, 0);
        free(run);
    }
    if (arrlen(order->heap))
        heap_sink_first(order);
    order->first_was_taken = false;
    return true;
}

/* The first run's events, until another run has its turn or the time is `end_ns`. */
static struct trace_events take_first(struct order *order, uint64_t end_ns)
{
    if (!arrlen(order->heap))
        return (struct trace_events){0};
    struct run *run = order->heap[0];
    for (size_t child = 1; child < MIN(arrlenu(order->heap), 3); child++) {
        const struct run *other = order->heap[child];
        end_ns = MIN(end_ns, other->next_ns + (run->serial < other->serial));
    }
    struct trace_events events = {run->events + run->next, run->events + run->next};
    const struct trace_event *last = run->events + run->count - 1;
    if (last->time_ns < end_ns)
        events.end = last + 1;
    else
        while (events.end->time_ns < end_ns)
            events.end++;
    run->next = events.end - run->events;
    order->first_was_taken = true;
    return events;
}

/* Empties the heap into the file. */
static bool write_heap(struct order *order, struct error *error)
{
    SCOPED(scoped_array) struct trace_event *merged = NULL;
    while (arrlen(order->heap)) {
        array_reset(merged);
        while (arrlen(merged) < RUN_EVENTS && arrlen(order->heap)) {
            struct trace_events events = take_first(order, UINT64_MAX);
            while (events.next < events.end)
                arrput(merged, *events.next++);
            if (!mend_heap(order, error))
                return false;
        }
        struct bytes bytes = {(const uint8_t *)merged, arrlenu(merged) * sizeof *merged};
        if (!file_write_all(order->file, bytes))
            return FAIL_ERRNO(error, "cannot write a temporary file (TMPDIR names its folder)");
        order->file_end += (off_t)bytes.size;
    }
    return true;
}

/* Merges all runs that are in memory into one in the file. */
static bool spill(struct order *order, struct error *error)
{
    if (order->file < 0 && !file_open_temporary(&order->file, error))
        return false;
    SCOPED(scoped_array) struct run **all = order->heap;
    SCOPED(scoped_array) struct run **spilled = NULL;
    order->heap = NULL;
    array_each(run, all)
        if ((*run)->spilled)
            arrput(spilled, *run);
        else
            heap_add(order, *run);

    off_t start = order->file_end;
    bool written = write_heap(order, error);
    array_each(run, spilled)
        heap_add(order, *run);
    if (!written)
        return false;

    struct run *merged = run_new(REFILL_EVENTS);
    merged->serial = order->serial++;
    merged->spilled = true;
    merged->file_offset = start;
    merged->file_end = order->file_end;
    if (!refill(order, merged, error)) {
        free(merged);
        return false;
    }
    heap_add(order, merged);
    return true;
}

bool order_begin_run(struct order *order, struct error *error)
{
    if (!mend_heap(order, error))
        return false;
    seal_arriving(order);
    return order->held_bytes <= order->limit_bytes || spill(order, error);
}

bool order_add(struct order *order, const struct trace_event *event, struct error *error)
{
    if (!order_make_room(order, event->time_ns, error))
        return false;
    *order->next = *event;
    order_keep(order);
    return true;
}

bool order_add_loss(struct order *order, uint32_t cpu, uint64_t start_ns, uint64_t end_ns,
                    uint64_t count, struct error *error)
{
    struct trace_event begins = {.kind = TRACE_LOSS_BEGINS, .cpu = cpu, .time_ns = start_ns};
    struct trace_event ends = {.kind = TRACE_LOSS_ENDS, .cpu = cpu, .time_ns = end_ns};
    ends.value = count;
    return order_add(order, &begins, error) && order_add(order, &ends, error);
}

bool order_take(struct order *order, uint64_t end_ns, struct trace_events *events,
                struct error *error)
{
    if (!mend_heap(order, error))
        return false;
    if (order->next != order->arriving->events && next_time_ns(order->arriving) < end_ns)
        seal_arriving(order);
    *events = take_first(order, end_ns);
    return true;
}
