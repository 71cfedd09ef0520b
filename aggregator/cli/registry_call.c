#include "aggregator/cli/registry_call.h"

#include <string.h>

#include "aggregator/cli/query_options.h"
#include "common/model/message.h"
#include "common/net/call.h"

bool registry_options_parse(struct registry_options *options, const char *usage,
                            const struct option_row *rows, void *target, int least, int most,
                            int argc, char **argv, struct error *error)
{
    struct option_group *group = options->groups;
    if (rows)
        *group++ = (struct option_group){"Options", rows, target, IN_FLAGS};
    *group++ = (struct option_group){"The aggregator", aggregator_rows, &options->source, IN_BOTH};
    *group = (struct option_group){"", unused_settings_rows, options, IN_SETTINGS};
    options->settings_path = query_options_settings_path();
    struct options *parsed = &options->parsed;
    *parsed = (struct options){
        .usage = usage, .groups = options->groups, .settings_path = options->settings_path};
    if (!options_parse(parsed, argc, argv, error))
        return false;
    return parsed->answered || (parsed->operand_count >= least && parsed->operand_count <= most) ||
           FAIL_WRONG_CALL(error, "%.*s", (int)strcspn(usage, "\n"), usage);
}

void registry_options_clear(struct registry_options *options)
{
    options_clear(&options->parsed);
    free(options->settings_path);
}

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

Wire__RegistryReply *registry_call(const struct registry_options *options,
                                   const Wire__RegistryRequest *request, struct error *error)
{
    struct address server;
    SCOPED(scoped_identity)
    struct identity *identity = operator_identity_open(&options->source, &server, error);
    SCOPED(call_clear)
    struct call call = {identity, &server, .reply_kind = WIRE__RECORD__KIND_REGISTRY_REPLY};
    if (!identity ||
        !call_make(&call, WIRE_RECORD(REGISTRY_REQUEST, registry_request, request), error))
        return NULL;
    return message_copy(call.reply->registry_reply);
}
