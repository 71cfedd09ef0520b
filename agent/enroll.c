/* The key goes to disk before the aggregator hears of it. That shows that the identity can be
 * written before a token is spent on it, and if the answer is lost, the next try asks with the same
 * key, which the aggregator knows to be no takeover. */
#include "agent/enroll.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/capture/settings.h"
#include "agent/tracing/settings.h"
#include "agent/uplink/settings.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/net/call.h"
#include "common/net/token.h"

enum { LIMIT_TOKEN_FILE_BYTES = 4096 };

struct settings {
    struct uplink_settings uplink;
    const char *token;
    const char *token_file;
    const char *name;
    bool force;
};

#define AT(field) .offset = offsetof(struct settings, field)
static const struct option_row rows[] = {
    {"server", "HOST:PORT", "the aggregator, or several with commas between", servers_parse,
     AT(uplink.servers)},
    {"identity", "FILE", "where the key and the certificates go", option_text,
     AT(uplink.identity.path)},
    {"token", "TOKEN", "from 'kvmfleet pki token'", option_text, AT(token)},
    {"token-file", "FILE", "read the token here, out of sight of ps; - is standard input",
     option_text, AT(token_file)},
    {"name", "HOST", "this host's name in the fleet (its host name)", option_text, AT(name)},
    {"force", NULL, "replace the identity that this host has", option_switch, AT(force)},
    {0},
};

static bool read_token(const struct settings *settings, struct token *token, struct error *error)
{
    if (!settings->token == !settings->token_file)
        return FAIL_WRONG_CALL(error, "give either --token or --token-file; 'kvmfleet pki token' "
                                      "makes a token");
    if (settings->token)
        return token_parse(settings->token, token, error);
    const char *path = settings->token_file;
    bool is_input = strcmp(path, "-") == 0;
    SCOPED(scoped_array) uint8_t *text = NULL;
    if (is_input ? !file_read_input(LIMIT_TOKEN_FILE_BYTES, &text, error)
                 : !file_read(path, LIMIT_TOKEN_FILE_BYTES, &text, error))
        return false;
    return token_parse((char *)text, token, error) ||
           FAIL_CONTEXT(error, "%s", is_input ? "standard input" : path);
}

static bool check_settings(const struct settings *settings, struct error *error)
{
    const struct identity_files *files = &settings->uplink.identity;
    if (!settings->uplink.servers.count || !files->path)
        return FAIL_WRONG_CALL(error, "give %s, or set it in the settings file; see --help",
                               files->path ? "--server HOST:PORT" : "--identity FILE");
    if (files->key || files->authorities)
        return FAIL(error, "an enrolled identity is one file; take identity-key and identity-ca "
                           "out of the settings");
    return !settings->name || subject_check_name(settings->name, error);
}

static bool open_key(const char *path, struct bundle *bundle, bool *is_new, struct error *error)
{
    *is_new = access(path, F_OK) != 0;
    if (!*is_new)
        return bundle_add_file(bundle, path, error) &&
               (bundle->key || FAIL(error, "%s holds no key; remove it", path));
    bundle->key = EVP_EC_gen("P-256");
    if (!bundle->key)
        return FAIL_OPENSSL(error, "cannot make a key");
    SCOPED(scoped_array) uint8_t *text = NULL;
    pem_append_key(&text, bundle->key);
    SCOPED(scoped_free) char *folder = text_copy(path);
    return file_make_directory(dirname(folder), 0700, error) &&
           file_publish(path, buffer_bytes(text), 0600, false, error);
}

static bool ask(struct call *call, const struct token *token, const char *name, EVP_PKEY *key,
                struct error *error)
{
    X509_REQ *request = X509_REQ_new();
    uint8_t *encoded = NULL;
    int size =
        request && X509_REQ_set_pubkey(request, key) && X509_REQ_sign(request, key, EVP_sha256())
            ? i2d_X509_REQ(request, &encoded)
            : 0;
    X509_REQ_free(request);
    if (size <= 0)
        return FAIL_OPENSSL(error, "cannot make a signing request");

    char hostname[HOST_NAME_MAX + 1] = "";
    gethostname(hostname, sizeof hostname);
    Wire__Enrolment enrolment = WIRE__ENROLMENT__INIT;
    enrolment.secret = (ProtobufCBinaryData){sizeof token->secret, (uint8_t *)token->secret};
    enrolment.signing_request = (ProtobufCBinaryData){size, encoded};
    enrolment.name = (char *)name;
    enrolment.hostname = hostname;
    bool answered = call_make(call, WIRE_RECORD(ENROLMENT, enrolment, &enrolment), error);
    OPENSSL_free(encoded);
    return answered;
}

static bool store(struct bundle *own, const Wire__Certificates *certificates, const char *path,
                  struct error *error)
{
    SCOPED(bundle_clear) struct bundle authorities = {0};
    bundle_add_text(own, certificates->chain);
    bundle_add_text(&authorities, certificates->authorities);
    SCOPED(scoped_identity)
    struct identity *identity = identity_assemble(own, &authorities, ROLE_BIT(ROLE_AGENT), error);
    if (!identity)
        return FAIL_CONTEXT(error, "the aggregator's answer is of no use");
    if (!identity_save(identity, path, error))
        return false;
    SCOPED(scoped_free) char *moment = clock_describe(identity->subject.expires_ns);
    printf("enrolled as %s: %s is valid until %s, and the agent renews it\n",
           identity->subject.name, path, moment);
    return true;
}

static bool enroll(const struct settings *settings, struct error *error)
{
    const char *path = settings->uplink.identity.path;
    struct token token;
    if (!check_settings(settings, error) || !read_token(settings, &token, error) ||
        !identity_check_replaceable(path, settings->force, error))
        return false;

    SCOPED(scoped_identity) struct identity *pinned = identity_pinned(&token.authority, error);
    SCOPED(scoped_free) char *key_path = text_format("%s.pending", path);
    SCOPED(bundle_clear) struct bundle own = {0};
    bool is_new;
    if (!pinned || !open_key(key_path, &own, &is_new, error))
        return false;
    /* Asking again with the same key spends no use of the token. */
    const struct servers *servers = &settings->uplink.servers;
    SCOPED(call_clear) struct call call = {0};
    bool may_be_served = false;
    bool done = false;
    for (size_t index = 0; !done && index < servers->count; index++) {
        if (index)
            log_warning("%s", error->message);
        call_clear(&call);
        call = (struct call){pinned, &servers->all[index], PURPOSE_ENROLMENT,
                             .reply_kind = WIRE__RECORD__KIND_CERTIFICATES};
        done = ask(&call, &token, settings->name, own.key, error);
        may_be_served |= call.may_be_served;
    }
    done = done && store(&own, call.reply->certificates, path, error);
    if (done || (is_new && !may_be_served))
        unlink(key_path);
    if (done && settings->force)
        puts("a running agent keeps its old identity until 'systemctl reload kvmfleet-agent'");
    return done;
}

int enroll_command(int argc, char **argv)
{
    struct settings settings = {0};
    SCOPED(capture_settings_clear) struct capture_settings unused_capture = {0};
    struct trace_settings unused_tracing;
    const struct option_group groups[] = {
        {"Options", rows, &settings, IN_FLAGS},
        {"Delivery", uplink_rows, &settings.uplink, IN_SETTINGS},
        {"Capture", capture_options, &unused_capture, IN_SETTINGS},
        {"Tracing", trace_rows, &unused_tracing, IN_SETTINGS},
        {0},
    };
    SCOPED(options_clear)
    struct options options = {
        .usage = "usage: kvmfleet-agent enroll --server HOST:PORT --token TOKEN [--name HOST]\n\n"
                 "Makes this host's key, and gets a certificate for it from the aggregator.",
        .groups = groups,
        .settings_path = AGENT_SETTINGS_PATH,
    };
    struct error error = {0};
    bool done = options_parse(&options, argc, argv, &error);
    if (done && !options.answered)
        done = options.operand_count
                   ? FAIL_WRONG_CALL(&error, "enroll takes only options; see --help")
                   : enroll(&settings, &error);
    return done ? 0 : error_report(&error);
}
