/* An operator's requests on the aggregator's registry of keys and tokens. */
#include "aggregator/cli/pki.h"

#include <stdio.h>
#include <string.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/sheet.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"
#include "common/net/call.h"
#include "common/net/subject.h"
#include "common/net/token.h"

struct identity *operator_identity_open(const struct source_options *source, struct address *server,
                                        struct error *error)
{
    if (!source->server || !source->identity.path)
        error_set_wrong_call(error, "give --server HOST:PORT and an operator's --identity FILE");
    else if (!address_parse(source->server, server, error))
        error_add_context(error, "--server");
    else
        return identity_open(&source->identity, ROLE_BIT(ROLE_OPERATOR), error);
    return NULL;
}

/* For example REQUEST(FORGET, forget, name). */
#define REQUEST(CASE, field, value)                                                                \
    (&(Wire__RegistryRequest){PROTOBUF_C_MESSAGE_INIT(&wire__registry_request__descriptor),        \
                              .kind_case = WIRE__REGISTRY_REQUEST__KIND_##CASE, .field = (value)})

static bool ask(struct pki_call *call, const Wire__RegistryRequest *request, struct error *error)
{
    struct address server;
    SCOPED(scoped_identity)
    struct identity *identity = operator_identity_open(&call->source, &server, error);
    SCOPED(call_clear)
    struct call made = {identity, &server, .reply_kind = WIRE__RECORD__KIND_REGISTRY_REPLY};
    if (identity &&
        call_make(&made, WIRE_RECORD(REGISTRY_REQUEST, registry_request, request), error))
        call->reply = message_copy(made.reply->registry_reply);
    return call->reply;
}

bool pki_token(struct pki_call *call, struct error *error)
{
    const Wire__TokenOrder *order = &call->order;
    if (!ask(call, REQUEST(MAKE_TOKEN, make_token, &call->order), error))
        return false;
    const char *moment = MOMENT_TEXT(call->reply->expires_ns);
    if (*order->replaces)
        log_line("token %s replaces %s, until %s", call->reply->token_id, order->replaces, moment);
    else
        log_line("token %s enrols %u host%s, until %s", call->reply->token_id, order->uses,
                 PLURAL(order->uses), moment);
    SCOPED(scoped_free) char *token = text_printable(call->reply->token, text_locale_repertoire());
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

static bool revoke_token(struct pki_call *call, const char *typed, struct error *error)
{
    struct token token;
    bool is_whole = token_parse(typed, &token, error);
    if (!is_whole && strlen(typed) != 2 * (size_t)FINGERPRINT_ID_BYTES)
        return FAIL_WRONG_CALL(error, "give the whole token, or its id from 'kvmfleet pki list'");
    struct fingerprint fingerprint = is_whole ? token_fingerprint(&token) : (struct fingerprint){0};
    SCOPED(scoped_free) char *id = is_whole ? fingerprint_id(&fingerprint) : text_copy(typed);
    if (!ask(call, REQUEST(REVOKE_TOKEN, revoke_token, id), error))
        return false;
    printf("revoked token %s; hosts that enrolled with it stay enrolled\n", id);
    return true;
}

static bool revoke_holder(struct pki_call *call, Wire__Holder *holder, struct error *error)
{
    if (!ask(call, REQUEST(REVOKE, revoke, holder), error))
        return false;
    const Wire__RegistryReply *reply = call->reply;
    if (reply->was_unknown)
        log_warning("no %s named %s has ever connected; check the spelling with 'kvmfleet pki "
                    "list'",
                    holder->role, holder->name);
    printf("revoked %s of %s %s, and cut %u connection%s\n",
           holder->key.len ? "this key" : "every key", holder->role, holder->name,
           reply->connections_cut, PLURAL(reply->connections_cut));
    return true;
}

bool pki_revoke(struct pki_call *call, struct error *error)
{
    char **operands = call->operands;
    Wire__Holder holder = WIRE__HOLDER__INIT;
    struct subject subject;
    if (!operands[1]) {
        if (!read_subject(operands[0], &subject, error))
            return FAIL_CONTEXT(error, "give a role and a name, or a certificate's file");
        holder = holder_of(&subject);
        return revoke_holder(call, &holder, error);
    }
    if (strcmp(operands[0], "token") == 0)
        return revoke_token(call, operands[1], error);
    if (role_find(operands[0]) == ROLE_COUNT)
        return FAIL_WRONG_CALL(error, "'%s' is not agent, reader, operator, issuer or token",
                               operands[0]);
    holder.role = operands[0];
    holder.name = operands[1];
    return subject_check_name(holder.name, error) && revoke_holder(call, &holder, error);
}

bool pki_admit(struct pki_call *call, struct error *error)
{
    struct subject subject;
    if (!read_subject(call->operands[0], &subject, error))
        return false;
    Wire__Holder holder = holder_of(&subject);
    if (!ask(call, REQUEST(ADMIT, admit, &holder), error))
        return false;
    printf("admitted this key of %s %s\n", holder.role, holder.name);
    return true;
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

bool pki_list(struct pki_call *call, struct error *error)
{
    if (!ask(call, REQUEST(LIST, list, true), error))
        return false;
    SCOPED(sheet_clear)
    struct sheet sheet = {fill_entry, call->reply, .row_count = call->reply->n_entries};
    sheet_print_text(stdout, &sheet);
    return true;
}

bool pki_forget(struct pki_call *call, struct error *error)
{
    char *host = call->operands[0];
    if (!ask(call, REQUEST(FORGET, forget, host), error))
        return false;
    printf("forgot %s: its key is shut out, its name is free, and its history stays\n", host);
    return true;
}
