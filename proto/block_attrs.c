#include "proto/block_attrs.h"

#include <xxhash.h>

#define OWN_STRING (UINT64_C(1) << 32)

enum {
    VALUES_FULL = 1 << 18,
    COLUMNS_FULL = 4096,
    OWN_BYTES_FULL = 2 << 20,
    /* What strings may take in the dictionary, with an allowance for each. */
    STRING_OVERHEAD_BYTES = 16,
    SHARED_BYTES_PER_KEY = 256 << 10,
    SHARED_BYTES_MAX = 2 << 20,
    /* Beyond those, for strings that an earlier block had as its own. Short ones cost as little
     * there as here. */
    RECURRING_BYTES_MAX = 4 << 20,
    RECURRING_STRING_BYTES_MIN = 12,
    SIGHTINGS = 1 << 16,
};

/* It lasts for the run. */
struct block_key {
    uint32_t string;
    size_t shared_bytes;
    struct block_attr *columns[VALUE_TYPES];
    struct block_attr *last_set;
    uint32_t last_row; /* Of that column. */
};

/* The first block to have a string with that hash, as far as is remembered. */
struct sighting {
    uint32_t hash;
    uint32_t block;
};

struct block_attrs {
    struct dictionary_builder *dictionary;
    GHashTable *keys; /* A string's index, to its struct block_key. */
    size_t shared_bytes;
    size_t recurring_bytes;
    struct sighting *sightings; /* NULL until a string is not shared. */
    uint32_t block;

    GPtrArray *columns;
    struct arena *own_text;
    size_t own_bytes;
    size_t value_count;

    /* For the batch at hand, filled as they are needed. */
    GArray *column_of_attr;
    GArray *shared_of_string; /* An index plus one. */
};

static void free_column(void *item)
{
    struct block_attr *column = item;
    column->shared->columns[column->type] = NULL;
    column->shared->last_set = NULL;
    g_free(column->rows);
    g_free(column->values);
    intern_release(&column->own_strings);
    g_free(column);
}

struct block_attrs *block_attrs_new(struct dictionary_builder *dictionary)
{
    struct block_attrs *attrs = g_new0(struct block_attrs, 1);
    attrs->dictionary = dictionary;
    attrs->keys = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    attrs->columns = g_ptr_array_new_with_free_func(free_column);
    attrs->own_text = arena_new(SIZE_MAX);
    attrs->column_of_attr = g_array_new(FALSE, TRUE, sizeof(struct block_attr *));
    attrs->shared_of_string = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    return attrs;
}

void block_attrs_free(struct block_attrs *attrs)
{
    g_ptr_array_unref(attrs->columns);
    g_hash_table_unref(attrs->keys);
    g_free(attrs->sightings);
    arena_free(attrs->own_text);
    g_array_unref(attrs->column_of_attr);
    g_array_unref(attrs->shared_of_string);
    g_free(attrs);
}

void block_attrs_begin(struct block_attrs *attrs, const struct batch *batch)
{
    g_array_set_size(g_array_set_size(attrs->column_of_attr, 0), batch->attr_count);
    g_array_set_size(g_array_set_size(attrs->shared_of_string, 0), batch_string_count(batch));
}

static struct block_attr *find_column(struct block_attrs *attrs, struct text name,
                                      enum value_type type)
{
    uint32_t string = dictionary_string(attrs->dictionary, name);
    struct block_key *key = g_hash_table_lookup(attrs->keys, GUINT_TO_POINTER(string));
    if (key == NULL) {
        key = g_new0(struct block_key, 1);
        key->string = string;
        g_hash_table_insert(attrs->keys, GUINT_TO_POINTER(string), key);
    }
    if (key->columns[type] == NULL) {
        key->columns[type] = g_new(struct block_attr, 1);
        *key->columns[type] = (struct block_attr){.key = string, .type = type, .shared = key};
        g_ptr_array_add(attrs->columns, key->columns[type]);
    }
    return key->columns[type];
}

static bool recurs(struct block_attrs *attrs, struct text text)
{
    if (attrs->sightings == NULL) {
        attrs->sightings = g_new0(struct sighting, SIGHTINGS);
    }
    uint64_t hash = XXH3_64bits(text.data, text.size);
    struct sighting *sighting = &attrs->sightings[hash % SIGHTINGS];
    if (sighting->hash != hash >> 32) {
        *sighting = (struct sighting){hash >> 32, attrs->block};
    }
    return sighting->block != attrs->block;
}

/* INTERN_NONE if it is not in the dictionary and may not go there. */
static uint32_t share(struct block_attrs *attrs, struct block_key *key, struct text text)
{
    uint32_t index = intern_find(&attrs->dictionary->tables[DICTIONARY_STRINGS], text);
    if (index != INTERN_NONE) {
        return index;
    }
    size_t bytes = STRING_OVERHEAD_BYTES + text.size;
    if (key->shared_bytes + bytes <= SHARED_BYTES_PER_KEY &&
        attrs->shared_bytes + bytes <= SHARED_BYTES_MAX) {
        key->shared_bytes += bytes;
        attrs->shared_bytes += bytes;
    } else if (text.size >= RECURRING_STRING_BYTES_MIN &&
               attrs->recurring_bytes + bytes <= RECURRING_BYTES_MAX && recurs(attrs, text)) {
        attrs->recurring_bytes += bytes;
    } else {
        return INTERN_NONE;
    }
    return dictionary_string(attrs->dictionary, text);
}

static uint64_t translate_string(struct block_attrs *attrs, struct block_attr *column,
                                 const struct batch *batch, uint64_t string)
{
    uint32_t *known = &g_array_index(attrs->shared_of_string, uint32_t, string);
    struct text text = batch_string(batch, string);
    if (*known == 0) {
        *known = share(attrs, column->shared, text) + 1;
    }
    if (*known != 0) {
        return *known - 1;
    }
    uint32_t own = intern_find(&column->own_strings, text);
    if (own == INTERN_NONE) {
        own = intern_add(&column->own_strings, text, attrs->own_text);
        attrs->own_bytes += DICTIONARY_STRING_BYTES + text.size;
    }
    return OWN_STRING | own;
}

static void append_value(struct block_attr *column, uint32_t row, uint64_t value)
{
    /* Of two values with one key on an event, the later counts. */
    struct block_key *key = column->shared;
    if (key->last_row == row && key->last_set != NULL) {
        key->last_set->count--;
    }
    key->last_set = column;
    key->last_row = row;
    if (column->count == column->capacity) {
        column->capacity = 4 * column->capacity + 4;
        column->rows = g_renew(uint64_t, column->rows, column->capacity);
        column->values = g_renew(uint64_t, column->values, column->capacity);
    }
    column->rows[column->count] = row;
    column->values[column->count++] = value;
}

void block_attrs_add(struct block_attrs *attrs, struct batch *batch, uint32_t row,
                     uint32_t block_row)
{
    size_t count = 0;
    const struct batch_cell *cells = batch_row_cells(batch, row, &count);
    for (const struct batch_cell *cell = cells; cell < cells + count; cell++) {
        const struct batch_attr *attr = &batch->attrs[cell->attr];
        struct block_attr **column =
            &g_array_index(attrs->column_of_attr, struct block_attr *, cell->attr);
        if (*column == NULL) {
            *column = find_column(attrs, batch_string(batch, attr->key), attr->type);
        }
        uint64_t value = attr->values[cell->index];
        append_value(*column, block_row,
                     attr->type == VALUE_STRING ? translate_string(attrs, *column, batch, value)
                                                : value);
    }
    attrs->value_count += count;
}

bool block_attrs_are_full(const struct block_attrs *attrs)
{
    return attrs->value_count >= VALUES_FULL || attrs->columns->len >= COLUMNS_FULL ||
           attrs->own_bytes >= OWN_BYTES_FULL;
}

/* Own strings count on from the greatest shared one, which keeps the column narrow. */
static void number_own_strings(struct block_attr *column)
{
    uint64_t *values = column->values;
    for (uint32_t i = 0; i < column->count; i++) {
        if (values[i] < OWN_STRING) {
            column->first_own_string = MAX(column->first_own_string, values[i] + 1);
        }
    }
    for (uint32_t i = 0; i < column->count; i++) {
        if (values[i] >= OWN_STRING) {
            values[i] += column->first_own_string - OWN_STRING;
        }
    }
}

const GPtrArray *block_attrs_finish(struct block_attrs *attrs)
{
    for (size_t i = 0; i < attrs->columns->len; i++) {
        struct block_attr *column = attrs->columns->pdata[i];
        if (column->own_strings.count > 0) {
            number_own_strings(column);
        }
    }
    return attrs->columns;
}

void block_attrs_clear(struct block_attrs *attrs)
{
    g_ptr_array_set_size(attrs->columns, 0);
    arena_reset(attrs->own_text);
    attrs->own_bytes = 0;
    attrs->value_count = 0;
    attrs->block++;
}
