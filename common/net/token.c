#include "common/net/token.h"

#include <openssl/sha.h>
#include <string.h>

#include "common/base/text.h"

#define PREFIX "kvmfleet1-"
#define PADDING " \t\r\n\"'\u00a0\ufeff"

char *token_format(const struct token *token)
{
    char *text = text_copy(PREFIX);
    for (size_t index = 0; index < sizeof *token; index++)
        text_append(&text, "%02x", ((const uint8_t *)token)[index]);
    return text;
}

bool token_parse(const char *text, struct token *token, struct error *error)
{
    text += strspn(text, PADDING);
    size_t length = strcspn(text, PADDING);
    if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return FAIL_WRONG_CALL(error, "this is not a token, which begins with " PREFIX
                                      "; make one with 'kvmfleet pki token'");
    SCOPED(scoped_free)
    char *digits = text_format("%.*s", (int)(length - strlen(PREFIX)), text + strlen(PREFIX));
    size_t size = 0;
    if (text[length + strspn(text + length, PADDING)] ||
        !OPENSSL_hexstr2buf_ex((uint8_t *)token, sizeof *token, &size, digits, '\0') ||
        size != sizeof *token)
        return FAIL_WRONG_CALL(error, "the token is damaged; copy all %zu characters, on one line",
                               strlen(PREFIX) + 2 * sizeof *token);
    return true;
}

struct fingerprint token_fingerprint(const struct token *token)
{
    struct fingerprint fingerprint;
    SHA256(token->secret, sizeof token->secret, fingerprint.bytes);
    return fingerprint;
}
