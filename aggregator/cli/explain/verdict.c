#include "aggregator/cli/explain/verdict.h"

#include "aggregator/analysis/diagnosis/diagnosis_run.h"

bool verdict_diagnose(const struct query_options *options, const struct thresholds *thresholds,
                      struct diagnosis *diagnosis, struct error *error)
{
    struct diagnosis_run *run = diagnosis_run_new(
        &options->query, (struct diagnosis_run_options){.thresholds = thresholds});
    struct conversation *conversation = options->conversation;
    bool is_answered = true;
    while (is_answered && diagnosis_run_question(run)) {
        conversation_set_part(conversation, diagnosis_run_progress(run),
                              diagnosis_run_progress(run));
        Wire__Answer *answer = conversation_ask(conversation, diagnosis_run_question(run), error);
        is_answered = answer || diagnosis_run_survive(run, error);
        if (answer)
            diagnosis_run_answer(run, answer);
    }
    *diagnosis = diagnosis_run_finish(run);
    diagnosis_run_free(run);
    return is_answered;
}
