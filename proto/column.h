/* The Column encoding of batch.proto, and the zstd frames that it and the dictionary use. */
#ifndef PROTO_COLUMN_H
#define PROTO_COLUMN_H

#include "proto/batch.pb-c.h"
#include "proto/message.h"

#include <stdbool.h>

/* Of signed values. */
struct column_range {
    int64_t least;
    int64_t greatest;
};

struct column_range column_find_range(const uint64_t *values, size_t count);

/* Holds zstd's contexts and scratch space. One thread at a time. */
struct column_codec;

struct column_codec *column_codec_new(void);
/* For what is sent once and not kept: it hardly searches for repeats. */
struct column_codec *column_codec_new_hasty(void);
void column_codec_free(struct column_codec *codec);

/* The column lives in `arena`, which must have no limit. */
Tailrace__Column *column_encode(struct column_codec *codec, const uint64_t *values, size_t count,
                                struct arena *arena);
/* `column` is untrusted. */
bool column_decode(struct column_codec *codec, const Tailrace__Column *column, uint64_t *values,
                   size_t count);

ProtobufCBinaryData column_compress(struct column_codec *codec, const uint8_t *data, size_t size,
                                    struct arena *arena);
/* Whether `frame` says that it unfolds past `limit_bytes`. */
bool column_is_past(ProtobufCBinaryData frame, size_t limit_bytes);
/* Fails if `frame` is malformed or unfolds past `limit_bytes`. */
bool column_decompress(struct column_codec *codec, ProtobufCBinaryData frame, size_t limit_bytes,
                       struct arena *arena, ProtobufCBinaryData *plain);

#endif
