#include "aggregator/analysis/diagnosis/examination.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/diagnosis/course.h"
#include "common/base/memory.h"

/* The meters that have taken their part, and after them the one whose turn it is. */
struct lineup {
    const struct thresholds *thresholds;
    struct accounts accounts;
    struct meter meters[MOST_RULES];
    size_t count;
};

static struct lineup lineup_of(const struct examination *examination)
{
    return (struct lineup){examination->thresholds,
                           .accounts = accounts_new(examination->survey, examination->guest)};
}

static struct meter *lineup_next(struct lineup *lineup, const struct rule *rule, double baseline)
{
    struct meter *meter = &lineup->meters[lineup->count];
    meter_clear(meter);
    *meter = meter_new(rule, &lineup->accounts, lineup->meters, lineup->count);
    meter->baseline = rule_has_baseline(rule) ? baseline : 0;
    meter->is_raised = threshold_is_raised(lineup->thresholds, rule);
    return meter;
}

static void lineup_clear(struct lineup *lineup)
{
    for (size_t index = 0; index < MOST_RULES; index++)
        meter_clear(&lineup->meters[index]);
    accounts_clear(&lineup->accounts);
}

static bool is_checked(const struct examination *examination, const struct rule *rule)
{
    return !rule_is_of_hosts(rule) && !examination->diagnosis->checks[rule - rules].why_not &&
           !(rule_has_baseline(rule) && isnan(examination->baseline)) &&
           (!examination->is_of_losses || harm_is_loss(rule->harm));
}

struct suspicion examination_screen(const struct examination *examination, double part,
                                    double part_for_services)
{
    SCOPED(lineup_clear) struct lineup lineup = lineup_of(examination);
    struct suspicion suspicion = {0};
    rules_each(rule) {
        bool *is_suspect = rule_is_of_services(rule) ? &suspicion.of_services
                           : rule_has_baseline(rule) ? &suspicion.of_past
                                                     : &suspicion.of_vcpus;
        if (!*is_suspect && is_checked(examination, rule))
            *is_suspect = meter_may_fire(lineup_next(&lineup, rule, examination->baseline),
                                         examination->thresholds,
                                         rule_is_of_services(rule) ? part_for_services : part);
    }
    return suspicion;
}

static bool fires(const struct examination *examination, const struct meter *meter,
                  const struct survey *hosts, const struct thresholds *thresholds)
{
    struct symptom symptom;
    if (!is_checked(examination, meter->rule) || !symptom_find(&symptom, meter, hosts, thresholds))
        return false;
    if (rule_has_baseline(meter->rule) && diagnosis_explains(examination->diagnosis, &symptom)) {
        symptom_clear(&symptom);
        return false;
    }
    arrput(examination->diagnosis->symptoms, symptom);
    return true;
}

/* What the user has silenced with a threshold must not come back as unexplained. */
static bool is_silenced(const struct meter *meter)
{
    const struct rule *rule = meter->rule;
    if (!meter->is_raised || rule_has_baseline(rule) || rule_is_of_hosts(rule))
        return false;
    if (rule_is_of_services(rule))
        return true; /* the others ask in each step whether it applies */
    struct reading reading = meter_read(meter, WHOLE_WINDOW);
    return meter_passes(meter, rule->applies, &reading, WHOLE_WINDOW);
}

/* `lasting` has a bit for each harm whose rules need less time. Returns one for each harm of which
 * some was left unexplained. */
static unsigned take_turns(const struct examination *examination, const struct survey *hosts,
                           struct lineup *lineup, unsigned lasting)
{
    struct thresholds sooner = *examination->thresholds;
    sooner.sustain_ns /= 4;
    unsigned unexplained = 0;
    lineup->count = 0;
    for (enum turn turn = 0; turn < TURN_COUNT; turn++)
        rules_each(rule) {
            if (rule->turn != turn || rule_is_of_services(rule) != examination->is_of_services)
                continue;
            const struct meter *meter = lineup_next(lineup, rule, examination->baseline);
            bool has_fired = fires(examination, meter, hosts,
                                   lasting >> rule->harm & 1 ? &sooner : examination->thresholds);
            if (turn == TURN_REST)
                unexplained |= (unsigned)has_fired << rule->harm;
            else if (has_fired || is_silenced(meter))
                lineup->count++;
        }
    return unexplained;
}

/* Causes that are critical together make the costliest of them so. They are the symptoms from
 * `first` on that are losses, or those that are not. */
static void grade_together(const struct examination *examination, size_t first, bool of_losses,
                           bool is_critical)
{
    struct symptom *symptoms = examination->diagnosis->symptoms;
    struct symptom *costliest = NULL;
    double cost = 0;
    for (size_t index = first; index < arrlenu(symptoms); index++) {
        struct symptom *symptom = &symptoms[index];
        if (harm_is_loss(symptom->rule->harm) != of_losses || !rule_is_fault(symptom->rule) ||
            rule_has_baseline(symptom->rule) || isnan(symptom->cost))
            continue;
        if (symptom->severity == SEVERITY_CRITICAL)
            return;
        cost += symptom->cost;
        costliest = costliest && costliest->cost >= symptom->cost ? costliest : symptom;
    }
    if (costliest && (is_critical || cost >= examination->thresholds->critical))
        costliest->severity = SEVERITY_CRITICAL;
}

/* A harm may last while its causes take turns. Once it is known to, they get another look. */
bool examination_run(const struct examination *examination, const struct survey *hosts,
                     int64_t closer_ns)
{
    const struct thresholds *thresholds = examination->thresholds;
    size_t first = arrlenu(examination->diagnosis->symptoms);
    SCOPED(lineup_clear) struct lineup lineup = lineup_of(examination);
    unsigned unexplained = take_turns(examination, hosts, &lineup, 0);
    if (unexplained) {
        symptoms_drop_from(&examination->diagnosis->symptoms, first);
        take_turns(examination, hosts, &lineup, unexplained);
    }
    struct meter total =
        meter_of_total_loss(lineup_next(&lineup, rule_for_rest(HARM_WAIT), 0), thresholds);
    SCOPED(course_clear) struct course course = course_follow(&total, hosts, thresholds);
    bool is_critical = course_is_critical(&course, thresholds);
    grade_together(examination, first, true, is_critical);
    grade_together(examination, first, false, false);
    return closer_ns && !is_critical && course_may_hide_burst(&total, thresholds, closer_ns);
}

void examination_run_services(const struct examination *examination, const struct survey *hosts)
{
    SCOPED(lineup_clear) struct lineup lineup = lineup_of(examination);
    take_turns(examination, hosts, &lineup, 0);
}

static bool is_loss_of(const struct symptom *symptom, const Wire__Row *guest)
{
    return harm_is_loss(symptom->rule->harm) &&
           symptom->subject->incarnation == guest->incarnation &&
           strcmp(symptom->subject->host, guest->host) == 0;
}

static enum severity gravest_loss(const struct symptom *symptoms, size_t first,
                                  const Wire__Row *guest)
{
    enum severity gravest = SEVERITY_NOTICE;
    for (size_t index = first; index < arrlenu(symptoms); index++)
        if (is_loss_of(&symptoms[index], guest))
            gravest = MAX(gravest, symptoms[index].severity);
    return gravest;
}

void examination_look_closer(const struct examination *examination, const struct survey *hosts)
{
    struct symptom **symptoms = &examination->diagnosis->symptoms;
    const Wire__Row *guest = examination->guest->row;
    size_t first = arrlenu(*symptoms);
    enum severity known = gravest_loss(*symptoms, 0, guest);
    struct examination of_losses = *examination;
    of_losses.is_of_losses = true;
    examination_run(&of_losses, hosts, 0);
    if (gravest_loss(*symptoms, first, guest) <= known) {
        symptoms_drop_from(symptoms, first);
        return;
    }
    while (first--)
        if (is_loss_of(&(*symptoms)[first], guest)) {
            symptom_clear(&(*symptoms)[first]);
            arrdel(*symptoms, first);
        }
}

uint32_t examination_events(const struct symptom *symptom)
{
    uint32_t events = rule_events(symptom->rule);
    array_each(rival, symptom->rivals)
        events |= (*rival)->harm == symptom->rule->harm ? rule_events(*rival) : 0;
    return events;
}

/* Older data does not tell vCPUs apart, so the worst one is taken to have had the same part. */
void examination_trace_back(struct symptom *symptom, const struct survey *survey,
                            const struct thresholds *thresholds)
{
    const struct subject_guest *subject = survey_find(survey, symptom->subject);
    if (!subject || symptom->onset != ONSET_OR_EARLIER)
        return;
    SCOPED(lineup_clear)
    struct lineup lineup = {thresholds, .accounts = accounts_new(survey, subject)};
    array_each(rival, symptom->rivals) {
        lineup_next(&lineup, *rival, 0);
        lineup.count += !rule_has_baseline(*rival);
    }
    struct meter *meter = lineup_next(&lineup, symptom->rule, symptom->baseline);
    const struct reading *sum = &symptom->while_fired;
    meter->worst = (struct worst_vcpu){-1, sum->worst_amount / sum->amount,
                                       sum->worst_wanted_seconds / sum->seconds};
    symptom_walk_back(symptom, meter, thresholds);
}
