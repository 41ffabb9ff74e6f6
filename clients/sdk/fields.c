#include "clients/sdk/fields.h"

_Static_assert(POOL_FIELD_STRING - POOL_FIELD_INT == TAILRACE_ATTR_STR - TAILRACE_ATTR_INT,
               "attribute types map to tags by an offset");

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline void append(struct pool_record *record, enum pool_tag tag, struct slice key,
                          struct slice value)
{
    struct pool_field field = {tag, key.size, value.size};
    char *at = mempcpy((char *)record + record->bytes, &field, sizeof field);
    at = mempcpy(at, key.data, key.size);
    at = mempcpy(at, value.data, value.size);
    atomic_signal_fence(memory_order_release);
    record->bytes = at - (char *)record;
}

/* Cuts the value to what is left of the room, if it is text. */
static inline void append_cut(struct pool_record *record, size_t room, enum pool_tag tag,
                              struct slice key, struct slice value)
{
    size_t before_value = record->bytes + sizeof(struct pool_field) + key.size;
    if (before_value + value.size > room) {
        record->flags |= POOL_FLAG_TRUNCATED;
        if (before_value >= room || (tag != POOL_FIELD_STRING && tag != POOL_FIELD_NAME)) {
            return;
        }
        value = slice_cut(value, room - before_value);
    }
    append(record, tag, key, value);
}

static struct slice cut_to_limit(struct pool_record *record, struct slice text, size_t limit)
{
    if (text.size > limit) {
        record->flags |= POOL_FLAG_TRUNCATED;
    }
    return slice_cut(text, limit);
}

size_t fields_name_bytes(struct slice category, struct slice name)
{
    return sizeof(struct pool_field) + least(category.size, POOL_CATEGORY_BYTES_MAX) +
           least(name.size, POOL_NAME_BYTES_MAX);
}

void fields_add_name(struct pool_record *record, size_t room, struct slice category,
                     struct slice name)
{
    category = cut_to_limit(record, category, POOL_CATEGORY_BYTES_MAX);
    name = cut_to_limit(record, name, POOL_NAME_BYTES_MAX);
    append_cut(record, room, POOL_FIELD_NAME, category, name);
}

static struct slice attr_key(const tailrace_attr *attr)
{
    return (struct slice){attr->key == NULL ? "" : attr->key, attr->key_bytes};
}

size_t fields_attr_bytes(const tailrace_attr *attr)
{
    size_t value_bytes = attr->type == TAILRACE_ATTR_STR ? least(attr->bits, POOL_RECORD_BYTES_MAX)
                                                         : sizeof attr->bits;
    return sizeof(struct pool_field) + least(attr->key_bytes, UINT8_MAX) + value_bytes;
}

void fields_add_attr(struct pool_record *record, size_t room, const tailrace_attr *attr)
{
    struct slice key = cut_to_limit(record, attr_key(attr), UINT8_MAX);
    if (attr->type == TAILRACE_ATTR_STR) {
        struct slice text = {attr->text == NULL ? "" : attr->text, attr->bits};
        append_cut(record, room, POOL_FIELD_STRING, key,
                   cut_to_limit(record, text, POOL_RECORD_BYTES_MAX));
    } else if (attr->type >= TAILRACE_ATTR_INT && attr->type < TAILRACE_ATTR_STR) {
        append_cut(record, room, POOL_FIELD_INT + attr->type - TAILRACE_ATTR_INT, key,
                   (struct slice){(const char *)&attr->bits, sizeof attr->bits});
    }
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

/* Removes the values that a later one overrides, and those of `key`, which is about to be set. */
static void remove_stale_attrs(struct pool_record *record, struct slice key)
{
    struct walk walk = {.end = pool_fixed_bytes(record->type)};
    size_t kept = walk.end;
    while (walk_next(record, &walk)) {
        bool is_attr = is_attr_named(&walk, walk.key);
        if (!is_attr || !(slice_equal(walk.key, key) || is_set_again(record, walk))) {
            memmove((char *)record + kept, (char *)record + walk.at, walk.end - walk.at);
            kept += walk.end - walk.at;
        }
    }
    record->bytes = kept;
}

void fields_set_attr(struct pool_record *record, size_t room, const tailrace_attr *attr)
{
    /* Once a span has overflowed even so, it is not searched again at every call. */
    if (record->bytes + fields_attr_bytes(attr) > room &&
        (record->flags & POOL_FLAG_TRUNCATED) == 0) {
        remove_stale_attrs(record, attr_key(attr));
    }
    fields_add_attr(record, room, attr);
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
    if (record == NULL || (record->flags & POOL_FLAG_TRACED) == 0) {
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
    append(record, POOL_FIELD_IDS, slice_of(NULL), (struct slice){(const char *)ids, sizeof *ids});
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
