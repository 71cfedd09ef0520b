#include "aggregator/analysis/diagnosis/findings.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/memory.h"
#include "common/base/order.h"
#include "common/model/message.h"

static double or_zero(double cost)
{
    return isnan(cost) ? 0 : cost;
}

static int compare_symptoms(const void *left, const void *right)
{
    const struct symptom *one = *(const struct symptom *const *)left;
    const struct symptom *other = *(const struct symptom *const *)right;
    int order = COMPARE(other->severity, one->severity)
                    ?: COMPARE(or_zero(other->cost), or_zero(one->cost));
    return order ?: COMPARE(other->figure, one->figure) ?: COMPARE(one, other);
}

/* A guest that has failed has lost everything. What is no fault comes last. */
static double weight(const struct finding *finding)
{
    if (finding->rule->level == LEVEL_COUNT && finding->severity == SEVERITY_CRITICAL)
        return INFINITY;
    if (!rule_is_fault(finding->rule))
        return -1;
    return or_zero(finding->cpu_cost) + or_zero(finding->lost_cost);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *one = left;
    const struct finding *other = right;
    int order = COMPARE(other->severity == SEVERITY_CRITICAL, one->severity == SEVERITY_CRITICAL);
    return order ?: COMPARE(weight(other), weight(one)) ?: COMPARE(one->rule, other->rule);
}

static void share_advice(struct finding *finding, const struct advice *advice)
{
    array_each(shared, finding->advice)
        if (strcmp(shared->advice->text, advice->text) == 0) {
            shared->symptoms++;
            return;
        }
    arrput(finding->advice, ((struct shared_advice){advice, 1}));
}

static void sum_up(struct finding *finding)
{
    array_sort(finding->symptoms, compare_symptoms);
    finding->confidence = finding->symptoms[0]->confidence;
    array_each(entry, finding->symptoms) {
        const struct symptom *symptom = *entry;
        finding->severity = MAX(finding->severity, symptom->severity);
        double *sum = symptom->cost_is_cpu ? &finding->cpu_cost : &finding->lost_cost;
        if (!isnan(symptom->cost))
            *sum = or_zero(*sum) + symptom->cost;
        array_each(advice, symptom->advice)
            share_advice(finding, advice);
    }
}

struct finding *findings_rank(const struct diagnosis *diagnosis, symptom_test *wanted,
                              const void *context)
{
    struct finding *findings = NULL;
    rules_each(rule) {
        struct finding finding = {rule, .cpu_cost = NAN, .lost_cost = NAN};
        array_each(symptom, diagnosis->symptoms)
            if (symptom->rule == rule && (!wanted || wanted(context, symptom)))
                arrput(finding.symptoms, symptom);
        if (!finding.symptoms)
            continue;
        sum_up(&finding);
        arrput(findings, finding);
    }
    array_sort(findings, compare_findings);
    return findings;
}

void findings_free(struct finding **findings)
{
    array_each(finding, *findings) {
        arrfree(finding->symptoms);
        arrfree(finding->advice);
    }
    arrfree(*findings);
}

/* It is, if findings about its exits account for half of its cost. */
bool diagnosis_explains(const struct diagnosis *diagnosis, const struct symptom *outlier)
{
    const Wire__Row *subject = outlier->subject;
    bool has_any = false;
    double cost = 0;
    array_each(other, diagnosis->symptoms) {
        enum level level = other->rule->level;
        bool is_inside = !subject->guest || other->subject->incarnation == subject->incarnation;
        if ((level != LEVEL_RATE && level != LEVEL_RATE_PER_VCPU) || !is_inside ||
            strcmp(other->subject->host, subject->host) != 0)
            continue;
        has_any = true;
        cost += or_zero(other->cost);
    }
    return has_any && 2 * cost >= or_zero(outlier->cost);
}

void diagnosis_drop_explained(struct diagnosis *diagnosis)
{
    for (ptrdiff_t index = arrlen(diagnosis->symptoms) - 1; index >= 0; index--) {
        struct symptom *symptom = &diagnosis->symptoms[index];
        if (symptom->rule->level != LEVEL_AGAINST_PEERS || !diagnosis_explains(diagnosis, symptom))
            continue;
        symptom_clear(symptom);
        arrdel(diagnosis->symptoms, index);
    }
}

void diagnosis_clear(struct diagnosis *diagnosis)
{
    for (enum event event = 0; event < EVENT_COUNT; event++)
        free(diagnosis->unmeasured[event]);
    message_free(diagnosis->scope);
    array_each(symptom, diagnosis->symptoms)
        symptom_clear(symptom);
    arrfree(diagnosis->symptoms);
    array_each(lapse, diagnosis->lapses) {
        free(lapse->host);
        free(lapse->why);
    }
    arrfree(diagnosis->lapses);
    *diagnosis = (struct diagnosis){0};
}
