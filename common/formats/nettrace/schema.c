#include "common/formats/nettrace/schema.h"

enum {
    DEPTH_MAX = 32,
    TAG_FIELDS_V5 = 2,
};

enum provider_kind provider_kind_of(const char *name)
{
    static const char *const names[PROVIDER_OTHER] = {
        [PROVIDER_RUNTIME] = PROVIDER_RUNTIME_NAME,
        [PROVIDER_RUNDOWN] = PROVIDER_RUNDOWN_NAME,
        [PROVIDER_SAMPLER] = PROVIDER_SAMPLER_NAME,
        [PROVIDER_ACTIVITIES] = PROVIDER_ACTIVITIES_NAME,
        [PROVIDER_EVENTPIPE] = PROVIDER_EVENTPIPE_NAME,
        [PROVIDER_PRIVATE] = PROVIDER_PRIVATE_NAME,
    };
    enum provider_kind kind = 0;
    while (kind < PROVIDER_OTHER && g_ascii_strcasecmp(name, names[kind]) != 0) {
        kind++;
    }
    return kind;
}

/* The three ways in which fields are described. */
enum dialect {
    DIALECT_V4,
    DIALECT_V5, /* In a tag, and only for events that have arrays. */
    DIALECT_V6,
};

struct reading {
    struct schema *schema;
    enum dialect dialect;
    unsigned depth;
};

static struct schema_field *field_at(const struct reading *reading, unsigned index)
{
    return &g_array_index(reading->schema->fields, struct schema_field, index);
}

static const char *read_name(const struct reading *reading, struct byte_cursor *cursor)
{
    if (reading->dialect != DIALECT_V6) {
        return utf16_keep(reading->schema->texts, cursor_utf16(cursor)).data;
    }
    struct text name = cursor_counted_text(cursor);
    return name.size == 0
               ? ""
               : g_string_chunk_insert_len(reading->schema->texts, name.data, (gssize)name.size);
}

static unsigned read_type(struct reading *reading, struct byte_cursor *cursor, unsigned code);

static unsigned read_code(const struct reading *reading, struct byte_cursor *cursor)
{
    if (reading->dialect == DIALECT_V6) {
        return cursor_number(cursor, 1);
    }
    unsigned code = cursor_number(cursor, 4);
    return code == CODE_SYSTEM_TIME ? CODE_FILE_TIME : code;
}

static void read_member(struct reading *reading, struct byte_cursor *cursor)
{
    if (reading->dialect == DIALECT_V4) {
        unsigned index = read_type(reading, cursor, read_code(reading, cursor));
        field_at(reading, index)->name = read_name(reading, cursor);
        return;
    }
    /* Version 5's size counts itself. */
    uint64_t bytes =
        reading->dialect == DIALECT_V6 ? cursor_number(cursor, 2) : cursor_number(cursor, 4) - 4;
    struct byte_cursor part = cursor_part(cursor, bytes);
    const char *name = read_name(reading, &part);
    unsigned index = read_type(reading, &part, read_code(reading, &part));
    field_at(reading, index)->name = name;
    if (part.has_failed) {
        cursor_fail(cursor);
    }
}

static bool has_elements(const struct reading *reading, unsigned code)
{
    return (code == CODE_ARRAY && reading->dialect != DIALECT_V4) || code == CODE_FIXED_ARRAY ||
           code == CODE_RELATIVE_ARRAY || code == CODE_ABSOLUTE_ARRAY;
}

/* Appends its tree, and returns where that starts. */
static unsigned read_type(struct reading *reading, struct byte_cursor *cursor, unsigned code)
{
    GArray *fields = reading->schema->fields;
    unsigned index = fields->len;
    struct schema_field field = {.name = "", .code = code};
    g_array_append_val(fields, field);
    if (++reading->depth > DEPTH_MAX || (code == CODE_ARRAY && !has_elements(reading, code))) {
        cursor_fail(cursor);
    } else if (code == CODE_OBJECT) {
        field.count = cursor_number(cursor, reading->dialect == DIALECT_V6 ? 2 : 4);
        for (unsigned i = 0; i < field.count && !cursor->has_failed; i++) {
            read_member(reading, cursor);
        }
    } else if (has_elements(reading, code)) {
        (void)read_type(reading, cursor, read_code(reading, cursor));
        field.count = code == CODE_FIXED_ARRAY ? cursor_number(cursor, 2) : 0;
    }
    reading->depth--;
    field.size = fields->len - index;
    *field_at(reading, index) = field;
    return index;
}

static void read_fields(struct reading *reading, struct byte_cursor *cursor)
{
    GArray *fields = g_array_set_size(reading->schema->fields, 0);
    (void)read_type(reading, cursor, CODE_OBJECT);
    if (cursor->has_failed) {
        g_array_set_size(fields, 1);
        *field_at(reading, 0) = (struct schema_field){"", CODE_OBJECT, 0, 1};
    }
}

static void read_tags(struct reading *reading, struct byte_cursor *cursor)
{
    reading->dialect = DIALECT_V5;
    while (cursor->rest.size > 0) {
        uint64_t bytes = cursor_number(cursor, 4);
        uint64_t tag = cursor_number(cursor, 1);
        struct byte_cursor part = cursor_part(cursor, bytes);
        if (tag == TAG_FIELDS_V5) {
            read_fields(reading, &part);
        }
    }
}

struct schema *schema_read(struct text row, unsigned format_version)
{
    bool is_v6 = format_version >= 6;
    struct schema *schema = g_new0(struct schema, 1);
    schema->fields = g_array_new(false, false, sizeof(struct schema_field));
    schema->texts = g_string_chunk_new(row.size + 1);
    struct reading reading = {.schema = schema, .dialect = is_v6 ? DIALECT_V6 : DIALECT_V4};
    struct byte_cursor cursor = {.rest = row};
    schema->number = is_v6 ? cursor_varuint(&cursor) : cursor_number(&cursor, 4);
    schema->provider = read_name(&reading, &cursor);
    schema->kind = provider_kind_of(schema->provider);
    schema->id = is_v6 ? cursor_varuint(&cursor) : cursor_number(&cursor, 4);
    schema->name = read_name(&reading, &cursor);
    if (cursor.has_failed) {
        schema_free(schema);
        return NULL;
    }
    /* Keywords, version and level. */
    (void)cursor_bytes(&cursor, is_v6 ? 0 : 8 + 4 + 4);
    read_fields(&reading, &cursor);
    if (!is_v6) {
        read_tags(&reading, &cursor);
    }
    return schema;
}

void schema_free(struct schema *schema)
{
    if (schema != NULL) {
        g_array_unref(schema->fields);
        g_string_chunk_free(schema->texts);
        g_free(schema);
    }
}
