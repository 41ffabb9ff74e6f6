/* Decodes a block of a sealed segment (sealed.proto) as a batch, and only the parts of it that are
 * asked for. One thread at a time. */
#ifndef PROTO_BLOCK_READER_H
#define PROTO_BLOCK_READER_H

#include "proto/record.h"
#include "proto/sealed.pb-c.h"
#include "proto/shared_dictionary.h"

/* Gives the sound record of `bytes` bytes that starts `offset` bytes after the start of the block.
 * It need only last until the next call. */
typedef bool block_fetch(void *context, uint64_t offset, uint32_t bytes, struct record *record);

struct block_reader;

struct block_reader *block_reader_new(void);
/* Accepts NULL. */
void block_reader_free(struct block_reader *reader);

/* Starts on the block of `count` events whose SEALED_BLOCK record this is. It is untrusted, and is
 * not needed afterwards. The dictionary is borrowed for as long as the batch is used. */
bool block_reader_open(struct block_reader *reader, const struct record *head, uint32_t count,
                       const struct shared_dictionary *dictionary);

/* Decodes the parts that it does not have yet. Returns NULL if a fetch fails or one is malformed.
 * After that, or after parts with `rows`, the block must be opened again. */
struct batch *block_reader_load(struct block_reader *reader, const struct batch_parts *parts,
                                block_fetch *fetch, void *context);

/* False only if no event has a trace id with that low half. */
bool block_reader_may_hold_trace(struct block_reader *reader, uint64_t low, block_fetch *fetch,
                                 void *context);

/* What the column records after a head take. */
uint64_t block_columns_bytes(const Tailrace__SealedBlock *head);

#endif
