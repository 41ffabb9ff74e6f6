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

static inline bool text_is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}

static inline bool text_starts_with(struct text text, const char *start)
{
    size_t size = strlen(start);
    return text.size >= size && text_equal((struct text){text.data, size}, text_of(start));
}

/* It has at least that many bytes. */
static inline struct text text_after(struct text text, size_t bytes)
{
    return bytes == 0 ? text : (struct text){text.data + bytes, text.size - bytes};
}

#define TEXT_BOM "\xEF\xBB\xBF"

static inline struct text text_without_bom(struct text text)
{
    return text_starts_with(text, TEXT_BOM) ? text_after(text, strlen(TEXT_BOM)) : text;
}

/* Without ASCII white space at either end. */
struct text text_trim(struct text text);
/* Its start, cut between two characters. */
struct text text_cut(struct text text, size_t bytes_max);

/* NUL counts as a valid character. */
bool text_is_utf8(struct text text);
/* Appends `text` with U+FFFD for each byte that is not UTF-8. */
void text_append_utf8(GString *out, struct text text);
/* Appends `text` with escapes (\n, \u001b) for whatever could steer a terminal or forge a line. */
void text_append_printable(GString *out, struct text text);

#endif
