#include "aggregator/analysis/diagnosis/survey.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/query/column.h"
#include "common/base/text.h"
#include "common/model/message.h"

static char *const figure_names[FIGURES] = {
    "count", "time_ns", "cpu_ns",        "vcpu_seconds",    "vcpus",
    "cores", "rate",    "blocked_share", "memory_pressure", "io_pressure"};

static Wire__Selection select_figures(const struct survey_plan *plan, size_t count)
{
    Wire__Selection selection = WIRE__SELECTION__INIT;
    selection.without_percentiles = true;
    selection.metrics = (char **)figure_names;
    selection.n_metrics = plan->step_ns ? count : 0;
    return selection;
}

Wire__Query *survey_question(const struct survey_plan *plan)
{
    static char *const by_host[] = {"host"};
    static char *const by_key[] = {"pid", "key", "class"};
    Wire__Selection selections[1 + EVENT_COUNT];
    Wire__Selection *tables[1 + EVENT_COUNT] = {selections};
    selections[0] = select_figures(plan, plan->of_hosts ? FIGURES : FIGURE_CORES);
    selections[0].by = (char **)(plan->of_hosts ? by_host : by_key);
    selections[0].n_by = 1;
    selections[0].facts = true;
    selections[0].ledger = plan->of_hosts;

    Wire__Query query = WIRE__QUERY__INIT;
    query.n_tables = 1;
    for (uint32_t event = 0; event < EVENT_COUNT; event++) {
        if (!(plan->events >> event & 1))
            continue;
        Wire__Selection *selection = tables[query.n_tables] = &selections[query.n_tables];
        *selection = select_figures(plan, FIGURE_VCPUS);
        selection->event = event;
        selection->by = (char **)by_key;
        selection->n_by = event == EVENT_VMEXIT ? 3 : 2;
        query.n_tables++;
    }
    Wire__Moment since = WIRE__MOMENT__INIT;
    Wire__Moment until = WIRE__MOMENT__INIT;
    since.ns = plan->window.start_ns;
    until.ns = plan->window.end_ns;
    query.since = &since;
    query.until = &until;
    query.filter = (Wire__Filter *)plan->filter;
    query.tables = tables;
    query.step_ns = plan->step_ns;
    query.resolution_ns = plan->resolution_ns;
    return message_copy(&query);
}

static char *name_of(const Wire__Row *row)
{
    return text_format("%" PRIx64 " %s", row->incarnation, row->host);
}

static uint32_t number_of(const struct survey *survey, const Wire__Row *row)
{
    SCOPED(scoped_free) char *name = row->host ? name_of(row) : text_copy("");
    return catalog_find(&survey->names, name, strlen(name));
}

void survey_take(struct survey *survey, const Wire__Query *question, Wire__Answer *answer)
{
    survey_clear(survey);
    survey->answer = answer;
    survey->step_ns = (int64_t)question->step_ns;
    const Wire__Table *subjects = answer->tables[0];
    for (size_t index = 0; index < subjects->n_rows; index++) {
        const Wire__Row *row = subjects->rows[index];
        SCOPED(scoped_free) char *name = row->host && row->facts ? name_of(row) : NULL;
        if (name && catalog_add_text(&survey->names, name) == arrlenu(survey->subjects))
            arrput(survey->subjects, ((struct examinee){.row = row}));
    }
    for (size_t place = 1; place < question->n_tables; place++) {
        uint32_t event = question->tables[place]->event;
        const Wire__Table *table = survey->tables[event] = answer->tables[place];
        for (size_t index = 0; index < table->n_rows; index++) {
            uint32_t number = number_of(survey, table->rows[index]);
            if (number != CATALOG_MISSING)
                arrput(survey->subjects[number].keys[event], table->rows[index]);
        }
    }
}

void survey_clear(struct survey *survey)
{
    array_each(subject, survey->subjects)
        for (size_t event = 0; event < EVENT_COUNT; event++)
            arrfree(subject->keys[event]);
    arrfree(survey->subjects);
    catalog_clear(&survey->names);
    message_free(survey->answer);
    *survey = (struct survey){0};
}

const struct examinee *survey_find(const struct survey *survey, const Wire__Row *row)
{
    uint32_t number = number_of(survey, row);
    return number == CATALOG_MISSING ? NULL : &survey->subjects[number];
}

int survey_steps(const struct survey *survey)
{
    return (int)survey->answer->step_count;
}

struct span survey_span(const struct survey *survey, int step)
{
    const Wire__Answer *answer = survey->answer;
    if (step == WHOLE_WINDOW)
        return (struct span){answer->start_ns, answer->end_ns};
    int64_t start_ns = answer->first_step_ns + step * survey->step_ns;
    return (struct span){MAX(start_ns, answer->start_ns),
                         MIN(start_ns + survey->step_ns, answer->end_ns)};
}

double row_figure(const Wire__Row *row, enum figure figure, int step)
{
    if (step == WHOLE_WINDOW) {
        struct value value = column_value(column_named(figure_names[figure]), row);
        return value.kind == VALUE_NULL ? NAN : value.real;
    }
    bool is_there = figure < row->n_histories && (size_t)step < row->histories[figure]->n_values;
    return is_there ? row->histories[figure]->values[step] : NAN;
}
