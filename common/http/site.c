#include "common/http/site.h"

#include <glib.h>
#include <string.h>

/* Both hold lower-case ASCII. */
struct site {
    GHashTable *origins;
    GHashTable *hosts;
};

/* The name in `HOST[:PORT]`, in lower case and without brackets or a final dot; or NULL. */
static char *name_of(const char *authority)
{
    g_autofree char *url = g_strconcat("http://", authority, NULL);
    char *host = NULL;
    if (strpbrk(authority, "/?#@%*, ") != NULL ||
        !g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, NULL, NULL)) {
        return NULL;
    }
    char *name = g_ascii_strdown(host, (gssize)strlen(host) - g_str_has_suffix(host, "."));
    g_free(host);
    return name;
}

void site_add_host(struct site *site, const char *name)
{
    g_hash_table_add(site->hosts, g_ascii_strdown(name, -1));
}

static bool allow_host(struct site *site, const char *typed, struct error *err)
{
    g_autofree char *name = name_of(typed);
    if (name == NULL || *name == '\0') {
        return error_set(err, ERROR_INVALID,
                         "--allow-host has '%.200s'; write whole names, such as traces.example.com",
                         typed);
    }
    site_add_host(site, name);
    return true;
}

/* As a browser writes it. */
static char *write_origin(GUri *uri, const char *scheme)
{
    int port = g_uri_get_port(uri);
    bool is_usual = port == (strcmp(scheme, "https") == 0 ? 443 : 80);
    g_autofree char *origin = g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, g_uri_get_host(uri),
                                         is_usual ? -1 : port, "", NULL, NULL);
    return g_ascii_strdown(origin, -1);
}

static bool allow_origin(struct site *site, const char *typed, struct error *err)
{
    g_autoptr(GUri) uri = g_uri_parse(typed, G_URI_FLAGS_NONE, NULL);
    const char *host = uri == NULL ? NULL : g_uri_get_host(uri);
    if (host == NULL || *host == '\0' || strpbrk(typed, "?#@*") != NULL ||
        strlen(g_uri_get_path(uri)) > strlen("/")) {
        return error_set(err, ERROR_INVALID,
                         "--allow-origin has '%.200s'; write each site's scheme, name and any "
                         "port, such as https://grafana.example.com",
                         typed);
    }
    g_hash_table_add(site->origins, write_origin(uri, g_uri_get_scheme(uri)));
    site_add_host(site, host);
    return true;
}

static bool allow_each(struct site *site, const char *list,
                       bool (*allow)(struct site *, const char *, struct error *),
                       struct error *err)
{
    g_auto(GStrv) items = g_strsplit(list != NULL ? list : "", ",", -1);
    for (char **item = items; *item != NULL; item++) {
        if (*g_strstrip(*item) != '\0' && !allow(site, *item, err)) {
            return false;
        }
    }
    return true;
}

struct site *site_new(const char *allowed_origins, const char *allowed_hosts, struct error *err)
{
    struct site *site = g_new0(struct site, 1);
    site->origins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    site->hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!allow_each(site, allowed_origins, allow_origin, err) ||
        !allow_each(site, allowed_hosts, allow_host, err)) {
        site_free(site);
        return NULL;
    }
    return site;
}

void site_free(struct site *site)
{
    if (site != NULL) {
        g_hash_table_unref(site->origins);
        g_hash_table_unref(site->hosts);
        g_free(site);
    }
}

bool site_owns_host(const struct site *site, const char *host,
                    const struct certificate *certificate)
{
    g_autofree char *name = name_of(host);
    if (name == NULL) {
        return false;
    }
    /* Nobody can register an address, a name without a dot, or one under localhost. */
    return g_hostname_is_ip_address(name) || strchr(name, '.') == NULL ||
           g_str_has_suffix(name, ".localhost") || g_hash_table_contains(site->hosts, name) ||
           (certificate != NULL && certificate_names(certificate, name));
}

static bool is_origin(const char *origin, const char *scheme, const char *host)
{
    return g_str_has_prefix(origin, scheme) && host != NULL &&
           g_ascii_strcasecmp(origin + strlen(scheme), host) == 0;
}

enum origin_kind site_judge_origin(const struct site *site, const char *origin, const char *host,
                                   bool is_tls)
{
    g_autofree char *lower = g_ascii_strdown(origin, -1);
    /* A port without TLS may have a proxy with it in front. */
    if (is_origin(lower, "https://", host) || (!is_tls && is_origin(lower, "http://", host))) {
        return ORIGIN_OWN;
    }
    return g_hash_table_contains(site->origins, lower) ? ORIGIN_ALLOWED : ORIGIN_FOREIGN;
}

bool site_owns_page(const struct site *site, const char *url, const char *host, bool is_tls)
{
    const char *slashes = strstr(url, "//");
    if (slashes == NULL) {
        return false;
    }
    const char *end = strchrnul(slashes + strlen("//"), '/');
    g_autofree char *origin = g_strndup(url, (size_t)(end - url));
    return site_judge_origin(site, origin, host, is_tls) == ORIGIN_OWN;
}
