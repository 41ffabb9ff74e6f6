#include "server/query/token.h"

#include <xxhash.h>

#define VERSION '1'

enum {
    DIGIT_BITS = 7,
    MORE_DIGITS = 1 << DIGIT_BITS,
};

static void append_word(GByteArray *out, uint64_t word)
{
    g_byte_array_append(out, (const uint8_t *)&word, sizeof word);
}

static void append_later_positions(GByteArray *out, const struct store_positions *positions)
{
    size_t count = positions->count;
    while (count > 1 && positions->at[count - 1] == partition_start(count - 1)) {
        count--;
    }
    for (size_t i = 1; i < count; i++) {
        uint64_t rest = positions->at[i] - partition_start(i);
        do {
            uint8_t digit = rest % MORE_DIGITS + (rest >= MORE_DIGITS ? MORE_DIGITS : 0);
            g_byte_array_append(out, &digit, 1);
            rest /= MORE_DIGITS;
        } while (rest > 0);
    }
}

struct token_text token_encode(const struct token_kind *kind, uint64_t store,
                               const struct token *token)
{
    g_autoptr(GByteArray) bytes = g_byte_array_sized_new(TOKEN_BYTES_MAX);
    append_word(bytes, store);
    for (size_t i = 0; i < kind->count; i++) {
        append_word(bytes, i == kind->position_index ? token->positions.at[0] : token->numbers[i]);
    }
    append_later_positions(bytes, &token->positions);
    append_word(bytes, XXH3_64bits(bytes->data, bytes->len));
    g_autofree char *digits = g_base64_encode(bytes->data, bytes->len);
    g_strdelimit(digits, "+", '-');
    g_strdelimit(digits, "/", '_');
    digits[strcspn(digits, "=")] = '\0';

    struct token_text text = {{kind->letter, VERSION}};
    g_strlcat(text.text, digits, sizeof text.text);
    return text;
}

/* Fills every partition that there can be. What it misreads does not encode to the same text. */
static void read_later_positions(const uint8_t *next, const uint8_t *end,
                                 struct store_positions *positions)
{
    positions->count = STORE_PARTITIONS_MAX;
    for (size_t i = 1; i < positions->count; i++) {
        positions->at[i] = partition_start(i);
        bool has_more = true;
        for (unsigned shift = 0; has_more && next < end && shift < PARTITION_POSITION_BITS;
             shift += DIGIT_BITS) {
            positions->at[i] += (uint64_t)(*next % MORE_DIGITS) << shift;
            has_more = *next++ >= MORE_DIGITS;
        }
    }
}

static bool read_token(const struct token_kind *kind, const char *text, uint64_t *store,
                       struct token *token)
{
    if (strlen(text) < 2) {
        return false;
    }
    g_autofree char *digits = g_strconcat(text + 2, &"==="[(strlen(text + 2) + 3) % 4], NULL);
    g_strdelimit(digits, "-", '+');
    g_strdelimit(digits, "_", '/');
    gsize size = 0;
    g_autofree guchar *bytes = g_base64_decode(digits, &size);
    size_t word = sizeof(uint64_t);
    if (size < (kind->count + 2) * word) {
        return false;
    }
    memcpy(store, bytes, word);
    memcpy(token->numbers, bytes + word, kind->count * word);
    token->positions.at[0] = token->numbers[kind->position_index];
    read_later_positions(bytes + (kind->count + 1) * word, bytes + size - word, &token->positions);
    /* This checks the letter, the checksum and the spelling at once. */
    return strcmp(token_encode(kind, *store, token).text, text) == 0;
}

static bool has_only(const struct store_positions *positions, size_t partitions)
{
    for (size_t i = partitions; i < positions->count; i++) {
        if (positions->at[i] != partition_start(i)) {
            return false;
        }
    }
    return true;
}

bool token_decode(const struct token_kind *kind, const char *text, uint64_t store,
                  struct token *token, struct error *err)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    if (trimmed[0] == kind->letter && trimmed[1] > VERSION && trimmed[1] <= '9') {
        return error_set(err, ERROR_UNSUPPORTED,
                         "the %s has version %c, and this Tailrace reads version %c", kind->name,
                         trimmed[1], VERSION);
    }
    size_t partitions = token->positions.count;
    uint64_t its_store = 0;
    if (!read_token(kind, trimmed, &its_store, token)) {
        return error_set(err, ERROR_INVALID,
                         "'%.120s' is not a %s; pass one exactly as the server gave it", trimmed,
                         kind->name);
    }
    if (its_store != store || !has_only(&token->positions, partitions)) {
        return error_set(err, ERROR_INVALID, "the %s is from another store; start again without it",
                         kind->name);
    }
    token->positions.count = partitions;
    return true;
}
