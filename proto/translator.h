/* Gives the entries of one batch's dictionary their indexes in a dictionary that is being built. It
 * reads each entry once, and only if it is asked for. */
#ifndef PROTO_TRANSLATOR_H
#define PROTO_TRANSLATOR_H

#include "proto/batch.h"
#include "proto/dictionary_builder.h"

struct translator {
    struct dictionary_builder *to;
    struct batch *from;
    GArray *known[DICTIONARY_TABLES]; /* For each entry, its new index plus one; or 0. */
};

/* Borrows the dictionary. */
void translator_init(struct translator *translator, struct dictionary_builder *to);
void translator_release(struct translator *translator);

/* For each batch, and after the dictionary is cleared. The batch is borrowed until the next call.
 */
void translator_begin(struct translator *translator, struct batch *from);

/* The slow part of the next. */
uint32_t translator_enter(struct translator *translator, enum dictionary_table table,
                          uint64_t index);

static inline uint32_t translate(struct translator *translator, enum dictionary_table table,
                                 uint64_t index)
{
    uint32_t *known = &g_array_index(translator->known[table], uint32_t, index);
    if (G_UNLIKELY(*known == 0)) {
        *known = translator_enter(translator, table, index) + 1;
    }
    return *known - 1;
}

#endif
