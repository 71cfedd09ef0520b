#include "aggregator/settings.h"

#include <openssl/x509v3.h>

#include "common/base/clock.h"

enum { LIMIT_QUERY_THREADS = 256, SMALLEST_CAP_MIB = 4 };

#define HOUR_NS (3600 * NS_PER_SECOND)

/* A bare number is seconds or bytes, which must not cost anyone their history. */
static bool parse_keep(enum tier tier, const char *text, struct retention *retention,
                       struct error *error)
{
    return option_duration(text, &retention->keep_ns[tier], error) &&
           (retention->keep_ns[tier] >= (uint64_t)tier_kinds[tier + 1].length_ns ||
            FAIL_WRONG_CALL(error,
                            "it must be at least one %s; give a time with its unit, such as 14d",
                            tier_kinds[tier + 1].name));
}

static bool parse_keep_seconds(const char *text, void *field, struct error *error)
{
    return parse_keep(TIER_SECOND, text, field, error);
}

static bool parse_keep_minutes(const char *text, void *field, struct error *error)
{
    return parse_keep(TIER_MINUTE, text, field, error);
}

static bool parse_keep_hours(const char *text, void *field, struct error *error)
{
    return parse_keep(TIER_HOUR, text, field, error);
}

static bool parse_disk_size(const char *text, void *field, struct error *error)
{
    const uint64_t *bytes = field;
    return option_size(text, field, error) &&
           (!*bytes || *bytes >= SMALLEST_CAP_MIB << 20 ||
            FAIL_WRONG_CALL(error,
                            "it must be at least %dM; give a size with its unit, such as 200G",
                            SMALLEST_CAP_MIB));
}

static bool parse_threads(const char *text, void *field, struct error *error)
{
    const uint32_t *count = field;
    return option_number(text, field, error) &&
           ((*count && *count <= LIMIT_QUERY_THREADS) ||
            FAIL_WRONG_CALL(error, "it must be from 1 to %d", LIMIT_QUERY_THREADS));
}

static bool parse_memory(const char *text, void *field, struct error *error)
{
    return option_size(text, field, error) &&
           (*(uint64_t *)field >= 1 << 20 ||
            FAIL_WRONG_CALL(error,
                            "it must be at least 1M; give a size with its unit, such as 1G"));
}

static bool parse_timeout(const char *text, void *field, struct error *error)
{
    return option_duration(text, field, error) &&
           (*(uint64_t *)field || FAIL_WRONG_CALL(error, "it must be more than zero"));
}

static bool parse_lifetime(const char *text, void *field, struct error *error)
{
    const uint64_t *lifetime_ns = field;
    return option_duration(text, field, error) &&
           ((*lifetime_ns >= HOUR_NS && *lifetime_ns <= HOUR_NS * 24 * 3650) ||
            FAIL_WRONG_CALL(error, "it must be from 1h to 3650d; give a time with its unit"));
}

#define AT(field) .offset = offsetof(struct settings, field)
static const struct option_row rows[] = {
    {"listen", "ADDR:PORT", "where to listen (:7420); port 0 picks a free one", address_parse,
     AT(server.listen)},
    {"identity", "FILE", "the aggregator's key and certificates, from `kvmfleet pki issue`",
     option_text, AT(identity.path)},
    IDENTITY_FILE_OPTIONS(offsetof(struct settings, identity), NULL, NULL),
    {"issuer", "FILE", "the intermediate CA that enrols and renews agents (none)", option_text,
     AT(issuer.path)},
    {"issuer-key", "FILE", "its key, if that is not in the issuer's file", option_text,
     AT(issuer.key)},
    {"certificate-lifetime", "TIME", "of agents' certificates, which are renewed half-way (90d)",
     parse_lifetime, AT(server.certificate_lifetime_ns)},
    {"data", "DIR", "the archive's folder", option_text, AT(data)},
    {"keep-seconds", "TIME", "how long to keep intervals as they were measured (1h)",
     parse_keep_seconds, AT(retention)},
    {"keep-minutes", "TIME", "how long to keep minutes (14d)", parse_keep_minutes, AT(retention)},
    {"keep-hours", "TIME", "how long to keep hours and days (400d)", parse_keep_hours,
     AT(retention)},
    {"max-disk", "SIZE", "drop the finest, oldest data to stay within this (no cap)",
     parse_disk_size, AT(retention.disk_bytes)},
    {"keep-free", "SIZE",
     "drop seconds and minutes to keep this much of the disk free (10%, at most 1G)",
     parse_disk_size, AT(retention.reserve_bytes)},
    {"query-threads", "N", "how many queries run at once (4)", parse_threads,
     AT(server.query_threads)},
    {"query-timeout", "TIME", "the longest that a query may wait and run (60s)", parse_timeout,
     AT(server.query_timeout_ns)},
    {"query-memory", "SIZE", "the most that one query may hold (1G)", parse_memory,
     AT(server.query_memory_bytes)},
    {"digest-memory", "SIZE", "for the last minute's digests, which make `top` quick (512M)",
     option_size, AT(server.digest_memory_bytes)},
    {0},
};

static const struct option_row store_rows[] = {
    {"store", "URL",
     "keep the archive in ClickHouse, and not in --data: "
     "clickhouse[s]://[USER@]HOST,.../DATABASE[?cluster=NAME]",
     option_text, AT(store.url)},
    {"store-password-file", "FILE", "holds that user's password (none)", option_text,
     AT(store.password_path)},
    {"store-ca", "FILE", "the CAs to trust for clickhouses:// (the system's)", option_text,
     AT(store.ca_path)},
    {0},
};

static const struct option_row move_rows[] = {
    {"move-in", "DIR", "copy this folder's archive and registry into --store, and end", option_text,
     AT(move_in)},
    {0},
};

const char *const live_keys[] = {"identity",
                                 "identity-key",
                                 "identity-ca",
                                 "issuer",
                                 "issuer-key",
                                 "certificate-lifetime",
                                 "keep-seconds",
                                 "keep-minutes",
                                 "keep-hours",
                                 "max-disk",
                                 "query-timeout",
                                 "metrics-guests",
                                 "metrics-guest-labels",
                                 "metrics-findings",
                                 "metrics-threshold",
                                 "query-memory",
                                 "keep-free",
                                 NULL};

static bool check_retention(const struct retention *retention, const struct options *options,
                            struct error *error)
{
    static const char *const keys[] = {"keep-seconds", "keep-minutes", "keep-hours"};
    for (enum tier tier = TIER_MINUTE; tier <= TIER_HOUR; tier++)
        if (retention->keep_ns[tier] < retention->keep_ns[tier - 1]) {
            error_set(error, "--%s must not be shorter than --%s", keys[tier], keys[tier - 1]);
            return options_blame(options, keys[tier], keys[tier - 1], error);
        }
    return true;
}

static bool check_store(const struct settings *settings, const struct options *options,
                        struct error *error)
{
    const struct location_settings *store = &settings->store;
    if (!store->url)
        return (!store->password_path && !store->ca_path && !settings->move_in) ||
               FAIL_WRONG_CALL(error,
                               "--store-password-file, --store-ca and --move-in go with --store");
    if (settings->retention.disk_bytes) {
        error_set(error, "--max-disk caps only the embedded archive; with --store, shorten "
                         "--keep-seconds or --keep-minutes");
        return options_blame(options, "max-disk", "store", error);
    }
    if (settings->retention.reserve_bytes != RESERVE_BY_VOLUME) {
        error_set(error, "--keep-free looks after only the embedded archive's disk");
        return options_blame(options, "keep-free", "store", error);
    }
    SCOPED(location_clear) struct location location = {0};
    return location_parse(&location, store, error);
}

static bool check_settings(struct settings *settings, const struct options *options,
                           struct error *error)
{
    if (options->operand_count)
        return FAIL_WRONG_CALL(error, "unexpected '%s'; see --help", options->operands[0]);
    if (!check_store(settings, options, error))
        return false;
    if (!settings->identity.path && !settings->move_in)
        return FAIL_WRONG_CALL(error, "give --identity FILE; make one with `kvmfleet pki issue DIR "
                                      "aggregator NAME -o FILE`");
    if (!settings->data && !settings->store.url)
        return FAIL_WRONG_CALL(error, "give --data DIR, the folder for the archive, or --store");
    if (settings->issuer.key && !settings->issuer.path) {
        error_set(error, "--issuer-key goes with --issuer");
        return options_blame(options, "issuer-key", "issuer", error);
    }
    if (!check_retention(&settings->retention, options, error))
        return false;
    settings->server.retention = settings->retention;
    settings->server.archive_folder = settings->store.url ? NULL : settings->data;
    return *settings->server.listen.text || address_parse(":7420", &settings->server.listen, error);
}

bool settings_load(struct settings *settings, int argc, char **argv, struct error *error)
{
    *settings = (struct settings){
        .server = {.query_threads = 4,
                   .query_timeout_ns = 60 * NS_PER_SECOND,
                   .query_memory_bytes = 1 << 30,
                   .digest_memory_bytes = 512 << 20,
                   .certificate_lifetime_ns = HOUR_NS * 24 * 90,
                   .metrics = metrics_settings_default()},
        .retention.keep_ns = {HOUR_NS, HOUR_NS * 24 * 14, HOUR_NS * 24 * 400},
        .retention.reserve_bytes = RESERVE_BY_VOLUME,
        .groups = {{"Options", rows, settings, IN_BOTH},
                   {"ClickHouse", store_rows, settings, IN_BOTH},
                   {"Moving to ClickHouse", move_rows, settings, IN_FLAGS},
                   {"Prometheus", metrics_options, &settings->server.metrics, IN_BOTH}},
        .options = {
            .usage = "usage: kvmfleet-aggregator --listen ADDR:7420 --identity FILE --data DIR",
            .groups = settings->groups,
            .settings_path = "/etc/kvmfleet/aggregator.conf",
            .offers_check = true,
        }};
    struct options *options = &settings->options;
    return options_parse(options, argc, argv, error) &&
           (options->answered || check_settings(settings, options, error));
}

void settings_clear(struct settings *settings)
{
    metrics_settings_clear(&settings->server.metrics);
    options_clear(&settings->options);
}

bool credentials_open(struct credentials *credentials, const struct settings *settings,
                      struct error *error)
{
    const struct identity_files *own = &settings->identity;
    credentials->identity = identity_open(own, ROLE_BIT(ROLE_AGGREGATOR), error);
    if (!credentials->identity || !settings->issuer.path)
        return credentials->identity;
    /* It must lead to a CA that the aggregator trusts, or what it signs would be refused. */
    struct identity_files issuer = settings->issuer;
    issuer.authorities = own->authorities ? own->authorities : own->path;
    credentials->issuer = identity_open(&issuer, ROLE_BIT(ROLE_ISSUER), error);
    if (!credentials->issuer)
        return FAIL_CONTEXT(error, "issuer");
    return X509_check_ca(sk_X509_value(credentials->issuer->chain, 0)) ||
           FAIL(error, "issuer: the certificate in %s is not that of a CA", issuer.path);
}

void credentials_clear(struct credentials *credentials)
{
    identity_close(credentials->identity);
    identity_close(credentials->issuer);
}
