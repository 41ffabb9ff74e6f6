/* The attribute half of a block builder: a sparse column for each key and type. A key's strings go
 * into the run's dictionary until they prove too various, and from then on stay with their column,
 * where only queries that name the key pay for them, unless they recur from block to block. */
#ifndef PROTO_BLOCK_ATTRS_H
#define PROTO_BLOCK_ATTRS_H

#include "proto/batch.h"
#include "proto/dictionary_builder.h"

struct block_attr {
    uint32_t key;
    enum value_type type;
    uint32_t count;
    uint32_t capacity;
    uint64_t *rows;
    uint64_t *values;
    struct intern own_strings;
    uint32_t first_own_string; /* Set by block_attrs_finish(). */
    struct block_key *shared;
};

struct block_attrs;

/* Borrows the dictionary. */
struct block_attrs *block_attrs_new(struct dictionary_builder *dictionary);
void block_attrs_free(struct block_attrs *attrs);

/* Call before adding from a batch, and again after block_attrs_clear(). */
void block_attrs_begin(struct block_attrs *attrs, const struct batch *batch);
/* Gives the block's event `block_row` the attributes of the batch's `row`. */
void block_attrs_add(struct block_attrs *attrs, struct batch *batch, uint32_t row,
                     uint32_t block_row);
bool block_attrs_are_full(const struct block_attrs *attrs);

/* Of struct block_attr, with strings numbered as sealed.proto says. Some may have no value. */
const GPtrArray *block_attrs_finish(struct block_attrs *attrs);
void block_attrs_clear(struct block_attrs *attrs);

#endif
