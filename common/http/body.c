#include "common/http/body.h"

#include <glib.h>
#include <string.h>

enum {
    FRAMING_BYTES_MAX = 16 << 10
};

bool body_begin(struct body *body, const char *length, const char *encoding, struct error *err)
{
    *body = (struct body){.state = BODY_SIZE_START, .is_chunked = true};
    if (length != NULL && encoding != NULL) {
        return error_set(err, ERROR_INVALID, "send Content-Length or Transfer-Encoding, not both");
    }
    if (encoding != NULL) {
        return g_ascii_strcasecmp(encoding, "chunked") == 0 ||
               error_set(err, ERROR_UNSUPPORTED,
                         "Transfer-Encoding is '%.100s'; it must be chunked", encoding);
    }
    guint64 bytes = 0;
    if (length != NULL && !g_ascii_string_to_unsigned(length, 10, 0, INT64_MAX, &bytes, NULL)) {
        return error_set(err, ERROR_INVALID,
                         "Content-Length is '%.100s'; it must be a number of bytes", length);
    }
    *body = (struct body){.state = bytes == 0 ? BODY_WHOLE : BODY_DATA, .left_bytes = bytes};
    return true;
}

static bool take_size(struct body *body, uint8_t byte)
{
    if (g_ascii_isxdigit(byte) && body->left_bytes <= INT64_MAX >> 4) {
        body->left_bytes = body->left_bytes << 4 | (uint64_t)g_ascii_xdigit_value((char)byte);
        body->state = BODY_SIZE;
        return true;
    }
    bool has_digits = body->state == BODY_SIZE;
    body->state = BODY_EXTENSION;
    return has_digits && (byte == ';' || byte == ' ' || byte == '\t');
}

static bool end_line(struct body *body)
{
    switch (body->state) {
    case BODY_SIZE:
    case BODY_EXTENSION:
        body->state = body->left_bytes == 0 ? BODY_TRAILER_START : BODY_DATA;
        return true;
    case BODY_CHUNK_END:
        body->state = BODY_SIZE_START;
        return true;
    case BODY_TRAILER_START:
        body->state = BODY_WHOLE;
        return true;
    case BODY_TRAILER:
        body->state = BODY_TRAILER_START;
        return true;
    default:
        return false;
    }
}

/* Extensions and trailers are passed over. No request follows a body on its connection, so a line
 * may end in a bare LF without harm. */
static bool take_framing(struct body *body, uint8_t byte)
{
    if (byte == '\r') {
        return true;
    }
    if (byte == '\n') {
        return end_line(body);
    }
    if (body->state == BODY_SIZE_START || body->state == BODY_SIZE) {
        return take_size(body, byte);
    }
    if (body->state == BODY_TRAILER_START) {
        body->state = BODY_TRAILER;
    }
    return body->state != BODY_CHUNK_END;
}

bool body_decode(struct body *body, uint8_t *data, size_t *size, struct error *err)
{
    size_t kept = 0;
    for (size_t at = 0; at < *size && body->state != BODY_WHOLE;) {
        if (body->state != BODY_DATA) {
            if (++body->framing_bytes > FRAMING_BYTES_MAX || !take_framing(body, data[at++])) {
                return error_set(err, ERROR_INVALID,
                                 "Transfer-Encoding is chunked, but the body is not valid chunks");
            }
            continue;
        }
        size_t bytes = MIN(*size - at, body->left_bytes);
        memmove(data + kept, data + at, bytes);
        at += bytes;
        kept += bytes;
        body->framing_bytes = 0;
        body->left_bytes -= bytes;
        if (body->left_bytes == 0) {
            body->state = body->is_chunked ? BODY_CHUNK_END : BODY_WHOLE;
        }
    }
    *size = kept;
    return true;
}
