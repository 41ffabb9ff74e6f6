#include "proto/batch.h"

#include "proto/batch_message.h"

#include <pthread.h>

enum {
    DECODED_BYTES_MAX = 64 << 20
};

const uint64_t *batch_zeros(void)
{
    /* Not const, so that it takes no room in the executable. */
    static uint64_t zeros[BATCH_EVENTS_MAX];
    return zeros;
}

static uint64_t first_rows[BATCH_EVENTS_MAX];

static void number_rows(void)
{
    for (size_t row = 0; row < BATCH_EVENTS_MAX; row++) {
        first_rows[row] = row;
    }
}

const uint64_t *batch_first_rows(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, number_rows);
    return first_rows;
}

struct batch *batch_new(void)
{
    struct batch *batch = g_new0(struct batch, 1);
    batch->storage = g_new(struct batch_storage, 1);
    *batch->storage = (struct batch_storage){
        .arena = arena_new(DECODED_BYTES_MAX),
        .codec = column_codec_new(),
        .first_cell = g_array_new(false, true, sizeof(uint32_t)),
        .cells = g_array_new(false, false, sizeof(struct batch_cell)),
        .event_arena = arena_new(SIZE_MAX),
    };
    return batch;
}

void batch_free(struct batch *batch)
{
    if (batch == NULL) {
        return;
    }
    arena_free(batch->storage->arena);
    column_codec_free(batch->storage->codec);
    g_array_unref(batch->storage->first_cell);
    g_array_unref(batch->storage->cells);
    arena_free(batch->storage->event_arena);
    g_free(batch->storage);
    g_free(batch);
}

void batch_reset(struct batch *batch)
{
    *batch = (struct batch){.storage = batch->storage};
    arena_reset(batch->storage->arena);
    batch->storage->has_cells = false;
}

struct batch_summary batch_summarise(const struct batch *batch)
{
    struct column_range times = column_find_range(batch->columns[BATCH_TIME], batch->count);
    struct batch_summary summary = {.events = batch->count,
                                    .first_ns = times.least,
                                    .last_ns = times.greatest,
                                    .tally = batch->count};
    bool has_losses = false;
    for (size_t i = 0; i < batch->dictionary->n_types; i++) {
        has_losses |= batch->dictionary->types[i]->kind == TAILRACE__KIND__KIND_LOSS;
    }
    for (uint32_t row = 0; has_losses && row < batch->count; row++) {
        const Tailrace__Dictionary__Type *type =
            batch->dictionary->types[batch->columns[BATCH_TYPE][row]];
        if (type->kind == TAILRACE__KIND__KIND_LOSS) {
            summary.tally--;
            summary.tally += batch_row_lost(batch, row);
            summary.lost = batch_add_lost(summary.lost, batch_row_lost(batch, row));
        }
    }
    return summary;
}

/* NULL if it is malformed. */
static const uint64_t *decode_column(struct batch_storage *storage, const Tailrace__Column *column,
                                     size_t count)
{
    if (column == NULL || (column->width == 0 && column->origin == 0)) {
        return batch_zeros();
    }
    uint64_t *values = arena_alloc(storage->arena, count * sizeof *values);
    return values != NULL && column_decode(storage->codec, column, values, count) ? values : NULL;
}

static bool decode_attrs(struct batch *batch, const Tailrace__Batch *message, struct error *err)
{
    struct batch_storage *storage = batch->storage;
    struct batch_attr *attrs = arena_alloc(storage->arena, message->n_attributes * sizeof *attrs);
    size_t values = 0;
    for (size_t i = 0; i < message->n_attributes; i++) {
        const Tailrace__Attribute *attr = message->attributes[i];
        if (attr->count == 0 || attr->count > batch->count ||
            attr->type == TAILRACE__VALUE_TYPE__VALUE_NONE || (unsigned)attr->type >= VALUE_TYPES) {
            return error_set(err, ERROR_INVALID, "batch has an attribute with a bad count or type");
        }
        values += attr->count;
        if (attrs == NULL || values > BATCH_ATTR_VALUES_MAX) {
            return error_set(err, ERROR_LIMIT, "batch has more than %d attribute values",
                             BATCH_ATTR_VALUES_MAX);
        }
        attrs[i] = (struct batch_attr){attr->key, (enum value_type)attr->type, attr->count, 0, 0};
        attrs[i].values = decode_column(storage, attr->values, attr->count);
        attrs[i].rows = attr->rows == NULL ? batch_first_rows()
                                           : decode_column(storage, attr->rows, attr->count);
        if (attrs[i].values == NULL || attrs[i].rows == NULL) {
            return error_set(err, ERROR_INVALID, "batch has a malformed attribute column");
        }
    }
    batch->attrs = attrs;
    batch->attr_count = message->n_attributes;
    return true;
}

static bool decode_parts(struct batch *batch, const uint8_t *data, size_t size, struct error *err)
{
    struct batch_storage *storage = batch->storage;
    Tailrace__Batch *message =
        message_unpack(storage->arena, &tailrace__batch__descriptor, data, size);
    if (message == NULL) {
        return error_set(err, ERROR_INVALID, "batch is not a protobuf Batch");
    }
    if (message->count == 0 || message->count > BATCH_EVENTS_MAX) {
        return error_set(err, ERROR_LIMIT, "batch has %u events; the limits are 1 and %d",
                         message->count, BATCH_EVENTS_MAX);
    }
    batch->count = message->count;

    if (column_is_past(message->dictionary, BATCH_DICTIONARY_BYTES_MAX)) {
        return error_set(err, ERROR_LIMIT, "batch has a dictionary past the limit of %dMiB",
                         BATCH_DICTIONARY_BYTES_MAX >> 20);
    }
    ProtobufCBinaryData plain;
    if (column_decompress(storage->codec, message->dictionary, BATCH_DICTIONARY_BYTES_MAX,
                          storage->arena, &plain)) {
        batch->dictionary = message_unpack(storage->arena, &tailrace__dictionary__descriptor,
                                           plain.data, plain.len);
    }
    if (batch->dictionary == NULL) {
        return error_set(err, ERROR_INVALID, "batch has a malformed dictionary");
    }
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        batch->columns[column] =
            decode_column(storage, *batch_message_column(message, column), batch->count);
        if (batch->columns[column] == NULL) {
            return error_set(err, ERROR_INVALID, "batch has a malformed column");
        }
    }
    return decode_attrs(batch, message, err);
}

bool batch_decode(struct batch *batch, const uint8_t *data, size_t size, struct error *err)
{
    batch_reset(batch);
    if (!decode_parts(batch, data, size, err) || !batch_validate(batch, err)) {
        if (arena_has_run_out(batch->storage->arena)) {
            error_set(err, ERROR_LIMIT, "decoded, the batch is past the limit of %dMiB",
                      DECODED_BYTES_MAX >> 20);
        }
        batch_reset(batch);
        return false;
    }
    batch->summary = batch_summarise(batch);
    batch->all_have_dur = true;
    for (size_t i = 0; i < batch->dictionary->n_types; i++) {
        batch->all_have_dur &= batch->dictionary->types[i]->has_dur != 0;
    }
    return true;
}
