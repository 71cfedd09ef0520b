#include "common/service/reload.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

static const char *last_value(const struct options *options, const struct option_row *row)
{
    const char *value = "";
    array_each(given, options->given)
        if (given->row == row)
            value = given->value;
    return value;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

void reload_log_success(const struct options *at_start, const struct options *fresh,
                        const char *const *live)
{
    SCOPED(scoped_free) char *waiting = NULL;
    for (const struct option_group *group = fresh->groups; group->rows; group++)
        for (const struct option_row *row = group->rows; row->name; row++)
            if (!is_among(row->name, live) &&
                strcmp(last_value(at_start, row), last_value(fresh, row)) != 0)
                text_append(&waiting, "%s%s", waiting ? ", " : "", row->name);
    if (waiting)
        log_line("reloaded the settings and certificates; a restart is needed for: %s", waiting);
    else
        log_line("reloaded the settings and certificates");
}

void reload_log_failure(const struct error *error)
{
    log_warning("nothing was reloaded, and the old settings stay: %s", error->message);
}
