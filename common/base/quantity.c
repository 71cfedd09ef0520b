#include "common/base/quantity.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

struct unit {
    const char *name;
    double scale;
};

static const struct unit time_units[] = {
    {"ns", 1},      {"us", 1e3},     {"µs", 1e3}, {"ms", 1e6},   {"s", 1e9},
    {"sec", 1e9},   {"", 1e9},       {"m", 60e9}, {"min", 60e9}, {"h", 3600e9},
    {"d", 86400e9}, {"w", 604800e9}, {0},
};

static const struct unit size_units[] = {
    {"", 1},         {"b", 1},       {"k", 0x1p10},   {"kb", 0x1p10},  {"kib", 0x1p10},
    {"m", 0x1p20},   {"mb", 0x1p20}, {"mib", 0x1p20}, {"g", 0x1p30},   {"gb", 0x1p30},
    {"gib", 0x1p30}, {"t", 0x1p40},  {"tb", 0x1p40},  {"tib", 0x1p40}, {0},
};

bool quantity_parse_number(const char *text, uint64_t maximum, uint64_t *number,
                           struct error *error)
{
    errno = 0;
    *number = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, DIGITS)] || errno || *number > maximum)
        return FAIL_WRONG_CALL(error, "'%s' is not a whole number from 0 to %" PRIu64, text,
                               maximum);
    return true;
}

/* Reads digits with an optional fraction. Unlike strtod, it takes no sign, exponent or hex, and
 * does not depend on the locale. */
static bool read_decimal(const char **text, double *value)
{
    size_t whole = strspn(*text, DIGITS);
    size_t fraction = (*text)[whole] == '.' ? strspn(*text + whole + 1, DIGITS) : 0;
    const char *end = *text + whole + (fraction ? fraction + 1 : 0);
    for (*value = 0; *text < end; (*text)++)
        if (**text != '.')
            *value = *value * 10 + (**text - '0');
    *value /= pow(10, (double)fraction);
    return whole + fraction > 0;
}

/* Adds up terms of a number and a unit. Only a lone term may leave its unit out. */
static bool parse_terms(const char *text, const struct unit *units, uint64_t *result)
{
    double sum = 0;
    int terms = 0;
    do {
        double value;
        if (!read_decimal(&text, &value))
            return false;
        text += strspn(text, " ");
        size_t length = strcspn(text, DIGITS ". ");
        const struct unit *unit = units;
        while (unit->name &&
               (strlen(unit->name) != length || strncasecmp(unit->name, text, length) != 0))
            unit++;
        if (!unit->name || (length == 0 && (terms > 0 || *text)))
            return false;
        sum += value * unit->scale;
        text += length + strspn(text + length, " ");
        terms++;
    } while (*text);
    if (!(sum < 0x1p62))
        return false;
    *result = llround(sum);
    return true;
}

bool quantity_parse_duration(const char *text, uint64_t *duration_ns, struct error *error)
{
    return parse_terms(text, time_units, duration_ns) ||
           FAIL_WRONG_CALL(error, "'%s' is not a duration such as 500ms, 90s, 5m, 2h or 7d", text);
}

bool quantity_parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    return parse_terms(text, size_units, bytes) ||
           FAIL_WRONG_CALL(error, "'%s' is not a size such as 512K, 64M or 2G", text);
}
