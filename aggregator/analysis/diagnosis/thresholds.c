#include "aggregator/analysis/diagnosis/thresholds.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define LONGEST_NS (366 * NS_PER_DAY)

/* A share must have its sign, since 0.5 could mean either of two things. */
static bool parse_level(const char *text, const char *suffix, double *level, struct error *error)
{
    if (strcasecmp(text, "off") == 0) {
        *level = INFINITY;
        return true;
    }
    char *rest;
    double number = strtod(text, &rest);
    bool is_plain = rest == text + strspn(text, "0123456789.");
    rest += strspn(rest, " ");
    bool is_share = *suffix == '%';
    bool is_thousands = !*suffix && strcasecmp(rest, "k") == 0;
    *level = is_share ? number / 100 : number * (is_thousands ? 1000 : 1);
    if (is_plain && number > 0 && isfinite(*level) &&
        (is_thousands || strcasecmp(rest, suffix) == 0 || (!*rest && !is_share)))
        return true;
    return FAIL_WRONG_CALL(error, "'%s' is neither `off` nor a number above zero, such as 5%s",
                           text, suffix);
}

static bool parse_span(const char *text, uint64_t *span_ns, struct error *error)
{
    return quantity_parse_duration(text, span_ns, error) &&
           (*span_ns <= (uint64_t)LONGEST_NS ||
            FAIL_WRONG_CALL(error, "it is over the limit of a year"));
}

static bool parse_one(struct thresholds *thresholds, const char *name, const char *value,
                      struct error *error)
{
    if (strcasecmp(name, "sustain") == 0)
        return parse_span(value, &thresholds->sustain_ns, error);
    if (strcasecmp(name, "stall") == 0)
        return parse_span(value, &thresholds->stall_ns, error);
    if (strcasecmp(name, "boot") == 0)
        return parse_span(value, &thresholds->boot_ns, error);
    if (strcasecmp(name, "critical") == 0)
        return parse_level(value, "", &thresholds->critical, error);
    const char *nearest = NULL;
    rules_each(rule) {
        if (strcasecmp(name, rule->name) == 0)
            return parse_level(value, level_kinds[rule->level].suffix,
                               &thresholds->levels[rule - rules], error);
        nearest = text_nearer(name, nearest, rule->name);
    }
    if (nearest)
        return FAIL_WRONG_CALL(error, "no such rule; did you mean '%s'?", nearest);
    return FAIL_WRONG_CALL(error, "no such rule; `kvmfleet explain --rules` lists them");
}

struct thresholds thresholds_default(void)
{
    struct thresholds thresholds = {.sustain_ns = 120 * NS_PER_SECOND,
                                    .stall_ns = 15 * NS_PER_SECOND,
                                    .boot_ns = 120 * NS_PER_SECOND,
                                    .critical = 1};
    for (size_t index = 0; index < rule_count; index++)
        thresholds.levels[index] = rules[index].threshold;
    return thresholds;
}

bool thresholds_change(const char *text, void *thresholds, struct error *error)
{
    size_t length = strcspn(text, " =");
    const char *value = text + length + strspn(text + length, " ");
    if (*value++ != '=')
        return FAIL_WRONG_CALL(error, "threshold '%s': write NAME=VALUE", text);
    SCOPED(scoped_free) char *name = text_format("%.*s", (int)length, text);
    return parse_one(thresholds, name, value + strspn(value, " "), error) ||
           FAIL_CONTEXT(error, "threshold %s", name);
}

bool thresholds_parse(struct thresholds *thresholds, const char *const *typed, struct error *error)
{
    *thresholds = thresholds_default();
    array_each(text, typed)
        if (!thresholds_change(*text, thresholds, error))
            return false;
    return true;
}
