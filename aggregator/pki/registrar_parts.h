/* What the registrar*.c files share. Each is called inside a transaction. */
#pragma once

#include "aggregator/pki/registrar.h"

/* registrar.c */
extern const char *const key_state_names[KEY_STATES];

/* Finds the entry of that key under the subject's role and name. */
bool registrar_find_key(struct registry *registry, const struct subject *subject,
                        const struct fingerprint *key, struct key_entry *found);
enum key_state registrar_state(struct registry *registry, const struct subject *subject);
/* Finds the host that has the name, or else one that has it in other letter case. A forgotten host
 * has none. */
bool registrar_find_host(struct registry *registry, const char *name, struct enrolled_host *host);
/* Shuts out every key of the subject's name. Returns whether the name was known. */
bool registrar_close_name(struct registry *registry, const struct subject *subject,
                          enum key_state state);
void registrar_let_in(struct registry *registry, const struct subject *subject, bool has_enrolled);
/* Adds an entry to a reply that owns its parts. */
void registrar_add_entry(Wire__RegistryReply *reply, const Wire__RegistryEntry *entry);

/* registrar_tokens.c */
bool tokens_make(struct registrar *registrar, const struct subject *maker,
                 const Wire__TokenOrder *order, int64_t now_ns, Wire__RegistryReply *reply,
                 struct error *error);
bool tokens_revoke(struct registry *registry, const char *id, struct error *error);
void tokens_list(struct registry *registry, int64_t now_ns, Wire__RegistryReply *reply);
