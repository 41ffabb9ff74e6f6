/* Where a reader's bytes come from. */
#ifndef COMMON_FORMATS_SOURCE_H
#define COMMON_FORMATS_SOURCE_H

#include "common/base/error.h"
#include "common/base/text.h"

#include <stdint.h>

enum {
    SOURCE_HEAD_BYTES = 64
};

struct source {
    /* Gives a piece that lasts until the next call, and may wait for it. The first is the whole
     * file or at least SOURCE_HEAD_BYTES. Pieces are empty from the end on, and a file that was
     * cut short fails instead. */
    bool (*next)(void *context, struct text *piece, struct error *err);
    void *context;
    struct text peeked;
};

static inline bool source_next(struct source *source, struct text *piece, struct error *err)
{
    *piece = source->peeked;
    source->peeked = (struct text){0};
    return piece->size > 0 || source->next(source->context, piece, err);
}

/* Shows the next piece without taking it. */
static inline bool source_peek(struct source *source, struct text *piece, struct error *err)
{
    if (!source_next(source, piece, err)) {
        return false;
    }
    source->peeked = *piece;
    return true;
}

/* As source_peek(), but the head has SOURCE_HEAD_BYTES besides the blank lines that may start it.
 * It may lie in `buffer`, which must outlast the reading. */
bool source_peek_content(struct source *source, GString *buffer, struct text *head,
                         struct error *err);

/* Borrows the bytes. */
struct source source_of(struct text bytes);

/* Passes over a byte order mark, and refuses UTF-16. */
bool source_begin_text(struct source *source, struct error *err);

/* Gives all that is left. That lies in `buffer`, unless the source is in memory already. `what`
 * names it in a refusal. */
bool source_read_all(struct source *source, const char *what, size_t bytes_max, GString *buffer,
                     struct text *all, struct error *err);

#endif
