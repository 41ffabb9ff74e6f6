#include "collector/uplink/endpoint.h"

#include "common/base/file.h"

#include <glib.h>
#include <libwebsockets.h>

#define ROUTE "/api/v1/ingest"

enum {
    /* libwebsockets cuts a longer line of its request, with the line's end. */
    AUTHORITY_BYTES_MAX = 119,
    PATH_BYTES_MAX = 2000,
};

static bool has_scheme(GUri *uri, const char *http, const char *ws)
{
    return g_strv_contains((const char *[]){http, ws, NULL}, g_uri_get_scheme(uri));
}

static bool parse_url(struct endpoint *endpoint, const char *url, struct error *err)
{
    endpoint->url = strstr(url, "://") != NULL ? g_strdup(url) : g_strconcat("http://", url, NULL);
    g_autoptr(GUri) uri = g_uri_parse(endpoint->url, G_URI_FLAGS_ENCODED, NULL);
    const char *host = uri == NULL ? NULL : g_uri_get_host(uri);
    bool is_tls = uri != NULL && has_scheme(uri, "https", "wss");
    if (host == NULL || host[0] == '\0' || g_uri_get_query(uri) != NULL ||
        g_uri_get_userinfo(uri) != NULL || !(is_tls || has_scheme(uri, "http", "ws"))) {
        return credentials_refuse_url(url, err);
    }
    int usual_port = is_tls ? 443 : 80;
    const char *authority = strstr(endpoint->url, "://") + strlen("://");
    endpoint->host = g_strdup(host);
    endpoint->port = g_uri_get_port(uri) < 0 ? usual_port : g_uri_get_port(uri);
    endpoint->authority = g_strndup(authority, strcspn(authority, "/#"));
    endpoint->path = g_build_path("/", "/", g_uri_get_path(uri), ROUTE, NULL);
    if (strlen(endpoint->authority) > AUTHORITY_BYTES_MAX ||
        strlen(endpoint->path) > PATH_BYTES_MAX) {
        return error_set(err, ERROR_INVALID,
                         "--url is past the limit of %d bytes for its host and port, or of %d for "
                         "its path",
                         AUTHORITY_BYTES_MAX, PATH_BYTES_MAX);
    }
    if (!is_tls) {
        return true;
    }
    endpoint->trust = trust_new(endpoint->credentials, host, err);
    return endpoint->trust != NULL;
}

static bool read_token(struct endpoint *endpoint, struct error *err)
{
    g_free(endpoint->token);
    return credentials_read_token(endpoint->credentials, &endpoint->token, err);
}

static bool read_ca(struct endpoint *endpoint, struct error *err)
{
    return endpoint->trust == NULL || trust_read_ca(endpoint->trust, err);
}

static bool can_reread(const char *path)
{
    return path != NULL && !file_is_pipe(path);
}

bool endpoint_init(struct endpoint *endpoint, const char *url,
                   const struct credentials *credentials, struct error *err)
{
    endpoint->credentials = credentials;
    endpoint->rereads_token = can_reread(credentials->token_path);
    endpoint->rereads_ca = can_reread(credentials->ca_path);
    return parse_url(endpoint, url, err) &&
           (endpoint->rereads_token || read_token(endpoint, err)) &&
           (endpoint->rereads_ca || read_ca(endpoint, err));
}

void endpoint_clear(struct endpoint *endpoint)
{
    trust_free(endpoint->trust);
    g_free(endpoint->token);
    g_free(endpoint->path);
    g_free(endpoint->authority);
    g_free(endpoint->host);
    g_free(endpoint->url);
}

bool endpoint_refresh(struct endpoint *endpoint, struct error *err)
{
    return (!endpoint->rereads_token || read_token(endpoint, err)) &&
           (!endpoint->rereads_ca || read_ca(endpoint, err));
}

char *endpoint_explain(const struct endpoint *endpoint, unsigned status, const char *words)
{
    const char *refusal = endpoint->trust != NULL ? trust_take_refusal(endpoint->trust) : NULL;
    if (refusal != NULL) {
        return g_strdup_printf("its certificate is not trusted (%s); check --ca and --url",
                               refusal);
    }
    if (status == HTTP_STATUS_UNAUTHORIZED) {
        return g_strdup(endpoint->token != NULL
                            ? "it refuses the token as wrong (HTTP 401)"
                            : "it needs a token (HTTP 401); give --token or --token-file");
    }
    if (status == HTTP_STATUS_FORBIDDEN && endpoint->token != NULL) {
        return g_strdup("it forbids the link (HTTP 403); the token needs the role ingest");
    }
    if (status >= HTTP_STATUS_OK) {
        const char *advice =
            endpoint->trust == NULL
                ? "; a port with TLS needs https://, and a proxy must pass WebSockets on"
                : "; a proxy must pass WebSockets on";
        return g_strdup_printf("it answered HTTP %u instead of taking the link%s", status,
                               status == HTTP_STATUS_BAD_REQUEST ? advice : "");
    }
    /* The library's own words for this are only OpenSSL's numbers. */
    if (words != NULL && strstr(words, "SSL") != NULL) {
        return g_strdup("the TLS handshake failed; if it does not serve TLS, use http://");
    }
    return g_strdup_printf("no connection (%s)", words != NULL ? words : "closed");
}
