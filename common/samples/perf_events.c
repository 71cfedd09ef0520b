/* The events of a perf.data recording, in time order. */
#include <event-parse.h>
#include <inttypes.h>
#include <linux/perf_event.h>

#include "common/base/text.h"
#include "common/model/row.h"
#include "common/samples/cursor.h"
#include "common/samples/folding.h"
#include "common/samples/perf_file.h"

#define RECORD_COMMAND "`perf record -a -k mono -e 'kvm:*' -- sleep 10`"

struct perf_events {
    struct event_reader reader;
    struct perf_file file;
    bool formats_borrowed;
    bool follows_tasks;
    size_t some_cpus; /* how many were recorded; zero if all were */
    bool ended;
    uint64_t round_end_ns; /* the latest time that was seen when the last round ended */
    uint64_t safe_ns;      /* nothing earlier is still to come */
};

static bool fail_for_none(const struct event_reader *reader, struct error *error)
{
    const struct perf_events *events = (const struct perf_events *)reader;
    if (events->file.data_cut)
        return FAIL(error, "it was cut off after %" PRIu64 " bytes, before its first KVM event",
                    events->file.offset);
    if (reader->decoder && decoder_probes(reader->decoder))
        return FAIL(error, "it holds no KVM events, since no guest ran where perf looked; while "
                           "one runs, record with " RECORD_COMMAND);
    return FAIL(error, "it holds no KVM events; record them with " RECORD_COMMAND);
}

static bool fail_for_formats(struct error *error)
{
    return FAIL(error,
                "it was cut off, or perf was killed, before the tracepoint formats at its end were "
                "written, and its events mean nothing without them; read it as root on the host "
                "that recorded it, before that reboots, or record with `perf record -o - ... > "
                "FILE`, which writes the formats first");
}

static bool has_tracepoints(const struct perf_records *records)
{
    array_each(source, records->sources)
        if (source->type == PERF_TYPE_TRACEPOINT)
            return true;
    return false;
}

/* The running kernel's formats stand in for lost ones only if they fit: one of the file's ids must
 * be that of kvm_exit here, and every record must have its format's size. */
static bool borrow_formats(struct perf_events *events, struct error *error)
{
    const char *tracefs;
    SCOPED(scoped_array) const char **names = NULL;
    struct formats *formats = formats_new(NATIVE_IS_BIG_ENDIAN);
    events->file.features.formats = formats;
    events->formats_borrowed = true;
    if (events->file.records.big_endian != NATIVE_IS_BIG_ENDIAN || !tracefs_find(&tracefs, error) ||
        !formats_load_system(formats, tracefs, "kvm", &names, error) ||
        !formats_load_system(formats, tracefs, "sched", &names, error))
        return fail_for_formats(error);
    return true;
}

static bool watch(struct perf_events *events, struct perf_source *source, struct error *error)
{
    const uint64_t needed = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
    const struct tep_event *format = formats_find_id(events->file.features.formats, source->config);
    if (source->type != PERF_TYPE_TRACEPOINT || !format)
        return true;
    bool is_whole = !source->skips_events && (source->sample_type & needed) == needed;
    bool is_kvm = strcmp(format->system, "kvm") == 0;
    if (!is_whole && is_kvm)
        return FAIL(error,
                    "%s was sampled, or recorded without its threads, times or fields, so counts "
                    "would be wrong; record with " RECORD_COMMAND,
                    format->name);
    if (is_kvm && !events->follows_tasks &&
        source->id_count < events->file.features.host->cpus_online)
        events->some_cpus = source->id_count;
    /* A recording of some tasks or CPUs shows a task leave a CPU, but not always come back. */
    bool is_host_wide =
        !events->follows_tasks && source->id_count >= events->file.features.host->cpus_online;
    if (is_whole && (is_kvm || is_host_wide))
        source->tracepoint = decoder_watch(events->reader.decoder, format->system, format->name);
    if ((source->sample_type & PERF_SAMPLE_CALLCHAIN) &&
        decoder_uses_chains(events->reader.decoder, source->tracepoint))
        decoder_expect_chains(events->reader.decoder);
    return true;
}

/* By the first sample, a pipe has described itself too. */
static bool start_decoding(struct perf_events *events, struct error *error)
{
    struct perf_file *file = &events->file;
    if (!file->features.formats) {
        if (!file->features_cut || !has_tracepoints(&file->records))
            return fail_for_none(&events->reader, error);
        if (!borrow_formats(events, error))
            return false;
    }
    events->reader.formats = file->features.formats;
    events->reader.is_dated = file->features.wall_offset_ns;
    events->reader.wall_offset_ns = file->features.wall_offset_ns;
    events->reader.decoder = decoder_new(file->features.formats);
    if (events->reader.wants_code)
        decoder_keep_addresses(events->reader.decoder);
    decoder_interned_keys(events->reader.decoder)->kallsyms = events->reader.kallsyms;
    file->records.decoder = events->reader.decoder;
    array_each(source, file->records.sources)
        if (!watch(events, source, error))
            return false;
    uint32_t probes = decoder_probes(events->reader.decoder);
    if (!events->formats_borrowed)
        return probes || fail_for_none(&events->reader, error);
    decoder_distrust_formats(events->reader.decoder);
    return (probes & PROBES_EXITS) || fail_for_formats(error);
}

static void note_thread_map(struct perf_events *events, const struct perf_record *record)
{
    struct cursor cursor = {record->body, events->file.records.big_endian, false};
    uint64_t count = cursor_u64(&cursor);
    events->follows_tasks = count && (uint32_t)cursor_u64(&cursor) != NONE;
}

/* perf notes where one of the kernel's symbols was, which changes with each boot. */
static bool check_kallsyms(const struct perf_events *events, const struct perf_record *record,
                           struct error *error)
{
    static const char kernel[] = "[kernel.kallsyms]";
    struct cursor cursor = {record->body, events->file.records.big_endian, false};
    cursor_skip(&cursor, 3, sizeof(uint64_t));
    uint64_t address = cursor_u64(&cursor);
    cursor_skip(&cursor, record->type == PERF_RECORD_MMAP2 ? 4 : 0, sizeof(uint64_t));
    const char *name = cursor_string(&cursor);
    if (!events->reader.kallsyms || !address || strncmp(name, kernel, strlen(kernel)) != 0)
        return true;
    uint64_t listed = kallsyms_address(events->reader.kallsyms, name + strlen(kernel));
    return !listed || listed == address ||
           FAIL(error,
                "the symbols of --kallsyms are of another host or boot, and would give wrong "
                "names; copy /proc/kallsyms from the boot that made the recording");
}

static bool end(struct perf_events *events, struct error *error)
{
    struct perf_records *records = &events->file.records;
    events->ended = true;
    /* perf drains one CPU after another, so a cut may have taken events from before the last. */
    if (events->file.data_cut)
        events->reader.cut_ns = events->safe_ns;
    events->safe_ns = UINT64_MAX;
    if (!events->reader.decoder && !start_decoding(events, error))
        return false;
    /* A ring that stayed full to the end had no room to tell of its loss. */
    return records->lost_in_all <= records->lost ||
           perf_records_lose(records, NONE, records->latest_ns,
                             records->lost_in_all - records->lost, error);
}

/* In a round, perf drains each ring once. An event may be older than those of the round before its
 * own, but not than those of the round before that. */
static bool read_round(struct perf_events *events, struct error *error)
{
    struct perf_file *file = &events->file;
    for (;;) {
        struct perf_record record;
        if (!perf_file_next(file, &record, error))
            return false;
        if (!record.type)
            return end(events, error);
        if (record.type == PERF_FILE_FINISHED_ROUND && events->reader.decoder) {
            events->safe_ns = events->round_end_ns;
            events->round_end_ns = file->records.latest_ns;
            return true;
        }
        if (record.type == PERF_FILE_THREAD_MAP)
            note_thread_map(events, &record);
        if ((record.type == PERF_RECORD_MMAP || record.type == PERF_RECORD_MMAP2) &&
            !check_kallsyms(events, &record, error))
            return false;
        if (record.type == PERF_RECORD_SAMPLE && !events->reader.decoder &&
            !start_decoding(events, error))
            return false;
        if (!perf_records_read(&file->records, &record, error) ||
            (record.type == PERF_RECORD_SAMPLE && !perf_file_read_samples(file, error)))
            return events->formats_borrowed && !error->code ? fail_for_formats(error)
                                                            : perf_file_damaged(file, error);
    }
}

static bool next_events(struct event_reader *reader, struct trace_events *next, struct error *error)
{
    struct perf_events *events = (struct perf_events *)reader;
    for (;;) {
        if (!order_take(events->file.records.order, events->safe_ns, next, error))
            return false;
        if (next->next != next->end || events->ended)
            return true;
        if (!read_round(events, error))
            return false;
    }
}

static char *warning_of(const struct event_reader *reader)
{
    const struct perf_events *events = (const struct perf_events *)reader;
    const struct perf_file *file = &events->file;
    char *warning = NULL;
    if (file->data_cut)
        text_append(&warning,
                    "the recording was cut off after %" PRIu64
                    " bytes; the events before that are whole, and are used",
                    file->offset);
    else if (file->features_cut)
        text_append(&warning, "the recording was cut off after its events, which are all used; "
                              "facts about its host may be missing");
    if (events->formats_borrowed)
        text_append(&warning, "; its tracepoint formats are gone, so this kernel's were used");
    if (file->records.out_of_sight)
        text_join(&warning, "; ",
                  "%" PRIu64 " exits of guests outside perf's pid namespace are left out; "
                  "record in the host's",
                  file->records.out_of_sight);
    if (events->some_cpus)
        text_join(&warning, "; ", "it covers only %zu of %" PRIu32 " CPUs; record them all with -a",
                  events->some_cpus, file->features.host->cpus_online);
    return warning;
}

static void close_events(struct event_reader *reader)
{
    struct perf_events *events = (struct perf_events *)reader;
    order_free(events->file.records.order);
    decoder_free(reader->decoder);
    perf_file_clear(&events->file);
    free(events);
}

static void *open_perf(struct input *input, struct recording_status *status, struct error *error)
{
    struct perf_events *events = NEW(struct perf_events);
    events->reader = (struct event_reader){next_events, fail_for_none, warning_of, close_events,
                                           .cut_ns = UINT64_MAX};
    events->file.records.order = order_new(ORDER_FILE_MEMORY_BYTES);
    if (!perf_file_open(&events->file, input, error)) {
        close_events(&events->reader);
        return NULL;
    }
    events->reader.host = events->file.features.host;
    return folding_open(&events->reader, status);
}

const struct recording_format perf_format = {perf_file_recognizes, open_perf, folding_next,
                                             folding_close};
