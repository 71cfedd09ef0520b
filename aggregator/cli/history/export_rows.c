#include "aggregator/cli/history/export_rows.h"

#include <stdio.h>

#include "aggregator/cli/output/sheet.h"
#include "aggregator/query/label.h"

/* An entry is a row with these around it. */
struct entry {
    int64_t start_ns;
    uint64_t duration_ns;
    const char *event;
    Wire__Row row;
    const uint64_t *value;
};

void printer_clear(struct printer *printer)
{
    filter_free(printer->filter);
    roster_clear(&printer->roster);
    stream_reader_clear(&printer->reader);
    columns_free(printer->columns);
    arrfree(printer->shown);
    sheet_clear(&printer->sheet);
}

static const struct {
    const char *name;
    unsigned style;
} row_columns[] = {
    {"host", FIELD_KEY}, {"guest", FIELD_KEY}, {"uuid", 0},   {"pid", 0},    {"vcpu", 0},
    {"cpu", 0},          {"key", FIELD_KEY},   {"class", 0},  {"peer", 0},   {"origin", FIELD_MARK},
    {"count", 0},        {"time_ns", 0},       {"cpu_ns", 0}, {"min_ns", 0}, {"max_ns", 0},
};

static void fill(const struct sheet *sheet, size_t row, struct line *line)
{
    const struct column *columns = sheet->context;
    const struct entry *entry =
        row == SHEET_BLANK ? &(struct entry){.row = WIRE__ROW__INIT} : sheet->rows;
    line_add_integer(line, "time", UNIT_MOMENT, true, entry->start_ns)->style = FIELD_KEY;
    line_add_integer(line, "duration_ns", UNIT_NS, true, entry->duration_ns)->style = FIELD_KEY;
    line_add_text(line, "event", entry->event)->style = FIELD_KEY;
    for (size_t index = 0; index < LENGTH(row_columns); index++)
        line_add_column(line, &columns[index], &entry->row)->style = row_columns[index].style;
    line_add_integer(line, "value", UNIT_COUNT, entry->value, entry->value ? *entry->value : 0);
}

static void print_entry(struct printer *printer, const struct entry *entry)
{
    printer->sheet.rows = entry;
    if (printer->format == FORMAT_CSV)
        sheet_print_csv_line(&printer->sheet, 0);
    else
        json_print_line(fields_json(sheet_row(&printer->sheet, 0)));
    printer->sheet.rows = NULL;
}

static char *known(const char *text)
{
    return text && *text ? (char *)text : NULL;
}

/* Returns false if the guest, or with NONE the host, does not pass. */
static bool begin_entry(const struct printer *printer, const struct interval *interval,
                        uint32_t index, struct entry *entry)
{
    *entry = (struct entry){interval->start_ns, interval->duration_ns, NULL, WIRE__ROW__INIT, NULL};
    const Wire__Guest *guest = index == NONE ? NULL : interval->guests[index];
    entry->row.host = known(host_name(interval->host));
    if (interval->host->origin != WIRE__ORIGIN__MEASURED)
        entry->row.origin =
            interval->host->origin == WIRE__ORIGIN__REPLAYED ? "replayed" : "generated";
    if (guest) {
        entry->row.guest = guest->name;
        entry->row.uuid = known(guest->uuid);
        entry->row.has_pid = true;
        entry->row.pid = guest->pid;
    }
    return filter_passes_guest(printer->filter, interval->host, guest);
}

static void set_figures(const struct interval *interval, const struct row *row, Wire__Row *shown)
{
    const struct event_kind *kind = &event_kinds[row->key.event];
    const struct measure *measure = &row->measure;
    shown->has_count = !kind->has_only_time;
    shown->count = measure->count;
    shown->has_time_ns = interval_measures(interval, row->key.event, kind->timed_by);
    shown->time_ns = measure->time_ns;
    shown->has_cpu_ns = interval_measures(interval, row->key.event, kind->cpu_timed_by);
    shown->cpu_ns = measure->cpu_ns;
    shown->has_min_ns = shown->has_max_ns = measure->completed > 0;
    shown->min_ns = measure->min_ns;
    shown->max_ns = measure->max_ns;
}

static void print_row(struct printer *printer, const struct interval *interval,
                      const struct row *row)
{
    const struct row_key *key = &row->key;
    const struct measure *measure = &row->measure;
    /* The others hold only histograms. */
    bool has_figures = measure->count || measure->time_ns || measure->completed;
    struct entry entry;
    if (!has_figures || key->event >= EVENT_COUNT ||
        (printer->event != EVENT_COUNT && printer->event != key->event) ||
        !filter_passes_vcpu(printer->filter, key->vcpu) ||
        !begin_entry(printer, interval, key->guest, &entry))
        return;
    const Wire__Guest *peer = key->peer == NONE ? NULL : interval->guests[key->peer];
    entry.event = event_kinds[key->event].name;
    entry.row.peer = peer ? peer->name : NULL;
    entry.row.key = key->key == NONE ? entry.row.peer : (char *)interval->keys[key->key];
    entry.row.row_class = known(row_class_name(key->row_class));
    entry.row.has_vcpu = key->vcpu != NONE;
    entry.row.vcpu = key->vcpu;
    entry.row.has_cpu = key->cpu != NONE;
    entry.row.cpu = key->cpu;
    /* Bytes, drops and queue time must not add up with the requests and packets beside them. */
    const struct class_kind *kind = class_kind(key->row_class);
    if (!kind->side)
        set_figures(interval, row, &entry.row);
    else if (kind->side != SIDE_UNMEASURED)
        entry.value = kind->side == SIDE_QUEUE ? &measure->completed_ns : &measure->count;
    if (!printer->has_key_pattern ||
        filter_passes_key(printer->filter, &printer->roster,
                          roster_text(&printer->roster, entry.row.key)))
        print_entry(printer, &entry);
}

static void print_gauge(struct printer *printer, const struct interval *interval,
                        const struct gauge *gauge)
{
    /* A rollup repeats the sums of its guests' gauges as the host's. */
    struct entry entry;
    if (gauge->kind >= GAUGE_COUNT ||
        (gauge->guest == NONE && gauge_kinds[gauge->kind].is_of_guest) ||
        !begin_entry(printer, interval, gauge->guest, &entry))
        return;
    entry.event = "gauge";
    entry.row.key = (char *)gauge_kinds[gauge->kind].name;
    entry.value = &gauge->value;
    print_entry(printer, &entry);
}

static bool print_interval(struct printer *printer, const struct interval *interval,
                           struct error *error)
{
    const struct contents *contents = columns_unpack(printer->columns, interval, error);
    if (!contents)
        return false;
    array_each(row, contents->rows)
        print_row(printer, interval, row);
    if (printer->event == EVENT_COUNT && !printer->has_key_pattern &&
        filter_passes_vcpu(printer->filter, NONE))
        array_each(gauge, contents->gauges)
            print_gauge(printer, interval, gauge);
    return filter_check_cost(printer->filter, error);
}

void printer_add_gaps(struct printer *printer, const Wire__Table *table)
{
    repeated_each(gap, table, gaps) {
        struct entry entry = {gap->start_ns, gap->end_ns - gap->start_ns, "gap", WIRE__ROW__INIT,
                              gap->has_count ? &gap->count : NULL};
        entry.row.host = gap->host;
        entry.row.key = gap->kind;
        print_entry(printer, &entry);
    }
}

bool printer_open(struct printer *printer, const struct query_options *options, uint32_t event,
                  struct error *error)
{
    *printer =
        (struct printer){options->format, event, *options->filter.key_pattern,
                         .filter = filter_new(&options->filter, error), .columns = columns_new()};
    for (size_t index = 0; index < LENGTH(row_columns); index++)
        arrput(printer->shown, *column_named(row_columns[index].name));
    printer->sheet = (struct sheet){fill, printer->shown, .choice = &options->columns};
    return printer->filter && sheet_check(&printer->sheet, error);
}

bool printer_feed(struct printer *printer, struct bytes part, struct error *error)
{
    if (printer->format == FORMAT_CSV && !printer->has_begun)
        sheet_print_csv_line(&printer->sheet, SHEET_BLANK);
    printer->has_begun = true;
    stream_feed(&printer->reader, part);
    struct stream_item item;
    do {
        if (!stream_read(&printer->reader, &item, error) ||
            (item.kind == STREAM_INTERVAL && !print_interval(printer, &item.interval, error)))
            return false;
    } while (item.kind != STREAM_NEEDS_MORE && !ferror(stdout));
    return true;
}
