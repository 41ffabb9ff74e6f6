/* A source that gives a text in pieces of random sizes, or whole if `most_bytes` is SIZE_MAX. */
#ifndef TESTS_UNIT_FORMATS_PIECES_H
#define TESTS_UNIT_FORMATS_PIECES_H

#include "common/formats/source.h"
#include "tests/unit/formats/samples.h"

struct pieces {
    struct text rest;
    size_t most_bytes;
    char *copy; /* Exact, for a sanitizer to watch. */
};

static inline bool next_piece(void *context, struct text *piece, struct error *err G_GNUC_UNUSED)
{
    struct pieces *pieces = context;
    size_t size = pieces->most_bytes == SIZE_MAX ? SIZE_MAX : 1 + sample_below(pieces->most_bytes);
    size = MIN(size, pieces->rest.size);
    g_free(pieces->copy);
    pieces->copy = g_memdup2(pieces->rest.data, size);
    *piece = (struct text){pieces->copy, size};
    pieces->rest = (struct text){pieces->rest.data + size, pieces->rest.size - size};
    return true;
}

#endif
