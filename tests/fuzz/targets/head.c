/* An input is what a client sends to the port. */
#include "common/http/head.h"
#include "tests/fuzz/fuzz.h"

/* Returns how many bytes the head took, or 0 if it is refused or not whole. */
static size_t read_head(struct head *head, struct text bytes, size_t piece_bytes)
{
    size_t at = 0;
    while (at < bytes.size && !head->is_whole) {
        struct text piece = {bytes.data + at, MIN(piece_bytes, bytes.size - at)};
        size_t taken = 0;
        struct error err;
        if (!head_add(head, piece, &taken, &err)) {
            return 0;
        }
        REQUIRE(taken == piece.size || head->is_whole);
        at += taken;
    }
    return head->is_whole ? at : 0;
}

/* So the library, which is given all of it, cannot find a second request inside. */
static void require_one_head_that_stays_as_it_is(const struct head *tidy)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct head again = {.text = text};
    size_t size = tidy->text->len;
    REQUIRE(read_head(&again, (struct text){tidy->text->str, size}, SIZE_MAX) == size);
    struct error err;
    REQUIRE_OK(head_tidy(&again, &err), err);
    REQUIRE(g_string_equal(text, tidy->text) && again.is_upgrade == tidy->is_upgrade);
}

FUZZ_TARGET(head)
{
    g_autoptr(GString) whole_text = g_string_new(NULL);
    g_autoptr(GString) pieced_text = g_string_new(NULL);
    struct head whole = {.text = whole_text};
    struct head pieced = {.text = pieced_text};
    size_t size = read_head(&whole, input, SIZE_MAX);
    REQUIRE(read_head(&pieced, input, 1 + input.size % 7) == size);
    REQUIRE(g_string_equal(whole_text, pieced_text));
    struct error err;
    if (size > 0 && head_tidy(&whole, &err)) {
        require_one_head_that_stays_as_it_is(&whole);
    }
}
