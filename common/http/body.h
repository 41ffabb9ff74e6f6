/* Finds a request's body among the bytes that follow its headers, by a length or by chunks. */
#ifndef COMMON_HTTP_BODY_H
#define COMMON_HTTP_BODY_H

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>

enum body_state {
    BODY_WHOLE,
    BODY_DATA,
    BODY_SIZE_START,
    BODY_SIZE,
    BODY_EXTENSION,
    BODY_CHUNK_END,
    BODY_TRAILER_START,
    BODY_TRAILER,
};

struct body {
    enum body_state state;
    bool is_chunked;
    uint64_t left_bytes;  /* Of the body, or of its chunk. */
    size_t framing_bytes; /* Since the last data. */
};

/* Takes Content-Length and Transfer-Encoding, or NULL for each. With neither the body is empty. */
bool body_begin(struct body *body, const char *length, const char *encoding, struct error *err);
/* Moves the body's own bytes to the front of `data`, and sets `size` to their number. Bytes after
 * its end are dropped. */
bool body_decode(struct body *body, uint8_t *data, size_t *size, struct error *err);

#endif
