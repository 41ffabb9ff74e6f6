#include "server/cluster/nats/connection_creds.h"

#include "common/http/secret_file.h"

#define JWT_FORM "^eyJ[\\w-]+\\.[\\w-]+\\.[\\w-]+$"
#define SEED_FORM "^SU[A-Z2-7]{56}$"
#define PUBLIC_KEY_FORM "^U[A-Z2-7]{55}$"

/* Each is known by its form, so the lines around it do not matter. Returns NULL if there is none.
 */
static char *find_word(const GArray *lines, const char *form)
{
    for (guint i = 0; i < lines->len; i++) {
        for (char **word = g_array_index(lines, struct secret_line, i).words; *word != NULL;
             word++) {
            if (g_str_is_ascii(*word) && g_regex_match_simple(form, *word, 0, 0)) {
                return g_strdup(*word);
            }
        }
    }
    return NULL;
}

bool connection_creds_read(const char *path, struct connection_creds *creds, struct error *err)
{
    g_autoptr(GArray) lines = secret_file_read(path, "file of --nats-creds", err);
    if (lines == NULL) {
        return false;
    }
    struct connection_creds found = {.seed = find_word(lines, SEED_FORM),
                                     .jwt = find_word(lines, JWT_FORM)};
    found.public_key = found.jwt == NULL ? find_word(lines, PUBLIC_KEY_FORM) : NULL;
    if (found.seed == NULL || (found.jwt == NULL && found.public_key == NULL)) {
        error_set(err, ERROR_INVALID, "the file of --nats-creds '%s' has %s", path,
                  found.seed == NULL
                      ? "no user's seed, which is SU and 56 more characters"
                      : "a seed, but neither a JWT on one line nor the user's public key");
        connection_creds_clear(&found);
        return false;
    }
    connection_creds_clear(creds);
    *creds = found;
    return true;
}

void connection_creds_clear(struct connection_creds *creds)
{
    g_free(creds->seed);
    g_free(creds->jwt);
    g_free(creds->public_key);
}
