#include "aggregator/cli/pki_registry.h"

#include <stdio.h>
#include <string.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/sheet.h"
#include "aggregator/cli/query_options.h"
#include "aggregator/cli/registry_call.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"
#include "common/net/subject.h"
#include "common/net/token.h"

static char *printable(const char *text)
{
    return text_printable(text, text_locale_repertoire());
}

bool pki_token(const char *usage, int argc, char **argv, struct error *error)
{
    static const struct option_row rows[] = {
        {"valid-for", "TIME", "how long the token lasts (1h)", option_span,
         .offset = offsetof(Wire__TokenOrder, lifetime_ns)},
        {"uses", "N", "how many hosts may enrol with it (1)", option_number,
         .offset = offsetof(Wire__TokenOrder, uses)},
        {"replace", "HOST",
         "let a machine take this host's name and history, and shut its old key out", option_text,
         .offset = offsetof(Wire__TokenOrder, replaces)},
        {0},
    };
    Wire__TokenOrder order = WIRE__TOKEN_ORDER__INIT;
    order.lifetime_ns = NS_PER_HOUR;
    order.uses = 1;
    SCOPED(registry_options_clear) struct registry_options options = {0};
    if (!registry_options_parse(&options, usage, rows, &order, 0, 0, argc, argv, error))
        return false;
    if (options.parsed.answered)
        return true;
    SCOPED(scoped_message)
    Wire__RegistryReply *reply =
        registry_call(&options, REGISTRY_REQUEST(MAKE_TOKEN, make_token, &order), error);
    if (!reply)
        return false;
    SCOPED(scoped_free) char *moment = cell_of_moment(reply->expires_ns);
    if (*order.replaces)
        log_line("token %s replaces %s, until %s", reply->token_id, order.replaces, moment);
    else
        log_line("token %s enrols %u host%s, until %s", reply->token_id, order.uses,
                 PLURAL(order.uses), moment);
    SCOPED(scoped_free) char *token = printable(reply->token);
    puts(token);
    return true;
}

/* An identity, or its certificate alone, which then comes first in the file. */
static bool read_subject(const char *path, struct subject *subject, struct error *error)
{
    SCOPED(bundle_clear) struct bundle bundle = {0};
    if (!bundle_add_file(&bundle, path, error))
        return false;
    const X509 *certificate =
        bundle.certificate ? bundle.certificate : sk_X509_value(bundle.all, 0);
    if (!certificate)
        return FAIL(error, "%s holds no certificate", path);
    return subject_read(certificate, subject, error) || FAIL_CONTEXT(error, "%s", path);
}

static Wire__Holder holder_of(struct subject *subject)
{
    Wire__Holder holder = WIRE__HOLDER__INIT;
    holder.role = (char *)role_names[subject->role];
    holder.name = subject->name;
    holder.scope = subject->scope;
    holder.key = (ProtobufCBinaryData){sizeof subject->key.bytes, subject->key.bytes};
    holder.expires_ns = subject->expires_ns;
    return holder;
}

static bool revoke_token(const struct registry_options *options, const char *typed,
                         struct error *error)
{
    struct token token;
    bool is_whole = token_parse(typed, &token, error);
    if (!is_whole && strlen(typed) != 2 * (size_t)FINGERPRINT_ID_BYTES)
        return FAIL_WRONG_CALL(error, "give the whole token, or its id from 'kvmfleet pki list'");
    struct fingerprint fingerprint = is_whole ? token_fingerprint(&token) : (struct fingerprint){0};
    SCOPED(scoped_free) char *id = is_whole ? fingerprint_id(&fingerprint) : text_copy(typed);
    SCOPED(scoped_message)
    Wire__RegistryReply *reply =
        registry_call(options, REGISTRY_REQUEST(REVOKE_TOKEN, revoke_token, id), error);
    if (reply)
        printf("revoked token %s; hosts that enrolled with it stay enrolled\n", id);
    return reply;
}

static bool revoke_holder(const struct registry_options *options, Wire__Holder *holder,
                          struct error *error)
{
    SCOPED(scoped_message)
    Wire__RegistryReply *reply =
        registry_call(options, REGISTRY_REQUEST(REVOKE, revoke, holder), error);
    if (!reply)
        return false;
    if (reply->was_unknown)
        log_warning("no %s named %s has ever connected; check the spelling with 'kvmfleet pki "
                    "list'",
                    holder->role, holder->name);
    printf("revoked %s of %s %s, and cut %u connection%s\n",
           holder->key.len ? "this key" : "every key", holder->role, holder->name,
           reply->connections_cut, PLURAL(reply->connections_cut));
    return true;
}

bool pki_revoke(const char *usage, int argc, char **argv, struct error *error)
{
    SCOPED(registry_options_clear) struct registry_options options = {0};
    if (!registry_options_parse(&options, usage, NULL, NULL, 1, 2, argc, argv, error))
        return false;
    if (options.parsed.answered)
        return true;
    char **operands = options.parsed.operands;
    Wire__Holder holder = WIRE__HOLDER__INIT;
    struct subject subject;
    if (!operands[1]) {
        if (!read_subject(operands[0], &subject, error))
            return FAIL_CONTEXT(error, "give a role and a name, or a certificate's file");
        holder = holder_of(&subject);
        return revoke_holder(&options, &holder, error);
    }
    if (strcmp(operands[0], "token") == 0)
        return revoke_token(&options, operands[1], error);
    if (role_find(operands[0]) == ROLE_COUNT)
        return FAIL_WRONG_CALL(error, "'%s' is not agent, reader, operator, issuer or token",
                               operands[0]);
    holder.role = operands[0];
    holder.name = operands[1];
    return subject_check_name(holder.name, error) && revoke_holder(&options, &holder, error);
}

bool pki_admit(const char *usage, int argc, char **argv, struct error *error)
{
    SCOPED(registry_options_clear) struct registry_options options = {0};
    if (!registry_options_parse(&options, usage, NULL, NULL, 1, 1, argc, argv, error))
        return false;
    if (options.parsed.answered)
        return true;
    struct subject subject;
    if (!read_subject(options.parsed.operands[0], &subject, error))
        return false;
    Wire__Holder holder = holder_of(&subject);
    SCOPED(scoped_message)
    Wire__RegistryReply *reply =
        registry_call(&options, REGISTRY_REQUEST(ADMIT, admit, &holder), error);
    if (reply)
        printf("admitted this key of %s %s\n", holder.role, holder.name);
    return reply;
}

static void fill_entry(const struct sheet *sheet, size_t row, struct line *line)
{
    const Wire__RegistryReply *reply = sheet->context;
    const Wire__RegistryEntry *entry =
        row == SHEET_BLANK ? &(Wire__RegistryEntry)WIRE__REGISTRY_ENTRY__INIT : reply->entries[row];
    line_add_text(line, "kind", entry->kind)->style = FIELD_KEY;
    line_add_text(line, "name", *entry->name ? entry->name : NULL)->style = FIELD_KEY;
    line_add_text(line, "id", *entry->id ? entry->id : "any other")->style = FIELD_KEY;
    line_add_text(line, "state", entry->state)->style = FIELD_KEY;
    line_add_integer(line, "expires", UNIT_MOMENT, entry->expires_ns, entry->expires_ns);
    char *note = entry->uses_left ? text_format("by %s, %u left", entry->maker, entry->uses_left)
                 : *entry->scope  ? text_format("scope %s", entry->scope)
                                  : text_copy("");
    line_add_text(line, "note", line_keep(line, note));
}

bool pki_list(const char *usage, int argc, char **argv, struct error *error)
{
    SCOPED(registry_options_clear) struct registry_options options = {0};
    if (!registry_options_parse(&options, usage, NULL, NULL, 0, 0, argc, argv, error))
        return false;
    if (options.parsed.answered)
        return true;
    SCOPED(scoped_message)
    Wire__RegistryReply *reply = registry_call(&options, REGISTRY_REQUEST(LIST, list, true), error);
    if (!reply)
        return false;
    SCOPED(sheet_clear) struct sheet sheet = {fill_entry, reply, .row_count = reply->n_entries};
    sheet_print_text(stdout, &sheet);
    return true;
}
