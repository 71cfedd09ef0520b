/* What became of a trace on its hosts. */
#include "aggregator/cli/trace/trace.h"

#include <stdio.h>
#include <sys/param.h>

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

void outcome_note_span(struct outcome *outcome, const char *host, struct span span)
{
    uint32_t number = intern_table_add_text(&outcome->hosts, host);
    if (number == arrlenu(outcome->spans))
        arrput(outcome->spans, span);
    outcome->spans[number] = span;
}

struct span outcome_window(const struct outcome *outcome)
{
    struct span window = {INT64_MAX, 0};
    array_each(span, outcome->spans)
        window =
            (struct span){MIN(window.start_ns, span->start_ns), MAX(window.end_ns, span->end_ns)};
    return window;
}

bool outcome_report(const struct outcome *outcome, struct error *error)
{
    fflush(stdout);
    array_each(notice, outcome->notices)
        log_warning("%s", *notice);
    array_each(failure, outcome->failures)
        if (failure != &arrlast(outcome->failures))
            log_line("%s", *failure);
    return !outcome->failures || FAIL(error, "%s", arrlast(outcome->failures));
}

json_t *outcome_json(const struct outcome *outcome)
{
    json_t *array = texts_json(outcome->notices);
    array_each(failure, outcome->failures)
        json_array_append_new(array, text_json(*failure));
    return array;
}

void outcome_clear(struct outcome *outcome)
{
    intern_table_clear(&outcome->hosts);
    arrfree(outcome->spans);
    text_free_all(&outcome->notices);
    text_free_all(&outcome->failures);
}
