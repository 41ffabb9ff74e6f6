#include "clients/sdk/fields.h"

static struct slice cut(struct pool_record *record, struct slice text, size_t limit)
{
    if (text.size > limit) {
        record->flags |= POOL_FLAG_TRUNCATED;
    }
    return slice_cut(text, limit);
}

void fields_append_cut(struct pool_record *record, size_t room, enum pool_tag tag, struct slice key,
                       struct slice value)
{
    bool is_name = tag == POOL_FIELD_NAME;
    key = cut(record, key, is_name ? POOL_CATEGORY_BYTES_MAX : UINT8_MAX);
    value = cut(record, value, is_name ? POOL_NAME_BYTES_MAX : POOL_RECORD_BYTES_MAX);
    size_t before_value = record->bytes + sizeof(struct pool_field) + key.size;
    if (before_value + value.size > room) {
        record->flags |= POOL_FLAG_TRUNCATED;
        if (before_value >= room || (!is_name && tag != POOL_FIELD_STRING)) {
            return;
        }
        value = slice_cut(value, room - before_value);
    }
    fields_append(record, tag, key, value);
}

/* A field of a record. */
struct walk {
    size_t at;
    size_t end;
    enum pool_tag tag;
    struct slice key;
    struct slice value;
};

/* Steps to the field that starts at walk->end. */
static bool walk_next(const struct pool_record *record, struct walk *walk)
{
    struct pool_field field;
    walk->at = walk->end;
    if (walk->at + sizeof field > record->bytes) {
        return false;
    }
    const char *start = (const char *)record + walk->at;
    memcpy(&field, start, sizeof field);
    walk->tag = field.tag;
    walk->key = (struct slice){start + sizeof field, field.key_bytes};
    walk->value = (struct slice){walk->key.data + field.key_bytes, field.value_bytes};
    walk->end = walk->at + sizeof field + field.key_bytes + field.value_bytes;
    return walk->end <= record->bytes;
}

static bool is_attr_named(const struct walk *walk, struct slice key)
{
    return walk->tag >= POOL_FIELD_INT && walk->tag <= POOL_FIELD_STRING &&
           slice_equal(walk->key, key);
}

static bool is_set_again(const struct pool_record *record, struct walk later)
{
    struct slice key = later.key;
    while (walk_next(record, &later)) {
        if (is_attr_named(&later, key)) {
            return true;
        }
    }
    return false;
}

void fields_remove_stale_attrs(struct pool_record *record, struct slice key)
{
    struct walk walk = {.end = pool_fixed_bytes(record->type)};
    size_t kept = walk.end;
    bool is_thorough = (record->flags & POOL_FLAG_TRUNCATED) == 0;
    while (walk_next(record, &walk)) {
        bool is_attr = is_attr_named(&walk, walk.key);
        if (!is_attr ||
            !(slice_equal(walk.key, key) || (is_thorough && is_set_again(record, walk)))) {
            memmove((char *)record + kept, (char *)record + walk.at, walk.end - walk.at);
            kept += walk.end - walk.at;
        }
    }
    record->bytes = kept;
}

struct slice fields_find(const struct pool_record *record, enum pool_tag tag)
{
    struct walk walk = {.end = pool_fixed_bytes(record->type)};
    while (walk_next(record, &walk)) {
        if (walk.tag == tag) {
            return walk.value;
        }
    }
    return slice_of(NULL);
}

static char *find_ids(const struct pool_record *record)
{
    if (!fields_is_traced(record)) {
        return NULL;
    }
    struct slice value = fields_find(record, POOL_FIELD_IDS);
    return value.size == sizeof(struct pool_ids) ? (char *)value.data : NULL;
}

void fields_set_ids(struct pool_record *record, const struct pool_ids *ids)
{
    char *present = find_ids(record);
    if (present != NULL) {
        memcpy(present, ids, sizeof *ids);
        return;
    }
    fields_append(record, POOL_FIELD_IDS, slice_of(NULL),
                  (struct slice){(const char *)ids, sizeof *ids});
    record->flags |= POOL_FLAG_TRACED;
}

bool fields_get_ids(const struct pool_record *record, struct pool_ids *ids)
{
    const char *present = find_ids(record);
    if (present != NULL) {
        memcpy(ids, present, sizeof *ids);
    }
    return present != NULL;
}
