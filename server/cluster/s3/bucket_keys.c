#include "server/cluster/s3/bucket_keys.h"

#include <string.h>
#include <unistd.h>

/* NULL if it is empty. An environment file saved with CRLF leaves the CR in the value. */
static char *read_variable(const char *name)
{
    g_autofree char *value = g_strdup(g_getenv(name));
    return value != NULL && *g_strstrip(value) != '\0' ? g_steal_pointer(&value) : NULL;
}

static bool read_word(const char *name, char **word, struct error *err)
{
    *word = read_variable(name);
    for (const char *at = *word; at != NULL && *at != '\0'; at++) {
        if (!g_ascii_isgraph(*at) || *at == '"' || *at == '\'') {
            return error_set(err, ERROR_INVALID,
                             "%s has a quote, a space or a character that is not ASCII", name);
        }
    }
    return true;
}

static bool read_region(struct bucket_keys *keys, struct error *err)
{
    static const char *const names[] = {"AWS_REGION", "AWS_DEFAULT_REGION"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        keys->region = read_variable(names[i]);
        if (keys->region != NULL) {
            size_t size = strspn(keys->region, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_");
            /* libcurl takes no longer one. */
            return (keys->region[size] == '\0' && size <= 64) ||
                   error_set(err, ERROR_INVALID, "%s is '%.100s', not a region such as eu-west-1",
                             names[i], keys->region);
        }
    }
    keys->region = g_strdup(BUCKET_DEFAULT_REGION);
    return true;
}

bool bucket_keys_read(struct bucket_keys *keys, struct error *err)
{
    *keys = (struct bucket_keys){.ca_path = read_variable("AWS_CA_BUNDLE"),
                                 .secret = read_variable("AWS_SECRET_ACCESS_KEY")};
    if (!read_word("AWS_ACCESS_KEY_ID", &keys->id, err) ||
        !read_word("AWS_SESSION_TOKEN", &keys->token, err) || !read_region(keys, err)) {
        return false;
    }
    if ((keys->id == NULL) != (keys->secret == NULL) || (keys->token != NULL && keys->id == NULL)) {
        return error_set(err, ERROR_INVALID,
                         "S3 needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or no keys");
    }
    if (keys->ca_path != NULL && access(keys->ca_path, R_OK) != 0) {
        error_from_errno(err, "cannot read AWS_CA_BUNDLE '%s'", keys->ca_path);
        err->code = ERROR_INVALID;
        return false;
    }
    return true;
}

void bucket_keys_clear(struct bucket_keys *keys)
{
    g_free(keys->id);
    g_free(keys->secret);
    g_free(keys->token);
    g_free(keys->region);
    g_free(keys->ca_path);
}

void bucket_keys_hide(const struct bucket_keys *keys, GString *text)
{
    if (keys->token != NULL) {
        g_string_replace(text, keys->token, "***", 0);
    }
    if (keys->secret != NULL) {
        g_string_replace(text, keys->secret, "***", 0);
    }
}
