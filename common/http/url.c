#include "common/http/url.h"

#include <glib.h>
#include <string.h>

enum {
    URL_BYTES_MAX = 2048
};

static GUri *parse(const char *url)
{
    return g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
}

static bool has_spaces(const char *url)
{
    while (*url != '\0' && *url != ' ' && !g_ascii_iscntrl(*url)) {
        url++;
    }
    return *url != '\0';
}

bool url_check(const char *url, const char *name, struct error *err)
{
    if (strlen(url) > URL_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "%s is past the limit of %d bytes", name, URL_BYTES_MAX);
    }
    g_autoptr(GUri) uri = has_spaces(url) ? NULL : parse(url);
    const char *scheme = uri == NULL ? "" : g_uri_get_scheme(uri);
    const char *host = uri == NULL ? NULL : g_uri_get_host(uri);
    bool is_http = strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0;
    return (is_http && host != NULL && host[0] != '\0') ||
           error_set(err, ERROR_INVALID,
                     "%s must be an http:// or https:// URL, with a host and without spaces", name);
}

static char *origin_of(GUri *uri, const char *host)
{
    return g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(uri), NULL, host, g_uri_get_port(uri),
                      "", NULL, NULL);
}

static bool has_more_than_a_path(GUri *uri)
{
    return g_uri_get_userinfo(uri) != NULL || g_uri_get_query(uri) != NULL ||
           g_uri_get_fragment(uri) != NULL;
}

char *url_hide_secrets(const char *url)
{
    g_autoptr(GUri) uri = parse(url);
    g_autofree char *origin = origin_of(uri, g_uri_get_host(uri));
    bool has_more = has_more_than_a_path(uri) || strlen(g_uri_get_path(uri)) > strlen("/");
    return g_strconcat(origin, has_more ? "/..." : "", NULL);
}

bool url_is_loopback(const char *url)
{
    g_autoptr(GUri) uri = parse(url);
    const char *host = g_uri_get_host(uri);
    return g_ascii_strcasecmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
           (g_hostname_is_ip_address(host) && g_str_has_prefix(host, "127."));
}

char *url_read_public(const char *typed, struct error *err)
{
    g_autofree char *url = g_strstrip(g_strdup(typed));
    if (!url_check(url, "--public-url", err)) {
        err->code = ERROR_INVALID;
        return NULL;
    }
    g_autoptr(GUri) uri = parse(url);
    if (has_more_than_a_path(uri)) {
        error_set(err, ERROR_INVALID,
                  "--public-url may have a path, but no user, query or fragment; write it like "
                  "https://traces.example.com");
        return NULL;
    }
    char *whole = g_uri_to_string(uri);
    for (size_t size = strlen(whole); whole[size - 1] == '/'; size--) {
        whole[size - 1] = '\0';
    }
    return whole;
}

char *url_guess_public(const char *listening, const char *host_name)
{
    g_autoptr(GUri) uri = parse(listening);
    const char *host = uri == NULL ? "" : g_uri_get_host(uri);
    bool is_any = strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;
    return is_any ? origin_of(uri, host_name) : g_strdup(listening);
}
