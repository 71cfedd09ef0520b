/* `kvmfleet pki`. `init` makes a fleet's certificate authority in a folder, and `issue` signs an
 * identity with it. The other actions ask an aggregator; see pki_registry.c.
 *
 * `issue` fails if the folder holds no authority or a damaged one. An unknown action is a wrong
 * call, which lists the actions. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/pki.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/options.h"
#include "common/base/text.h"
#include "common/model/message.h"

#define SECRET_FILE "ca-key.pem"
#define PUBLIC_FILE "ca.pem"
#define DEFAULT_LIFETIME_NS (1825 * NS_PER_DAY)

#define AT(field) .offset = offsetof(struct pki_call, field)

static const struct option_row issue_rows[] = {
    {"output", "FILE", "where the key, the certificate and the CA go; - is standard output",
     option_text, AT(output), .letter = 'o'},
    {"san", "NAME", "another name or address by which the aggregator is dialled; repeatable",
     option_texts, AT(request.alternative_names)},
    {"scope", "NAME=VALUE", "a reader sees only the guests with this label; repeatable",
     option_texts, AT(scope)},
    {"valid-for", "TIME", "how long the certificate lasts (1825d)", option_duration,
     AT(request.lifetime_ns)},
    {"force", NULL, "replace the identity that FILE holds", option_switch, AT(force)},
    {0},
};

static const struct option_row token_rows[] = {
    {"valid-for", "TIME", "how long the token lasts (1h)", option_span, AT(order.lifetime_ns)},
    {"uses", "N", "how many hosts may enrol with it (1)", option_number, AT(order.uses)},
    {"replace", "HOST", "let a machine take this host's name and history, and shut its old key out",
     option_text, AT(order.replaces)},
    {0},
};

static bool pki_init(struct pki_call *call, struct error *error)
{
    const char *directory = call->operands[0];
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

static bool write_identity(const struct pki_call *call, const uint8_t *identity,
                           struct error *error)
{
    if (strcmp(call->output, "-") == 0)
        return file_write_all(STDOUT_FILENO, buffer_bytes(identity)) ||
               FAIL_ERRNO(error, "cannot write to standard output");
    return identity_check_replaceable(call->output, call->force, error) &&
           file_publish(call->output, buffer_bytes(identity), 0600, call->force, error);
}

static bool join_scope(const struct pki_call *call, char **scope, struct error *error)
{
    /* The agent makes these labels of the guest's name. */
    static const char *const unsafe[] = {"domain=", "sandbox="};
    if (call->scope && call->request.role != ROLE_READER)
        return FAIL_WRONG_CALL(error, "only a reader can have a --scope");
    array_each(label, call->scope) {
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

static bool pki_issue(struct pki_call *call, struct error *error)
{
    char **operands = call->operands;
    struct identity_request *request = &call->request;
    request->role = role_find(operands[1]);
    request->name = operands[2];
    if (request->role == ROLE_COUNT)
        return FAIL_WRONG_CALL(
            error, "'%s' is not a role; use aggregator, agent, reader, operator or issuer",
            operands[1]);
    if (!call->output)
        return FAIL_WRONG_CALL(error, "say where the identity goes with -o FILE");
    if (request->lifetime_ns < NS_PER_SECOND)
        return FAIL_WRONG_CALL(error, "--valid-for must be at least 1s");
    SCOPED(scoped_free) char *scope = NULL;
    if (!join_scope(call, &scope, error))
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
           write_identity(call, identity, error);
}

static const struct action {
    const char *name;
    const char *arguments;
    const char *help;
    pki_action *run;
    int least_operands;
    int most_operands;
    const struct option_row *rows; /* or NULL */
    bool is_offline;               /* it works on the CA's folder, which is the first operand */
} actions[] = {
    {"init", "DIR", "Makes a fleet's certificate authority.", pki_init, 1, 1, .is_offline = true},
    {"issue", "DIR aggregator|agent|reader|operator|issuer NAME -o FILE [--san NAME]...",
     "Makes an identity. An agent's NAME is its host's name in the fleet.", pki_issue, 3, 3,
     issue_rows, .is_offline = true},
    {"token", "[--valid-for TIME] [--uses N] [--replace HOST]",
     "Prints a token for 'kvmfleet-agent enroll'.", pki_token, .rows = token_rows},
    {"revoke", "agent|reader|operator|issuer NAME | token ID | FILE",
     "Shuts out every key of a name, a token, or the one key in a file, at once.", pki_revoke, 1,
     .most_operands = 2},
    {"admit", "FILE", "Lets the key in a file use a name that was revoked, replaced or forgotten.",
     pki_admit, 1, .most_operands = 1},
    {"list", "[OPTION...]", "Lists the keys that the aggregator knows, and its open tokens.",
     .run = pki_list},
};

static void pki_call_clear(struct pki_call *call)
{
    arrfree(call->request.alternative_names);
    arrfree(call->scope);
    message_free(call->reply);
}

static bool run(const char *command, const struct action *action, int argc, char **argv,
                struct error *error)
{
    SCOPED(pki_call_clear)
    struct pki_call call = {.order = WIRE__TOKEN_ORDER__INIT,
                            .request.lifetime_ns = DEFAULT_LIFETIME_NS};
    call.order.lifetime_ns = NS_PER_HOUR;
    call.order.uses = 1;
    const struct option_group groups[] = {
        {"Options", action->rows, &call, IN_FLAGS},
        {"The aggregator", action->is_offline ? NULL : aggregator_rows, &call.source, IN_BOTH},
        {"", unused_settings_rows, &call, IN_SETTINGS},
        {0}};
    SCOPED(scoped_free)
    char *usage = text_format("usage: kvmfleet %s %s %s\n%s", command, action->name,
                              action->arguments, action->help);
    SCOPED(options_clear) struct options options = {0};
    if (!command_start(&options, usage, groups + !action->rows, argc, argv, error))
        return options.answered;
    call.operands = options.operands;
    if (options.operand_count < action->least_operands ||
        options.operand_count > action->most_operands || (action->is_offline && !*call.operands[0]))
        return FAIL_WRONG_CALL(error, "%.*s", (int)strcspn(usage, "\n"), usage);
    return action->run(&call, error);
}

bool pki_command(int argc, char **argv, struct error *error)
{
    const char *word = argc > 1 ? argv[1] : "";
    for (const struct action *action = actions; action < actions + LENGTH(actions); action++)
        if (strcmp(word, action->name) == 0)
            return run("pki", action, argc - 1, argv + 1, error);

    bool asked = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
    for (const struct action *action = actions; action < actions + LENGTH(actions); action++)
        fprintf(asked ? stdout : stderr, "usage: kvmfleet pki %s %s\n    %s\n", action->name,
                action->arguments, action->help);
    return asked || FAIL_WRONG_CALL(error, "pki must be followed by one of these actions");
}

bool forget_command(int argc, char **argv, struct error *error)
{
    static const char help[] = "\nRetires a host: it is no longer missed, its key is shut out and "
                               "its name is free.\nIts history stays.";
    static const struct action forget = {"forget", "HOST", help, pki_forget, 1, .most_operands = 1};
    return run("hosts", &forget, argc, argv, error);
}
