#include "common/formats/gunzip.h"

#include <inttypes.h>

#define ZLIB_CONST
#include <zlib.h>

#define MAGIC "\x1f\x8b"

enum {
    PIECE_BYTES = 256 << 10,
    GZIP_WINDOW = 16 + MAX_WBITS, /* How zlib is told to expect gzip's header and checksum. */
    /* Traces shrink 5 to 30 times, and a bomb 500 to 1000 times. */
    GROWTH_MAX = 200,
    GROWTH_FREE_BYTES = 64 << 20,
};

enum gunzip_state {
    GUNZIP_UNDECIDED,
    GUNZIP_PLAIN,
    GUNZIP_IN_MEMBER,
    GUNZIP_AFTER_MEMBER,
    GUNZIP_ENDED,
};

struct gunzip {
    struct source *packed;
    enum gunzip_state state;
    z_stream stream;
    uint64_t packed_bytes;
    uint64_t unpacked_bytes;
    uint8_t *piece; /* Not cleared, since a push may hold very many small files. */
};

struct gunzip *gunzip_new(struct source *packed)
{
    struct gunzip *gunzip = g_new0(struct gunzip, 1);
    gunzip->packed = packed;
    gunzip->piece = g_malloc(PIECE_BYTES);
    if (inflateInit2(&gunzip->stream, GZIP_WINDOW) != Z_OK) {
        g_error("out of memory");
    }
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    (void)inflateEnd(&gunzip->stream);
    g_free(gunzip->piece);
    g_free(gunzip);
}

static bool refill(struct gunzip *gunzip, struct error *err)
{
    struct text piece;
    if (!source_next(gunzip->packed, &piece, err)) {
        return false;
    }
    gunzip->stream.next_in = (const uint8_t *)piece.data;
    gunzip->stream.avail_in = (uInt)piece.size;
    if (piece.size > 0) {
        return true;
    }
    if (gunzip->state == GUNZIP_IN_MEMBER) {
        return error_set(err, ERROR_INVALID,
                         "the gzip data is cut short after %" PRIu64 " bytes; copy the file again",
                         gunzip->packed_bytes);
    }
    gunzip->state = GUNZIP_ENDED;
    return true;
}

static bool unpack(struct gunzip *gunzip, struct error *err)
{
    z_stream *stream = &gunzip->stream;
    if (gunzip->state == GUNZIP_AFTER_MEMBER) {
        /* Tapes and some archivers pad a file with zeros, which gzip itself accepts. */
        if (*stream->next_in == 0) {
            stream->next_in++;
            stream->avail_in--;
            return true;
        }
        (void)inflateReset(stream);
    }
    uInt avail_in = stream->avail_in;
    uInt avail_out = stream->avail_out;
    int status = inflate(stream, Z_NO_FLUSH);
    gunzip->packed_bytes += avail_in - stream->avail_in;
    gunzip->unpacked_bytes += avail_out - stream->avail_out;
    gunzip->state = status == Z_STREAM_END ? GUNZIP_AFTER_MEMBER : GUNZIP_IN_MEMBER;
    if (status != Z_OK && status != Z_STREAM_END) {
        return error_set(err, ERROR_INVALID, "the gzip data is damaged near byte %" PRIu64 ": %s",
                         gunzip->packed_bytes, stream->msg != NULL ? stream->msg : zError(status));
    }
    return gunzip->unpacked_bytes <= MAX(GROWTH_FREE_BYTES, GROWTH_MAX * gunzip->packed_bytes) ||
           error_set(err, ERROR_LIMIT,
                     "the gzip data grows past the limit of %d times its size; if it is no bomb, "
                     "send it unpacked",
                     GROWTH_MAX);
}

static bool next_unpacked(struct gunzip *gunzip, struct text *piece, struct error *err)
{
    z_stream *stream = &gunzip->stream;
    stream->next_out = gunzip->piece;
    stream->avail_out = PIECE_BYTES;
    while (gunzip->state != GUNZIP_ENDED && PIECE_BYTES - stream->avail_out < SOURCE_HEAD_BYTES) {
        if (!(stream->avail_in == 0 ? refill(gunzip, err) : unpack(gunzip, err))) {
            return false;
        }
    }
    *piece = (struct text){(const char *)gunzip->piece, PIECE_BYTES - stream->avail_out};
    return true;
}

static bool next(void *context, struct text *piece, struct error *err)
{
    struct gunzip *gunzip = context;
    if (gunzip->state == GUNZIP_UNDECIDED) {
        if (!source_peek(gunzip->packed, piece, err)) {
            return false;
        }
        gunzip->state = text_starts_with(*piece, MAGIC) ? GUNZIP_IN_MEMBER : GUNZIP_PLAIN;
    }
    return gunzip->state == GUNZIP_PLAIN ? source_next(gunzip->packed, piece, err)
                                         : next_unpacked(gunzip, piece, err);
}

struct source gunzip_source(struct gunzip *gunzip)
{
    return (struct source){.next = next, .context = gunzip};
}

bool gunzip_all(struct text *file, const char *what, size_t bytes_max, GString *buffer,
                struct error *err)
{
    if (!text_starts_with(*file, MAGIC)) {
        return true;
    }
    struct source packed = source_of(*file);
    struct gunzip *gunzip = gunzip_new(&packed);
    struct source source = gunzip_source(gunzip);
    bool is_read = source_read_all(&source, what, bytes_max, buffer, file, err);
    gunzip_free(gunzip);
    return is_read;
}
