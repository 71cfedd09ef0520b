#include "agent/uplink/renewal.h"

#include <string.h>

static bool improves(const struct subject *renewed, const struct subject *current,
                     struct error *error)
{
    return (strcmp(renewed->name, current->name) == 0 &&
            renewed->expires_ns > current->expires_ns) ||
           FAIL(error, "the new certificate has another name, or lasts no longer");
}

/* Someone may have enrolled the host anew since the agent read the file. */
static bool is_unchanged(const struct identity *current, const char *path, struct bundle *stored,
                         struct error *error)
{
    return bundle_read(stored, path, error) &&
           (X509_cmp(stored->certificate, sk_X509_value(current->chain, 0)) == 0 ||
            FAIL(error, "%s has changed since the agent read it; reload the agent", path));
}

static bool save(const struct identity *identity, const char *path, struct error *error)
{
    SCOPED(scoped_free) char *target = realpath(path, NULL);
    return identity_save(identity, target ? target : path, error);
}

struct identity *renewal_accept(const struct identity *current, const char *path,
                                const Wire__Certificates *offer, struct error *error)
{
    SCOPED(bundle_clear) struct bundle stored = {0};
    if (!is_unchanged(current, path, &stored, error))
        return NULL;
    SCOPED(bundle_clear)
    struct bundle own = {.key = EVP_PKEY_up_ref(stored.key) ? stored.key : NULL};
    bundle_add_text(&own, offer->chain);
    struct identity *renewed = identity_assemble(&own, &stored, ROLE_BIT(ROLE_AGENT), error);
    if (renewed && improves(&renewed->subject, &current->subject, error) &&
        save(renewed, path, error))
        return renewed;
    identity_close(renewed);
    return NULL;
}
