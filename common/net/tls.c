#include "common/net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/param.h>

#include "common/base/text.h"
#include "common/net/certificate.h"

struct tls {
    SSL *ssl;
    char *dialled_host;
    struct subject peer;
    bool established;
    bool heard;
    bool plain_text; /* the peer's first byte begins no TLS record */
    char *verdict;   /* why we refuse the peer's certificate */
};

/* An alert carries only a number. The peer has the details, and logs them. */
static const struct {
    int reason;
    enum tls_status status;
    const char *words;
} failures[] = {
    {SSL_R_TLSV1_ALERT_UNKNOWN_CA, TLS_REFUSED,
     "the peer refused our certificate, which comes from another CA than its own; issue all "
     "identities from one directory made by 'kvmfleet pki init'"},
    {SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED, TLS_REFUSED,
     "the peer refused our certificate as expired; issue a new one, or correct the peer's clock"},
    {SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE, TLS_REFUSED,
     "the peer refused our certificate, which has the wrong role"},
    {SSL_R_SSLV3_ALERT_BAD_CERTIFICATE, TLS_REFUSED,
     "the peer refused our certificate: it lacks the name that was dialled, or is not yet valid by "
     "the peer's clock"},
    {SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED, TLS_REFUSED,
     "the peer refused our certificate as revoked"},
    {SSL_R_TLSV1_ALERT_PROTOCOL_VERSION, TLS_REFUSED, "the peer does not speak TLS 1.3"},
    {SSL_R_UNSUPPORTED_PROTOCOL, TLS_FAILED, "the peer does not speak TLS 1.3"},
    {SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE, TLS_FAILED,
     "the peer showed no certificate; make it one with 'kvmfleet pki issue'"},
};

static void explain_fault(const struct tls *tls, X509_STORE_CTX *check, struct error *error)
{
    int code = X509_STORE_CTX_get_error(check);
    struct subject subject;
    if (!subject_read(X509_STORE_CTX_get0_cert(check), &subject, error)) {
        certificate_explain(X509_STORE_CTX_get_current_cert(check), code, error);
        error_set(error, "the peer's certificate, which lacks a role or a name, %s",
                  error->message);
        return;
    }
    if (code == X509_V_ERR_INVALID_PURPOSE)
        error_set(error, "has the wrong role: %s",
                  tls->dialled_host ? "the peer is no aggregator"
                                    : "only agents, readers and operators may connect");
    else if (code == X509_V_ERR_HOSTNAME_MISMATCH || code == X509_V_ERR_IP_ADDRESS_MISMATCH)
        error_set(error,
                  "is not valid for %s; dial a name that it has, or issue it again with --san %s",
                  tls->dialled_host, tls->dialled_host);
    else
        certificate_explain(X509_STORE_CTX_get_current_cert(check), code, error);
    error_set(error, "the certificate of %s %s %s", role_names[subject.role], subject.name,
              error->message);
}

/* OpenSSL calls this with each fault that it finds, and with each certificate that is sound. */
static int judge_certificate(int sound, X509_STORE_CTX *check)
{
    SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct tls *tls = SSL_get_app_data(ssl);
    if (sound && X509_STORE_CTX_get_error_depth(check) > 0)
        return 1;

    struct error error;
    if (sound) {
        if (subject_read(X509_STORE_CTX_get0_cert(check), &tls->peer, &error) &&
            (tls->peer.role == ROLE_AGGREGATOR) == (tls->dialled_host != NULL))
            return 1;
        X509_STORE_CTX_set_error(check, X509_V_ERR_INVALID_PURPOSE);
    }
    explain_fault(tls, check, &error);
    free(tls->verdict);
    tls->verdict = text_copy(error.message);
    return 0;
}

struct tls *tls_new(const struct identity *identity, const char *dialled_host)
{
    struct tls *tls = NEW(struct tls);
    tls->ssl = SSL_new(identity->tls);
    BIO *input = BIO_new(BIO_s_mem());
    BIO *output = BIO_new(BIO_s_mem());
    /* These fail only for want of memory. SSL_set1_host() takes an IP address as well. */
    if (!tls->ssl || !input || !output || (dialled_host && !SSL_set1_host(tls->ssl, dialled_host)))
        abort();
    SSL_set_bio(tls->ssl, input, output);
    SSL_set_app_data(tls->ssl, tls);
    SSL_set_verify(tls->ssl, SSL_get_verify_mode(tls->ssl), judge_certificate);
    if (dialled_host) {
        tls->dialled_host = text_copy(dialled_host);
        SSL_set_connect_state(tls->ssl);
    } else {
        SSL_set_accept_state(tls->ssl);
    }
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    free(tls->dialled_host);
    free(tls->verdict);
    free(tls);
}

void tls_feed(struct tls *tls, struct bytes received)
{
    if (!received.size)
        return;
    if (!tls->heard)
        tls->plain_text =
            received.data[0] != SSL3_RT_HANDSHAKE && received.data[0] != SSL3_RT_ALERT;
    tls->heard = true;
    BIO_write(SSL_get_rbio(tls->ssl), received.data, (int)received.size);
}

void tls_take_output(struct tls *tls, uint8_t **buffer)
{
    BIO *output = SSL_get_wbio(tls->ssl);
    int size = BIO_pending(output);
    if (size > 0)
        BIO_read(output, arraddnptr(*buffer, size), size);
}

static enum tls_status explain(const struct tls *tls, int result, struct error *error)
{
    int kind = SSL_get_error(tls->ssl, result);
    if (kind == SSL_ERROR_WANT_READ)
        return TLS_NEEDS_MORE;
    if (kind == SSL_ERROR_ZERO_RETURN)
        return TLS_ENDED;

    int reason = ERR_GET_REASON(ERR_peek_error());
    bool alert = reason >= SSL_AD_REASON_OFFSET && reason <= SSL_AD_REASON_OFFSET + UINT8_MAX;
    error_set_openssl(error, alert ? "the peer ended the TLS session" : "TLS failed");
    if (tls->verdict) {
        error_set(error, "%s", tls->verdict);
        return TLS_FAILED;
    }
    for (size_t index = 0; index < LENGTH(failures); index++)
        if (failures[index].reason == reason) {
            error_set(error, "%s", failures[index].words);
            return failures[index].status;
        }
    return alert ? TLS_REFUSED : TLS_FAILED;
}

static enum tls_status refuse_plain_text(struct tls *tls, struct error *error)
{
    if (tls->dialled_host) {
        error_set(error, "the peer does not speak TLS, so it is no aggregator; check the port");
        return TLS_FAILED;
    }
    BIO_puts(SSL_get_wbio(tls->ssl),
             "This is kvmfleet-aggregator. It speaks only TLS 1.3, with client certificates.\r\n");
    error_set(error, "the peer does not speak TLS, and there is no plain-text mode");
    return TLS_FAILED;
}

enum tls_status tls_handshake(struct tls *tls, struct error *error)
{
    if (tls->plain_text)
        return refuse_plain_text(tls, error);
    ERR_clear_error();
    int result = SSL_do_handshake(tls->ssl);
    tls->established = result == 1;
    return tls->established ? TLS_DONE : explain(tls, result, error);
}

const struct subject *tls_peer(const struct tls *tls)
{
    return tls->established ? &tls->peer : NULL;
}

enum tls_status tls_read(struct tls *tls, uint8_t *data, size_t *size, struct error *error)
{
    ERR_clear_error();
    int result = SSL_read_ex(tls->ssl, data, *size, size);
    return result == 1 ? TLS_DONE : explain(tls, result, error);
}

bool tls_write(struct tls *tls, struct bytes plain, uint8_t **buffer, struct error *error)
{
    /* A record at a time, because a memory BIO keeps the largest size that it ever had. */
    ERR_clear_error();
    for (size_t done = 0, size; done < plain.size; done += size) {
        size = MIN(plain.size - done, SSL3_RT_MAX_PLAIN_LENGTH);
        if (SSL_write(tls->ssl, plain.data + done, (int)size) <= 0)
            return FAIL_OPENSSL(error, "TLS failed");
        tls_take_output(tls, buffer);
    }
    return true;
}

void tls_end(struct tls *tls)
{
    if (SSL_is_init_finished(tls->ssl))
        SSL_shutdown(tls->ssl);
    ERR_clear_error();
}
