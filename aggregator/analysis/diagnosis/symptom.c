#include "aggregator/analysis/diagnosis/symptom.h"

#include <math.h>
#include <sys/param.h>

#include "aggregator/analysis/diagnosis/course.h"
#include "aggregator/analysis/diagnosis/presence.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/model/message.h"

/* One calm step may be a sliver or a stall, so it marks neither a beginning nor an end. */
enum { CALM_STEPS = 2 };

/* What is left of a loss counts if it is a notable part of a total that lasts. */
static bool is_sustained(const struct meter *meter, const struct course *course,
                         const struct survey *hosts, const struct thresholds *thresholds)
{
    if (course_lasts(course, meter, thresholds))
        return true;
    if (!course->fired || !meter_goes_with_total(meter, thresholds))
        return false;
    struct meter total = meter_of_total_loss(meter, thresholds);
    SCOPED(course_clear) struct course all = course_follow(&total, hosts, thresholds);
    return course_lasts(&all, &total, thresholds) &&
           course->while_fired.cost_seconds >= NOTABLE_PART * all.while_fired.cost_seconds;
}

/* A PC's triple fault resets it, and its VMM runs on. */
static bool may_have_shut_down(const struct meter *meter, const struct survey *hosts,
                               const int *fired)
{
    if (!meter->rule->may_be_shutdown || guest_has_known_machine(meter->accounts->subject->row))
        return false;
    bool was_missed = false;
    for (int step = fired[0]; step < survey_steps(meter->accounts->survey); step++) {
        double present = account_at(meter->accounts, step)->seconds;
        if (step > fired[0] + 1 && present > 0)
            return false;
        was_missed = was_missed || presence_of_host(meter->accounts, hosts, step) > present + 0.5;
    }
    return was_missed;
}

static enum severity grade(const struct symptom *symptom, const struct course *course,
                           const struct thresholds *thresholds)
{
    const struct rule *rule = symptom->rule;
    const struct reading *sum = &course->while_fired;
    if (!rule_is_fault(rule))
        return SEVERITY_WARNING;
    if (symptom->notes >> NOTE_SHUT_DOWN & 1 ||
        (rule->is_notice && !threshold_is_set(thresholds, rule)))
        return SEVERITY_NOTICE;
    if (rule->level == LEVEL_COUNT || course_is_critical(course, thresholds))
        return SEVERITY_CRITICAL;
    bool is_trifle = rule->harm == HARM_EXITS && !threshold_is_set(thresholds, rule) &&
                     sum->cost_seconds < (NOTABLE_COST - ROUNDING) * sum->seconds;
    return is_trifle ? SEVERITY_NOTICE : SEVERITY_WARNING;
}

/* perf.data does not tell a guest's age, so a short file may show a boot. */
static enum confidence weigh(const struct symptom *symptom, const struct thresholds *thresholds)
{
    const struct rule *rule = symptom->rule;
    if (symptom->subject->guest && !rule->fires_at_boot && !symptom->subject->has_started_ns &&
        symptom->while_fired.seconds * NS_PER_SECOND < (double)thresholds->boot_ns)
        return CONFIDENCE_POSSIBLE;
    if (symptom->notes >> NOTE_PAUSED & 1)
        return CONFIDENCE_CERTAIN;
    bool is_doubtful = symptom->clues && symptom->clues[0].is_doubtful;
    return is_doubtful ? MIN(rule->confidence, CONFIDENCE_LIKELY) : rule->confidence;
}

static unsigned take_notes(const struct meter *meter, int step)
{
    struct reading reading = meter_read(meter, step);
    unsigned taken = 0;
    for (enum note_id id = 0; id < NOTE_COUNT; id++)
        if (meter->rule->notes >> id & 1 && meter_passes(meter, notes[id].holds, &reading, step))
            taken |= 1U << id;
    return taken;
}

/* What a note adds is nearer to the cause, and comes first. */
struct advice *symptom_advise(const struct symptom *symptom)
{
    enum remedy wanted[MOST_REMEDIES] = {REMEDY_NONE};
    bool is_withheld[REMEDY_COUNT] = {[REMEDY_NONE] = true};
    size_t count = 0;
    for (enum note_id id = 0; id < NOTE_COUNT; id++) {
        if (!(symptom->notes >> id & 1))
            continue;
        is_withheld[notes[id].withholds] = true;
        if (notes[id].adds && count < MOST_REMEDIES)
            wanted[count++] = notes[id].adds;
    }
    for (size_t index = 0; index < MOST_REMEDIES && count < MOST_REMEDIES; index++)
        if (!is_withheld[symptom->rule->remedies[index]])
            wanted[count++] = symptom->rule->remedies[index];
    return remedies_advise(wanted, symptom->subject)
               ?: remedies_advise((enum remedy[MOST_REMEDIES]){symptom->rule->last_resort},
                                  symptom->subject);
}

/* It goes on across gaps, and stops at steps that are known to be calm. */
void symptom_walk_back(struct symptom *symptom, const struct meter *meter,
                       const struct thresholds *thresholds)
{
    const Wire__Row *subject = symptom->subject;
    for (int step = survey_steps(meter->accounts->survey) - 1; step >= 0; step--) {
        struct span span = survey_span(meter->accounts->survey, step);
        if (span.start_ns >= symptom->began_ns)
            continue;
        struct reading reading = meter_read(meter, step);
        if (!reading.seconds)
            continue;
        bool fires = meter_fires(meter, &reading, step, thresholds);
        if (fires || !symptom->calm_steps)
            symptom->blur_ns = meter->accounts->survey->step_ns;
        symptom->calm_steps = fires ? 0 : symptom->calm_steps + 1;
        if (fires)
            symptom->began_ns = span.start_ns;
        if (symptom->calm_steps == CALM_STEPS) {
            symptom->onset = ONSET_SEEN;
            return;
        }
    }
    if (subject->has_started_ns && subject->started_ns >= symptom->began_ns - symptom->blur_ns) {
        symptom->onset = ONSET_WITH_GUEST;
        symptom->began_ns = subject->started_ns;
        return;
    }
    /* "Or earlier" must hold even if the data begins late in a long step. */
    for (int step = 0; step < survey_steps(meter->accounts->survey); step++)
        if (survey_span(meter->accounts->survey, step).start_ns == symptom->began_ns) {
            symptom->began_ns =
                presence_by_ns(meter->accounts, step, meter_read(meter, step).seconds);
            return;
        }
}

static Wire__Row *copy_without_histories(const Wire__Row *row)
{
    Wire__Row bare = *row;
    bare.n_histories = 0;
    return message_copy(&bare);
}

bool symptom_find(struct symptom *symptom, const struct meter *meter, const struct survey *hosts,
                  const struct thresholds *thresholds)
{
    const struct rule *rule = meter->rule;
    SCOPED(course_clear) struct course course = course_follow(meter, hosts, thresholds);
    if (!is_sustained(meter, &course, hosts, thresholds))
        return false;

    Wire__Row subject = presence_with_start(meter->accounts, hosts);
    int *fired = course.fired;
    struct reading sum = course.while_fired;
    sum.worst_vcpu = 2 * course.worst_votes >= arrlen(fired) ? course.worst_vcpu : -1;
    const struct survey *survey = meter->accounts->survey;
    bool is_counted = rule->level == LEVEL_COUNT;
    double extent = is_counted ? 1 : sum.extent;
    *symptom = (struct symptom){
        .rule = rule,
        .subject = copy_without_histories(&subject),
        .figure = sum.amount / extent,
        .while_fired = sum,
        .baseline = meter->baseline,
        .clues = clues_gather(meter, fired, extent),
        .notes = take_notes(meter, course.peak_step),
        .cost = is_counted ? NAN : course.cost_seconds / course.known_seconds,
        .cost_is_cpu = sum.cost_is_cpu,
        .onset = is_counted ? ONSET_SEEN : ONSET_OR_EARLIER,
        .began_ns = survey_span(survey, fired[0]).start_ns,
        .blur_ns = survey->step_ns,
    };
    symptom->notes |= (unsigned)may_have_shut_down(meter, hosts, fired) << NOTE_SHUT_DOWN;
    symptom->severity = grade(symptom, &course, thresholds);
    symptom->confidence = weigh(symptom, thresholds);
    if (symptom->notes >> NOTE_BUILT_IN_CARD & 1)
        message_set_text(&symptom->subject->setup->networks, "default");
    symptom->advice = symptom_advise(symptom);
    for (size_t index = 0; index < meter->rival_count; index++)
        arrput(symptom->rivals, meter->rivals[index].rule);
    if (course.calm_steps >= CALM_STEPS || is_counted)
        symptom->ended_ns = survey_span(survey, arrlast(fired)).end_ns;
    if (!is_counted)
        symptom_walk_back(symptom, meter, thresholds);
    return true;
}

void symptom_clear(struct symptom *symptom)
{
    message_free(symptom->subject);
    message_free(symptom->peer);
    clues_free(symptom->clues);
    arrfree(symptom->rivals);
    advice_free(symptom->advice);
}

void symptoms_drop_from(struct symptom **symptoms, size_t first)
{
    while (arrlenu(*symptoms) > first) {
        struct symptom last = arrpop(*symptoms);
        symptom_clear(&last);
    }
}

const char *severity_name(enum severity severity)
{
    static const char *const names[] = {"notice", "warning", "critical"};
    return names[severity];
}
