#include "proto/excerpt.h"

#include "proto/batch_message.h"
#include "proto/translator.h"

enum {
    /* By dictionary_builder.bytes. A frame's has no more, so every client takes it. */
    DICTIONARY_BYTES_MAX = 1 << 20
};

struct excerpter {
    struct arena *arena;
    struct column_codec *codec;
    struct dictionary_builder dictionary;
    struct translator translator;
    GByteArray *packed;

    /* For the excerpt at hand. */
    const struct batch *batch;
    const uint32_t *rows;
    uint32_t count;
    uint64_t *values; /* Of one column, */
    uint64_t *places; /* and for an attribute, its rows. */
};

struct excerpter *excerpter_new(void)
{
    struct excerpter *excerpter = g_new0(struct excerpter, 1);
    excerpter->arena = arena_new(SIZE_MAX);
    excerpter->codec = column_codec_new_hasty();
    excerpter->packed = g_byte_array_new();
    dictionary_init(&excerpter->dictionary, excerpter->arena);
    translator_init(&excerpter->translator, &excerpter->dictionary);
    return excerpter;
}

void excerpter_free(struct excerpter *excerpter)
{
    if (excerpter != NULL) {
        translator_release(&excerpter->translator);
        dictionary_release(&excerpter->dictionary);
        g_byte_array_unref(excerpter->packed);
        column_codec_free(excerpter->codec);
        arena_free(excerpter->arena);
        g_free(excerpter);
    }
}

static bool is_too_large(const struct excerpter *excerpter)
{
    return excerpter->dictionary.bytes > DICTIONARY_BYTES_MAX;
}

/* Into excerpter->values. It stops once the dictionary is too large. */
static void translate_all(struct excerpter *excerpter, enum dictionary_table table,
                          const uint64_t *indexes, uint32_t count)
{
    const uint32_t *known = (const uint32_t *)excerpter->translator.known[table]->data;
    uint64_t *translated = excerpter->values;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t index = indexes[i];
        if (G_UNLIKELY(known[index] == 0)) {
            if (is_too_large(excerpter)) {
                return;
            }
            (void)translate(&excerpter->translator, table, index);
        }
        translated[i] = known[index] - 1;
    }
}

/* Unless `table` is DICTIONARY_TABLES, the values are its indexes. NULL once the dictionary is too
 * large, which spares the rest of the work. */
static Tailrace__Column *encode_values(struct excerpter *excerpter, enum dictionary_table table,
                                       const uint64_t *values, uint32_t count)
{
    if (table != DICTIONARY_TABLES) {
        translate_all(excerpter, table, values, count);
        values = excerpter->values;
    }
    return is_too_large(excerpter)
               ? NULL
               : column_encode(excerpter->codec, values, count, excerpter->arena);
}

static enum dictionary_table table_of(enum batch_column column)
{
    switch (column) {
    case BATCH_TYPE:
        return DICTIONARY_TYPES;
    case BATCH_THREAD:
        return DICTIONARY_THREADS;
    case BATCH_STACK:
        return DICTIONARY_STACKS;
    case BATCH_SPANS:
        return DICTIONARY_SPAN_LISTS;
    default:
        return DICTIONARY_TABLES;
    }
}

static const uint64_t *gather(struct excerpter *excerpter, const uint64_t *column)
{
    const uint32_t *rows = excerpter->rows;
    if (rows[excerpter->count - 1] - rows[0] == excerpter->count - 1) {
        return column + rows[0];
    }
    for (uint32_t i = 0; i < excerpter->count; i++) {
        excerpter->values[i] = column[rows[i]];
    }
    return excerpter->values;
}

static void encode_columns(struct excerpter *excerpter, Tailrace__Batch *message)
{
    for (int column = 0; column < BATCH_COLUMNS; column++) {
        const uint64_t *values = excerpter->batch->columns[column];
        /* In these two a zero is an entry like any other. */
        if (values != batch_zeros() || column == BATCH_TYPE || column == BATCH_THREAD) {
            *batch_message_column(message, column) = encode_values(
                excerpter, table_of(column), gather(excerpter, values), excerpter->count);
        }
    }
}

/* Of an attribute that some events lack: returns how many of the rows have it. */
static uint32_t gather_sparse(struct excerpter *excerpter, const struct batch_attr *attr)
{
    uint32_t found = 0;
    for (uint32_t place = 0, i = 0; place < excerpter->count && i < attr->count;) {
        uint64_t row = excerpter->rows[place];
        uint64_t holder = attr->rows[i];
        if (row == holder) {
            excerpter->places[found] = place;
            excerpter->values[found++] = attr->values[i];
        }
        place += row <= holder;
        i += row >= holder;
    }
    return found;
}

/* NULL if none of the rows has it. */
static Tailrace__Attribute *encode_attr(struct excerpter *excerpter, const struct batch_attr *attr)
{
    bool is_dense = attr->count == excerpter->batch->count;
    uint32_t count = is_dense ? excerpter->count : gather_sparse(excerpter, attr);
    if (count == 0) {
        return NULL;
    }
    Tailrace__Attribute *encoded = arena_alloc(excerpter->arena, sizeof *encoded);
    tailrace__attribute__init(encoded);
    MESSAGE_SET(encoded, key, translate(&excerpter->translator, DICTIONARY_STRINGS, attr->key));
    MESSAGE_SET(encoded, type, (Tailrace__ValueType)attr->type);
    MESSAGE_SET(encoded, count, count);
    if (count < excerpter->count) {
        encoded->rows = column_encode(excerpter->codec, excerpter->places, count, excerpter->arena);
    }
    encoded->values = encode_values(
        excerpter, attr->type == VALUE_STRING ? DICTIONARY_STRINGS : DICTIONARY_TABLES,
        is_dense ? gather(excerpter, attr->values) : excerpter->values, count);
    return encoded;
}

/* Returns the number of values. */
static size_t encode_attrs(struct excerpter *excerpter, Tailrace__Batch *message)
{
    const struct batch *batch = excerpter->batch;
    message->attributes = arena_alloc(excerpter->arena, batch->attr_count * sizeof(void *));
    size_t total = 0;
    for (size_t i = 0; i < batch->attr_count; i++) {
        Tailrace__Attribute *encoded = encode_attr(excerpter, &batch->attrs[i]);
        if (encoded != NULL) {
            message->attributes[message->n_attributes++] = encoded;
            total += encoded->count;
        }
    }
    return total;
}

static bool encode(struct excerpter *excerpter, Tailrace__Batch *message)
{
    MESSAGE_SET(message, count, excerpter->count);
    encode_columns(excerpter, message);
    if (encode_attrs(excerpter, message) > BATCH_ATTR_VALUES_MAX || is_too_large(excerpter)) {
        return false;
    }
    GByteArray *packed = g_byte_array_set_size(excerpter->packed, 0);
    message_append(packed, &dictionary_message(&excerpter->dictionary)->base);
    message->has_dictionary = true;
    message->dictionary =
        column_compress(excerpter->codec, packed->data, packed->len, excerpter->arena);
    return true;
}

bool excerpt_append(struct excerpter *excerpter, struct batch *batch, const uint32_t *rows,
                    uint32_t count, size_t room_bytes, GByteArray *out)
{
    excerpter->batch = batch;
    excerpter->rows = rows;
    excerpter->count = count;
    excerpter->values = arena_alloc(excerpter->arena, count * sizeof *excerpter->values);
    excerpter->places = arena_alloc(excerpter->arena, count * sizeof *excerpter->places);
    translator_begin(&excerpter->translator, batch);

    Tailrace__Batch message = TAILRACE__BATCH__INIT;
    bool fits = encode(excerpter, &message) &&
                protobuf_c_message_get_packed_size(&message.base) <= room_bytes;
    if (fits) {
        message_append(out, &message.base);
    }
    arena_reset(excerpter->arena);
    dictionary_clear(&excerpter->dictionary);
    return fits;
}
