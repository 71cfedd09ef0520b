/* The events of a trace.dat file, in time order. All are read before the first is handed out.
 *
 * ftrace tells less than perf. An event names its thread and not its process, so each thread stands
 * for a process. The file has the formats of tracepoints that were off, so only those that occur
 * count as recorded. And no record tells that a thread has ended. */
#include <event-parse.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/message.h"
#include "common/model/row.h"
#include "common/samples/cursor.h"
#include "common/samples/folding.h"
#include "common/samples/keys.h"
#include "common/samples/order.h"
#include "common/samples/perf_features.h"
#include "common/samples/trace_dat_file.h"

#define RECORD_COMMAND "`trace-cmd record --date -b 20000 -e kvm sleep 10`"
/* `--date` makes times count from 1970. No host has been up for 30 years. */
#define DATED_FROM_NS (UINT64_C(30) * 365 * 24 * 3600 * NS_PER_SECOND)

enum { LIMIT_TASKS = 4 << 20 };

struct use {
    bool is_decided;
    uint32_t tracepoint; /* the decoder's number, or DECODER_IGNORED */
};

struct task {
    uint32_t tid;
    char name[TASK_NAME_BYTES];
    uint64_t last_kvm_ns;
};

struct loss {
    uint32_t cpu;
    uint64_t start_ns;
    uint64_t end_ns;
};

struct trace_dat_events {
    struct event_reader reader;
    struct input *unread;
    struct perf_features features; /* the host and the formats */
    struct kallsyms *kallsyms;
    struct order *order;
    struct use uses[UINT16_MAX + 1]; /* by the id of the format */
    struct intern_table tids;
    struct task *tasks;
    struct trace_dat_part previous; /* record */
    uint64_t latest_ns;
    bool has_switches;
    char *buffer; /* the name of the one that is read, if there are several */

    /* A ring that was overwritten marks the place, and tells the number only if it has room. */
    uint64_t overwritten; /* in all, by the statistics */
    uint64_t told;
    struct loss *untold;
    uint64_t dropped; /* by a ring that was not to be overwritten, which marks nothing */
};

static bool fail_for_none(const struct event_reader *reader, struct error *error)
{
    (void)reader;
    return FAIL(error, "it holds no KVM events; while a guest runs, record with " RECORD_COMMAND);
}

/* Only work items need the symbols. Where those are hidden, functions are shown by address. */
static bool read_header(struct trace_dat_events *events, struct bytes header, struct error *error)
{
    if (!perf_features_read(&events->features, PERF_FEATURE_TRACING_DATA, header, error))
        return FAIL_CONTEXT(error, "damaged");
    if (events->reader.decoder || !events->features.formats)
        return FAIL(error, "damaged: it has no proper header");
    events->reader.formats = events->features.formats;
    events->reader.decoder = decoder_new(events->reader.formats);
    if (events->reader.wants_code)
        decoder_keep_addresses(events->reader.decoder);
    if (!formats_find(events->reader.formats, "workqueue", "workqueue_execute_start"))
        return true;
    struct bytes symbols = perf_tracing_data_symbols(header);
    SCOPED(scoped_free)
    char *text =
        text_format("%.*s", (int)symbols.size, symbols.size ? (const char *)symbols.data : "");
    struct error ignored;
    events->kallsyms = kallsyms_parse(text, &ignored);
    decoder_interned_keys(events->reader.decoder)->kallsyms = events->kallsyms;
    return true;
}

static void read_uname(Wire__Host *host, const char *uname)
{
    SCOPED(scoped_free) char *text = text_utf8(uname, LIMIT_TEXT_BYTES);
    char **fields[] = {&host->hostname, &host->kernel, &host->architecture};
    char *rest = text;
    strsep(&rest, " ");
    for (size_t index = 0; rest && index < LENGTH(fields); index++)
        message_set_text(fields[index], strsep(&rest, " "));
    if (*host->hostname)
        message_set_text(&host->name, host->hostname);
}

static uint64_t sum_after(const char *text, const char *label)
{
    uint64_t sum = 0;
    while ((text = strstr(text, label))) {
        text += strlen(label);
        sum = saturating_add(sum, strtoull(text, NULL, 10));
    }
    return sum;
}

static void read_statistics(struct trace_dat_events *events, const char *text)
{
    events->overwritten = sum_after(text, "\noverrun:");
    events->dropped =
        saturating_add(sum_after(text, "\ndropped events:"), sum_after(text, "\ncommit overrun:"));
}

static uint32_t tracepoint_of(struct trace_dat_events *events, struct bytes record)
{
    struct cursor cursor = {record, formats_are_big_endian(events->reader.formats), false};
    uint16_t id = cursor_u16(&cursor);
    struct use *use = &events->uses[id];
    if (!use->is_decided) {
        const struct tep_event *format = formats_find_id(events->reader.formats, id);
        *use = (struct use){true, DECODER_IGNORED};
        if (format)
            use->tracepoint = decoder_watch(events->reader.decoder, format->system, format->name);
    }
    return use->tracepoint;
}

/* Valid until the next call. */
static struct task *task_of(struct trace_dat_events *events, uint32_t tid)
{
    uint32_t number = intern_table_add(&events->tids, &tid, sizeof tid);
    if (number == arrlenu(events->tasks))
        arrput(events->tasks, (struct task){.tid = tid});
    return &events->tasks[number];
}

static bool add_end(struct trace_dat_events *events, uint32_t tid, uint64_t time_ns,
                    struct error *error)
{
    struct trace_event end = {.kind = TRACE_END, .time_ns = time_ns, .pid = tid, .tid = tid};
    return order_add(events->order, &end, error);
}

/* The kernel remembers the names of only so many tasks, 128 unless it is told otherwise. */
static void name_by_switch(const struct trace_dat_events *events, struct task *task,
                           struct bytes record)
{
    struct trace_field field;
    if (*task->name ||
        !formats_field(events->reader.formats, "sched", "sched_switch", "prev_comm", &field))
        return;
    struct cursor cursor = {.rest = record};
    cursor_bytes(&cursor, field.offset);
    struct bytes name = cursor_bytes(&cursor, MIN(field.size, TASK_NAME_BYTES - 1));
    if (name.size)
        memcpy(task->name, name.data, strnlen((const char *)name.data, name.size));
}

static const char *vendor_of(const struct trace_event *exit)
{
    static const char *const names[] = {
        [ISA_INTEL] = "intel", [ISA_AMD] = "amd", [ISA_ARM] = "arm"};
    return exit->flag < LENGTH(names) && names[exit->flag] ? names[exit->flag] : "";
}

static bool add_event(struct trace_dat_events *events, const struct trace_event *event,
                      struct bytes record, struct error *error)
{
    if (!order_add(events->order, event, error))
        return false;
    if (event->kind == TRACE_EXIT && !*events->features.host->vendor)
        message_set_text(&events->features.host->vendor, vendor_of(event));
    struct task *task = task_of(events, event->tid);
    if (trace_event_is_kvm(event))
        task->last_kvm_ns = MAX(task->last_kvm_ns, event->time_ns);
    if (event->kind != TRACE_SWITCH)
        return true;
    events->has_switches = true;
    name_by_switch(events, task, record);
    return !(event->flag & (TASK_STATE_DEAD | TASK_STATE_ZOMBIE)) ||
           add_end(events, event->tid, event->time_ns, error);
}

/* What was lost before a CPU's first record may be of any earlier time. */
static bool note_loss(struct trace_dat_events *events, const struct trace_dat_part *part,
                      struct error *error)
{
    const struct trace_dat_part *previous = &events->previous;
    bool follows = previous->cpu == part->cpu;
    struct loss loss = {part->cpu, follows ? MIN(previous->time_ns, part->time_ns) : 0,
                        part->time_ns};
    if (part->missed < 0) {
        arrput(events->untold, loss);
        return true;
    }
    events->told = saturating_add(events->told, part->missed);
    return order_add_loss(events->order, loss.cpu, loss.start_ns, loss.end_ns, part->missed, error);
}

static bool read_record(struct trace_dat_events *events, const struct trace_dat_part *part,
                        struct bytes record, struct error *error)
{
    if (part->cpu >= LIMIT_TRACED_CPUS || arrlen(events->tasks) > LIMIT_TASKS)
        return FAIL(error, "there are more than %d CPUs or %d threads", LIMIT_TRACED_CPUS,
                    LIMIT_TASKS);
    if (!order_check_time(&events->latest_ns, part->time_ns, error) ||
        (part->missed && !note_loss(events, part, error)))
        return false;
    events->previous = *part;

    uint32_t tracepoint = tracepoint_of(events, record);
    if (tracepoint == DECODER_IGNORED)
        return true;
    struct trace_event event = {.time_ns = part->time_ns, .cpu = part->cpu};
    if (!record_decode(decoder_layout(events->reader.decoder, tracepoint), record,
                       formats_are_big_endian(events->reader.formats), &event))
        return FAIL(error, "a record does not fit the format of its tracepoint");
    event.pid = event.tid = event.kernel_tid;
    return add_event(events, &event, record, error);
}

static bool read_part(struct trace_dat_events *events, const struct trace_dat_part *part,
                      struct bytes body, struct error *error)
{
    const char *text = (const char *)body.data;
    switch (part->kind) {
    case TRACE_DAT_HEADER:
        return read_header(events, body, error);
    case TRACE_DAT_UNAME:
        read_uname(events->features.host, text);
        return true;
    case TRACE_DAT_BUFFER:
        free(events->buffer);
        events->buffer = text_utf8(text, LIMIT_TEXT_BYTES);
        return true;
    case TRACE_DAT_STATISTICS:
        read_statistics(events, text);
        return true;
    case TRACE_DAT_NAME:
        snprintf(task_of(events, part->tid)->name, TASK_NAME_BYTES, "%s", text);
        return true;
    case TRACE_DAT_RECORD:
        if (read_record(events, part, body, error))
            return true;
        if (!error->code)
            error_add_context(error, "damaged among the events of CPU %" PRIu32, part->cpu);
        return false;
    default:
        return true;
    }
}

static bool add_untold_losses(struct trace_dat_events *events, struct error *error)
{
    uint64_t left = events->overwritten - MIN(events->told, events->overwritten);
    for (size_t places = arrlenu(events->untold); places; places--) {
        const struct loss *loss = &events->untold[places - 1];
        uint64_t count = left / places;
        left -= count;
        if (!order_add_loss(events->order, loss->cpu, loss->start_ns, loss->end_ns, MAX(count, 1),
                            error))
            return false;
    }
    return !events->dropped ||
           order_add_loss(events->order, NONE, 0, events->latest_ns, events->dropped, error);
}

/* Without the scheduler's events, a thread that has ended looks like one in a long exit. So each is
 * taken to end with its last event. */
static bool add_tasks(struct trace_dat_events *events, struct error *error)
{
    array_each(task, events->tasks) {
        struct trace_event name = {.kind = TRACE_NAME, .pid = task->tid, .tid = task->tid};
        memcpy(name.name, task->name, TASK_NAME_BYTES);
        if (task->tid && *task->name && !order_add(events->order, &name, error))
            return false;
    }
    array_each(task, events->tasks)
        if (task->last_kvm_ns && !events->has_switches &&
            !add_end(events, task->tid, task->last_kvm_ns, error))
            return false;
    return true;
}

static bool read_all(struct trace_dat_events *events, struct input *input, struct error *error)
{
    SCOPED(trace_dat_clear) struct trace_dat_file file = {0};
    if (!trace_dat_open(&file, input, error))
        return false;
    struct trace_dat_part part;
    do {
        struct bytes body;
        if (!trace_dat_next(&file, &part, &body, error) || !read_part(events, &part, body, error))
            return false;
    } while (part.kind != TRACE_DAT_END);
    events->reader.is_dated = events->latest_ns >= DATED_FROM_NS;
    return add_untold_losses(events, error) && add_tasks(events, error);
}

static bool next_events(struct event_reader *reader, struct trace_events *next, struct error *error)
{
    struct trace_dat_events *events = (struct trace_dat_events *)reader;
    struct input *input = events->unread;
    events->unread = NULL;
    return (!input || read_all(events, input, error)) &&
           order_take(events->order, UINT64_MAX, next, error);
}

static char *warning_of(const struct event_reader *reader)
{
    const struct trace_dat_events *events = (const struct trace_dat_events *)reader;
    char *warning = NULL;
    size_t threads = 0;
    array_each(task, events->tasks)
        threads += task->last_kvm_ns != 0;
    if (threads > 1)
        text_append(&warning, "a trace.dat file does not tell which threads belong together, so "
                              "each vCPU is shown as a guest of its own");
    if (events->buffer)
        text_join(&warning, "; ", "of its buffers, only the first with KVM events is read: %s",
                  *events->buffer ? events->buffer : "the top one");
    return warning;
}

static void close_events(struct event_reader *reader)
{
    struct trace_dat_events *events = (struct trace_dat_events *)reader;
    decoder_free(reader->decoder);
    perf_features_clear(&events->features);
    kallsyms_free(events->kallsyms);
    order_free(events->order);
    intern_table_clear(&events->tids);
    arrfree(events->tasks);
    arrfree(events->untold);
    free(events->buffer);
    free(events);
}

static void *open_trace_dat(struct input *input, struct recording_status *status,
                            struct error *error)
{
    (void)error;
    struct trace_dat_events *events = NEW(struct trace_dat_events);
    perf_features_init(&events->features, false);
    message_set_text(&events->features.host->capture, "trace.dat");
    events->reader = (struct event_reader){
        next_events,         fail_for_none, warning_of, close_events, .host = events->features.host,
        .cut_ns = UINT64_MAX};
    events->order = order_new(ORDER_FILE_MEMORY_BYTES);
    events->unread = input;
    return folding_open(&events->reader, status);
}

const struct recording_format trace_dat_format = {trace_dat_recognizes, open_trace_dat,
                                                  folding_next, folding_close};
