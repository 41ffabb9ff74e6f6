#include "server/cluster/nats/connection_urls.h"

#include <string.h>

enum {
    DEFAULT_PORT = 4222
};

static bool is_bare(GUri *uri)
{
    const char *host = g_uri_get_host(uri);
    const char *path = g_uri_get_path(uri);
    return host != NULL && host[0] != '\0' &&
           host[strspn(host, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.:")] == '\0' &&
           g_uri_get_port(uri) != 0 && (path[0] == '\0' || strcmp(path, "/") == 0) &&
           g_uri_get_query(uri) == NULL && g_uri_get_fragment(uri) == NULL;
}

static bool has_control_character(const char *text)
{
    while (text != NULL && *text != '\0' && !g_ascii_iscntrl(*text)) {
        text++;
    }
    return text != NULL && *text != '\0';
}

static bool take_credentials(struct connection_urls *urls, GUri *uri, struct error *err)
{
    const char *user = g_uri_get_user(uri);
    const char *password = g_uri_get_password(uri);
    if (has_control_character(user) || has_control_character(password)) {
        return error_set(err, ERROR_INVALID, "its credentials have a control character");
    }
    if (urls->nodes->len == 0) {
        urls->user = g_strdup(user);
        urls->password = g_strdup(password);
    } else if (user != NULL &&
               (g_strcmp0(user, urls->user) != 0 || g_strcmp0(password, urls->password) != 0)) {
        return error_set(err, ERROR_INVALID,
                         "its credentials are not those of the first URL, which serve for all; "
                         "write a comma in a password as %%2C");
    }
    return true;
}

static bool take_url(struct connection_urls *urls, const char *text, struct error *err)
{
    g_autofree char *whole = g_strconcat(strstr(text, "://") == NULL ? "nats://" : "", text, NULL);
    g_autoptr(GUri) uri = g_uri_parse(whole, G_URI_FLAGS_HAS_PASSWORD, NULL);
    if (uri == NULL || !is_bare(uri)) {
        return error_set(err, ERROR_INVALID,
                         "write nats://[USER:PASSWORD@]HOST[:PORT], with %%XX for each of "
                         ", / ? # @ %% in a password");
    }
    bool is_tls = strcmp(g_uri_get_scheme(uri), "tls") == 0;
    if (!is_tls && strcmp(g_uri_get_scheme(uri), "nats") != 0) {
        return error_set(err, ERROR_INVALID, "it must begin with nats:// or tls://");
    }
    if (!take_credentials(urls, uri, err)) {
        return false;
    }
    const char *host = g_uri_get_host(uri);
    int port = g_uri_get_port(uri) < 0 ? DEFAULT_PORT : g_uri_get_port(uri);
    g_ptr_array_add(urls->nodes,
                    g_strdup_printf(strchr(host, ':') != NULL ? "[%s]:%d" : "%s:%d", host, port));
    urls->wants_tls = urls->wants_tls || is_tls;
    return true;
}

bool connection_urls_parse(const char *text, struct connection_urls *urls, struct error *err)
{
    *urls = (struct connection_urls){.nodes = g_ptr_array_new_with_free_func(g_free)};
    g_auto(GStrv) pieces = g_strsplit(text, ",", -1);
    for (size_t i = 0; pieces[i] != NULL; i++) {
        if (*g_strstrip(pieces[i]) != '\0' && !take_url(urls, pieces[i], err)) {
            return error_prefix(err, "URL %zu of --nats is wrong", i + 1);
        }
    }
    return urls->nodes->len > 0 || error_set(err, ERROR_INVALID, "--nats has no URL");
}

void connection_urls_clear(struct connection_urls *urls)
{
    g_ptr_array_unref(urls->nodes);
    g_free(urls->user);
    g_free(urls->password);
}
