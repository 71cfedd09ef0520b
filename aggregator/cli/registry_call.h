/* An operator's commands on the aggregator's registry. Each reads its options, sends one
 * request, and waits for the reply. It fails if the aggregator cannot be reached or refuses, and
 * then gives the reason. */
#pragma once

#include "aggregator/cli/source/source.h"
#include "common/base/options.h"
#include "common/net/address.h"
#include "common/net/identity.h"
#include "proto/registry.pb-c.h"

struct registry_options {
    struct source_options source;
    char *settings_path;
    struct option_group groups[4];
    struct options parsed;
};

/* Reads the settings file, the environment and the command line. `rows` may be NULL. Unless
 * parsed.answered is then set, there are from `least` to `most` operands. */
bool registry_options_parse(struct registry_options *options, const char *usage,
                            const struct option_row *rows, void *target, int least, int most,
                            int argc, char **argv, struct error *error);
void registry_options_clear(struct registry_options *options);

/* Also reads the address of its aggregator. */
struct identity *operator_identity_open(const struct source_options *source, struct address *server,
                                        struct error *error);

/* Free the reply with message_free(). */
Wire__RegistryReply *registry_call(const struct registry_options *options,
                                   const Wire__RegistryRequest *request, struct error *error);

/* For example REGISTRY_REQUEST(FORGET, forget, name). */
#define REGISTRY_REQUEST(CASE, field, value)                                                       \
    (&(Wire__RegistryRequest){.base =                                                              \
                                  PROTOBUF_C_MESSAGE_INIT(&wire__registry_request__descriptor),    \
                              .kind_case = WIRE__REGISTRY_REQUEST__KIND_##CASE,                    \
                              .field = (value)})
