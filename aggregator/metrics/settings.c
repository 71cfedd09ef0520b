#include "aggregator/metrics/settings.h"

#include <string.h>
#include <strings.h>

#include "aggregator/query/label.h"
#include "common/base/clock.h"
#include "common/base/message_literal.h"
#include "common/base/text.h"
#include "common/model/interval.h"
#include "common/model/message.h"

#define LONGEST_PAUSE_NS (300 * NS_PER_SECOND)

static bool is_digits(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

/* The endpoint has no authentication, so only an address that is spelled out leaves the machine. */
static bool parse_listen(const char *text, void *field, struct error *error)
{
    if (strcasecmp(text, "off") == 0) {
        *(struct address *)field = (struct address){0};
        return true;
    }
    const char *port = text + (*text == ':');
    SCOPED(scoped_free)
    char *whole = is_digits(port) ? text_format("127.0.0.1:%s", port) : text_copy(text);
    const char *colon = strrchr(whole, ':');
    bool has_port = colon && (colon == strchr(whole, ':') || colon[-1] == ']');
    if (!has_port || strncmp(whole, "[]", 2) == 0)
        return FAIL_WRONG_CALL(
            error, "'%s' is not PORT for loopback, ADDR:PORT, [IPV6]:PORT or `off`", text);
    return address_parse(whole, field, error);
}

static bool parse_guests(const char *text, void *field, struct error *error)
{
    struct guest_choice *choice = field;
    if (strcasecmp(text, "all") == 0) {
        choice->takes_all = true;
        return true;
    }
    size_t length = strcspn(text, " =");
    const char *value = text + length + strspn(text + length, " ");
    if (!length || *value++ != '=')
        return FAIL_WRONG_CALL(error, "'%s' is neither `all` nor a label's NAME=VALUE", text);
    if (arrlen(choice->labels) == LIMIT_LABELS)
        return FAIL_WRONG_CALL(error, "the limit is %d labels", LIMIT_LABELS);
    SCOPED(scoped_free) char *name = text_lower(text, length);
    value += strspn(value, " ");
    arrput(choice->labels,
           message_copy(MESSAGE(Label, label, .name = name, .value = (char *)value)));
    return true;
}

static bool parse_guest_labels(const char *text, void *field, struct error *error)
{
    struct guest_choice *choice = field;
    SCOPED(text_free_all) char **names = text_split(text, ", ");
    if (!names || strchr(text, '='))
        return FAIL_WRONG_CALL(error, "'%s' is not a list of labels' names", text);
    if (arrlen(choice->shown) + arrlen(names) > LIMIT_LABELS)
        return FAIL_WRONG_CALL(error, "the limit is %d labels", LIMIT_LABELS);
    array_each(name, names)
        arrput(choice->shown, text_lower(*name, strlen(*name)));
    return true;
}

static bool parse_pause(const char *text, void *field, struct error *error)
{
    uint64_t *pause_ns = field;
    *pause_ns = 0;
    if (strcasecmp(text, "off") == 0)
        return true;
    return option_duration(text, pause_ns, error) &&
           ((*pause_ns >= NS_PER_SECOND && *pause_ns <= LONGEST_PAUSE_NS) ||
            FAIL_WRONG_CALL(error, "'%s' is neither `off` nor a time from 1s to 5m", text));
}

#define AT(field) .offset = offsetof(struct metrics_settings, field)
const struct option_row metrics_options[] = {
    {"metrics-listen", "[ADDR:]PORT", "serve /metrics and /healthz; a port alone is loopback (off)",
     parse_listen, AT(listen)},
    {"metrics-guests", "NAME=VALUE", "series for the guests with this label, or `all`; repeatable",
     parse_guests, AT(guests)},
    {"metrics-guest-labels", "NAME,...", "put these labels on every series of a guest; repeatable",
     parse_guest_labels, AT(guests)},
    {"metrics-findings", "TIME", "how often to run the rules of `explain`, or `off` (1m)",
     parse_pause, AT(findings_every_ns)},
    {"metrics-threshold", "NAME=VALUE", "change one of these rules, as `explain --threshold` does",
     thresholds_change, AT(thresholds)},
    {0},
};

struct metrics_settings metrics_settings_default(void)
{
    return (struct metrics_settings){.findings_every_ns = 60 * NS_PER_SECOND,
                                     .thresholds = thresholds_default()};
}

void metrics_settings_clear(struct metrics_settings *settings)
{
    guest_choice_clear(&settings->guests);
}

static bool allows(const struct guest_choice *choice, const char *name, const char *value)
{
    array_each(label, choice->labels)
        if (value && strcmp((*label)->name, name) == 0 && strcmp((*label)->value, value) == 0)
            return true;
    return false;
}

bool guest_choice_takes(const struct guest_choice *choice, const Wire__Host *host,
                        const Wire__Guest *guest)
{
    if (choice->takes_all)
        return true;
    array_each(label, choice->labels)
        if (!allows(choice, (*label)->name, label_value(host, guest, (*label)->name)))
            return false;
    return choice->labels != NULL;
}

struct guest_choice guest_choice_copy(const struct guest_choice *choice)
{
    struct guest_choice copy = {.takes_all = choice->takes_all};
    array_each(label, choice->labels)
        arrput(copy.labels, message_copy(*label));
    array_each(name, choice->shown)
        arrput(copy.shown, text_copy(*name));
    return copy;
}

void guest_choice_clear(struct guest_choice *choice)
{
    array_each(label, choice->labels)
        message_free(*label);
    arrfree(choice->labels);
    text_free_all(&choice->shown);
}
