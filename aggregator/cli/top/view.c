#include "aggregator/cli/top/view.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/report.h"
#include "aggregator/query/column.h"
#include "aggregator/query/label.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum { SUFFERERS_NAMED = 3 };

/* Beyond this, a table of hosts comes from their summaries, far quicker than one of guests. */
#define LONGEST_WITH_SUFFERERS_NS NS_PER_HOUR

bool selection_lists_hosts(const Wire__Selection *selection)
{
    return selection->n_by == 1 && report_groups_by(selection, "host");
}

bool selection_lists_keys(const Wire__Selection *selection)
{
    return report_groups_by(selection, "key") || report_groups_by(selection, "class") ||
           report_groups_by(selection, "cpu");
}

bool selection_has_overview(const Wire__Selection *selection, const struct preset *preset)
{
    return preset->overview && !(preset->figures && selection_lists_keys(selection));
}

/* `changed` may point into the selection that it replaces. */
static void replace_selection(struct view *view, const Wire__Selection *changed)
{
    Wire__Selection *copy = message_copy(changed);
    message_free(view->selection);
    view->selection = copy;
}

void view_set_grouping(struct view *view, const char *list)
{
    SCOPED(text_free_all) char **by = text_split(list, ", ");
    Wire__Selection changed = *view->selection;
    SET_REPEATED(&changed, by, by);
    replace_selection(view, &changed);
    cursor_clear(&view->cursor);
}

/* Guests, then vCPUs, then keys: the first that is not pinned. NULL if all are. A pinned key stays
 * in the grouping, which leaves out whoever never had it. */
static const char *next_grouping(const struct view *view, const Wire__Pin *pin)
{
    if (*pin->row_class && !*pin->key)
        return "key";
    if (!pin->incarnation)
        return *pin->key ? "guest,key" : "guest";
    /* Threads, disks and interfaces belong to no vCPU. */
    if (view->preset && !*pin->key)
        return view->preset->figures ? "key" : NULL;
    if (view->preset)
        return event_kind(view->preset->event)->moves_bytes && !*pin->row_class ? "class" : NULL;
    if (!pin->n_vcpus)
        return *pin->key ? "vcpu,key" : "vcpu";
    return *pin->key ? NULL : "key";
}

/* Exits, time and the views are first a matter of whose they are; other events, of what they are.
 */
static const char *first_grouping(const struct view *view)
{
    const Wire__Selection *selection = view->selection;
    if (view->preset || selection->event == EVENT_VMEXIT || selection->event == EVENT_STATE)
        return next_grouping(view, selection->pin) ?: "guest";
    return selection->event == EVENT_WAIT && !selection->pin->incarnation ? "guest,key" : "key";
}

struct view view_of_options(const Wire__Selection *selection, const Wire__Filter *filter,
                            const struct preset *preset)
{
    struct view view = {.filter = message_copy(filter),
                        .preset = preset ?: preset_of_event(selection->event),
                        .path = text_copy("fleet")};
    Wire__Selection pinned = *selection;
    pinned.event = preset ? preset->event : selection->event;
    pinned.pin = &(Wire__Pin)WIRE__PIN__INIT;
    replace_selection(&view, &pinned);
    if (!selection->n_by)
        view_set_grouping(&view, first_grouping(&view));
    return view;
}

void view_clear(struct view *view)
{
    message_free(view->selection);
    message_free(view->filter);
    free(view->path);
    free(view->search);
    column_choice_clear(&view->columns);
    cursor_clear(&view->cursor);
    *view = (struct view){0};
}

void view_set_sort(struct view *view, const char *column, bool reverse)
{
    message_set_text(&view->selection->sort, column);
    view->selection->reverse = reverse;
}

void view_set_event(struct view *view, enum event event)
{
    view->selection->event = event;
    view->preset = preset_of_event(event);
    view_set_sort(view, "", false);
    view_set_grouping(view, first_grouping(view));
}

void view_set_preset(struct view *view, const struct preset *preset)
{
    Wire__Selection *selection = view->selection;
    selection->event = preset ? preset->event : EVENT_VMEXIT;
    view->preset = preset;
    view_set_sort(view, "", false);
    column_choice_clear(&view->columns);
    if (selection->pin->incarnation || selection_lists_keys(selection) ||
        report_groups_by(selection, "vcpu"))
        view_set_grouping(view, first_grouping(view));
}

/* Pins what the row stands for and is not pinned yet, and adds it to the path. */
static void pin_row(Wire__Pin *pin, uint32_t *vcpu, const Wire__Row *row, char **path)
{
    if (row->host && !*pin->host)
        text_append(path, " > %s", pin->host = row->host);
    if (row->has_incarnation && !pin->incarnation) {
        pin->incarnation = row->incarnation;
        text_append(path, " > %s", row->guest ? row->guest : "");
    }
    if (row->has_vcpu && !pin->n_vcpus) {
        *vcpu = row->vcpu;
        pin->vcpus = vcpu;
        pin->n_vcpus = 1;
        text_append(path, " > vCPU %" PRIu64, row->vcpu);
    }
    if (row->row_class && !*pin->row_class)
        text_append(path, " > %s", pin->row_class = row->row_class);
    if (row->key && !*pin->key)
        text_append(path, " > %s", pin->key = row->key);
}

/* A label has no pin, so the row's value takes the place of any others in the filter. */
static bool narrow_by_label(struct view *view, const char *name, const Wire__Row *row)
{
    Wire__Label label = WIRE__LABEL__INIT;
    label.name = (char *)name;
    label.value = (char *)label_find(row->labels, row->n_labels, name);
    if (!label.value)
        return false;
    Wire__Filter *old = view->filter;
    SCOPED(scoped_array) Wire__Label **labels = NULL;
    repeated_each(other, old, labels)
        if (strcmp(other->name, name) != 0)
            arrput(labels, other);
    arrput(labels, &label);
    Wire__Filter changed = *old;
    SET_REPEATED(&changed, labels, labels);
    view->filter = message_copy(&changed);
    message_free(old);
    text_append(&view->path, " > %s=%s", name, label.value);
    return true;
}

bool view_enter(const struct view *view, const Wire__Row *row, struct view *inner)
{
    *inner = (struct view){.filter = message_copy(view->filter),
                           .preset = view->preset,
                           .path = text_copy(view->path)};
    Wire__Selection selection = *view->selection;
    bool is_exact = !report_groups_by(&selection, "cpu");
    repeated_each(by, &selection, by)
        if (!column_named(by))
            is_exact &= narrow_by_label(inner, label_name(by), row);
    size_t length_with_labels = strlen(inner->path);

    Wire__Pin pin = *selection.pin;
    uint32_t vcpu;
    pin_row(&pin, &vcpu, row, &inner->path);
    const char *grouping =
        strlen(inner->path) > length_with_labels ? next_grouping(view, &pin) : "host";
    if (!is_exact || !grouping || strcmp(inner->path, view->path) == 0) {
        view_clear(inner);
        return false;
    }
    selection.pin = &pin;
    replace_selection(inner, &selection);
    view_set_grouping(inner, grouping);
    if (selection_lists_keys(inner->selection) == selection_lists_keys(view->selection))
        inner->columns = column_choice_copy(&view->columns);
    const struct column *sort = column_named(selection.sort);
    if (!sort || !column_is_figure(sort) || sort->need == NEEDS_FACTS ||
        selection_lists_keys(inner->selection))
        view_set_sort(inner, "", false);
    return true;
}

/* Never the time of exits, where an idle guest's halts would come first. */
static const char *default_sort(const struct view *view, const struct period *period)
{
    const Wire__Selection *selection = view->selection;
    const struct preset *preset = view->preset;
    if (preset)
        return selection_has_overview(selection, preset) ? preset->overview_sort : preset->sort;
    if (selection->event == EVENT_STATE)
        return selection_lists_keys(selection) ? "time_ns" : "wait_share";
    if (event_kind(selection->event)->is_delay)
        return "time_ns";
    return period_is_momentary(period) ? "current_rate" : "count";
}

static void ask_for_trend(Wire__Query *query, Wire__Selection *selection,
                          const struct period *period)
{
    static char *const metrics[] = {"rate"};
    query->step_ns = period_trend_step_ns(period);
    if (query->step_ns) {
        selection->metrics = (char **)metrics;
        selection->n_metrics = LENGTH(metrics);
    } else {
        int64_t seconds = period_span_ns(period) / NS_PER_SECOND;
        selection->series_seconds = MIN(MAX(seconds, 1), PERIOD_SERIES_SECONDS);
    }
}

size_t view_sufferings(const struct view *view, const struct suffering *sufferings[MOST_SUFFERINGS])
{
    size_t count = 0;
    if (view->preset && view->preset->suffering.title)
        sufferings[count++] = &view->preset->suffering;
    sufferings[count++] = &suffering_steal;
    return count;
}

Wire__Query *view_question(const struct view *view, const struct period *period,
                           enum audience audience)
{
    const struct preset *preset = view->preset;
    Wire__Selection selections[1 + MOST_SUFFERINGS];
    Wire__Selection *selection = selections;
    *selection = *view->selection;
    if (!*selection->sort)
        selection->sort = (char *)default_sort(view, period);
    selection->ledger = true;
    selection->facts =
        selection_lists_hosts(selection) || (preset && !selection_lists_keys(selection));
    Wire__Query query = QUERY(.filter = view->filter, .totals = true);
    bool is_counted = !event_kind(selection->event)->has_only_time && (!preset || preset->figures);
    selection->leading_key = is_counted && !preset && !report_groups_by(selection, "key");
    column_choice_provide(&view->columns, selection);
    if (is_counted && audience == FOR_SCREEN)
        ask_for_trend(&query, selection, period);

    Wire__Selection *tables[LENGTH(selections)] = {selection};
    const struct suffering *sufferings[MOST_SUFFERINGS];
    bool names_sufferers =
        audience != FOR_SCRIPTS &&
        (period->has_ended || period_span_ns(period) <= LONGEST_WITH_SUFFERERS_NS);
    query.tables = tables;
    query.n_tables = 1 + (names_sufferers ? view_sufferings(view, sufferings) : 0);
    char *by_guest = "guest";
    for (size_t index = 1; index < query.n_tables; index++) {
        /* Sorting by a column has it worked out. */
        const struct suffering *suffering = sufferings[index - 1];
        selections[index] =
            SELECTION((char *)suffering->column, .event = suffering->event, .by = &by_guest,
                      .n_by = 1, .limit = SUFFERERS_NAMED, .without_percentiles = true);
        tables[index] = &selections[index];
    }

    period_apply(period, &query, (Wire__Moment[2]){0});
    query.live = period_is_live(period) && period_is_momentary(period) && !query.until && !query.at;
    return message_copy(&query);
}

bool questions_are_equal(const Wire__Query *one, const Wire__Query *other)
{
    SCOPED(scoped_array) uint8_t *first = NULL;
    SCOPED(scoped_array) uint8_t *second = NULL;
    message_pack(one, &first);
    message_pack(other, &second);
    return arrlenu(first) == arrlenu(second) &&
           (!first || memcmp(first, second, arrlenu(first)) == 0);
}
