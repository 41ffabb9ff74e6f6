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
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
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

/* The room that each wants. */
size_t fields_name_bytes(struct slice category, struct slice name);
size_t fields_attr_bytes(const tailrace_attr *attr);

void fields_add_name(struct pool_record *record, size_t room, struct slice category,
                     struct slice name);
void fields_add_attr(struct pool_record *record, size_t room, const tailrace_attr *attr);
/* For an open span, where a key may be set over and over: when room runs out, its earlier values
 * go first. */
void fields_set_attr(struct pool_record *record, size_t room, const tailrace_attr *attr);

/* Replaces the record's ids, or appends them; the caller has made sure of the room. */
void fields_set_ids(struct pool_record *record, const struct pool_ids *ids);
/* `record` may be NULL. */
bool fields_get_ids(const struct pool_record *record, struct pool_ids *ids);

/* The value of the first field with that tag; empty if there is none. */
struct slice fields_find(const struct pool_record *record, enum pool_tag tag);

#endif
