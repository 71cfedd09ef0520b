#include "aggregator/cli/top/examiner.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/diagnosis/bulletin.h"
#include "aggregator/analysis/question.h"
#include "aggregator/cli/top/view.h"
#include "aggregator/query/label.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/message.h"

/* It rests ten times as long as it worked, and at least this. */
#define LEAST_REST_NS (10 * NS_PER_SECOND)
#define UNREADY_NS (500 * NS_PER_MS)
enum { REST_RATIO = 10 };

static void forget(struct examiner *examiner)
{
    diagnosis_run_free(examiner->run);
    examiner->run = NULL;
    examiner->wants_bulletin = false;
    diagnosis_clear(&examiner->diagnosis);
    text_replace(&examiner->failure, NULL);
}

void examiner_aim(struct examiner *examiner, const Wire__Query *request)
{
    if (examiner->request && questions_are_equal(examiner->request, request))
        return;
    examiner_clear(examiner);
    examiner->request = message_copy(request);
    examiner->due_ns = 0;
}

static void take(struct examiner *examiner, Wire__Answer *answer, const struct error *error)
{
    if (answer)
        diagnosis_run_answer(examiner->run, answer);
    bool goes_on = answer || diagnosis_run_survive(examiner->run, error);
    if (goes_on && diagnosis_run_question(examiner->run))
        return;
    struct diagnosis found = goes_on ? diagnosis_run_finish(examiner->run) : (struct diagnosis){0};
    forget(examiner);
    examiner->diagnosis = found;
    examiner->failure = goes_on ? NULL : text_copy(error->message);
    uint64_t now_ns = clock_monotonic_ns();
    examiner->due_ns = now_ns + MAX(REST_RATIO * (now_ns - examiner->started_ns), LEAST_REST_NS);
}

static void take_bulletin(struct examiner *examiner, Wire__Answer *answer,
                          const struct error *error)
{
    forget(examiner);
    bool is_ready = answer && answer->bulletin && answer->bulletin->is_ready;
    examiner->lacks_bulletins = answer && !answer->bulletin;
    examiner->failure = answer ? NULL : text_copy(error->message);
    examiner->due_ns = clock_monotonic_ns() + (is_ready || !answer ? LEAST_REST_NS : UNREADY_NS);
    if (is_ready)
        examiner->diagnosis = bulletin_read(answer);
    else
        message_free(answer);
}

static bool suits_bulletin(const struct examiner *examiner)
{
    const Wire__Query *request = examiner->request;
    const struct query_options *options = examiner->options;
    return !examiner->lacks_bulletins && source_is_remote(&options->source) &&
           !options->thresholds && !request->since && !request->until && !request->at &&
           !request->resolution_ns &&
           (!request->filter || !protobuf_c_message_get_packed_size(&request->filter->base));
}

static void on_answer(void *context, Wire__Answer *answer, const struct error *error)
{
    struct examiner *examiner = context;
    examiner->is_asking = false;
    if (examiner->run)
        take(examiner, answer, error);
    else if (examiner->wants_bulletin)
        take_bulletin(examiner, answer, error);
    else
        message_free(answer);
    examiner->on_answer(examiner->context);
}

void examiner_go_on(struct examiner *examiner, bool is_live)
{
    if (examiner->is_asking)
        return;
    if (!examiner->run) {
        if ((examiner->diagnosis.scope && !is_live) || clock_monotonic_ns() < examiner->due_ns)
            return;
        if (suits_bulletin(examiner)) {
            examiner->is_asking = examiner->wants_bulletin = true;
            source_ask(examiner->source, &QUERY(.findings = true), on_answer, examiner);
            return;
        }
        examiner->started_ns = clock_monotonic_ns();
        examiner->run = diagnosis_run_new(
            examiner->request,
            (struct diagnosis_run_options){.thresholds = &examiner->thresholds,
                                           .stays_in_window = true,
                                           .skips_optional = examiner->options->source.local});
    }
    examiner->is_asking = true;
    source_ask(examiner->source, diagnosis_run_question(examiner->run), on_answer, examiner);
}

void examiner_clear(struct examiner *examiner)
{
    forget(examiner);
    message_free(examiner->request);
    examiner->request = NULL;
}

bool examiner_row_has(const void *context, const struct symptom *symptom)
{
    const Wire__Row *row = context;
    const Wire__Row *subject = symptom->subject;
    if (row->has_incarnation)
        return row->incarnation == subject->incarnation;
    if (row->host && strcmp(row->host, subject->host) != 0)
        return false;
    repeated_each(label, row, labels) {
        const char *value = label_find(subject->labels, subject->n_labels, label->name);
        if (!value || strcmp(value, label->value) != 0)
            return false;
    }
    return true;
}

bool examiner_marks(const struct examiner *examiner, const Wire__Row *row)
{
    if (row->key || row->row_class || row->has_vcpu || row->has_cpu ||
        (!row->host && !row->n_labels))
        return false;
    array_each(symptom, examiner->diagnosis.symptoms)
        if (examiner_row_has(row, symptom))
            return true;
    return false;
}
