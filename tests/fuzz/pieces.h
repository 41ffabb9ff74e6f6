/* A source that gives a text in small pieces, each in memory of its own for a sanitizer to watch.
 */
#ifndef TESTS_FUZZ_PIECES_H
#define TESTS_FUZZ_PIECES_H

#include "common/formats/source.h"

struct pieces {
    struct text rest;
    size_t bytes; /* Of each but the first. */
    char *copy;   /* The caller frees it. */
    bool has_begun;
};

/* The pieces' size follows from the text's, so that an input can be any sample file as it is. */
static inline struct pieces pieces_of(struct text text)
{
    return (struct pieces){.rest = text, .bytes = 1 + text.size % 23 + text.size / 128};
}

static inline bool pieces_next(void *context, struct text *piece, struct error *err G_GNUC_UNUSED)
{
    struct pieces *pieces = context;
    size_t size = MIN(pieces->has_begun ? pieces->bytes : SOURCE_HEAD_BYTES, pieces->rest.size);
    g_free(pieces->copy);
    pieces->copy = g_memdup2(pieces->rest.data, size);
    pieces->rest = text_after(pieces->rest, size);
    pieces->has_begun = true;
    *piece = (struct text){pieces->copy, size};
    return true;
}

#endif
