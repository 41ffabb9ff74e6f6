/* The framing. Versions 4 and 5 wrap each block in an object that names its type; version 6 gives
 * it four bytes of size and kind. */
#include "common/formats/nettrace/stream.h"

#include "common/base/units.h"
#include "common/formats/nettrace/blocks.h"

#include <inttypes.h>

#define OLD_SIGNATURE "!FastSerialization.1"

enum {
    VERSION_MIN = 4,
    VERSION_MAX = 6,
    BLOCK_BYTES_MAX = 16 << 20,

    TAG_NULL = 1,
    TAG_BEGIN = 5,
    TAG_END = 6,
    TYPE_NAME_BYTES_MAX = 64,
    OLD_TRACE_BYTES = 48,
    OLD_TRACE_VERSION_MAX = 5,
    OLD_BLOCK_VERSION_MAX = 2,
};

struct nettrace_stream {
    struct trace_reader reader;
    GString *unread;
    uint64_t offset; /* Of that in the trace. */
    bool has_ended;
};

struct block {
    enum block_kind kind;
    uint64_t bytes;
};

struct nettrace_stream *nettrace_stream_new(struct nettrace_listener listener)
{
    struct nettrace_stream *stream = g_new0(struct nettrace_stream, 1);
    stream->reader.listener = listener;
    tables_init(&stream->reader.tables, &stream->reader.header);
    stream->unread = g_string_new(NULL);
    return stream;
}

void nettrace_stream_free(struct nettrace_stream *stream)
{
    if (stream != NULL) {
        tables_clear(&stream->reader.tables);
        g_string_free(stream->unread, true);
        g_free(stream);
    }
}

static bool refuse_version(uint64_t version, struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED,
                     "the trace is of version %" PRIu64 ", and this Tailrace reads %d to %d",
                     version, VERSION_MIN, VERSION_MAX);
}

/* In all that follows, a cursor that has failed means that more bytes have to come. */
static bool read_start(struct nettrace_stream *stream, struct byte_cursor *cursor,
                       struct error *err)
{
    struct text magic = cursor_bytes(cursor, strlen(NETTRACE_MAGIC));
    uint64_t signature_bytes = cursor_number(cursor, 4);
    bool is_old = signature_bytes != 0;
    struct byte_cursor rest = cursor_part(cursor, is_old ? strlen(OLD_SIGNATURE) : 8);
    if ((magic.size > 0 && !text_is(magic, NETTRACE_MAGIC)) ||
        (is_old && !rest.has_failed && !text_is(rest.rest, OLD_SIGNATURE))) {
        return error_set(err, ERROR_INVALID, "the file does not start as nettrace does");
    }
    if (cursor->has_failed) {
        return true;
    }
    uint64_t version = is_old ? VERSION_MIN : cursor_number(&rest, 4);
    stream->reader.header.version = version;
    return is_old || version == VERSION_MAX || refuse_version(version, err);
}

static enum block_kind kind_named(struct text name)
{
    static const char *const names[BLOCK_UNKNOWN] = {
        [BLOCK_TRACE] = "Trace",
        [BLOCK_EVENTS] = "EventBlock",
        [BLOCK_METADATA] = "MetadataBlock",
        [BLOCK_SEQUENCE_POINT] = "SPBlock",
        [BLOCK_STACKS] = "StackBlock",
    };
    enum block_kind kind = BLOCK_TRACE;
    while (kind < BLOCK_UNKNOWN && (names[kind] == NULL || !text_is(name, names[kind]))) {
        kind++;
    }
    return kind;
}

static bool expect_tag(struct byte_cursor *cursor, uint64_t tag, struct error *err)
{
    return cursor_number(cursor, 1) == tag || cursor->has_failed ||
           error_set(err, ERROR_INVALID,
                     "the trace is damaged: a block lacks its start or its end");
}

static bool read_old_head(const struct nettrace_stream *stream, struct byte_cursor *cursor,
                          struct block *block, struct error *err)
{
    size_t before = cursor->rest.size;
    if (cursor->rest.data[0] == TAG_NULL) {
        *block = (struct block){BLOCK_END, 0};
        return expect_tag(cursor, TAG_NULL, err);
    }
    /* The object begins, and so does its type, which is an object that has no type. */
    static const uint8_t opening[] = {TAG_BEGIN, TAG_BEGIN, TAG_NULL};
    for (size_t i = 0; i < sizeof opening; i++) {
        if (!expect_tag(cursor, opening[i], err)) {
            return false;
        }
    }
    (void)cursor_number(cursor, 4); /* The writer's version. */
    uint64_t needed = cursor_number(cursor, 4);
    uint64_t name_bytes = cursor_number(cursor, 4);
    block->kind = kind_named(cursor_bytes(cursor, MIN(name_bytes, TYPE_NAME_BYTES_MAX)));
    if (!expect_tag(cursor, TAG_END, err)) {
        return false;
    }
    if (block->kind == BLOCK_TRACE) {
        block->bytes = OLD_TRACE_BYTES;
        return (needed >= VERSION_MIN && needed <= OLD_TRACE_VERSION_MAX) ||
               refuse_version(needed, err);
    }
    block->bytes = cursor_number(cursor, 4);
    (void)cursor_bytes(cursor, -(stream->offset + before - cursor->rest.size) % 4);
    if (block->kind != BLOCK_UNKNOWN && needed > OLD_BLOCK_VERSION_MAX) {
        return error_set(err, ERROR_UNSUPPORTED, "a block is of the newer version %" PRIu64,
                         needed);
    }
    return block->bytes <= BLOCK_BYTES_MAX ||
           error_set(err, ERROR_LIMIT, "a block is past the limit of %s, or damaged",
                     units_format_size(BLOCK_BYTES_MAX).text);
}

static bool is_old(const struct nettrace_stream *stream)
{
    return stream->reader.header.version < VERSION_MAX;
}

/* The cursor is not empty. */
static bool read_head(const struct nettrace_stream *stream, struct byte_cursor *cursor,
                      struct block *block, struct error *err)
{
    if (is_old(stream)) {
        return read_old_head(stream, cursor, block, err);
    }
    block->bytes = cursor_number(cursor, 3);
    uint64_t kind = cursor_number(cursor, 1);
    block->kind = MIN(kind, BLOCK_UNKNOWN);
    return true;
}

static bool read_block(struct nettrace_stream *stream, struct byte_cursor *cursor,
                       struct error *err)
{
    if (stream->has_ended) {
        return error_set(err, ERROR_INVALID,
                         "there is more after the trace's end; import each trace on its own");
    }
    struct block block = {0};
    if (!read_head(stream, cursor, &block, err)) {
        return false;
    }
    struct byte_cursor content = cursor_part(cursor, block.bytes);
    if (is_old(stream) && block.kind != BLOCK_END && !expect_tag(cursor, TAG_END, err)) {
        return false;
    }
    if (cursor->has_failed) {
        return true;
    }
    stream->has_ended = block.kind == BLOCK_END;
    return blocks_read(&stream->reader, block.kind, &content, err) &&
           (!content.has_failed || error_set(err, ERROR_INVALID, "the block is damaged"));
}

static bool add_place(const struct nettrace_stream *stream, struct error *err)
{
    return error_prefix(err, "byte %" PRIu64, stream->offset + 1);
}

bool nettrace_stream_feed(struct nettrace_stream *stream, struct text piece, struct error *err)
{
    GString *unread = g_string_append_len(stream->unread, piece.data, (gssize)piece.size);
    struct text rest = {unread->str, unread->len};
    while (rest.size > 0) {
        struct byte_cursor cursor = {.rest = rest};
        if (!(stream->offset == 0 ? read_start : read_block)(stream, &cursor, err)) {
            return add_place(stream, err);
        }
        if (cursor.has_failed) {
            break;
        }
        stream->offset += rest.size - cursor.rest.size;
        rest = cursor.rest;
    }
    if (rest.size < unread->len) {
        g_string_erase(unread, 0, (gssize)(unread->len - rest.size));
    }
    return true;
}

bool nettrace_stream_cut(struct nettrace_stream *stream, struct error *err)
{
    struct byte_cursor cursor = {.rest = {stream->unread->str, stream->unread->len}};
    struct block block = {0};
    if (!stream->reader.has_begun || cursor.rest.size == 0 ||
        !read_head(stream, &cursor, &block, err) || block.kind != BLOCK_EVENTS) {
        return true;
    }
    bool is_read = blocks_read(&stream->reader, BLOCK_EVENTS, &cursor, err);
    g_string_truncate(stream->unread, 0);
    return is_read || add_place(stream, err);
}

bool nettrace_stream_has_begun(const struct nettrace_stream *stream)
{
    return stream->reader.has_begun;
}

bool nettrace_stream_has_ended(const struct nettrace_stream *stream)
{
    return stream->has_ended;
}
