/* Appends fields to a record, within `room` bytes in all. What does not fit is cut or left out, and
 * the record is flagged. Its length grows last, so it is whole if the program dies midway. */
#ifndef CLIENTS_SDK_FIELDS_H
#define CLIENTS_SDK_FIELDS_H

#include "clients/sdk/include/tailrace.h"
#include "proto/pool.h"

enum {
    FIELDS_IDS_BYTES = sizeof(struct pool_field) + sizeof(struct pool_ids)
};

struct slice {
    const char *data;
    size_t size;
};

static inline struct slice slice_of(const char *text)
{
    return text == NULL ? (struct slice){"", 0} : (struct slice){text, strlen(text)};
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* To at most `limit` bytes, between two UTF-8 characters. */
static inline struct slice slice_cut(struct slice text, size_t limit)
{
    if (text.size > limit) {
        text.size = limit;
        while (text.size > 0 && limit - text.size < 3 && (text.data[text.size] & 0xC0) == 0x80) {
            text.size--;
        }
    }
    return text;
}

static inline void fields_start(struct pool_record *record, enum pool_type type, uint32_t site)
{
    record->bytes = pool_fixed_bytes(type);
    record->type = type;
    record->flags = 0;
    record->site = site;
}

static inline size_t fields_least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Returns the end. Keys and names are short, and a call to memcpy would cost more than they do. */
static inline char *fields_copy(char *to, const char *from, size_t size)
{
    if (size > 32) {
        memcpy(to, from, size);
    } else if (size >= 16) {
        memcpy(to, from, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
    return to + size;
}

/* Returns the end. */
__attribute__((always_inline)) static inline char *fields_put(char *at, enum pool_tag tag,
                                                              struct slice key, struct slice value)
{
    struct pool_field field = {tag, key.size, value.size};
    at = mempcpy(at, &field, sizeof field);
    at = fields_copy(at, key.data, key.size);
    return fields_copy(at, value.data, value.size);
}

/* The caller has made sure of the room. */
__attribute__((always_inline)) static inline void
fields_append(struct pool_record *record, enum pool_tag tag, struct slice key, struct slice value)
{
    char *at = fields_put((char *)record + record->bytes, tag, key, value);
    atomic_signal_fence(memory_order_release);
    record->bytes = at - (char *)record;
}

/* Cuts the key and, if it is text, the value to their limits and to the room. */
void fields_append_cut(struct pool_record *record, size_t room, enum pool_tag tag, struct slice key,
                       struct slice value);

__attribute__((always_inline)) static inline void fields_add(struct pool_record *record,
                                                             size_t room, enum pool_tag tag,
                                                             struct slice key, struct slice value)
{
    if (__builtin_expect(key.size <= POOL_CATEGORY_BYTES_MAX && value.size <= POOL_NAME_BYTES_MAX &&
                             record->bytes + sizeof(struct pool_field) + key.size + value.size <=
                                 room,
                         1)) {
        fields_append(record, tag, key, value);
    } else {
        fields_append_cut(record, room, tag, key, value);
    }
}

/* The room that a name wants, and an attribute. */
static inline size_t fields_name_bytes(struct slice category, struct slice name)
{
    return sizeof(struct pool_field) + fields_least(category.size, POOL_CATEGORY_BYTES_MAX) +
           fields_least(name.size, POOL_NAME_BYTES_MAX);
}

static inline size_t fields_attr_bytes(const tailrace_attr *attr)
{
    uint64_t value_bytes = attr->type == TAILRACE_ATTR_STR ? attr->bits : sizeof attr->bits;
    return sizeof(struct pool_field) + fields_least(attr->key_bytes, UINT8_MAX) +
           fields_least(value_bytes, POOL_RECORD_BYTES_MAX);
}

__attribute__((always_inline)) static inline void
fields_add_attr(struct pool_record *record, size_t room, const tailrace_attr *attr)
{
    _Static_assert(POOL_FIELD_STRING - POOL_FIELD_INT == TAILRACE_ATTR_STR - TAILRACE_ATTR_INT,
                   "attribute types map to tags by an offset");
    struct slice key = {attr->key, attr->key_bytes};
    if (attr->type >= TAILRACE_ATTR_INT && attr->type < TAILRACE_ATTR_STR) {
        fields_add(record, room, POOL_FIELD_INT + attr->type - TAILRACE_ATTR_INT, key,
                   (struct slice){(const char *)&attr->bits, sizeof attr->bits});
    } else if (attr->type == TAILRACE_ATTR_STR) {
        fields_add(record, room, POOL_FIELD_STRING, key, (struct slice){attr->text, attr->bits});
    }
}

/* Numbers go in without a store and a load of the length between them, each of which would wait
 * for the one before. */
__attribute__((always_inline)) static inline void
fields_add_attrs(struct pool_record *record, size_t room, const tailrace_attr *attrs, size_t count)
{
    char *at = (char *)record + record->bytes;
    size_t done = 0;
    for (; done < count; done++) {
        tailrace_attr attr = attrs[done];
        if (attr.type < TAILRACE_ATTR_INT || attr.type >= TAILRACE_ATTR_STR ||
            attr.key_bytes > POOL_CATEGORY_BYTES_MAX ||
            (size_t)(at - (char *)record) + fields_attr_bytes(&attr) > room) {
            break;
        }
        at = fields_put(at, POOL_FIELD_INT + attr.type - TAILRACE_ATTR_INT,
                        (struct slice){attr.key, attr.key_bytes},
                        (struct slice){(const char *)&attr.bits, sizeof attr.bits});
    }
    atomic_signal_fence(memory_order_release);
    record->bytes = at - (char *)record;
    for (; done < count; done++) {
        fields_add_attr(record, room, &attrs[done]);
    }
}

/* Removes the values of `key`, which is about to be set, and those that a later one overrides. The
 * second is a long search, so it is left out once a record has overflowed in spite of it. */
void fields_remove_stale_attrs(struct pool_record *record, struct slice key);

/* For an open span, where a key may be set over and over: when room runs out, its earlier values
 * go first. */
__attribute__((always_inline)) static inline void
fields_set_attr(struct pool_record *record, size_t room, const tailrace_attr *attr)
{
    if (record->bytes + fields_attr_bytes(attr) > room) {
        fields_remove_stale_attrs(record, (struct slice){attr->key, attr->key_bytes});
    }
    fields_add_attr(record, room, attr);
}

/* `record` may be NULL. */
static inline bool fields_is_traced(const struct pool_record *record)
{
    return record != NULL && (record->flags & POOL_FLAG_TRACED) != 0;
}

/* Replaces the record's ids, or appends them; the caller has made sure of the room. */
void fields_set_ids(struct pool_record *record, const struct pool_ids *ids);
/* `record` may be NULL. */
bool fields_get_ids(const struct pool_record *record, struct pool_ids *ids);

/* The value of the first field with that tag; empty if there is none. */
struct slice fields_find(const struct pool_record *record, enum pool_tag tag);

#endif
