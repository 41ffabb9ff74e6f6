/* Reads the blocks and summaries of sealed runs. It holds the last run, with its file and its
 * dictionary, until it rests. One thread at a time. */
#ifndef SERVER_STORE_SEALED_READER_H
#define SERVER_STORE_SEALED_READER_H

#include "proto/summary.h"
#include "server/store/segment.h"

struct sealed_reader;

struct sealed_reader *sealed_reader_new(void);
void sealed_reader_free(struct sealed_reader *reader);
void sealed_reader_rest(struct sealed_reader *reader);

/* If it came to rest in that block, it takes it up again with all that was decoded. */
void sealed_reader_resume(struct sealed_reader *reader, const struct chunk *chunk);

/* False only if the block has no trace id with that low half. */
bool sealed_reader_may_hold_trace(struct sealed_reader *reader, const struct chunk *chunk,
                                  uint64_t low);

/* What these give is borrowed until the next call. Each returns NULL on damage, and then err->code
 * is ERROR_NONE, or on a failure that may pass. */

/* Asked for the same block again, it decodes only the parts that are new. */
struct batch *sealed_reader_block(struct sealed_reader *reader, const struct chunk *chunk,
                                  const struct batch_parts *parts, struct error *err);
const struct summary *sealed_reader_summary(struct sealed_reader *reader, struct run *run,
                                            struct error *err);

#endif
