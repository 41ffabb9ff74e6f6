#include "common/formats/json_syntax.h"

/* Python's json module, among others, writes these bare. */
static bool starts_non_finite(struct text piece, size_t at)
{
    struct text rest = text_after(piece, MIN(at, piece.size));
    return text_starts_with(rest, "NaN") || text_starts_with(rest, "Inf");
}

void json_syntax_explain(yajl_handle parser, struct text piece, struct error *err)
{
    size_t byte = MAX(1, yajl_get_bytes_consumed(parser));
    /* yajl stops after a bad first character, but before one that follows a minus. */
    if (starts_non_finite(piece, byte - 1) || starts_non_finite(piece, byte)) {
        error_set(err, ERROR_INVALID, "write \"NaN\", \"Infinity\" and \"-Infinity\" in quotes");
        return;
    }
    unsigned char *message = yajl_get_error(parser, 0, NULL, 0);
    const char *colon = strstr((char *)message, ": ");
    const char *cause = colon == NULL ? (char *)message : colon + 2;
    error_set(err, ERROR_INVALID, "%.*s", (int)strcspn(cause, ".\n"), cause);
    yajl_free_error(parser, message);
}
