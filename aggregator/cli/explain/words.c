#include "aggregator/cli/explain/words.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/remedies/machine.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/query/label.h"
#include "common/base/clock.h"

enum { DEFAULT_CPU_WEIGHT = 100 };

static bool checks_level(const struct diagnosis *diagnosis, enum level level, enum event event)
{
    rules_each(rule)
        if (rule->level == level && rule->signals[0].event == event &&
            !diagnosis->checks[rule - rules].why_not)
            return true;
    return false;
}

char **words_blind_spots(const struct diagnosis *diagnosis)
{
    char **spots = NULL;
    for (enum event event = 0; event < EVENT_COUNT; event++)
        if (diagnosis->unmeasured[event])
            arrput(spots, text_format("some guests' `%s` (%s)", event_kinds[event].name,
                                      diagnosis->unmeasured[event]));
    if (!checks_level(diagnosis, LEVEL_LATENCY, EVENT_DISK) && !diagnosis->unmeasured[EVENT_DISK])
        arrput(
            spots,
            text_copy("a disk's latency as its guest sees it (if a guest is slow but idle, or its "
                      "disks have limits or are on RBD or NFS, turn on the probe set `disk`)"));
    arrput(spots, text_copy("network latency"));
    arrput(spots, text_copy("what runs inside a guest"));
    arrput(spots, text_copy("contention for caches, memory bandwidth and sibling threads"));
    return spots;
}

char *words_figure(const struct rule *rule, double figure)
{
    const struct level_kind *kind = &level_kinds[rule->level];
    if (rule->level == LEVEL_LATENCY)
        figure *= NS_PER_MS;
    if (rule->level == LEVEL_COUNT)
        return text_format("%.0f time%s", figure, PLURAL(figure));
    char *text = cell_of_real(kind->figure_unit, figure);
    text_append(&text, "%s", kind->figure_words);
    return text;
}

char *words_cost(const struct rule *rule, double cpu_cost, double lost_cost)
{
    char *text = NULL;
    if (!isnan(cpu_cost))
        text_append(&text, "%s cores", FIGURE_TEXT(UNIT_CORES, cpu_cost));
    if (!isnan(lost_cost))
        text_join(&text, " and ", "%s vCPUs %s", FIGURE_TEXT(UNIT_CORES, lost_cost),
                  rule->harm == HARM_WAIT ? "of steal" : "lost");
    return text;
}

static char *name_subject(const Wire__Row *subject)
{
    return subject->guest ? text_format("%s on %s", subject->guest, subject->host)
                          : text_copy(subject->host);
}

static size_t count_subjects(const struct finding *finding)
{
    SCOPED(intern_table_clear) struct intern_table names = {0};
    size_t unlinked = 0;
    array_each(symptom, finding->symptoms) {
        const Wire__Row *subject = (*symptom)->subject;
        if (!subject->uuid || !subject->guest) {
            unlinked++;
            continue;
        }
        SCOPED(scoped_free) char *name = text_format("%s %s", subject->uuid, subject->guest);
        intern_table_add_text(&names, name);
    }
    return unlinked + intern_table_size(&names);
}

char *words_who(const struct finding *finding)
{
    if (arrlen(finding->symptoms) == 1)
        return name_subject(finding->symptoms[0]->subject);
    size_t subjects = count_subjects(finding);
    if (subjects < arrlenu(finding->symptoms))
        return text_format("%zu runs of %zu guest%s", arrlenu(finding->symptoms), subjects,
                           PLURAL(subjects));
    return text_format("%zu %s", subjects, rule_is_of_hosts(finding->rule) ? "hosts" : "guests");
}

static void add_differences(char **text, const Wire__Host *own, const Wire__Host *peer)
{
    static const char *const names[] = {
        "kernel", "apic_virtualization",    "nested_paging",  "pause_loop_exiting",
        "ksm",    "transparent_huge_pages", "numa_balancing", "nx_huge_pages"};
    SCOPED(line_clear) struct line ours = {0};
    SCOPED(line_clear) struct line theirs = {0};
    facts_add(&ours, &own->base);
    facts_add(&theirs, &peer->base);
    array_each(fact, ours.fields)
        for (size_t index = 0; index < LENGTH(names); index++) {
            const char *here = fact->value.text;
            const char *there = theirs.fields[fact - ours.fields].value.text;
            if (strcmp(fact->column.name, names[index]) == 0 && here && there &&
                strcmp(here, there) != 0)
                text_append(text, "; %s is %s here and %s there", names[index], here, there);
        }
}

/* What the host has set for the guest, where that bears on the rule. */
static void add_tuning(char **text, const struct rule *rule, const Wire__Row *guest)
{
    const Wire__Tuning *tuning = guest_tuning(guest);
    bool is_of_cpus = rule->harm == HARM_WAIT || rule->level == LEVEL_THREAD_WAIT;
    if ((is_of_cpus || rule->level == LEVEL_REMOTE) && guest_pinned_cpus(guest) > 0)
        text_append(text, "; it is pinned to CPUs %s", tuning->pinned_cpus);
    if (is_of_cpus && tuning->cpu_weight && tuning->cpu_weight != DEFAULT_CPU_WEIGHT)
        text_append(text, "; its CPU weight is %u, where the default is %d", tuning->cpu_weight,
                    DEFAULT_CPU_WEIGHT);
    if (is_of_cpus && tuning->cpu_quota_millicores)
        text_append(text, "; its CPU quota is %g cores", tuning->cpu_quota_millicores / 1000.0);
    if (rule->signals[0].device == DEVICE_IPI && *tuning->apicv_inhibits &&
        strcmp(tuning->apicv_inhibits, "none") != 0)
        text_append(text, "; KVM keeps it from APICv or AVIC for: %s", tuning->apicv_inhibits);
    const char *swapped = FIGURE_TEXT(UNIT_BYTES, (double)guest->swapped_bytes);
    bool is_of_swap = rule->remedies[0] == REMEDY_LOCK_MEMORY && guest->guest;
    if (is_of_swap && guest->swapped_bytes)
        text_append(text, "; %s of it is in swap", swapped);
}

char *words_evidence(const struct symptom *symptom)
{
    const struct rule *rule = symptom->rule;
    char *text = words_figure(rule, symptom->figure);
    array_each(clue, symptom->clues) {
        SCOPED(scoped_free) char *part = words_figure(rule, clue->figure);
        bool is_new_kind = clue != symptom->clues && rule->turn == TURN_REST &&
                           (clue->event == EVENT_VMEXIT) != (clue[-1].event == EVENT_VMEXIT);
        const char *kind = clue->event == EVENT_VMEXIT ? "; by reason: " : "; by access: ";
        text_append(&text, "%s%s",
                    clue == symptom->clues ? ": "
                    : is_new_kind          ? kind
                                           : ", ",
                    clue->key);
        if (clue->meaning)
            text_append(&text, " (%s)", clue->meaning);
        if (arrlen(symptom->clues) > 1)
            text_append(&text, " %.*s", (int)strcspn(part, " "), part);
    }
    SCOPED(scoped_free) char *usual = words_figure(rule, symptom->baseline);
    int length = (int)strcspn(usual, " ");
    if (rule->level == LEVEL_AGAINST_PAST)
        text_append(&text, ", against %.*s in its busiest hour", length, usual);
    if (symptom->peer) {
        text_append(&text, ", against %.*s on the median host, %s", length, usual,
                    host_name(symptom->peer));
        add_differences(&text, symptom->subject->facts, symptom->peer);
    }
    const Wire__Host *host = symptom->subject->facts;
    if (rule->harm == HARM_HALTS && host->halt_polling_case)
        text_append(&text, "; the host's halt_poll_ns is %u", host->halt_poll_ns);
    add_tuning(&text, rule, symptom->subject);
    const struct reading *sum = &symptom->while_fired;
    if (sum->worst_vcpu >= 0 && rule->level != LEVEL_COUNT && rule_is_fault(rule))
        text_append(&text, "; vCPU %d has %.0f%% of it", sum->worst_vcpu,
                    100 * sum->worst_amount / sum->amount);
    for (enum note_id id = 0; id < NOTE_COUNT; id++)
        if (symptom->notes >> id & 1 && notes[id].text)
            text_append(&text, "%s %s", text[strlen(text) - 1] == '.' ? "" : ".", notes[id].text);
    return text;
}

static char *describe_time(const struct symptom *symptom)
{
    char *text =
        text_format("%s %s", symptom->ended_ns ? "from" : "since", MOMENT_TEXT(symptom->began_ns));
    if (symptom->onset == ONSET_OR_EARLIER)
        text_append(&text, " or earlier");
    else if (symptom->onset == ONSET_WITH_GUEST)
        text_append(&text, ", when the guest started");
    else if (symptom->blur_ns > NS_PER_SECOND)
        text_append(&text, ", give or take %s", DURATION_TEXT(symptom->blur_ns));
    if (symptom->ended_ns)
        text_append(&text, ", until %s", MOMENT_TEXT(symptom->ended_ns));
    return text;
}

/* "waited for a CPU (steal) for 39.0% of the time that it wanted to run, which equals 1.20 vCPUs"
 */
static void add_loss(char **text, const struct symptom *symptom)
{
    const struct reading *sum = &symptom->while_fired;
    const char *share = FIGURE_TEXT(UNIT_SHARE, fmin(sum->cost_seconds / sum->wanted_seconds, 1));
    const char *vcpus = FIGURE_TEXT(UNIT_CORES, sum->cost_seconds / sum->seconds);
    const char *worst =
        FIGURE_TEXT(UNIT_SHARE, fmin(sum->worst_cost_seconds / sum->worst_wanted_seconds, 1));
    text_append(text, " %s %s: %s of the time that it wanted to run",
                symptom->rule->harm == HARM_WAIT ? "waited for a CPU (steal)" : "was blocked",
                symptom->rule->what, share);
    if (sum->worst_vcpu >= 0 && sum->worst_cost_seconds * sum->wanted_seconds >
                                    sum->cost_seconds * sum->worst_wanted_seconds)
        text_append(text, " (%s on vCPU %d)", worst, sum->worst_vcpu);
    text_append(text, ", which equals %s vCPUs", vcpus);
}

/* Its figures are those of the time in which the rule fired. */
char *words_summary(const struct symptom *symptom)
{
    const struct rule *rule = symptom->rule;
    const struct reading *sum = &symptom->while_fired;
    SCOPED(scoped_free) char *figure = words_figure(rule, symptom->figure);
    const char *cost = FIGURE_TEXT(UNIT_CORES, sum->cost_seconds / sum->seconds);
    char *text = name_subject(symptom->subject);
    if (!rule_is_fault(rule))
        text_append(&text, " %s", symptom->notes >> NOTE_PAUSED & 1 ? "was paused" : rule->what);
    else if (rule->harm == HARM_NONE)
        text_append(&text, " %s, %s", rule->what, figure);
    else if (harm_is_loss(rule->harm))
        add_loss(&text, symptom);
    else if (isnan(sum->cost_seconds))
        text_append(&text, " spent time %s, %s", rule->what, figure);
    else
        text_append(&text, " spent %s %s %s", cost, sum->cost_is_cpu ? "cores" : "vCPUs",
                    rule->what);
    text_append(&text, ", %s.", BRIEF(describe_time(symptom)));
    return text;
}

/* The labels that say whose a guest is. */
static char *introduce(const struct symptom *symptom, bool with_cost)
{
    static const char *const names[] = {"project", "namespace", "vmid"};
    const Wire__Row *subject = symptom->subject;
    char *text = name_subject(subject);
    if (subject->has_pid)
        text_append(&text, ", pid %" PRIu64, subject->pid);
    for (size_t index = 0; index < LENGTH(names) && subject->guest; index++) {
        const char *value = label_find(subject->labels, subject->n_labels, names[index]);
        if (value)
            text_append(&text, ", %s %s", names[index], value);
    }
    if (subject->origin)
        text_append(&text, " (%s)", subject->origin);
    SCOPED(scoped_free)
    char *cost = symptom->cost_is_cpu ? words_cost(symptom->rule, symptom->cost, NAN)
                                      : words_cost(symptom->rule, NAN, symptom->cost);
    if (cost && with_cost && symptom->cost > 0)
        text_append(&text, ": %s", cost);
    return text;
}

static void add(struct paragraph **paragraphs, const char *label, char *text)
{
    struct paragraph paragraph = {.label = label};
    paragraph.text = text;
    arrput(*paragraphs, paragraph);
}

static void add_remedies(struct paragraph **paragraphs, const struct finding *finding)
{
    size_t count = arrlenu(finding->symptoms);
    array_each(shared, finding->advice) {
        char *text = text_copy(shared->advice->text);
        if (shared->symptoms < count)
            text_append(&text, " (For %zu of the %zu.)", shared->symptoms, count);
        add(paragraphs, "Remedy", text);
        if (shared->advice->command) {
            add(paragraphs, "", text_copy(shared->advice->command));
            arrlast(*paragraphs).is_command = true;
        }
        add(paragraphs, " its risk", text_copy(shared->advice->risk));
    }
    if (!finding->advice && finding->rule->remedies[0])
        add(paragraphs, "Remedy",
            text_copy("No setting that kvmfleet knows would help here and is not made already."));
}

void words_add_finding(struct paragraph **paragraphs, const struct finding *finding,
                       size_t most_listed, const char *source_flags)
{
    const struct rule *rule = finding->rule;
    size_t count = arrlenu(finding->symptoms);
    SCOPED(scoped_free) char *cost = words_cost(rule, finding->cpu_cost, finding->lost_cost);
    SCOPED(scoped_free) char *who = words_who(finding);
    add(paragraphs, NULL, words_summary(finding->symptoms[0]));
    add(paragraphs, "Finding",
        text_format("%s%s%s%s%s [%s, %s]", rule->title, count > 1 ? ", on " : "",
                    count > 1 ? who : "", cost ? ": " : "", cost ?: "", rule->name,
                    severity_name(finding->severity)));
    for (size_t index = 0; index < MIN(count, most_listed); index++) {
        const struct symptom *symptom = finding->symptoms[index];
        add(paragraphs, rule_is_of_hosts(rule) ? "Host" : "Guest", introduce(symptom, count > 1));
        add(paragraphs, "", words_evidence(symptom));
        add(paragraphs, "", describe_time(symptom));
    }
    if (count > most_listed)
        add(paragraphs, "",
            text_format("and %zu more, which `kvmfleet explain --format csv` lists",
                        count - most_listed));
    add(paragraphs, "Cause",
        text_format("(%s) %s", confidence_name(finding->confidence), rule->cause));
    add_remedies(paragraphs, finding);
    if (!source_flags)
        return;
    add(paragraphs, "More", next_command(finding->symptoms[0], source_flags));
    arrlast(*paragraphs).is_command = true;
}

void paragraphs_free(struct paragraph **paragraphs)
{
    array_each(paragraph, *paragraphs)
        free(paragraph->text);
    arrfree(*paragraphs);
}
