/* What the server does with a batch that a decoder has accepted. */
#ifndef TESTS_FUZZ_USE_H
#define TESTS_FUZZ_USE_H

#include "proto/batch.h"

/* A few bytes can stand for 65,536 events, so only the first are used. */
enum {
    USED_ROWS_MAX = 64
};

/* Each format is written, and those of JSON must parse. */
void use_for_export(struct batch *batch);
void use_for_filters(struct batch *batch);
/* It must read the same from a sealed block. */
void use_for_block(struct batch *batch);

/* Import must take what export writes of it. */
void use_for_import(struct batch *batch);

/* The frame must be one that a server takes. The batch lasts until the next call. */
struct batch *use_frame(const uint8_t *frame, size_t size);

#endif
