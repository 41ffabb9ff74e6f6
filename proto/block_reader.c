#include "proto/block_reader.h"

#include "proto/batch_message.h"
#include "proto/packed.h"

enum {
    OWN_STRINGS_BYTES_MAX = 8 << 20
};

struct block_reader {
    struct batch *batch;
    struct unpacker *unpacker;
    const struct shared_dictionary *dictionary;
    const Tailrace__SealedBlock *head;
    uint64_t head_bytes;

    uint32_t loaded_columns;
    struct batch_attr *all_attrs; /* One for each of the head's. Rows are NULL until loaded. */
    struct batch_attr *listed_attrs;
    GArray *own_strings;

    /* Of the load at hand. */
    block_fetch *fetch;
    void *context;
};

struct block_reader *block_reader_new(void)
{
    struct block_reader *reader = g_new0(struct block_reader, 1);
    reader->batch = batch_new();
    reader->unpacker = unpacker_new();
    reader->own_strings = g_array_new(FALSE, FALSE, sizeof(ProtobufCBinaryData));
    return reader;
}

void block_reader_free(struct block_reader *reader)
{
    if (reader != NULL) {
        batch_free(reader->batch);
        unpacker_free(reader->unpacker);
        g_array_unref(reader->own_strings);
        g_free(reader);
    }
}

static uint64_t column_offset(const Tailrace__SealedBlock *head, size_t column)
{
    uint64_t offset = 0;
    for (size_t i = 0; i < column; i++) {
        offset += head->column_bytes[i];
    }
    return offset;
}

static uint64_t attr_bytes(const Tailrace__SealedBlock__Attribute *attr)
{
    return (uint64_t)attr->rows_bytes + attr->values_bytes + attr->strings_bytes;
}

uint64_t block_columns_bytes(const Tailrace__SealedBlock *head)
{
    uint64_t bytes = column_offset(head, head->n_column_bytes);
    for (size_t i = 0; i < head->n_attributes; i++) {
        bytes += attr_bytes(head->attributes[i]);
    }
    return bytes;
}

static bool list_attrs(struct block_reader *reader)
{
    const struct batch *batch = reader->batch;
    size_t count = reader->head->n_attributes;
    reader->all_attrs = arena_alloc(batch->storage->arena, 2 * count * sizeof(struct batch_attr));
    if (reader->all_attrs == NULL) {
        return false;
    }
    reader->listed_attrs = reader->all_attrs + count;
    for (size_t i = 0; i < count; i++) {
        const Tailrace__SealedBlock__Attribute *attr = reader->head->attributes[i];
        if (attr->count == 0 || attr->count > batch->count ||
            attr->type == TAILRACE__VALUE_TYPE__VALUE_NONE || (unsigned)attr->type >= VALUE_TYPES ||
            attr->key >= batch->dictionary->n_strings) {
            return false;
        }
        reader->all_attrs[i] = (struct batch_attr){
            .key = attr->key, .type = (enum value_type)attr->type, .count = attr->count};
    }
    return true;
}

bool block_reader_open(struct block_reader *reader, const struct record *record,
                       const struct shared_dictionary *dictionary)
{
    struct batch *batch = reader->batch;
    batch_reset(batch);
    g_array_set_size(reader->own_strings, 0);
    const Tailrace__SealedBlock *head =
        message_unpack(batch->storage->arena, &tailrace__sealed_block__descriptor, record->meta,
                       record->meta_bytes);
    if (head == NULL || head->extent == NULL || head->extent->count == 0 ||
        head->extent->count > BATCH_EVENTS_MAX || head->n_column_bytes < BLOCK_COLUMNS ||
        head->pieces > dictionary->pieces) {
        return false;
    }
    reader->head = head;
    reader->head_bytes = record->size;
    reader->dictionary = dictionary;
    reader->loaded_columns = 0;
    batch->count = head->extent->count;
    batch->dictionary = &dictionary->message;
    batch->dictionary_id = dictionary->id;
    batch->label_keys = &dictionary->label_keys;
    batch->all_have_dur = head->extent->shortest_ns > 0;
    batch->summary = (struct batch_summary){.events = batch->count,
                                            .first_ns = head->extent->first_ns,
                                            .last_ns = head->extent->last_ns,
                                            .lost = head->extent->lost};
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        batch->columns[column] = batch_zeros();
    }
    return list_attrs(reader);
}

/* `offset` counts from the end of the head. */
static bool fetch_body(struct block_reader *reader, uint64_t offset, uint32_t bytes,
                       ProtobufCBinaryData *body)
{
    struct record record;
    if (!reader->fetch(reader->context, reader->head_bytes + offset, bytes, &record) ||
        record.type != RECORD_SEALED_COLUMN) {
        return false;
    }
    *body = (ProtobufCBinaryData){record.body_bytes, (uint8_t *)record.body};
    return true;
}

/* The caller may change the values. NULL on failure. */
static uint64_t *read_values(struct block_reader *reader, uint64_t offset, uint32_t bytes,
                             size_t count)
{
    uint64_t *values = arena_alloc(reader->batch->storage->arena, count * sizeof *values);
    if (values != NULL && bytes == 0) {
        return memset(values, 0, count * sizeof *values);
    }
    ProtobufCBinaryData body;
    bool is_sound = values != NULL && fetch_body(reader, offset, bytes, &body) &&
                    unpacker_read(reader->unpacker, body.data, body.len, values, count);
    return is_sound ? values : NULL;
}

static uint64_t *read_column(struct block_reader *reader, size_t column)
{
    return read_values(reader, column_offset(reader->head, column),
                       reader->head->column_bytes[column], reader->batch->count);
}

static const uint64_t *read_threads(struct block_reader *reader)
{
    const struct shared_dictionary *dictionary = reader->dictionary;
    size_t count = reader->batch->count;
    uint64_t *threads = read_column(reader, BATCH_THREAD);
    const uint64_t *processes = threads == NULL ? NULL : read_column(reader, BLOCK_PROCESS);
    if (processes == NULL || !batch_all_below(processes, count, dictionary->message.n_processes)) {
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const uint32_t *first = dictionary->first_threads + processes[i];
        if (G_UNLIKELY(threads[i] >= first[1] - first[0])) {
            return NULL;
        }
        threads[i] = dictionary->threads[first[0] + threads[i]];
    }
    return threads;
}

static bool load_column(struct block_reader *reader, enum batch_column column)
{
    struct batch *batch = reader->batch;
    if (column != BATCH_THREAD && reader->head->column_bytes[column] == 0) {
        return true;
    }
    const uint64_t *values =
        column == BATCH_THREAD ? read_threads(reader) : read_column(reader, column);
    if (values == NULL) {
        return false;
    }
    batch->columns[column] = values;
    return column == BATCH_THREAD || batch_column_is_valid(batch, column);
}

/* Adds the strings to the batch's, and makes the values count into those. */
static bool load_own_strings(struct block_reader *reader, uint64_t offset,
                             const Tailrace__SealedBlock__Attribute *attr, uint64_t *values)
{
    struct batch *batch = reader->batch;
    struct batch_storage *storage = batch->storage;
    ProtobufCBinaryData body;
    ProtobufCBinaryData plain;
    if (!fetch_body(reader, offset, attr->strings_bytes, &body) ||
        !column_decompress(storage->codec, body, OWN_STRINGS_BYTES_MAX, storage->arena, &plain)) {
        return false;
    }
    const Tailrace__Dictionary *own =
        message_unpack(storage->arena, &tailrace__dictionary__descriptor, plain.data, plain.len);
    if (own == NULL || !batch_strings_are_utf8(own)) {
        return false;
    }
    uint64_t shift = batch_string_count(batch) - (uint64_t)attr->first_own_string;
    for (size_t i = 0; i < attr->count; i++) {
        values[i] += values[i] >= attr->first_own_string ? shift : 0;
    }
    g_array_append_vals(reader->own_strings, own->strings, own->n_strings);
    batch->own_strings = (const ProtobufCBinaryData *)reader->own_strings->data;
    batch->own_string_count = reader->own_strings->len;
    return true;
}

static bool load_attr(struct block_reader *reader, size_t index, uint64_t offset, bool wants_values)
{
    const Tailrace__SealedBlock__Attribute *attr = reader->head->attributes[index];
    struct batch_attr *loaded = &reader->all_attrs[index];
    if (loaded->rows == NULL) {
        loaded->rows = attr->rows_bytes == 0
                           ? batch_first_rows()
                           : read_values(reader, offset, attr->rows_bytes, attr->count);
        loaded->values = batch_zeros();
    } else if (loaded->values != batch_zeros() || !wants_values) {
        return true;
    }
    if (loaded->rows != NULL && wants_values) {
        offset += attr->rows_bytes;
        uint64_t *values = read_values(reader, offset, attr->values_bytes, attr->count);
        if (values == NULL ||
            (attr->strings_bytes > 0 &&
             !load_own_strings(reader, offset + attr->values_bytes, attr, values))) {
            return false;
        }
        loaded->values = values;
    }
    struct error ignored;
    return loaded->rows != NULL && batch_validate_attr(reader->batch, loaded, &ignored);
}

static bool wants_key(const struct batch_parts *parts, struct text key)
{
    for (size_t i = 0; parts != NULL && i < parts->key_count; i++) {
        if (text_equal(parts->keys[i], key)) {
            return true;
        }
    }
    return parts == NULL;
}

static bool load_attrs(struct block_reader *reader, const struct batch_parts *parts)
{
    struct batch *batch = reader->batch;
    const Tailrace__SealedBlock *head = reader->head;
    uint64_t offset = column_offset(head, head->n_column_bytes);
    size_t listed = 0;
    for (size_t i = 0; i < head->n_attributes; offset += attr_bytes(head->attributes[i++])) {
        const struct batch_attr *attr = &reader->all_attrs[i];
        bool wants_values = wants_key(parts, batch_string(batch, attr->key));
        if ((wants_values || parts->has_all_keys) && !load_attr(reader, i, offset, wants_values)) {
            return false;
        }
        if (attr->rows != NULL) {
            reader->listed_attrs[listed++] = *attr;
        }
    }
    batch->storage->has_cells &= listed == batch->attr_count;
    batch->attrs = reader->listed_attrs;
    batch->attr_count = listed;
    return true;
}

static uint32_t wanted_columns(const struct batch *batch, const struct batch_parts *parts)
{
    if (parts == NULL) {
        return UINT32_MAX;
    }
    uint32_t columns = parts->columns;
    if ((columns & BATCH_PART(BATCH_DUR)) != 0 && !batch->all_have_dur) {
        columns |= BATCH_PART(BATCH_TYPE);
    }
    for (size_t i = 0; i < parts->key_count; i++) {
        columns |= batch_may_have_label(batch, parts->keys[i]) ? BATCH_PART(BATCH_THREAD) : 0;
    }
    return columns;
}

struct batch *block_reader_load(struct block_reader *reader, const struct batch_parts *parts,
                                block_fetch *fetch, void *context)
{
    reader->fetch = fetch;
    reader->context = context;
    uint32_t wanted = wanted_columns(reader->batch, parts);
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        if ((wanted & ~reader->loaded_columns & BATCH_PART(column)) != 0 &&
            !load_column(reader, column)) {
            return NULL;
        }
    }
    reader->loaded_columns |= wanted;
    return load_attrs(reader, parts) ? reader->batch : NULL;
}
