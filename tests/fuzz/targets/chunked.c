/* An input is a Content-Length, a Transfer-Encoding, and what follows the headers. */
#include "common/http/body.h"
#include "tests/fuzz/fuzz.h"

struct outcome {
    bool is_valid;
    enum body_state state;
    GString *content;
};

static struct outcome decode(struct body body, struct text bytes, size_t piece_bytes)
{
    struct outcome outcome = {true, body.state, g_string_new(NULL)};
    while (bytes.size > 0 && outcome.is_valid) {
        size_t size = MIN(piece_bytes, bytes.size);
        g_autofree uint8_t *piece = g_memdup2(bytes.data, size);
        bytes = text_after(bytes, size);
        struct error err;
        outcome.is_valid = body_decode(&body, piece, &size, &err);
        outcome.state = body.state;
        g_string_append_len(outcome.content, (const char *)piece, (gssize)size);
    }
    return outcome;
}

static void require_same_in_pieces(struct body body, struct text bytes)
{
    struct outcome whole = decode(body, bytes, SIZE_MAX);
    struct outcome pieced = decode(body, bytes, 1 + bytes.size % 7 + bytes.size / 128);
    REQUIRE(whole.is_valid == pieced.is_valid);
    REQUIRE(!whole.is_valid ||
            (whole.state == pieced.state && g_string_equal(whole.content, pieced.content)));
    REQUIRE(body.is_chunked || whole.content->len == MIN(body.left_bytes, bytes.size));
    g_string_free(whole.content, true);
    g_string_free(pieced.content, true);
}

static void require_round_trip(struct text content)
{
    g_autoptr(GString) chunks = g_string_new(NULL);
    for (struct text rest = content; rest.size > 0;) {
        size_t size = MIN(rest.size, 1 + (size_t)(uint8_t)rest.data[0]);
        g_string_append_printf(chunks, "%zx\r\n", size);
        g_string_append_len(chunks, rest.data, (gssize)size);
        g_string_append(chunks, "\r\n");
        rest = text_after(rest, size);
    }
    g_string_append(chunks, "0\r\n\r\n");
    struct body body;
    struct error err;
    REQUIRE_OK(body_begin(&body, NULL, "chunked", &err), err);
    struct outcome outcome = decode(body, (struct text){chunks->str, chunks->len}, SIZE_MAX);
    REQUIRE(outcome.is_valid && outcome.state == BODY_WHOLE);
    REQUIRE(text_equal(content, (struct text){outcome.content->str, outcome.content->len}));
    g_string_free(outcome.content, true);
}

FUZZ_TARGET(chunked)
{
    g_autofree char *length = fuzz_take_string(&input);
    g_autofree char *encoding = fuzz_take_string(&input);
    struct body body;
    struct error err;
    if (body_begin(&body, length, encoding, &err)) {
        require_same_in_pieces(body, input);
        require_round_trip((struct text){input.data, MIN(input.size, 512)});
    }
}
