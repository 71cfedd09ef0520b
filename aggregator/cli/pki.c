/* `kvmfleet pki`. `init` makes a fleet's certificate authority in a folder, and `issue` signs an
 * identity with it. The other actions ask an aggregator; see pki_registry.h.
 *
 * `issue` fails if the folder holds no authority or a damaged one. An unknown action is a wrong
 * call, which lists the actions. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/pki_registry.h"
#include "aggregator/pki/authority.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/options.h"
#include "common/base/text.h"

#define SECRET_FILE "ca-key.pem"
#define PUBLIC_FILE "ca.pem"
#define DEFAULT_LIFETIME_NS (1825 * NS_PER_DAY)

struct settings {
    struct identity_request request;
    const char **scope; /* a growable array of NAME=VALUE */
    const char *output;
    bool force;
};

static const struct option_row issue_rows[] = {
    {"output", "FILE", "where the key, the certificate and the CA go; - is standard output",
     option_text, offsetof(struct settings, output), 'o', NULL},
    {"san", "NAME", "another name or address by which the aggregator is dialled; repeatable",
     option_texts, offsetof(struct settings, request.alternative_names), 0, NULL},
    {"scope", "NAME=VALUE", "a reader sees only the guests with this label; repeatable",
     option_texts, offsetof(struct settings, scope), 0, NULL},
    {"valid-for", "TIME", "how long the certificate lasts (1825d)", option_duration,
     offsetof(struct settings, request.lifetime_ns), 0, NULL},
    {"force", NULL, "replace the identity that FILE holds", option_switch,
     offsetof(struct settings, force), 0, NULL},
    {0},
};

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
        !file_publish(secret_path, buffer_bytes(secret), 0600, false, error) ||
        !file_publish(public_path, buffer_bytes(public), 0644, false, error))
        return false;
    log_line("made a CA in %s; keep " SECRET_FILE " secret, since it can issue any identity",
             directory);
    return true;
}

static bool write_identity(const struct settings *settings, const uint8_t *identity,
                           struct error *error)
{
    if (strcmp(settings->output, "-") == 0)
        return file_write_all(STDOUT_FILENO, buffer_bytes(identity)) ||
               FAIL_ERRNO(error, "cannot write to standard output");
    return identity_check_replaceable(settings->output, settings->force, error) &&
           file_publish(settings->output, buffer_bytes(identity), 0600, settings->force, error);
}

static bool join_scope(const struct settings *settings, char **scope, struct error *error)
{
    /* The agent makes these labels of the guest's name. */
    static const char *const unsafe[] = {"domain=", "sandbox="};
    if (settings->scope && settings->request.role != ROLE_READER)
        return FAIL_WRONG_CALL(error, "only a reader can have a --scope");
    array_each(label, settings->scope) {
        if (strchr(*label, ','))
            return FAIL_WRONG_CALL(error,
                                   "a scope cannot hold a comma; give --scope once for each label");
        for (size_t index = 0; index < LENGTH(unsafe); index++)
            if (strncmp(*label, unsafe[index], strlen(unsafe[index])) == 0)
                return FAIL_WRONG_CALL(error,
                                       "'%s' cannot be a scope, since that label follows from a "
                                       "guest's name; use project_id, project or namespace",
                                       *label);
        text_join(scope, ",", "%s", *label);
    }
    return true;
}

static bool run_issue(struct settings *settings, char **operands, struct error *error)
{
    struct identity_request *request = &settings->request;
    request->role = role_find(operands[1]);
    request->name = operands[2];
    if (request->role == ROLE_COUNT)
        return FAIL_WRONG_CALL(
            error, "'%s' is not a role; use aggregator, agent, reader, operator or issuer",
            operands[1]);
    if (!settings->output)
        return FAIL_WRONG_CALL(error, "say where the identity goes with -o FILE");
    if (request->lifetime_ns < NS_PER_SECOND)
        return FAIL_WRONG_CALL(error, "--valid-for must be at least 1s");
    SCOPED(scoped_free) char *scope = NULL;
    if (!join_scope(settings, &scope, error))
        return false;
    request->scope = scope;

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

/* Those that work on the CA's directory. */
static bool run_offline(const char *usage, const struct option_row *rows, int operand_count,
                        bool (*run)(struct settings *, char **, struct error *), int argc,
                        char **argv, struct error *error)
{
    struct settings settings = {.request.lifetime_ns = DEFAULT_LIFETIME_NS};
    const struct option_group groups[] = {{"Options", rows, &settings, IN_FLAGS}, {0}};
    SCOPED(options_clear) struct options options = {.usage = usage, .groups = groups};

    bool done = options_parse(&options, argc, argv, error);
    if (done && !options.answered)
        done = options.operand_count == operand_count && *options.operands[0]
                   ? run(&settings, options.operands, error)
                   : FAIL_WRONG_CALL(error, "%.*s", (int)strcspn(usage, "\n"), usage);
    arrfree(settings.request.alternative_names);
    arrfree(settings.scope);
    return done;
}

static bool pki_init(const char *usage, int argc, char **argv, struct error *error)
{
    return run_offline(usage, NULL, 1, run_init, argc, argv, error);
}

static bool pki_issue(const char *usage, int argc, char **argv, struct error *error)
{
    return run_offline(usage, issue_rows, 3, run_issue, argc, argv, error);
}

static const struct action {
    const char *name;
    const char *arguments;
    const char *help;
    pki_action *run;
} actions[] = {
    {"init", "DIR", "Makes a fleet's certificate authority.", pki_init},
    {"issue", "DIR aggregator|agent|reader|operator|issuer NAME -o FILE [--san NAME]...",
     "Makes an identity. An agent's NAME is its host's name in the fleet.", pki_issue},
    {"token", "[--valid-for TIME] [--uses N] [--replace HOST]",
     "Prints a token for 'kvmfleet-agent enroll'.", pki_token},
    {"revoke", "agent|reader|operator|issuer NAME | token ID | FILE",
     "Shuts out every key of a name, a token, or the one key in a file, at once.", pki_revoke},
    {"admit", "FILE", "Lets the key in a file use a name that was revoked, replaced or forgotten.",
     pki_admit},
    {"list", "[OPTION...]", "Lists the keys that the aggregator knows, and its open tokens.",
     pki_list},
};

bool pki_command(int argc, char **argv, struct error *error)
{
    const char *word = argc > 1 ? argv[1] : "";
    for (const struct action *action = actions; action < actions + LENGTH(actions); action++) {
        SCOPED(scoped_free)
        char *usage = text_format("usage: kvmfleet pki %s %s\n%s", action->name, action->arguments,
                                  action->help);
        if (strcmp(word, action->name) == 0)
            return action->run(usage, argc - 1, argv + 1, error);
    }

    bool asked = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
    for (const struct action *action = actions; action < actions + LENGTH(actions); action++)
        fprintf(asked ? stdout : stderr, "usage: kvmfleet pki %s %s\n    %s\n", action->name,
                action->arguments, action->help);
    return asked || FAIL_WRONG_CALL(error, "pki must be followed by one of these actions");
}
