#include "aggregator/analysis/diagnosis/bulletin.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/message_literal.h"
#include "common/base/text.h"
#include "common/model/message.h"

/* A symptom and its message spell these alike, and so do their readings. */
#define COPY_FIGURES(to, from)                                                                     \
    ((to)->figure = (from)->figure, (to)->baseline = (from)->baseline,                             \
     (to)->notes = (from)->notes, (to)->cost = (from)->cost,                                       \
     (to)->cost_is_cpu = (from)->cost_is_cpu, (to)->began_ns = (from)->began_ns,                   \
     (to)->blur_ns = (from)->blur_ns, (to)->ended_ns = (from)->ended_ns)
#define COPY_READING(to, from)                                                                     \
    ((to)->seconds = (from)->seconds, (to)->amount = (from)->amount,                               \
     (to)->extent = (from)->extent, (to)->cost_seconds = (from)->cost_seconds,                     \
     (to)->cost_is_cpu = (from)->cost_is_cpu, (to)->ordinary_seconds = (from)->ordinary_seconds,   \
     (to)->wanted_seconds = (from)->wanted_seconds, (to)->worst_vcpu = (from)->worst_vcpu,         \
     (to)->worst_amount = (from)->worst_amount,                                                    \
     (to)->worst_cost_seconds = (from)->worst_cost_seconds,                                        \
     (to)->worst_wanted_seconds = (from)->worst_wanted_seconds)

static Wire__Symptom *write_symptom(const struct symptom *symptom)
{
    Wire__Reading reading = WIRE__READING__INIT;
    COPY_READING(&reading, &symptom->while_fired);
    SCOPED(scoped_array) Wire__Clue **clues = NULL;
    array_each(clue, symptom->clues)
        arrput(clues, clue);
    Wire__Symptom *message =
        MESSAGE(Symptom, symptom, .rule = (char *)symptom->rule->name, .subject = symptom->subject,
                .while_fired = &reading, .peer = symptom->peer, .severity = symptom->severity,
                .confidence = symptom->confidence, .onset = symptom->onset, .clues = clues,
                .n_clues = arrlenu(clues));
    COPY_FIGURES(message, symptom);
    return message_copy(message);
}

Wire__Answer *bulletin_write(const struct diagnosis *diagnosis)
{
    const Wire__Answer *scope = diagnosis->scope;
    Wire__Answer *answer = message_copy(
        MESSAGE(Answer, answer, .has_start_ns = scope->has_end_ns, .has_end_ns = scope->has_end_ns,
                .start_ns = scope->start_ns, .end_ns = scope->end_ns,
                .bulletin = MESSAGE(Bulletin, bulletin, .is_ready = true)));
    Wire__Bulletin *bulletin = answer->bulletin;
    bulletin->symptoms = memory_zeroed(arrlenu(diagnosis->symptoms), sizeof(Wire__Symptom *));
    array_each(symptom, diagnosis->symptoms)
        bulletin->symptoms[bulletin->n_symptoms++] = write_symptom(symptom);
    return answer;
}

static struct symptom read_symptom(const Wire__Symptom *message, const struct rule *rule)
{
    struct symptom symptom = {.rule = rule,
                              .subject = message_copy(message->subject),
                              .peer = message->peer ? message_copy(message->peer) : NULL,
                              .severity = MIN(message->severity, SEVERITY_CRITICAL),
                              .confidence = MIN(message->confidence, CONFIDENCE_CERTAIN),
                              .onset = MIN(message->onset, ONSET_WITH_GUEST)};
    COPY_FIGURES(&symptom, message);
    COPY_READING(&symptom.while_fired, message->while_fired);
    for (size_t index = 0; index < message->n_clues; index++) {
        const Wire__Clue *clue = message->clues[index];
        if (clue->event < EVENT_COUNT)
            arrput(symptom.clues, *MESSAGE(Clue, clue, clue->event, text_copy(clue->key),
                                           clue->meaning ? text_copy(clue->meaning) : NULL,
                                           clue->figure, clue->is_doubtful));
    }
    symptom.advice = symptom_advise(&symptom);
    return symptom;
}

struct diagnosis bulletin_read(Wire__Answer *answer)
{
    struct diagnosis diagnosis = {.scope = answer};
    for (size_t index = 0; index < answer->bulletin->n_symptoms; index++) {
        const Wire__Symptom *message = answer->bulletin->symptoms[index];
        rules_each(rule)
            if (strcmp(rule->name, message->rule) == 0 && message->subject->host &&
                message->subject->facts)
                arrput(diagnosis.symptoms, read_symptom(message, rule));
    }
    message_free(answer->bulletin);
    answer->bulletin = NULL;
    return diagnosis;
}
