#include "common/http/credentials.h"

#include "common/http/secret_file.h"

#include <string.h>

static char *read_token_file(const char *path, struct error *err)
{
    g_autoptr(GArray) lines = secret_file_read(path, "--token-file", err);
    if (lines == NULL) {
        return NULL;
    }
    if (lines->len == 0) {
        error_set(err, ERROR_INVALID, "the --token-file '%s' has no token", path);
        return NULL;
    }
    char **words = g_array_index(lines, struct secret_line, 0).words;
    if (lines->len > 1 || words[1] != NULL) {
        error_set(err, ERROR_INVALID,
                  "the --token-file '%s' has several words; it takes one token, with no role",
                  path);
        return NULL;
    }
    return g_strdup(words[0]);
}

bool credentials_read_token(const struct credentials *credentials, char **token, struct error *err)
{
    const char *path = credentials->token_path;
    g_autofree char *found =
        path != NULL ? read_token_file(path, err) : g_strdup(credentials->token);
    *token = NULL;
    if (found == NULL || *g_strstrip(found) == '\0') {
        return path == NULL;
    }
    if (!secret_check_token(found, err)) {
        return error_prefix(err, "%s", path != NULL ? path : "--token");
    }
    *token = g_steal_pointer(&found);
    return true;
}

bool credentials_refuse_url(const char *url, struct error *err)
{
    if (strpbrk(url, "@?#") != NULL) {
        return error_set(err, ERROR_INVALID,
                         "--url is not a URL like http://127.0.0.1:7717; leave out any user, "
                         "password or query, and give a token with --token");
    }
    return error_set(err, ERROR_INVALID, "--url '%.200s' is not a URL like http://127.0.0.1:7717",
                     url);
}
