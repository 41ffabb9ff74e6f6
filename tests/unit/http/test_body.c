#include "common/http/body.h"

#include "tests/unit/unit.h"

/* Returns the body, then "." if it is whole or "!" if it is malformed. */
static char *decode(const char *length, const char *encoding, const char *bytes)
{
    struct body body;
    struct error err;
    GString *out = g_string_new(NULL);
    bool is_valid = body_begin(&body, length, encoding, &err);
    while (is_valid && *bytes != '\0') {
        size_t size = strnlen(bytes, (size_t)g_rand_int_range(unit_random(), 1, 30));
        g_autofree uint8_t *piece = g_memdup2(bytes, size);
        bytes += size;
        is_valid = body_decode(&body, piece, &size, &err);
        g_string_append_len(out, (const char *)piece, is_valid ? (gssize)size : 0);
    }
    if (!is_valid) {
        g_string_assign(out, "!");
    } else if (body.state == BODY_WHOLE) {
        g_string_append_c(out, '.');
    }
    return g_string_free(out, FALSE);
}

static void check(const char *length, const char *encoding, const char *bytes, const char *want)
{
    for (int i = 0; i < 20; i++) {
        g_autofree char *got = decode(length, encoding, bytes);
        CHECK_STRING(got, want);
    }
}

TEST(a_length_delimits_a_body_and_without_one_it_is_empty)
{
    check("3", NULL, "abcdef", "abc.");
    check("5368709120", NULL, "abc", "abc");
    check("0", NULL, "abc", ".");
    check(NULL, NULL, "abc", ".");
}

TEST(chunks_are_whole_only_at_their_very_last_byte)
{
    static const char chunks[] =
        "3;a=\"b\"\r\nabc\r\n00A \r\n0\r\n\r\n56789\r\n0\r\nChecksum: 1\r\n\r\n";
    check(NULL, "Chunked", chunks, "abc0\r\n\r\n56789.");
    for (size_t size = 0; size < strlen(chunks); size++) {
        g_autofree char *cut = g_strndup(chunks, size);
        g_autofree char *got = decode(NULL, "chunked", cut);
        CHECK(strpbrk(got, ".!") == NULL);
    }
}

TEST(malformed_framing_is_refused)
{
    check("-1", NULL, "", "!");
    check("3,3", NULL, "", "!");
    check("3", "chunked", "", "!");
    check(NULL, "gzip, chunked", "", "!");
    check(NULL, "chunked", "{}\n", "!");
    check(NULL, "chunked", "\r\n\r\n", "!");
    check(NULL, "chunked", "0x1\r\n", "!");
    check(NULL, "chunked", "1\r\nab\r\n", "!");
    check(NULL, "chunked", "10000000000000000\r\n\r\n", "!");
    g_autofree char *endless = g_strnfill(20000, '0');
    check(NULL, "chunked", endless, "!");
}
