/* Turns batches into the blocks and pieces of one run of a sealed segment (sealed.proto). One
 * thread at a time. */
#ifndef PROTO_BLOCK_BUILDER_H
#define PROTO_BLOCK_BUILDER_H

#include "proto/batch.h"
#include "proto/sealed.pb-c.h"

enum {
    /* Four columns of a block fit the second-level cache, and one event of it is cheap to fetch. */
    BLOCK_EVENTS = 16384
};

struct block_builder;

/* `run` is its number in the file. */
struct block_builder *block_builder_new(uint32_t run);
/* Accepts NULL. */
void block_builder_free(struct block_builder *builder);

/* Of the block in the making. */
uint32_t block_builder_count(const struct block_builder *builder);
bool block_builder_is_full(const struct block_builder *builder);
/* Whether the next block belongs in a new run. */
bool block_builder_run_is_full(const struct block_builder *builder);

/* Takes the events from `row` on, until the block is full. Returns the row after them. */
uint32_t block_builder_add(struct block_builder *builder, struct batch *batch, uint32_t row);

/* What block_builder_finish() appended, in this order. */
struct built_block {
    size_t piece_bytes; /* 0 if it needed none. */
    size_t head_bytes;  /* Of the SEALED_BLOCK record, which its columns follow. */
    size_t largest_record_bytes;
    Tailrace__SealedExtent extent;
    struct text piece; /* Uncompressed. It lasts until the next call. */
};

/* Appends the records of a block with at least one event, which starts at `position` in the file,
 * and starts the next. */
struct built_block block_builder_finish(struct block_builder *builder, uint64_t position,
                                        GByteArray *out);

/* These append one record for all the finished blocks. The summary may be left out. */
void block_builder_append_dictionary(struct block_builder *builder, GByteArray *out);
void block_builder_append_summary(struct block_builder *builder, GByteArray *out);

#endif
