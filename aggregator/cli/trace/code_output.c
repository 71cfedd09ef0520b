/* The ranking of guest addresses as a sheet. */
#include <inttypes.h>
#include <math.h>

#include "aggregator/cli/trace/timeline.h"
#include "common/base/text.h"

enum { ROWS_FOR_PEOPLE = 30 };

static const char *const mode_names[MODES] = {"kernel", "user", "unknown"};

static double share_of(const struct code *code, uint64_t count)
{
    double total = 0;
    for (enum mode mode = 0; mode < MODES; mode++)
        total += (double)code->counts[mode];
    return total > 0 ? (double)count / total : NAN;
}

static void fill(const struct sheet *sheet, size_t index, struct line *line)
{
    static const struct code_row blank = {{.host = NONE, .guest = NONE, .key = NONE}, .count = 1};
    const struct timeline *timeline = sheet->context;
    const struct code *code = timeline->code;
    const struct code_row *row = index == SHEET_BLANK ? &blank : &code->rows[index];
    const struct site *site = &row->site;
    line_add_text(line, "host", timeline_text(timeline, site->host));
    line_add_text(line, "guest", timeline_text(timeline, site->guest))->style = FIELD_NAME;
    line_add_integer(line, "pid", UNIT_NUMBER, site->pid != NONE, site->pid);
    line_add_text(line, "mode", row->mode == MODE_UNKNOWN ? NULL : mode_names[row->mode])->style =
        FIELD_ESSENTIAL;
    char *address = site->address ? text_format("0x%" PRIx64, site->address) : NULL;
    line_add_text(line, "address", line_keep(line, address))->style = FIELD_KEY;
    struct field *function = line_add_text(line, "function", row->function);
    function->style = FIELD_ESSENTIAL | FIELD_NAME;
    if (sheet->format == FORMAT_TABLE && row->offset)
        function->words = line_keep(line, text_format("%s+0x%" PRIx64, row->function, row->offset));
    line_add_integer(line, "offset", UNIT_NUMBER, row->function, row->offset);
    line_add_text(line, "key", timeline_text(timeline, site->key))->style = FIELD_KEY;
    line_add_text(line, "class", row_class_name(site->row_class));
    line_add_integer(line, "count", UNIT_COUNT, true, row->count)->style = FIELD_ESSENTIAL;
    line_add_real(line, "share", UNIT_SHARE, share_of(code, row->count));
    line_add_integer(line, "time_ns", UNIT_NS, true, row->time_ns);
}

struct sheet code_sheet(const struct timeline *timeline)
{
    const struct code *code = timeline->code;
    bool has_several = false;
    array_each(row, code->rows)
        has_several |=
            row->site.host != code->rows->site.host || row->site.pid != code->rows->site.pid;
    SCOPED(scoped_free)
    char *columns =
        text_format("%smode,address,%skey=REASON,count,share,time_ns=TIME,class",
                    has_several ? "host,guest,pid," : "", code->symbols ? "function," : "");
    return query_options_sheet(timeline->options, fill, timeline, arrlenu(code->rows),
                               ROWS_FOR_PEOPLE, columns);
}

char *code_summary(const struct code *code)
{
    if (!code->rows)
        return text_copy("No exits. The guest was paused, halted or inside one exit throughout, or "
                         "nothing interrupted it.");
    char *text = NULL;
    for (enum mode mode = 0; mode < MODES; mode++)
        if (code->counts[mode] || mode != MODE_UNKNOWN)
            text_append(&text, "%s%s mode %" PRIu64 " (%.1f%%)",
                        text ? ", " : "Exits: ", mode_names[mode], code->counts[mode],
                        100 * share_of(code, code->counts[mode]));
    return text;
}
