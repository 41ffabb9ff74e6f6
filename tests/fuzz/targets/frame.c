/* An input is a Batch whose dictionary and planes are not compressed. They are compressed here,
 * and the batch is given a header with the right checksum. */
#include "proto/frame.h"
#include "proto/batch_message.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/use.h"

enum {
    FITTED_BYTES_MAX = 16 << 10,
    SEALED_ROWS_MAX = 2048,
};

static struct column_codec *codec;
static struct arena *arena;
static struct batch *batch;

/* Repeats or cuts the planes to the size that they need, so that counts and widths can change. */
static void compress_column(Tailrace__Column *column, size_t count)
{
    size_t size = column == NULL ? 0 : count * column->width;
    if (size == 0 || size > FITTED_BYTES_MAX || column->planes.len == 0) {
        return;
    }
    uint8_t *planes = arena_alloc(arena, size);
    for (size_t at = 0; at < size; at += column->planes.len) {
        memcpy(planes + at, column->planes.data, MIN(column->planes.len, size - at));
    }
    column->planes = column_compress(codec, planes, size, arena);
}

static void append_compressed(GByteArray *out, struct text input)
{
    Tailrace__Batch *message = message_unpack(arena, &tailrace__batch__descriptor,
                                              (const uint8_t *)input.data, input.size);
    if (message == NULL || message->dictionary.len == 0) {
        g_byte_array_append(out, (const uint8_t *)input.data, input.size);
        return;
    }
    message->dictionary =
        column_compress(codec, message->dictionary.data, message->dictionary.len, arena);
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        compress_column(*batch_message_column(message, column), message->count);
    }
    for (size_t i = 0; i < message->n_attributes; i++) {
        compress_column(message->attributes[i]->rows, message->attributes[i]->count);
        compress_column(message->attributes[i]->values, message->attributes[i]->count);
    }
    message_append(out, &message->base);
}

FUZZ_TARGET(frame)
{
    if (codec == NULL) {
        codec = column_codec_new();
        arena = arena_new(SIZE_MAX);
        batch = batch_new();
    }
    struct error err;
    struct frame_header header;
    (void)frame_check((const uint8_t *)input.data, input.size, &header, &err);

    arena_reset(arena);
    g_autoptr(GByteArray) body = g_byte_array_new();
    append_compressed(body, input);
    if (!batch_decode(batch, body->data, body->len, &err)) {
        return;
    }
    g_autoptr(GByteArray) frame = g_byte_array_new();
    frame_wrap(frame, &(struct frame_name){0},
               &(struct encoded_batch){body->data, body->len, batch->summary});
    struct batch *taken = use_frame(frame->data, frame->len);
    use_for_export(taken);
    if (taken->count <= SEALED_ROWS_MAX) {
        use_for_filters(taken);
        use_for_block(taken);
    }
}
