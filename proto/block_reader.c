#include "proto/block_reader.h"

#include "proto/batch_message.h"
#include "proto/packed.h"
#include "proto/trace_filter.h"

enum {
    LINE_BYTES = 64,
    OWN_STRINGS_BYTES_MAX = 8 << 20,
    /* With fewer rows than this to each that is wanted, decoding them all is quicker. */
    SKIPPED_ROWS_MIN = 16,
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
    struct unpacking events; /* Says which of them are wanted. */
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
    uint64_t bytes = column_offset(head, head->n_column_bytes) + head->trace_filter_bytes;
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

bool block_reader_open(struct block_reader *reader, const struct record *record, uint32_t count,
                       const struct shared_dictionary *dictionary)
{
    struct batch *batch = reader->batch;
    batch_reset(batch);
    g_array_set_size(reader->own_strings, 0);
    const Tailrace__SealedBlock *head =
        message_unpack(batch->storage->arena, &tailrace__sealed_block__descriptor, record->meta,
                       record->meta_bytes);
    if (head == NULL || head->extent == NULL || head->extent->count != count ||
        head->n_column_bytes < BLOCK_COLUMNS || head->pieces > dictionary->pieces) {
        return false;
    }
    reader->head = head;
    reader->head_bytes = record->size;
    reader->dictionary = dictionary;
    reader->loaded_columns = 0;
    batch->count = head->extent->count;
    batch->dictionary = &dictionary->message;
    batch->dictionary_id = dictionary->id;
    batch->shared = dictionary;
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

/* Gives `to` its values, which the caller may change. */
static bool read_values(struct block_reader *reader, uint64_t offset, uint32_t bytes,
                        struct unpacking *to)
{
    /* On a cache line, so that no vector store straddles two. */
    char *room =
        arena_alloc(reader->batch->storage->arena, to->count * sizeof *to->values + LINE_BYTES);
    to->values = room == NULL ? NULL : (uint64_t *)(room + (0 - (uintptr_t)room) % LINE_BYTES);
    if (to->values != NULL && bytes == 0) {
        memset(to->values, 0, to->count * sizeof *to->values);
        return true;
    }
    ProtobufCBinaryData body;
    return to->values != NULL && fetch_body(reader, offset, bytes, &body) &&
           unpacker_read(reader->unpacker, body.data, body.len, to);
}

/* NULL on failure. */
static uint64_t *read_column(struct block_reader *reader, size_t column, uint64_t most)
{
    struct unpacking to = reader->events;
    to.most = most;
    bool is_sound = read_values(reader, column_offset(reader->head, column),
                                reader->head->column_bytes[column], &to);
    return is_sound ? to.values : NULL;
}

static const uint64_t *read_threads(struct block_reader *reader)
{
    const struct shared_dictionary *dictionary = reader->dictionary;
    uint64_t *threads = read_column(reader, BATCH_THREAD, UINT64_MAX);
    const uint64_t *processes =
        threads == NULL ? NULL
                        : read_column(reader, BLOCK_PROCESS, dictionary->message.n_processes - 1);
    if (processes == NULL) {
        return NULL;
    }
    const struct unpacking events = reader->events;
    for (size_t i = 0; i < unpacking_count(&events); i++) {
        size_t row = unpacking_row(&events, i);
        const uint32_t *first = dictionary->first_threads + processes[row];
        if (G_UNLIKELY(threads[row] >= first[1] - first[0])) {
            return NULL;
        }
        threads[row] = dictionary->threads[first[0] + threads[row]];
    }
    return threads;
}

static bool load_column(struct block_reader *reader, enum batch_column column)
{
    struct batch *batch = reader->batch;
    if (column == BATCH_THREAD) {
        batch->columns[column] = read_threads(reader);
    } else if (reader->head->column_bytes[column] > 0) {
        batch->columns[column] = read_column(reader, column, batch_column_most(batch, column));
    }
    return batch->columns[column] != NULL;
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

static bool load_rows(struct block_reader *reader, uint64_t offset,
                      const Tailrace__SealedBlock__Attribute *attr, struct batch_attr *loaded)
{
    struct unpacking rows = {.count = attr->count, .most = UINT64_MAX};
    if (attr->rows_bytes > 0 && !read_values(reader, offset, attr->rows_bytes, &rows)) {
        return false;
    }
    loaded->rows = attr->rows_bytes > 0 ? rows.values : batch_first_rows();
    loaded->values = batch_zeros();
    return batch_attr_rows_are_valid(reader->batch, loaded);
}

static bool load_values(struct block_reader *reader, uint64_t offset,
                        const Tailrace__SealedBlock__Attribute *attr, struct batch_attr *loaded)
{
    const struct batch *batch = reader->batch;
    bool has_own_strings = attr->strings_bytes > 0;
    struct unpacking to = attr->count == batch->count && !has_own_strings
                              ? reader->events
                              : (struct unpacking){.count = attr->count};
    to.most = has_own_strings ? UINT64_MAX : batch_attr_most(batch, loaded->type);
    if (!read_values(reader, offset, attr->values_bytes, &to)) {
        return false;
    }
    loaded->values = to.values;
    return !has_own_strings ||
           (load_own_strings(reader, offset + attr->values_bytes, attr, to.values) &&
            batch_all_at_most(to.values, to.count, batch_attr_most(batch, loaded->type)));
}

static bool load_attr(struct block_reader *reader, size_t index, uint64_t offset, bool wants_values)
{
    const Tailrace__SealedBlock__Attribute *attr = reader->head->attributes[index];
    struct batch_attr *loaded = &reader->all_attrs[index];
    return (loaded->rows != NULL || load_rows(reader, offset, attr, loaded)) &&
           (!wants_values || loaded->values != batch_zeros() ||
            load_values(reader, offset + attr->rows_bytes, attr, loaded));
}

static bool wants_key(const struct batch_parts *parts, struct text key)
{
    for (size_t i = 0; i < parts->key_count; i++) {
        if (text_equal(parts->keys[i], key)) {
            return true;
        }
    }
    return parts->is_all;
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
    if (parts->is_all) {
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
    reader->events = (struct unpacking){.count = reader->batch->count};
    if (parts->row_count > 0 && parts->row_count * SKIPPED_ROWS_MIN <= reader->batch->count) {
        reader->events.rows = parts->rows;
        reader->events.row_count = parts->row_count;
    }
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

bool block_reader_may_hold_trace(struct block_reader *reader, uint64_t low, block_fetch *fetch,
                                 void *context)
{
    reader->fetch = fetch;
    reader->context = context;
    uint32_t bytes = reader->head->trace_filter_bytes;
    ProtobufCBinaryData filter = {0};
    if (bytes > 0 &&
        !fetch_body(reader, block_columns_bytes(reader->head) - bytes, bytes, &filter)) {
        return true;
    }
    return trace_filter_may_hold(filter.data, filter.len, low);
}
