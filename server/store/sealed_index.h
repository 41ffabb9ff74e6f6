/* Between a segment of blocks and the SealedIndex of proto/sealed.proto. */
#ifndef SERVER_STORE_SEALED_INDEX_H
#define SERVER_STORE_SEALED_INDEX_H

#include "proto/sealed.pb-c.h"
#include "server/store/segment.h"

enum {
    SEALED_RECORD_BYTES_MAX = 8 << 20,
    SEALED_BLOCKS_MAX = 100000, /* Their index fits one record. */
};

/* The block's chunk, in a segment that starts at `first`. False if the extent makes no sense. */
bool sealed_chunk(const Tailrace__SealedExtent *extent, uint64_t first, struct file_span head,
                  struct run *run, struct chunk *chunk);

/* Appends the index and the end, for a file that has `offset` bytes before them. */
void sealed_index_encode(GByteArray *out, const struct segment *segment, uint64_t store,
                         bool has_position, uint64_t offset);
/* NULL if it does not fit a file with that first position. The caller frees it. */
struct segment *sealed_index_decode(const Tailrace__SealedIndex *index, uint64_t first);

#endif
