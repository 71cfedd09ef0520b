#include "aggregator/cli/output/output.h"

#include <string.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/paragraph.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/model/event.h"

void output_warnings(const Wire__Answer *answer, const Wire__Table *table)
{
    if (answer->is_widened)
        log_warning("the data cannot be cut at the window's edges, so this is %s",
                    BRIEF(cell_of_window(answer)));
    SCOPED(scoped_free) char *gaps = cell_of_gaps(table);
    if (gaps)
        log_warning("the data is incomplete: %s", gaps);
}

void output_notices(const Wire__Answer *answer)
{
    repeated_each(notice, answer, notices)
        log_warning("%s", notice);
}

void output_sheet_csv(const Wire__Answer *answer, const Wire__Table *table, struct sheet *sheet)
{
    output_warnings(answer, table);
    SCOPED(line_clear) struct line ending = {0};
    if (table->gap_count)
        line_add_text(&ending, "gaps", line_keep(&ending, cell_of_gaps(table)));
    if (answer->is_widened) {
        line_add_integer(&ending, "start", UNIT_MOMENT, true, answer->start_ns);
        line_add_integer(&ending, "end", UNIT_MOMENT, true, answer->end_ns);
    }
    sheet->ending = ending.fields;
    sheet_print_csv(sheet);
    sheet->ending = NULL;
}

void output_sheet(const Wire__Answer *answer, const Wire__Table *table, struct sheet *sheet,
                  json_t *more, const char *remark)
{
    if (sheet->format == FORMAT_JSON) {
        json_t *head = output_json_window(answer, table);
        json_object_update(head, more);
        sheet_print_json(sheet, head);
    } else if (sheet->format == FORMAT_CSV) {
        output_sheet_csv(answer, table, sheet);
    } else {
        output_window(stdout, answer);
        sheet_print_text(stdout, sheet);
        if (sheet->left_out)
            printf("(%zu more)\n", sheet->left_out);
        if (remark)
            paragraph_print(stdout, 2, "%s", remark);
        if (table->total && table->total->origin)
            paragraph_print(stdout, 2, "(%s data)", table->total->origin);
        output_gaps(stdout, table);
    }
    json_decref(more);
}

void output_csv(const Wire__Answer *answer, const struct listing *listing)
{
    SCOPED(sheet_clear) struct sheet sheet = listing_sheet(listing, FORMAT_CSV);
    output_sheet_csv(answer, listing->table, &sheet);
}

static void warn_of_addresses(const struct listing *listing)
{
    uint32_t event = listing->selection->event;
    repeated_each(row, listing->table, rows) {
        const char *key = row->key;
        if ((event == EVENT_SLEEP || event == EVENT_WORKQUEUE) && key &&
            strncmp(key, "0x", 2) == 0) {
            log_warning("functions show as addresses%s; give the recording's --kallsyms FILE",
                        event == EVENT_SLEEP ? ", and I/O waits as blocks" : "");
            return;
        }
    }
}

static void explain_emptiness(const Wire__Answer *answer, const struct listing *listing)
{
    const Wire__Table *table = listing->table;
    const struct event_kind *kind = &event_kinds[listing->selection->event];
    if (!table->has_coverage && !table->n_rows && !answer->n_notices)
        log_warning("there is no data for this time and these filters");
    bool was_off = false;
    repeated_each(gap, table, gaps)
        was_off |= strcmp(gap->kind, "probes-off") == 0;
    if (!was_off || table->coverage > 0)
        return;
    SCOPED(scoped_free) char *probes = probes_describe(kind->counted_by);
    if (kind->counted_by & (PROBES_KVM | PROBES_CLOSE_UP))
        log_warning(
            "%s was not measured: it needs an agent's probe set '%s' (see `kvmfleet trace`), "
            "or its tracepoints in a perf.data or trace.dat file",
            kind->name, probes);
    else
        log_warning("%s was not measured: it needs '%s' in the agent's setting `probes`%s",
                    kind->name, probes,
                    kind->counted_by & PROBES_OPTIONAL ? ", or `kvmfleet trace`" : "");
}

void output_answer(const Wire__Answer *answer, const struct listing *listing, enum format format)
{
    output_notices(answer);
    warn_of_addresses(listing);
    explain_emptiness(answer, listing);
    if (format == FORMAT_JSON) {
        json_print(output_json_answer(answer, listing));
    } else if (format == FORMAT_CSV) {
        output_csv(answer, listing);
    } else if (format == FORMAT_FOLDED) {
        stacks_print_folded(listing);
        output_warnings(answer, listing->table);
    } else {
        output_window(stdout, answer);
        output_rows(stdout, listing);
        output_gaps(stdout, listing->table);
    }
}
