#include "common/http/cookie.h"

#include <glib.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#define NAME "tailrace_session"
#define VERSION "1"

enum part {
    PART_VERSION,
    PART_ID,
    PART_EXPIRY,
    PART_SIGNATURE,
    PARTS,
};

char *cookie_name(const char *host)
{
    const char *colon = host == NULL ? NULL : strrchr(host, ':');
    guint64 port = 0;
    if (colon == NULL || !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, &port, NULL)) {
        return g_strdup(NAME);
    }
    return g_strdup_printf(NAME "_%u", (unsigned)port);
}

char **cookie_values(const char *header, const char *name)
{
    GPtrArray *values = g_ptr_array_new();
    size_t name_size = strlen(name);
    const char *pair = header != NULL ? header : "";
    while (*pair != '\0') {
        /* libwebsockets joins repeated headers with a comma. */
        size_t size = strcspn(pair, ";, \t");
        if (size > name_size && strncmp(pair, name, name_size) == 0 && pair[name_size] == '=') {
            g_ptr_array_add(values, g_strndup(pair + name_size + 1, size - name_size - 1));
        }
        pair += MAX(size, 1);
    }
    g_ptr_array_add(values, NULL);
    return (char **)g_ptr_array_free(values, FALSE);
}

char *cookie_make(const char *digest, int64_t expiry_seconds)
{
    g_autofree char *id = tokens_id(digest);
    g_autofree char *claim = g_strdup_printf(VERSION ".%s.%" PRId64, id, expiry_seconds);
    g_autofree char *signature = g_compute_hmac_for_string(
        G_CHECKSUM_SHA256, (const guchar *)digest, strlen(digest), claim, -1);
    return g_strconcat(claim, ".", signature, NULL);
}

const char *cookie_verify(const char *value, const struct tokens *tokens, int64_t now_seconds)
{
    g_auto(GStrv) parts = g_strsplit(value, ".", PARTS);
    if (g_strv_length(parts) != PARTS) {
        return NULL;
    }
    const char *digest = tokens_find_digest(tokens, parts[PART_ID]);
    int64_t expiry_seconds = g_ascii_strtoll(parts[PART_EXPIRY], NULL, 10);
    if (digest == NULL || expiry_seconds <= now_seconds) {
        return NULL;
    }
    /* Comparing the whole checks the version and the spelling too. */
    g_autofree char *genuine = cookie_make(digest, expiry_seconds);
    size_t size = strlen(genuine);
    return strlen(value) == size && CRYPTO_memcmp(value, genuine, size) == 0 ? digest : NULL;
}
