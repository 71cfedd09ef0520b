#include "aggregator/cli/moment.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define DIGITS "0123456789"

enum { FIRST_YEAR = 1970, LAST_YEAR = 2115 };

static bool fail_unreadable(const char *text, struct error *error)
{
    return FAIL_WRONG_CALL(error,
                           "'%s' is not a time such as 90s, 2h, yesterday, 2026-03-01, "
                           "'2026-03-01 14:00', 2026-03-01T14:00:00Z or epoch seconds",
                           text);
}

static const char *read_fraction(const char *text, int64_t *fraction_ns)
{
    if (!strchr(".,", *text) || !*text || !isdigit((unsigned char)text[1]))
        return text;
    text++;
    for (int64_t scale = NS_PER_SECOND / 10; isdigit((unsigned char)*text); scale /= 10)
        *fraction_ns += (*text++ - '0') * scale;
    return text;
}

/* Leaves today's date in place if the text names none. */
static const char *read_date(const char *text, struct tm *fields)
{
    if (strncasecmp(text, "today", strlen("today")) == 0)
        return text + strlen("today");
    if (strncasecmp(text, "yesterday", strlen("yesterday")) == 0) {
        fields->tm_mday--;
        timegm(fields);
        return text + strlen("yesterday");
    }
    if (strspn(text, DIGITS) != 4)
        return text;
    return strptime(text, text[4] == '/' ? "%Y/%m/%d" : "%Y-%m-%d", fields);
}

static const char *read_clock(const char *text, struct tm *fields, int64_t *fraction_ns)
{
    text += strspn(text, " Tt_");
    if (!isdigit((unsigned char)*text))
        return text;
    text = strptime(text, "%H:%M", fields);
    if (!text || *text != ':')
        return text;
    text = strptime(text, ":%S", fields);
    return text ? read_fraction(text, fraction_ns) : NULL;
}

static bool same_clock(const struct tm *left, const struct tm *right)
{
    return left->tm_mday == right->tm_mday && left->tm_hour == right->tm_hour &&
           left->tm_min == right->tm_min;
}

/* When the clocks change, a local time can happen twice or not at all. */
static bool from_local(const char *text, const struct tm *fields, time_t *seconds,
                       struct error *error)
{
    unsigned found = 0;
    for (int summer = 0; summer <= 1; summer++) {
        struct tm guess = *fields;
        guess.tm_isdst = summer;
        time_t result = mktime(&guess);
        if (same_clock(&guess, fields) && (!found || result != *seconds)) {
            *seconds = result;
            found++;
        }
    }
    return found == 1 ||
           FAIL_WRONG_CALL(error,
                           "'%s' %s here, because the clocks change; add an offset such as +01:00",
                           text, found ? "is ambiguous" : "does not exist");
}

static bool parse_calendar(const char *text, int64_t now_ns, int64_t *time_ns, struct error *error)
{
    struct tm fields;
    localtime_r(&(time_t){now_ns / NS_PER_SECOND}, &fields);
    fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
    int64_t fraction_ns = 0;
    const char *rest = read_date(text, &fields);
    rest = rest ? read_clock(rest, &fields, &fraction_ns) : NULL;
    if (!rest || rest == text + strspn(text, " Tt_"))
        return fail_unreadable(text, error);

    struct tm normal = fields;
    time_t seconds = timegm(&normal);
    int year = fields.tm_year + 1900;
    if (normal.tm_mon != fields.tm_mon || year < FIRST_YEAR || year > LAST_YEAR)
        return FAIL_WRONG_CALL(error, "'%s' is no date from %d to %d", text, FIRST_YEAR, LAST_YEAR);
    rest += strspn(rest, " ");
    if (!*rest) {
        if (!from_local(text, &fields, &seconds, error))
            return false;
    } else if (strcasecmp(rest, "z") != 0 && strcasecmp(rest, "utc") != 0 &&
               strcasecmp(rest, "gmt") != 0) {
        /* The output names the local zone, so its abbreviation must be read back. */
        struct tm zone = {0};
        const char *end = strptime(rest, "%z", &zone);
        for (int summer = 0; summer <= 1 && !end; summer++) {
            zone = fields;
            zone.tm_isdst = summer;
            mktime(&zone);
            end = same_clock(&zone, &fields) && strcasecmp(rest, zone.tm_zone) == 0 ? "" : NULL;
        }
        if (!end || *end)
            return fail_unreadable(text, error);
        seconds -= zone.tm_gmtoff;
    }
    *time_ns = seconds * NS_PER_SECOND + fraction_ns;
    return true;
}

/* A short number might be a duration, a year or a date, so it is refused. */
static bool parse_epoch(const char *text, bool is_marked, int64_t *time_ns, struct error *error)
{
    size_t digits = strspn(text, DIGITS);
    int64_t fraction_ns = 0;
    if (!digits || *read_fraction(text + digits, &fraction_ns))
        return fail_unreadable(text, error);
    int64_t seconds = strtoll(text, NULL, 10);
    if ((digits < 9 && !is_marked && seconds) || seconds >= (INT64_C(1) << 62) / NS_PER_SECOND)
        return FAIL_WRONG_CALL(error,
                               "'%s' is ambiguous; write a unit as in 90s, a date as in "
                               "2026-03-01, or epoch seconds",
                               text);
    *time_ns = seconds * NS_PER_SECOND + fraction_ns;
    return true;
}

static bool is_day_and_month(const char *text)
{
    size_t first = strspn(text, DIGITS);
    if (!first || first > 2 || !text[first] || !strchr("/.-", text[first]))
        return false;
    char after = text[first + 1 + strspn(text + first + 1, DIGITS)];
    return after == text[first] || (text[first] != '.' && (!after || after == ' '));
}

bool moment_parse(const char *text, int64_t now_ns, Wire__Moment *moment, struct error *error)
{
    wire__moment__init(moment);
    SCOPED(scoped_free) char *typed = text_copy(text + strspn(text, " "));
    for (size_t length = strlen(typed); length && typed[length - 1] == ' ';)
        typed[--length] = '\0';
    if (is_day_and_month(typed))
        return FAIL_WRONG_CALL(error, "'%s' is ambiguous; write the year first, as in 2026-03-01",
                               typed);
    if (*typed == '@' || !typed[strspn(typed, DIGITS ".")])
        return parse_epoch(typed + (*typed == '@'), *typed == '@', &moment->ns, error);

    SCOPED(scoped_free) char *duration = text_copy(typed + (*typed == '-'));
    char *ago = strstr(duration, " ago");
    if (ago && !ago[strlen(" ago")])
        *ago = '\0';
    uint64_t duration_ns = 0;
    moment->relative = strcasecmp(typed, "now") == 0 ||
                       quantity_parse_duration(duration, &duration_ns, &(struct error){0});
    moment->ns = (int64_t)duration_ns;
    return moment->relative || parse_calendar(typed, now_ns, &moment->ns, error);
}
