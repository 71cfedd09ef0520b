#include "aggregator/cli/output/cell.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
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

const char *cell_move(char buffer[BRIEF_BYTES], char *text)
{
    snprintf(buffer, BRIEF_BYTES, "%s", text);
    free(text);
    return buffer;
}

char *cell_of_time(const char *format, int64_t time_ns)
{
    struct tm fields;
    char text[64] = "";
    localtime_r(&(time_t){time_ns / NS_PER_SECOND}, &fields);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* each caller's is checked */
    strftime(text, sizeof text, format, &fields);
#pragma GCC diagnostic pop
    return text_printable(text, text_locale_repertoire());
}

char *cell_of_moment(int64_t time_ns)
{
    return cell_of_time("%F %T %Z", time_ns);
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

static char *figure_text(enum unit unit, struct value value)
{
    switch (unit) {
    case UNIT_NS:
        return short_time(value.real);
    case UNIT_SPAN:
        return cell_of_duration((int64_t)value.integer);
    case UNIT_OFFSET:
        return text_format("%c%s", value.real < 0 ? '-' : '+',
                           DURATION_TEXT(fmin(fabs(value.real), 0x1p62)));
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
    return text_format("-%s", BRIEF(figure_text(unit, value)));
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

char *cell_of_window(const Wire__Answer *answer)
{
    char *text =
        text_format("%s to %s (%s", MOMENT_TEXT(answer->start_ns), MOMENT_TEXT(answer->end_ns),
                    DURATION_TEXT(answer->end_ns - answer->start_ns));
    bool has_coarse_detail = answer->detail_resolution_ns > answer->resolution_ns;
    if (answer->resolution_ns >= 2 * NS_PER_SECOND)
        text_append(&text, ", resolution %s", DURATION_TEXT(answer->resolution_ns));
    if (has_coarse_detail)
        text_append(&text, ", detail every %s", DURATION_TEXT(answer->detail_resolution_ns));
    if (answer->has_detail_end_ns)
        text_append(&text, ", %s yet for the last %s", has_coarse_detail ? "none" : "no detail",
                    DURATION_TEXT(answer->end_ns - answer->detail_end_ns));
    text_append(&text, ")%s", answer->is_widened ? ", widened" : "");
    return text;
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
    repeated_each(gap, table, gaps)
        intern_table_add_text(&kinds, gap->kind);
    SCOPED(scoped_free)
    char *line = text_format("%" PRIu64 " gap%s (", table->gap_count, PLURAL(table->gap_count));
    for (uint32_t number = 0; number < intern_table_size(&kinds); number++)
        text_append(&line, "%s%s", number ? ", " : "",
                    (const char *)intern_table_key(&kinds, number));
    text_append(&line, ")");
    if (table->has_coverage)
        text_append(&line, "; coverage %.1f%%", cell_coverage_percent(table->coverage));
    return text_printable(line, text_locale_repertoire());
}
