/* Findings as JSON, and as a sheet with a row for each host or guest. */
#include <math.h>

#include "aggregator/cli/explain/verdict.h"
#include "aggregator/cli/output/output.h"
#include "common/base/clock.h"
#include "common/base/text.h"

static void add_symptom(struct line *line, const struct symptom *symptom, const char *evidence)
{
    static const char *const onsets[] = {[ONSET_OR_EARLIER] = "or-earlier",
                                         [ONSET_SEEN] = "seen",
                                         [ONSET_WITH_GUEST] = "guest-start"};
    const Wire__Row *subject = symptom->subject;
    const struct rule *rule = symptom->rule;
    line_add_text(line, "host", subject->host)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "guest", subject->guest)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "uuid", subject->uuid)->style = FIELD_KEY;
    line_add_integer(line, "pid", UNIT_NUMBER, subject->has_pid, subject->pid)->style |= FIELD_KEY;
    line_add_real(line, "cores", UNIT_CORES, symptom->cost_is_cpu ? symptom->cost : NAN);
    line_add_real(line, "lost", UNIT_CORES, symptom->cost_is_cpu ? NAN : symptom->cost);
    line_add_real(line, "figure", UNIT_RATE, symptom->figure)->words =
        line_keep(line, words_figure(rule, symptom->figure));
    line_add_real(line, "baseline", UNIT_RATE, rule_has_baseline(rule) ? symptom->baseline : NAN)
        ->words =
        rule_has_baseline(rule) ? line_keep(line, words_figure(rule, symptom->baseline)) : NULL;
    line_add_text(line, "evidence", evidence);
    line_add_text(line, "confidence", confidence_name(symptom->confidence));
    line_add_integer(line, "began", UNIT_MOMENT, true, symptom->began_ns);
    line_add_text(line, "onset", onsets[symptom->onset]);
    line_add_real(line, "precision", UNIT_RATE, (double)symptom->blur_ns / NS_PER_SECOND);
    line_add_integer(line, "ended", UNIT_MOMENT, symptom->ended_ns, symptom->ended_ns);
    line_add_text(line, "origin", subject->origin)->style = FIELD_MARK;
}

static void fill(const struct sheet *sheet, size_t row, struct line *line)
{
    const struct symptom blank = {.rule = rules, .subject = &(Wire__Row)WIRE__ROW__INIT};
    const struct subject *subject =
        row == SHEET_BLANK ? NULL : (const struct subject *)sheet->rows + row;
    const struct symptom *symptom = subject ? subject->symptom : &blank;
    line_add_text(line, "rule", symptom->rule->name)->style = FIELD_KEY;
    line_add_text(line, "severity", subject ? severity_name(subject->finding->severity) : NULL);
    add_symptom(line, symptom, subject ? line_keep(line, words_evidence(symptom)) : NULL);
}

struct sheet verdict_sheet(const struct subject *subjects, const struct query_options *options)
{
    struct sheet sheet = {fill, NULL, subjects, arrlenu(subjects), .choice = &options->columns};
    if (options->format == FORMAT_TABLE)
        sheet.columns = text_copy("rule,host,guest,pid,severity,cores,lost,began,onset");
    return sheet;
}

static json_t *of_symptom(const struct symptom *symptom, const char *source_flags)
{
    SCOPED(line_clear) struct line line = {0};
    add_symptom(&line, symptom, line_keep(&line, words_evidence(symptom)));
    line_add_text(&line, "more", line_keep(&line, next_command(symptom, source_flags)));
    line_add_text(&line, "summary", line_keep(&line, words_summary(symptom)));
    line_add_text(&line, "severity", severity_name(symptom->severity));
    int vcpu = symptom->while_fired.worst_vcpu;
    line_add_integer(&line, "worst_vcpu", UNIT_NUMBER, vcpu >= 0, vcpu);
    json_t *keys = json_array();
    array_each(clue, symptom->clues)
        json_array_append_new(keys,
                              json_pack("{ss so so sf}", "event", event_kinds[clue->event].name,
                                        "key", text_json(clue->key), "meaning",
                                        text_json(clue->meaning), "figure", clue->figure));
    json_t *remedies = json_array();
    array_each(advice, symptom->advice)
        json_array_append_new(remedies, json_string(advice->name));
    const Wire__Row *subject = symptom->subject;
    json_t *object = fields_json(line.fields);
    json_object_update_new(object,
                           json_pack("{so so so}", "keys", keys, "remedies", remedies, "labels",
                                     output_json_labels(subject->labels, subject->n_labels)));
    return object;
}

static json_t *of_finding(const struct finding *finding, const char *source_flags)
{
    SCOPED(line_clear) struct line line = {0};
    line_add_text(&line, "rule", finding->rule->name);
    line_add_text(&line, "title", finding->rule->title);
    line_add_text(&line, "summary", line_keep(&line, words_summary(finding->symptoms[0])));
    line_add_text(&line, "severity", severity_name(finding->severity));
    line_add_real(&line, "cores", UNIT_CORES, finding->cpu_cost);
    line_add_real(&line, "lost", UNIT_CORES, finding->lost_cost);
    line_add_text(&line, "cause", finding->rule->cause);
    line_add_text(&line, "confidence", confidence_name(finding->confidence));
    json_t *remedies = json_array();
    array_each(shared, finding->advice)
        json_array_append_new(remedies,
                              json_pack("{ss ss ss so sI}", "name", shared->advice->name, "text",
                                        shared->advice->text, "risk", shared->advice->risk,
                                        "command", text_json(shared->advice->command), "subjects",
                                        (json_int_t)shared->symptoms));
    json_t *subjects = json_array();
    array_each(symptom, finding->symptoms)
        json_array_append_new(subjects, of_symptom(*symptom, source_flags));
    json_t *object = fields_json(line.fields);
    json_object_update_new(object, json_pack("{sb so so}", "fault", rule_is_fault(finding->rule),
                                             "remedies", remedies, "subjects", subjects));
    return object;
}

void verdict_print_json(const struct verdict *verdict)
{
    const struct diagnosis *diagnosis = verdict->diagnosis;
    json_t *rows = verdict->table ? sheet_json(verdict->table) : json_array();
    for (size_t index = 0; !verdict->table && index < verdict->shown; index++)
        json_array_append_new(rows, of_finding(&verdict->findings[index], verdict->source_flags));
    json_t *checks = json_array();
    for (size_t index = 0; index < rule_count; index++)
        json_array_append_new(checks, json_pack("{ss ss? sf}", "rule", rules[index].name, "skipped",
                                                diagnosis->checks[index].why_not, "coverage",
                                                diagnosis->checks[index].coverage));
    SCOPED(text_free_all) char **spots = words_blind_spots(diagnosis);
    json_t *lapses = json_array();
    array_each(lapse, diagnosis->lapses)
        json_array_append_new(lapses, json_pack("{so so}", "host", text_json(lapse->host), "why",
                                                text_json(lapse->why)));
    output_json(
        diagnosis->scope, diagnosis->scope->tables[0],
        json_pack("{ss sI sI sI so so so so}", "status", check_status_name(verdict_status(verdict)),
                  "hosts", (json_int_t)diagnosis->hosts, "guests", (json_int_t)diagnosis->guests,
                  "booting_guests", (json_int_t)diagnosis->booting_guests, "rows", rows, "checks",
                  checks, "cannot_see", texts_json(spots), "unchecked_hosts", lapses));
}
