#include "server/query/token.h"

#include <glib.h>
#include <xxhash.h>

#define VERSION '1'

struct token_text token_encode(const struct token_kind *kind, uint64_t store,
                               const uint64_t *numbers)
{
    uint64_t words[TOKEN_NUMBERS_MAX + 2] = {store};
    memcpy(words + 1, numbers, kind->count * sizeof *numbers);
    words[kind->count + 1] = XXH3_64bits(words, (kind->count + 1) * sizeof *words);
    g_autofree char *digits =
        g_base64_encode((const guchar *)words, (kind->count + 2) * sizeof *words);
    g_strdelimit(digits, "+", '-');
    g_strdelimit(digits, "/", '_');
    digits[strcspn(digits, "=")] = '\0';

    struct token_text token = {{kind->letter, VERSION}};
    g_strlcat(token.text, digits, sizeof token.text);
    return token;
}

static bool decode_words(const struct token_kind *kind, const char *text, uint64_t *words)
{
    if (strlen(text) < 2) {
        return false;
    }
    g_autofree char *digits = g_strconcat(text + 2, &"==="[(strlen(text + 2) + 3) % 4], NULL);
    g_strdelimit(digits, "-", '+');
    g_strdelimit(digits, "_", '/');
    gsize size = 0;
    g_autofree guchar *bytes = g_base64_decode(digits, &size);
    if (size != (kind->count + 2) * sizeof *words) {
        return false;
    }
    memcpy(words, bytes, size);
    /* This checks the letter, the checksum and the spelling at once. */
    return strcmp(token_encode(kind, words[0], words + 1).text, text) == 0;
}

bool token_decode(const struct token_kind *kind, const char *text, uint64_t store,
                  uint64_t *numbers, struct error *err)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    if (trimmed[0] == kind->letter && trimmed[1] > VERSION && trimmed[1] <= '9') {
        return error_set(err, ERROR_UNSUPPORTED,
                         "the %s has version %c, and this Tailrace reads version %c", kind->name,
                         trimmed[1], VERSION);
    }
    uint64_t words[TOKEN_NUMBERS_MAX + 2];
    if (!decode_words(kind, trimmed, words)) {
        return error_set(err, ERROR_INVALID,
                         "'%.120s' is not a %s; pass one exactly as the server gave it", trimmed,
                         kind->name);
    }
    if (words[0] != store) {
        return error_set(err, ERROR_INVALID, "the %s is from another store; start again without it",
                         kind->name);
    }
    memcpy(numbers, words + 1, kind->count * sizeof *numbers);
    return true;
}
