#include "aggregator/cli/pki.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/cli/pki_authority.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/options.h"
#include "common/base/text.h"

#define SECRET_FILE "ca-key.pem"
#define PUBLIC_FILE "ca.pem"
#define DEFAULT_LIFETIME_NS (1825 * 86400 * NS_PER_SECOND)

struct settings {
    struct identity_request request;
    const char *output;
    bool force;
};

static const struct option_row issue_rows[] = {
    {"output", "FILE", "where the key, the certificate and the CA go; - is standard output",
     option_text, offsetof(struct settings, output), 'o', NULL},
    {"san", "NAME", "another name or address by which the aggregator is dialled; repeatable",
     option_texts, offsetof(struct settings, request.alternative_names), 0, NULL},
    {"valid-for", "TIME", "how long the certificate lasts (1825d)", option_duration,
     offsetof(struct settings, request.lifetime_ns), 0, NULL},
    {"force", NULL, "replace the identity that FILE holds", option_switch,
     offsetof(struct settings, force), 0, NULL},
    {0},
};

/* The file appears whole or not at all, and its content is never under a wider mode. */
static bool publish(const char *path, const uint8_t *content, mode_t mode, bool replace,
                    struct error *error)
{
    SCOPED(scoped_free) char *temporary = text_format("%s.XXXXXX", path);
    SCOPED(scoped_close) int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "cannot create %s", path);
    bool done = file_write_all(descriptor, buffer_bytes(content)) &&
                fchmod(descriptor, mode) == 0 && fsync(descriptor) == 0 &&
                (replace ? rename : link)(temporary, path) == 0;
    if (!done)
        error_set_errno(error, "cannot create %s", path);
    unlink(temporary);
    return done;
}

static bool run_init(struct settings *settings, char **operands, struct error *error)
{
    (void)settings;
    const char *directory = operands[0];
    SCOPED(scoped_free) char *secret_path = text_format("%s/" SECRET_FILE, directory);
    SCOPED(scoped_free) char *public_path = text_format("%s/" PUBLIC_FILE, directory);
    if (access(secret_path, F_OK) == 0 || access(public_path, F_OK) == 0)
        return FAIL(error,
                    "%s already holds a CA, which is never overwritten; use it with "
                    "'kvmfleet pki issue', or choose another directory",
                    directory);

    SCOPED(scoped_array) uint8_t *secret = NULL;
    SCOPED(scoped_array) uint8_t *public = NULL;
    if (!file_make_directory(directory, 0700, error) ||
        !authority_create(&secret, &public, error) ||
        !publish(secret_path, secret, 0600, false, error) ||
        !publish(public_path, public, 0644, false, error))
        return false;
    log_line("made a CA in %s; keep " SECRET_FILE " secret, since it can issue any identity",
             directory);
    return true;
}

static bool check_replaceable(const struct settings *settings, struct error *error)
{
    struct stat status;
    if (lstat(settings->output, &status) != 0)
        return true;
    SCOPED(bundle_clear) struct bundle old = {0};
    struct subject subject;
    if (!S_ISREG(status.st_mode) || !bundle_read(&old, settings->output, error) ||
        !subject_read(old.certificate, &subject, error))
        return FAIL(error,
                    "%s exists and is not an identity file, so it is left alone; "
                    "choose another file",
                    settings->output);
    return settings->force ||
           FAIL(error, "%s already holds the identity of %s %s; add --force to replace it",
                settings->output, role_names[subject.role], subject.name);
}

static bool write_identity(const struct settings *settings, const uint8_t *identity,
                           struct error *error)
{
    if (strcmp(settings->output, "-") == 0)
        return file_write_all(STDOUT_FILENO, buffer_bytes(identity)) ||
               FAIL_ERRNO(error, "cannot write to standard output");
    return check_replaceable(settings, error) &&
           publish(settings->output, identity, 0600, settings->force, error);
}

static bool run_issue(struct settings *settings, char **operands, struct error *error)
{
    struct identity_request *request = &settings->request;
    request->role = role_find(operands[1]);
    request->name = operands[2];
    if (request->role == ROLE_COUNT)
        return FAIL_WRONG_CALL(
            error, "'%s' is not a role; use aggregator, agent, reader or operator", operands[1]);
    if (!settings->output)
        return FAIL_WRONG_CALL(error, "say where the identity goes with -o FILE");
    if (request->lifetime_ns < NS_PER_SECOND)
        return FAIL_WRONG_CALL(error, "--valid-for must be at least 1s");

    SCOPED(scoped_free) char *path = text_format("%s/" SECRET_FILE, operands[0]);
    SCOPED(bundle_clear) struct bundle authority = {0};
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return FAIL(error, "%s holds no CA (" SECRET_FILE "); make one with 'kvmfleet pki init %s'",
                    operands[0], operands[0]);
    if (!bundle_read(&authority, path, error))
        return error->code ? false : FAIL(error, "%s is damaged; restore it from a backup", path);

    SCOPED(scoped_array) uint8_t *identity = NULL;
    return authority_issue(&authority, request, &identity, error) &&
           write_identity(settings, identity, error);
}

static const struct action {
    const char *name;
    const char *arguments;
    const char *help;
    int operand_count;
    const struct option_row *rows;
    bool (*run)(struct settings *settings, char **operands, struct error *error);
} actions[] = {
    {"init", "DIR", "Makes a fleet's certificate authority.", 1, NULL, run_init},
    {"issue", "DIR aggregator|agent|reader|operator NAME -o FILE [--san NAME]...",
     "Makes an identity. An agent's NAME is its host's name in the fleet.", 3, issue_rows,
     run_issue},
};

static bool run_action(const struct action *action, int argc, char **argv, struct error *error)
{
    struct settings settings = {.request.lifetime_ns = DEFAULT_LIFETIME_NS};
    const struct option_group groups[] = {{"Options", action->rows, &settings, IN_FLAGS}, {0}};
    SCOPED(scoped_free)
    char *usage =
        text_format("usage: kvmfleet pki %s %s\n%s", action->name, action->arguments, action->help);
    SCOPED(options_clear) struct options options = {.usage = usage, .groups = groups};

    bool done = options_parse(&options, argc, argv, error);
    if (done && !options.answered)
        done = options.operand_count == action->operand_count && *options.operands[0]
                   ? action->run(&settings, options.operands, error)
                   : FAIL_WRONG_CALL(error, "usage: kvmfleet pki %s %s", action->name,
                                     action->arguments);
    arrfree(settings.request.alternative_names);
    return done;
}

bool pki_command(int argc, char **argv, struct error *error)
{
    const char *word = argc > 1 ? argv[1] : "";
    for (const struct action *action = actions; action < actions + LENGTH(actions); action++)
        if (strcmp(word, action->name) == 0)
            return run_action(action, argc - 1, argv + 1, error);

    bool asked = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
    for (const struct action *action = actions; action < actions + LENGTH(actions); action++)
        fprintf(asked ? stdout : stderr, "usage: kvmfleet pki %s %s\n    %s\n", action->name,
                action->arguments, action->help);
    return asked || FAIL_WRONG_CALL(error, "pki must be followed by init or issue");
}
