#include "common/http/certificate.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/timestamp.h"

#include <glib.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

struct certificate {
    SSL_CTX *context;
};

const char *certificate_take_failure(void)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(code)) {
        return g_strerror(ERR_GET_REASON(code));
    }
    const char *words = ERR_reason_error_string(code);
    return words != NULL ? words : "no cause given";
}

/* Otherwise OpenSSL would ask at the terminal. */
static int refuse_passphrase(char *buffer G_GNUC_UNUSED, int size G_GNUC_UNUSED,
                             int is_writing G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    return -1;
}

static void configure(SSL_CTX *context)
{
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    SSL_CTX_set_min_proto_version(context,
                                  MAX(SSL_CTX_get_min_proto_version(context), TLS1_2_VERSION));
    /* HTTP itself tells a cut request from a whole one. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    /* Tickets resume sessions without memory here. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
}

static bool read_files(SSL_CTX *context, const char *path, const char *key_path, struct error *err)
{
    /* The key first, so that a mismatch is told apart from an unreadable key. */
    if (SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM) != 1) {
        return error_set(err, ERROR_INVALID,
                         "cannot read --tls-key '%s' as a PEM key without a passphrase: %s",
                         key_path, certificate_take_failure());
    }
    if (SSL_CTX_use_certificate_chain_file(context, path) != 1) {
        return error_set(err, ERROR_INVALID, "cannot read --tls-cert '%s' as PEM certificates: %s",
                         path, certificate_take_failure());
    }
    if (SSL_CTX_check_private_key(context) != 1) {
        ERR_clear_error();
        return error_set(
            err, ERROR_INVALID,
            "--tls-key '%s' is not the key of the first certificate in --tls-cert '%s'", key_path,
            path);
    }
    return true;
}

static X509 *leaf(const struct certificate *certificate)
{
    return SSL_CTX_get0_certificate(certificate->context);
}

struct certificate *certificate_load(const char *path, const char *key_path, struct error *err)
{
    struct certificate *certificate = g_new0(struct certificate, 1);
    certificate->context = SSL_CTX_new(TLS_server_method());
    if (certificate->context == NULL) {
        error_set(err, ERROR_INVALID, "cannot start OpenSSL: %s", certificate_take_failure());
        certificate_free(certificate);
        return NULL;
    }
    configure(certificate->context);
    if (!read_files(certificate->context, path, key_path, err)) {
        certificate_free(certificate);
        return NULL;
    }
    int64_t expiry_ns = certificate_expiry_ns(certificate);
    if (expiry_ns < clock_wall_ns()) {
        log_warn("the certificate %s expired at %s, so clients will refuse it", path,
                 timestamp_format(expiry_ns).text);
    }
    return certificate;
}

void certificate_free(struct certificate *certificate)
{
    if (certificate != NULL) {
        SSL_CTX_free(certificate->context);
        g_free(certificate);
    }
}

SSL *certificate_begin_session(const struct certificate *certificate, int fd)
{
    SSL *session = SSL_new(certificate->context);
    if (session == NULL || SSL_set_fd(session, fd) != 1) {
        SSL_free(session);
        return NULL;
    }
    SSL_set_accept_state(session);
    return session;
}

bool certificate_names(const struct certificate *certificate, const char *host)
{
    /* To OpenSSL, a leading dot asks for any name below. */
    return host[0] != '.' && X509_check_host(leaf(certificate), host, 0, 0, NULL) == 1;
}

int64_t certificate_expiry_ns(const struct certificate *certificate)
{
    struct tm time = {0};
    (void)ASN1_TIME_to_tm(X509_get0_notAfter(leaf(certificate)), &time);
    /* One that never expires says 9999, which nanoseconds cannot hold. */
    return CLAMP(timegm(&time), 0, INT64_MAX / NS_PER_SECOND) * NS_PER_SECOND;
}
