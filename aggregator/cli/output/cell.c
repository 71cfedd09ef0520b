#include "aggregator/cli/output/cell.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/intern_table.h"
#include "common/base/memory.h"
#include "common/base/text.h"

struct scale {
    double size;
    const char *suffix;
};

static const struct scale rate_scales[] = {{1, ""}, {1e3, "k"}, {1e6, "M"}, {1e9, "G"}, {0, NULL}};
static const struct scale time_scales[] = {
    {1e3, "us"}, {1e6, "ms"}, {1e9, "s"}, {3600e9, "h"}, {0, NULL}};
static const struct scale byte_scales[] = {{1, "B"},        {0x1p10, "KiB"}, {0x1p20, "MiB"},
                                           {0x1p30, "GiB"}, {0x1p40, "TiB"}, {0, NULL}};

/* Three significant digits, in the largest unit that fits. */
static char *scaled(double value, const struct scale *scale)
{
    while (scale[1].suffix && value >= scale[1].size * 0.9995)
        scale++;
    value /= scale->size;
    if (value < 0.005)
        return text_format("<0.01%s", scale->suffix);
    return text_format("%.*f%s", value < 9.995 ? 2 : value < 99.95, value, scale->suffix);
}

char *cell_of_moment(int64_t time_ns)
{
    struct tm fields;
    char text[64];
    localtime_r(&(time_t){time_ns / NS_PER_SECOND}, &fields);
    strftime(text, sizeof text, "%F %T %Z", &fields);
    return text_printable(text, text_locale_repertoire());
}

char *cell_rfc3339(int64_t time_ns)
{
    struct tm fields;
    char clock[64];
    localtime_r(&(time_t){time_ns / NS_PER_SECOND}, &fields);
    strftime(clock, sizeof clock, "%FT%T", &fields);
    char *text = text_copy(clock);
    /* Microseconds are as fine as common parsers go. */
    if (time_ns % NS_PER_SECOND >= 1000)
        text_append(&text, ".%06" PRId64, time_ns % NS_PER_SECOND / 1000);
    long minutes = labs(fields.tm_gmtoff) / 60;
    if (minutes)
        text_append(&text, "%c%02ld:%02ld", fields.tm_gmtoff < 0 ? '-' : '+', minutes / 60,
                    minutes % 60);
    else
        text_append(&text, "Z");
    return text;
}

static char *short_time(double duration_ns)
{
    return duration_ns < 1e3 ? text_format("%.0fns", duration_ns)
                             : scaled(duration_ns, time_scales);
}

char *cell_of_duration(int64_t duration_ns)
{
    static const struct scale units[] = {{86400, "d"}, {3600, "h"}, {60, "m"}, {1, "s"}};
    double seconds = (double)duration_ns / NS_PER_SECOND;
    if (seconds < 0.9995)
        return short_time((double)duration_ns);
    if (seconds < 59.95)
        return text_format("%.3gs", seconds);
    /* The two largest units say enough. */
    const struct scale *unit = units;
    while (round(seconds) < unit->size)
        unit++;
    double parts = round(seconds / unit[1].size);
    double per_unit = unit->size / unit[1].size;
    char *text = text_format("%.0f%s", floor(parts / per_unit), unit->suffix);
    if (fmod(parts, per_unit) > 0)
        text_append(&text, "%.0f%s", fmod(parts, per_unit), unit[1].suffix);
    return text;
}

static char *signed_duration(double duration_ns)
{
    SCOPED(scoped_free) char *length = cell_of_duration((int64_t)fmin(fabs(duration_ns), 0x1p62));
    return text_format("%c%s", duration_ns < 0 ? '-' : '+', length);
}

static char *figure_text(enum unit unit, struct value value)
{
    switch (unit) {
    case UNIT_NS:
        return short_time(value.real);
    case UNIT_SPAN:
        return cell_of_duration((int64_t)value.integer);
    case UNIT_OFFSET:
        return signed_duration(value.real);
    case UNIT_BYTES:
    case UNIT_BYTE_RATE:
        return value.real < 1e3 ? text_format("%.0fB", value.real)
                                : scaled(value.real, byte_scales);
    case UNIT_MOMENT:
        return cell_of_moment((int64_t)value.integer);
    case UNIT_RATE:
        return value.real > 0 ? scaled(value.real, rate_scales) : text_copy("0");
    case UNIT_SHARE:
        return value.real > 0 && value.real < 0.0005 ? text_copy("<0.1%")
                                                     : text_format("%.1f%%", 100 * value.real);
    case UNIT_CORES:
        return value.real > 0 && value.real < 0.0005 ? text_copy("<0.001")
                                                     : text_format("%.3f", value.real);
    default:
        return value.kind == VALUE_REAL ? text_format("%.1f", value.real)
                                        : text_format("%" PRIu64, value.integer);
    }
}

char *cell_of_value(enum unit unit, struct value value)
{
    if (value.kind == VALUE_NULL)
        return text_copy("-");
    if (value.kind == VALUE_TEXT)
        return text_printable(value.text, text_locale_repertoire());
    if (value.real >= 0 || unit_kinds[unit].is_signed)
        return figure_text(unit, value);
    value.real = -value.real;
    SCOPED(scoped_free) char *size = figure_text(unit, value);
    return text_format("-%s", size);
}

char *cell_of_real(enum unit unit, double real)
{
    return cell_of_value(unit,
                         (struct value){isfinite(real) ? VALUE_REAL : VALUE_NULL, .real = real});
}

char *cell_text(const struct column *column, const Wire__Row *row)
{
    return cell_of_value(column->unit, column_value(column, row));
}

char *cell_of_title(const char *title)
{
    SCOPED(scoped_free) char *upper = text_copy(title);
    for (char *letter = upper; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return text_printable(upper, text_locale_repertoire());
}

/* Names in a fleet tend to differ at their ends, as instance-00000522 does. */
char *cell_shorten(const char *printable, size_t width, const char *mark, bool keeps_end)
{
    if (text_width(printable) <= width)
        return text_copy(printable);
    size_t tail_width = keeps_end ? width - 1 : (width - 1) / 2;
    size_t skipped = text_width(printable) - tail_width;
    const char *tail = printable + text_prefix_for_width(printable, skipped);
    if (text_width(tail) > tail_width)
        tail = printable + text_prefix_for_width(printable, skipped + 1);
    int head = (int)text_prefix_for_width(printable, width - 1 - text_width(tail));
    return text_format("%.*s%s%s", head, printable, mark, tail);
}

static char *describe_detail(const Wire__Answer *answer)
{
    SCOPED(scoped_free) char *every = cell_of_duration((int64_t)answer->detail_resolution_ns);
    SCOPED(scoped_free) char *lacking = cell_of_duration(answer->end_ns - answer->detail_end_ns);
    char *text = text_copy("");
    if (answer->detail_resolution_ns > answer->resolution_ns)
        text_append(&text, ", detail every %s", every);
    if (answer->has_detail_end_ns)
        text_append(&text, ", %sfor the last %s", *text ? "none yet " : "no detail yet ", lacking);
    return text;
}

char *cell_of_window(const Wire__Answer *answer)
{
    SCOPED(scoped_free) char *start = cell_of_moment(answer->start_ns);
    SCOPED(scoped_free) char *end = cell_of_moment(answer->end_ns);
    SCOPED(scoped_free) char *length = cell_of_duration(answer->end_ns - answer->start_ns);
    SCOPED(scoped_free) char *resolution = cell_of_duration((int64_t)answer->resolution_ns);
    bool is_coarse = answer->resolution_ns >= 2 * NS_PER_SECOND;
    SCOPED(scoped_free) char *detail = describe_detail(answer);
    return text_format("%s to %s (%s%s%s%s)%s", start, end, length,
                       is_coarse ? ", resolution " : "", is_coarse ? resolution : "", detail,
                       answer->is_widened ? ", widened" : "");
}

double cell_coverage_percent(double coverage)
{
    return floor(1000 * coverage + 1e-9) / 10;
}

char *cell_of_gaps(const Wire__Table *table)
{
    if (!table->gap_count)
        return NULL;
    SCOPED(intern_table_clear) struct intern_table kinds = {0};
    for (size_t index = 0; index < table->n_gaps; index++)
        intern_table_add_text(&kinds, table->gaps[index]->kind);
    SCOPED(scoped_free)
    char *line =
        text_format("%" PRIu64 " gap%s (", table->gap_count, table->gap_count == 1 ? "" : "s");
    for (uint32_t number = 0; number < intern_table_size(&kinds); number++)
        text_append(&line, "%s%s", number ? ", " : "",
                    (const char *)intern_table_key(&kinds, number));
    text_append(&line, ")");
    if (table->has_coverage)
        text_append(&line, "; coverage %.1f%%", cell_coverage_percent(table->coverage));
    return text_printable(line, text_locale_repertoire());
}
