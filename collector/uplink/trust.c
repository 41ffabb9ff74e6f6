#include "collector/uplink/trust.h"

#include "common/http/certificate.h"

#include <glib.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

struct trust {
    const struct credentials *credentials;
    SSL_CTX *context;
    const char *refusal;
};

/* libwebsockets does not pass on why a certificate failed. */
static int verify(X509_STORE_CTX *check, void *context)
{
    struct trust *trust = context;
    if (trust->credentials->is_own_server || X509_verify_cert(check) == 1) {
        return 1;
    }
    trust->refusal = X509_verify_cert_error_string(X509_STORE_CTX_get_error(check));
    return 0;
}

/* libwebsockets sends an address as the server's name, which TLS forbids. */
static void drop_server_name(const SSL *session, int where, int result G_GNUC_UNUSED)
{
    if ((where & SSL_CB_HANDSHAKE_START) != 0) {
        (void)SSL_set_tlsext_host_name((SSL *)session, NULL);
    }
}

/* The name is checked here, since libwebsockets cuts an IPv6 address at its first colon. */
static bool configure(struct trust *trust, const char *host)
{
    SSL_CTX *context = trust->context;
    SSL_CTX_set_min_proto_version(context,
                                  MAX(SSL_CTX_get_min_proto_version(context), TLS1_2_VERSION));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify, trust);
    SSL_CTX_set_info_callback(context, g_hostname_is_ip_address(host) ? drop_server_name : NULL);
    X509_VERIFY_PARAM *wanted = SSL_CTX_get0_param(context);
    /* As in libcurl, so that one --ca serves the collector and the commands alike. */
    X509_VERIFY_PARAM_set_flags(wanted, X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(wanted, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    bool uses_system = trust->credentials->ca_path == NULL && !trust->credentials->is_own_server;
    return (g_hostname_is_ip_address(host) ? X509_VERIFY_PARAM_set1_ip_asc(wanted, host)
                                           : X509_VERIFY_PARAM_set1_host(wanted, host, 0)) == 1 &&
           (!uses_system || SSL_CTX_set_default_verify_paths(context) == 1);
}

struct trust *trust_new(const struct credentials *credentials, const char *host, struct error *err)
{
    struct trust *trust = g_new0(struct trust, 1);
    trust->credentials = credentials;
    trust->context = SSL_CTX_new(TLS_client_method());
    if (trust->context == NULL || !configure(trust, host)) {
        error_set(err, ERROR_INVALID, "cannot set up TLS for '%.200s': %s", host,
                  certificate_take_failure());
        trust_free(trust);
        return NULL;
    }
    return trust;
}

void trust_free(struct trust *trust)
{
    if (trust != NULL) {
        SSL_CTX_free(trust->context);
        g_free(trust);
    }
}

SSL_CTX *trust_context(const struct trust *trust)
{
    return trust->context;
}

bool trust_read_ca(struct trust *trust, struct error *err)
{
    const char *path = trust->credentials->ca_path;
    if (path == NULL) {
        return true;
    }
    ERR_clear_error(); /* The library leaves those of a failed handshake. */
    X509_STORE *store = X509_STORE_new();
    if (store == NULL || X509_STORE_load_file(store, path) != 1) {
        X509_STORE_free(store);
        return error_set(err, ERROR_INVALID, "cannot read --ca '%s' as PEM certificates: %s", path,
                         certificate_take_failure());
    }
    SSL_CTX_set_cert_store(trust->context, store);
    return true;
}

const char *trust_take_refusal(struct trust *trust)
{
    return g_steal_pointer(&trust->refusal);
}
