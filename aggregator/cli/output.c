#include "aggregator/cli/output.h"

#include <string.h>
#include <strings.h>

#include "aggregator/cli/cell.h"
#include "aggregator/cli/stacks.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/event.h"

/* The columns that say what a row of each grouping stands for. */
static const struct naming {
    const char *by;
    const char *columns;
} namings[] = {
    {"guest", "guest,host,pid,uuid"},
    {"pid", "pid,guest,host,uuid"},
    {"vcpu", "guest,host,pid,uuid,vcpu"},
};

static const char *const beside_key[EVENT_COUNT] = {
    [EVENT_MMIO] = "meaning",      [EVENT_IOPORT] = "meaning",       [EVENT_MSR] = "meaning",
    [EVENT_TRACEPOINT] = "parent", [EVENT_WAIT] = "peer?,peer_pid?",
};

static char *grouping_names(const Wire__Selection *selection)
{
    char *list = text_copy("");
    for (size_t index = 0; index < selection->n_by; index++) {
        const char *names = selection->by[index];
        for (size_t row = 0; row < LENGTH(namings); row++)
            if (strcasecmp(selection->by[index], namings[row].by) == 0)
                names = namings[row].columns;
        text_append(&list, "%s,", names);
        if (strcasecmp(names, "key") == 0 && beside_key[selection->event])
            text_append(&list, "%s,", beside_key[selection->event]);
    }
    return list;
}

static bool has_values(const struct column *column, const Wire__Table *table)
{
    for (size_t index = 0; index < table->n_rows; index++)
        if (column_value(column, table->rows[index]).kind != VALUE_NULL)
            return true;
    return false;
}

/* People tell guests apart by host and pid, and see a child's parent by its indent. */
static bool is_for_scripts(const struct column *column)
{
    return strcmp(column->name, "uuid") == 0 || strcmp(column->name, "parent") == 0;
}

struct column *listing_columns(const struct listing *listing, enum format format,
                               struct catalog *names)
{
    SCOPED(scoped_free) char *list = grouping_names(listing->selection);
    size_t grouping_length = strlen(list);
    text_append(&list, "%s,", listing->columns);
    if (column_named(listing->selection->sort))
        text_append(&list, "%s,", listing->selection->sort);
    if (has_values(column_named("origin"), listing->table))
        text_append(&list, "origin");

    struct column *columns = NULL;
    char *rest;
    for (char *name = strtok_r(list, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        bool is_optional = name[strlen(name) - 1] == '?';
        name[strlen(name) - is_optional] = '\0';
        const struct column *known = column_named(name);
        struct column column = known ? *known : column_of_label(name);
        bool is_implied = name < list + grouping_length && is_for_scripts(&column);
        if (format == FORMAT_TABLE &&
            (is_implied || (is_optional && !has_values(&column, listing->table))))
            continue;
        uint32_t number = catalog_add_text(names, column.name);
        if (number == arrlenu(columns))
            arrput(columns, known ? column : column_of_label(catalog_key(names, number)));
    }
    return columns;
}

void output_notices(const Wire__Answer *answer)
{
    for (size_t index = 0; index < answer->n_notices; index++)
        log_warning("%s", answer->notices[index]);
}

static void warn_of_addresses(const struct listing *listing)
{
    uint32_t event = listing->selection->event;
    for (size_t index = 0; index < listing->table->n_rows; index++) {
        const char *key = listing->table->rows[index]->key;
        if ((event == EVENT_SLEEP || event == EVENT_WORKQUEUE) && key &&
            strncmp(key, "0x", 2) == 0) {
            log_warning("functions show as addresses%s; give the recording's --kallsyms FILE",
                        event == EVENT_SLEEP ? ", and I/O waits as blocks" : "");
            return;
        }
    }
}

void output_answer(const Wire__Answer *answer, const struct listing *listing, enum format format)
{
    output_notices(answer);
    warn_of_addresses(listing);
    if (format == FORMAT_JSON) {
        output_json(output_json_answer(answer, listing));
    } else if (format == FORMAT_CSV) {
        output_csv(listing);
    } else if (format == FORMAT_FOLDED) {
        stacks_print_folded(listing);
        SCOPED(scoped_free) char *gaps = cell_of_gaps(listing->table);
        if (gaps)
            log_warning("the data is incomplete: %s", gaps);
    } else {
        output_window(answer);
        output_rows(listing);
        output_gaps(listing->table);
    }
}
