/* Encodes some rows of a decoded batch as a Batch of their own, a column at a time. For many rows
 * that is several times quicker than a batch_builder, which takes them one by one. */
#ifndef PROTO_EXCERPT_H
#define PROTO_EXCERPT_H

#include "proto/batch.h"

/* Scratch space. One thread at a time. */
struct excerpter;

struct excerpter *excerpter_new(void);
/* Accepts NULL. */
void excerpter_free(struct excerpter *excerpter);

/* The batch is decoded whole. The rows ascend, and there is at least one. Appends nothing and
 * returns false if they would take more than `room_bytes`, or more than a decoder allows. */
bool excerpt_append(struct excerpter *excerpter, struct batch *batch, const uint32_t *rows,
                    uint32_t count, size_t room_bytes, GByteArray *out);

#endif
