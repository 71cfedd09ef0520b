#include "agent/doctor/doctor.h"

#include <stdio.h>

#include "agent/doctor/check.h"
#include "agent/tracing/settings.h"

/* Each comes after those that it needs. */
static const struct {
    const char *name;
    check *run;
} checks[] = {
    {"KVM", check_kvm},
    {"lockdown", check_lockdown},
    {"privileges", check_privileges},
    {"tracefs", check_tracefs},
    {"BTF", check_btf},
    {"BPF", check_bpf},
    {"spool", check_spool},
    {"certificate", check_certificate},
    {"aggregator", check_aggregator},
    {"clock", check_clock},
    {"sandbox", check_sandbox},
    {"service", check_service},
};

static const char *const grade_names[] = {[GRADE_OK] = "ok",
                                          [GRADE_WARNING] = "warning",
                                          [GRADE_FAILED] = "FAILED",
                                          [GRADE_SKIPPED] = "skipped"};

static bool examine(struct patient *patient, struct error *error)
{
    SCOPED(scoped_free) char *failed = NULL;
    for (size_t index = 0; index < LENGTH(checks); index++) {
        struct verdict verdict = checks[index].run(patient);
        SCOPED(scoped_free)
        char *finding = text_printable(verdict.finding, text_locale_repertoire());
        free(verdict.finding);
        printf("%-7s  %-11s  %s\n", grade_names[verdict.grade], checks[index].name, finding);
        if (verdict.remedy)
            printf("%22sRemedy: %s\n", "", verdict.remedy);
        fflush(stdout);
        if (verdict.grade == GRADE_FAILED)
            text_append(&failed, "%s%s", failed ? ", " : "", checks[index].name);
    }
    return !failed || FAIL(error, "these checks failed: %s", failed);
}

static void patient_clear(struct patient *patient)
{
    capture_settings_clear(&patient->capture);
    identity_close(patient->identity);
}

int doctor_command(int argc, char **argv)
{
    SCOPED(patient_clear)
    struct patient patient = {.uplink = uplink_defaults, .capture = capture_settings_default()};
    struct trace_settings unused_tracing = trace_defaults;
    const struct option_group groups[] = {
        {"Delivery", uplink_rows, &patient.uplink, IN_BOTH},
        {"Capture", capture_options, &patient.capture, IN_BOTH},
        {"Tracing", trace_rows, &unused_tracing, IN_SETTINGS},
        {0},
    };
    SCOPED(options_clear)
    struct options options = {
        .usage = "usage: kvmfleet-agent doctor [OPTION...]\n\n"
                 "Checks what the agent needs on this host, and gives a remedy for each failure.\n"
                 "It changes nothing, and may run beside the service.",
        .groups = groups,
        .settings_path = AGENT_SETTINGS_PATH,
    };
    struct error error = {0};
    bool done = options_parse(&options, argc, argv, &error);
    if (done && !options.answered)
        done = options.operand_count
                   ? FAIL_WRONG_CALL(&error, "doctor takes only options; see --help")
                   : examine(&patient, &error);
    return done ? 0 : error_report(&error);
}
