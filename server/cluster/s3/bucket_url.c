#include "server/cluster/s3/bucket_url.h"

#include <glib.h>
#include <string.h>

#define FORM "https://ENDPOINT/BUCKET[/PREFIX]"

enum {
    NAME_BYTES_MAX = 255,
    PREFIX_BYTES_MAX = 512, /* A whole key may have 1024. */
};

static bool check_endpoint(GUri *uri, struct error *err)
{
    const char *scheme = uri != NULL ? g_uri_get_scheme(uri) : "";
    if (strcmp(scheme, "s3") == 0) {
        return error_set(err, ERROR_INVALID,
                         "--s3 needs the endpoint too: write " FORM
                         ", where AWS's endpoint is s3.REGION.amazonaws.com");
    }
    if ((strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) ||
        g_uri_get_host(uri) == NULL || g_uri_get_host(uri)[0] == '\0' || g_uri_get_port(uri) == 0) {
        return error_set(err, ERROR_INVALID,
                         "--s3 is not a URL such as " FORM "; write a %% in it as %%25, and give "
                         "keys only as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    }
    if (g_uri_get_userinfo(uri) != NULL) {
        return error_set(err, ERROR_INVALID,
                         "--s3 takes no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    }
    if (g_uri_get_query(uri) != NULL || g_uri_get_fragment(uri) != NULL) {
        return error_set(err, ERROR_INVALID,
                         "--s3 takes no query; in a prefix, write ? as %%3F and # as %%23");
    }
    return true;
}

static bool take_name(struct bucket_url *url, const char *name, struct error *err)
{
    size_t size = strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.");
    if (name[size] != '\0' || size > NAME_BYTES_MAX) {
        return error_set(err, ERROR_INVALID,
                         "the bucket's name in --s3 may have up to %d letters, digits, - _ and .",
                         NAME_BYTES_MAX);
    }
    url->name = g_strdup(name);
    return true;
}

/* Listings come as XML, which cannot hold every character. */
static bool check_prefix(const char *prefix, struct error *err)
{
    bool is_text = strlen(prefix) <= PREFIX_BYTES_MAX && g_utf8_validate(prefix, -1, NULL);
    for (const char *at = prefix; is_text && *at != '\0'; at = g_utf8_next_char(at)) {
        is_text = !g_unichar_iscntrl(g_utf8_get_char(at));
    }
    return is_text ||
           error_set(
               err, ERROR_INVALID,
               "the prefix in --s3 must be up to %d bytes of UTF-8 without control characters",
               PREFIX_BYTES_MAX);
}

static bool take_path(struct bucket_url *url, const char *path, struct error *err)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    g_autoptr(GString) prefix = g_string_new(NULL);
    for (char **part = parts; *part != NULL; part++) {
        if (strcmp(*part, ".") == 0 || strcmp(*part, "..") == 0) {
            return error_set(err, ERROR_INVALID, "the path in --s3 may not have . or .. as a part");
        }
        if (**part == '\0') {
            continue;
        }
        if (url->name != NULL) {
            g_string_append_printf(prefix, "%s/", *part);
        } else if (!take_name(url, *part, err)) {
            return false;
        }
    }
    if (url->name == NULL) {
        return error_set(err, ERROR_INVALID, "--s3 names no bucket; write " FORM);
    }
    url->prefix = g_strdup(prefix->str);
    return check_prefix(url->prefix, err);
}

bool bucket_url_parse(const char *text, struct bucket_url *url, struct error *err)
{
    *url = (struct bucket_url){0};
    g_autoptr(GUri) uri = g_uri_parse(text, G_URI_FLAGS_NONE, NULL);
    if (!check_endpoint(uri, err)) {
        return false;
    }
    url->endpoint = g_uri_join(G_URI_FLAGS_NONE, g_uri_get_scheme(uri), NULL, g_uri_get_host(uri),
                               g_uri_get_port(uri), "", NULL, NULL);
    /* As it was typed: parsing has resolved any `..`, which could lead into another bucket. */
    g_autofree char *path = NULL;
    (void)g_uri_split(text, G_URI_FLAGS_NONE, NULL, NULL, NULL, NULL, &path, NULL, NULL, NULL);
    return take_path(url, path, err);
}

void bucket_url_clear(struct bucket_url *url)
{
    g_free(url->endpoint);
    g_free(url->name);
    g_free(url->prefix);
}
