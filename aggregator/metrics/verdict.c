#include "aggregator/metrics/verdict.h"

#include <math.h>
#include <string.h>

#include "aggregator/metrics/labels.h"
#include "common/base/text.h"

static void add_symptom(struct verdict *verdict, enum scope_kind scope, const char *subject_labels,
                        const struct symptom *symptom)
{
    SCOPED(scoped_free) char *labels = text_copy(subject_labels);
    labels_add(&labels, "rule", symptom->rule->name);
    labels_add(&labels, "severity", severity_name(symptom->severity));
    uint32_t number = intern_table_add_text(&verdict->labels, labels);
    if (number == arrlenu(verdict->lines)) {
        uint32_t host = intern_table_add_text(&verdict->hosts, symptom->subject->host);
        struct verdict_line fresh = {scope,
                                     intern_table_key(&verdict->hosts, host),
                                     intern_table_key(&verdict->labels, number),
                                     {0, NAN, NAN}};
        arrput(verdict->lines, fresh);
    }
    struct finding_figures *figures = &verdict->lines[number].figures;
    double *cost = symptom->cost_is_cpu ? &figures->cpu_cores : &figures->lost_vcpus;
    figures->subjects++;
    if (!isnan(symptom->cost))
        *cost = (isnan(*cost) ? 0 : *cost) + symptom->cost;
}

struct verdict verdict_of(const struct diagnosis *diagnosis, const struct guest_choice *choice)
{
    struct verdict verdict = {.has_run = true};
    for (size_t index = 0; index < rule_count; index++)
        if (!diagnosis->checks[index].why_not)
            verdict.coverages[index] = diagnosis->checks[index].coverage;
    array_each(symptom, diagnosis->symptoms) {
        const Wire__Row *row = symptom->subject;
        SCOPED(scoped_free) char *host_labels = labels_of_host(row->host, row->facts->origin);
        add_symptom(&verdict, OF_HOST_FINDING, host_labels, symptom);

        Wire__Guest guest = WIRE__GUEST__INIT;
        guest.name = row->guest ?: "";
        guest.pid = row->pid;
        guest.labels = row->labels;
        guest.n_labels = row->n_labels;
        if (rule_is_of_hosts(symptom->rule) || !guest_choice_takes(choice, row->facts, &guest))
            continue;
        SCOPED(scoped_free)
        char *guest_labels = labels_of_guest(host_labels, row->facts, &guest, choice->shown);
        add_symptom(&verdict, OF_GUEST_FINDING, guest_labels, symptom);
    }
    return verdict;
}

void verdict_show(const struct verdict *verdict, const struct intern_table *reporting,
                  struct snapshot *snapshot)
{
    for (size_t index = 0; verdict->has_run && index < rule_count; index++) {
        SCOPED(scoped_free) char *labels = NULL;
        labels_add(&labels, "rule", rules[index].name);
        snapshot_add(snapshot, OF_RULE, labels, NULL, &verdict->coverages[index], sizeof(double));
    }
    array_each(line, verdict->lines)
        if (intern_table_has_text(reporting, line->host))
            snapshot_add(snapshot, line->scope, line->labels, NULL, &line->figures,
                         sizeof line->figures);
}

void verdict_clear(struct verdict *verdict)
{
    arrfree(verdict->lines);
    intern_table_clear(&verdict->labels);
    intern_table_clear(&verdict->hosts);
    *verdict = (struct verdict){0};
}
