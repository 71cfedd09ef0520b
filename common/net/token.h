/* An enrolment token: the fingerprint of the fleet's CA, by which a new host knows the aggregator,
 * and a secret, by which the aggregator knows that the host is expected. */
#pragma once

#include "common/net/certificate.h"

enum { TOKEN_SECRET_BYTES = 16 };

struct token {
    struct fingerprint authority;
    uint8_t secret[TOKEN_SECRET_BYTES];
};

/* The caller frees it. */
char *token_format(const struct token *token);
/* White space and quotes around it make no difference. An error never repeats the text. */
bool token_parse(const char *text, struct token *token, struct error *error);
/* All that an aggregator keeps of a token. Its beginning is the token's id. */
struct fingerprint token_fingerprint(const struct token *token);
