/* Borrowed text with a length. It may hold NULs and need not end in one. */
#ifndef COMMON_BASE_TEXT_H
#define COMMON_BASE_TEXT_H

#include <glib.h>
#include <stdbool.h>
#include <string.h>

struct text {
    const char *data; /* May be NULL when size is 0. */
    size_t size;
};

/* NULL gives the empty text. */
static inline struct text text_of(const char *string)
{
    return (struct text){string, string == NULL ? 0 : strlen(string)};
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* NUL counts as a valid character. */
bool text_is_utf8(struct text text);
/* Appends `text` with U+FFFD for each byte that is not UTF-8. */
void text_append_utf8(GString *out, struct text text);
/* Appends `text` with escapes (\n, \u001b) for whatever could steer a terminal or forge a line. */
void text_append_printable(GString *out, struct text text);

#endif
