#include "server/store/sealed_reader.h"

#include "proto/block_reader.h"
#include "proto/column.h"
#include "server/store/sealed_index.h"

#include <unistd.h>

#define NO_BLOCK UINT64_MAX

struct sealed_reader {
    struct block_reader *blocks;
    struct summary *summary;
    GByteArray *data;
    struct error *err; /* Of the call at hand. */

    struct run *run;
    int fd;
    struct shared_dictionary *dictionary;
    uint64_t block_offset; /* Of the one that is open, or NO_BLOCK. */
    /* The one that was open when it came to rest, until another is opened. */
    struct parked_block {
        uint64_t offset;
        uint64_t dictionary_id; /* 0 for none. Only one run has that dictionary. */
    } parked;
};

struct sealed_reader *sealed_reader_new(void)
{
    struct sealed_reader *reader = g_new0(struct sealed_reader, 1);
    reader->blocks = block_reader_new();
    reader->summary = summary_new();
    reader->data = g_byte_array_new();
    reader->fd = -1;
    return reader;
}

void sealed_reader_rest(struct sealed_reader *reader)
{
    if (reader->fd >= 0) {
        (void)close(reader->fd);
    }
    if (reader->dictionary != NULL && reader->block_offset != NO_BLOCK) {
        reader->parked = (struct parked_block){reader->block_offset, reader->dictionary->id};
    }
    reader->fd = -1;
    reader->block_offset = NO_BLOCK;
    g_clear_pointer(&reader->dictionary, shared_dictionary_unref);
    g_clear_pointer(&reader->run, run_unref);
}

void sealed_reader_free(struct sealed_reader *reader)
{
    sealed_reader_rest(reader);
    block_reader_free(reader->blocks);
    summary_free(reader->summary);
    g_byte_array_unref(reader->data);
    g_free(reader);
}

static void begin(struct sealed_reader *reader, struct run *run, struct error *err)
{
    if (reader->run != run) {
        sealed_reader_rest(reader);
        reader->run = run_ref(run);
    }
    reader->err = err;
    err->code = ERROR_NONE;
}

static bool read_record(struct sealed_reader *reader, struct file_span span, struct record *record)
{
    return span.bytes > 0 && span.bytes <= SEALED_RECORD_BYTES_MAX && span.offset < INT64_MAX / 2 &&
           segment_file_read(reader->run->file, &reader->fd, span.offset, span.bytes, reader->data,
                             reader->err) &&
           reader->data->len == span.bytes && record_read(reader->data->data, span.bytes, record);
}

/* Adds the piece to `plain`, uncompressed. */
static bool read_piece(struct sealed_reader *reader, struct file_span span,
                       struct column_codec *codec, GByteArray *plain)
{
    struct record record;
    if (!read_record(reader, span, &record) || record.type != RECORD_SEALED_PIECE) {
        return false;
    }
    struct arena *arena = arena_new(SIZE_MAX);
    ProtobufCBinaryData frame = {record.body_bytes, (uint8_t *)record.body};
    ProtobufCBinaryData piece;
    bool is_sound =
        column_decompress(codec, frame, SHARED_DICTIONARY_BYTES_MAX - plain->len, arena, &piece);
    if (is_sound) {
        g_byte_array_append(plain, piece.data, piece.len);
    }
    arena_free(arena);
    return is_sound;
}

/* Without the spare copy it takes the pieces up to the first that is damaged, which serve the
 * blocks before that one. */
static struct shared_dictionary *load_dictionary(struct sealed_reader *reader)
{
    const struct run *run = reader->run;
    struct column_codec *codec = column_codec_new();
    g_autoptr(GByteArray) plain = g_byte_array_new();
    uint32_t pieces = read_piece(reader, run->whole, codec, plain) ? UINT32_MAX : 0;
    while (pieces < run->pieces->len &&
           read_piece(reader, g_array_index(run->pieces, struct file_span, pieces), codec, plain)) {
        pieces++;
    }
    column_codec_free(codec);
    if (pieces == 0 || reader->err->code != ERROR_NONE) {
        return NULL;
    }
    return shared_dictionary_new(plain->data, plain->len, pieces);
}

/* A run that is being written has a newer one for each piece. */
static bool refresh_dictionary(struct sealed_reader *reader)
{
    struct run *run = reader->run;
    pthread_mutex_lock(&run->loading);
    struct shared_dictionary *dictionary = run_dictionary(run);
    if (dictionary == NULL && (dictionary = load_dictionary(reader)) != NULL) {
        run_keep_dictionary(run, dictionary, true);
    }
    pthread_mutex_unlock(&run->loading);
    shared_dictionary_unref(reader->dictionary);
    reader->dictionary = dictionary;
    return dictionary != NULL;
}

static bool open_block(struct sealed_reader *reader, const struct chunk *chunk)
{
    if (reader->dictionary != NULL && reader->block_offset == chunk->offset) {
        return true;
    }
    reader->parked = (struct parked_block){0};
    struct record head;
    bool is_open = refresh_dictionary(reader) &&
                   read_record(reader, (struct file_span){chunk->offset, chunk->bytes}, &head) &&
                   head.type == RECORD_SEALED_BLOCK &&
                   block_reader_open(reader->blocks, &head, chunk->extent.end - chunk->extent.first,
                                     reader->dictionary);
    reader->block_offset = is_open ? chunk->offset : NO_BLOCK;
    return is_open;
}

void sealed_reader_resume(struct sealed_reader *reader, const struct chunk *chunk)
{
    struct error ignored;
    begin(reader, chunk->run, &ignored);
    if (reader->dictionary == NULL && reader->parked.offset == chunk->offset &&
        refresh_dictionary(reader) && reader->parked.dictionary_id == reader->dictionary->id) {
        reader->block_offset = chunk->offset;
    }
    reader->parked = (struct parked_block){0};
}

static bool fetch_column(void *context, uint64_t offset, uint32_t bytes, struct record *record)
{
    struct sealed_reader *reader = context;
    return read_record(reader, (struct file_span){reader->block_offset + offset, bytes}, record);
}

bool sealed_reader_may_hold_trace(struct sealed_reader *reader, const struct chunk *chunk,
                                  uint64_t low)
{
    /* If it cannot be read, decoding the block will tell. */
    struct error ignored;
    begin(reader, chunk->run, &ignored);
    return !open_block(reader, chunk) ||
           block_reader_may_hold_trace(reader->blocks, low, fetch_column, reader);
}

struct batch *sealed_reader_block(struct sealed_reader *reader, const struct chunk *chunk,
                                  const struct batch_parts *parts, struct error *err)
{
    begin(reader, chunk->run, err);
    struct batch *batch = open_block(reader, chunk)
                              ? block_reader_load(reader->blocks, parts, fetch_column, reader)
                              : NULL;
    if (batch == NULL || parts->rows != NULL) {
        reader->block_offset = NO_BLOCK;
    }
    return batch;
}

const struct summary *sealed_reader_summary(struct sealed_reader *reader, struct run *run,
                                            struct error *err)
{
    begin(reader, run, err);
    struct record record;
    bool is_sound = read_record(reader, run->summary, &record) &&
                    record.type == RECORD_SEALED_SUMMARY &&
                    summary_decode(reader->summary, &record);
    return is_sound ? reader->summary : NULL;
}
