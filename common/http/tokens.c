#include "common/http/tokens.h"

#include "common/base/log.h"
#include "common/http/secret_file.h"

#include <string.h>
#include <sys/stat.h>

enum {
    STRONG_BYTES_MIN = 16
};

struct tokens {
    GHashTable *roles;   /* By digest: a bit for each role. */
    GHashTable *digests; /* By id. */
};

const char *role_name(enum role role)
{
    static const char *const names[] = {
        [ROLE_ADMIN] = "admin", [ROLE_READ] = "read", [ROLE_INGEST] = "ingest"};
    return names[role];
}

static char *digest_of(const char *token, size_t size)
{
    return g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)token, size);
}

char *tokens_id(const char *digest)
{
    return digest_of(digest, strlen(digest));
}

const char *tokens_find_digest(const struct tokens *tokens, const char *id)
{
    return g_hash_table_lookup(tokens->digests, id);
}

void tokens_add(struct tokens *tokens, enum role role, const char *token)
{
    char *digest = digest_of(token, strlen(token));
    unsigned roles = GPOINTER_TO_UINT(g_hash_table_lookup(tokens->roles, digest));
    g_hash_table_replace(tokens->digests, tokens_id(digest), g_strdup(digest));
    g_hash_table_replace(tokens->roles, digest, GUINT_TO_POINTER(roles | 1U << role));
}

static bool add_line(struct tokens *tokens, char **words, struct error *err)
{
    enum role role = ROLE_ADMIN;
    while (role <= ROLE_INGEST && g_ascii_strcasecmp(words[0], role_name(role)) != 0) {
        role++;
    }
    if (role > ROLE_INGEST) {
        return error_set(err, ERROR_INVALID,
                         "it must start with a role (ingest, read or admin) and a space");
    }
    if (g_strv_length(words) != 2) {
        return error_set(err, ERROR_INVALID,
                         "one token must follow the role; a comment starts with a space and #");
    }
    if (!secret_check_token(words[1], err)) {
        return false;
    }
    tokens_add(tokens, role, words[1]);
    return true;
}

static void warn_of_weakness(const char *path, const GArray *lines)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IROTH) != 0) {
        log_warn("the mode of %s lets any user read its tokens; chmod o-r", path);
    }
    for (guint i = 0; i < lines->len; i++) {
        const struct secret_line *line = &g_array_index(lines, struct secret_line, i);
        if (strlen(line->words[1]) < STRONG_BYTES_MIN) {
            log_warn("%s, line %u: a token of under %d characters can be guessed", path,
                     line->number, STRONG_BYTES_MIN);
        }
    }
}

struct tokens *tokens_load(const char *path, struct error *err)
{
    g_autoptr(GArray) lines = secret_file_read(path, "--tokens file", err);
    if (lines == NULL) {
        return NULL;
    }
    if (lines->len == 0) {
        error_set(err, ERROR_INVALID, "the --tokens file '%s' has no line 'ROLE TOKEN'", path);
        return NULL;
    }
    struct tokens *tokens = g_new0(struct tokens, 1);
    tokens->roles = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    tokens->digests = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (guint i = 0; i < lines->len; i++) {
        const struct secret_line *line = &g_array_index(lines, struct secret_line, i);
        if (!add_line(tokens, line->words, err)) {
            error_prefix(err, "%s, line %u", path, line->number);
            tokens_free(tokens);
            return NULL;
        }
    }
    warn_of_weakness(path, lines);
    return tokens;
}

void tokens_free(struct tokens *tokens)
{
    if (tokens != NULL) {
        g_hash_table_unref(tokens->roles);
        g_hash_table_unref(tokens->digests);
        g_free(tokens);
    }
}

static char *digest_password(const char *encoded)
{
    gsize size = 0;
    g_autofree char *pair = (char *)g_base64_decode(encoded, &size);
    const char *colon = memchr(pair, ':', size);
    return colon == NULL ? NULL : digest_of(colon + 1, size - (size_t)(colon + 1 - pair));
}

char *tokens_digest_header(const char *authorization)
{
    g_auto(GStrv) parts = g_strsplit(authorization != NULL ? authorization : "", " ", 2);
    if (g_strv_length(parts) != 2) {
        return NULL;
    }
    const char *value = g_strstrip(parts[1]);
    if (g_ascii_strcasecmp(parts[0], "Bearer") == 0) {
        return digest_of(value, strlen(value));
    }
    return g_ascii_strcasecmp(parts[0], "Basic") == 0 ? digest_password(value) : NULL;
}

enum verdict tokens_judge(const struct tokens *tokens, const char *digest, enum role needed)
{
    if (digest == NULL) {
        return VERDICT_NO_TOKEN;
    }
    unsigned roles = GPOINTER_TO_UINT(g_hash_table_lookup(tokens->roles, digest));
    if (roles == 0) {
        return VERDICT_WRONG_TOKEN;
    }
    bool has_role = needed == ROLE_ANY_TOKEN || (roles & (1U << needed | 1U << ROLE_ADMIN)) != 0;
    return has_role ? VERDICT_ALLOWED : VERDICT_WRONG_ROLE;
}
