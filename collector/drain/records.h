/* Reads a pool's records and their fields. They are private copies, but untrusted. */
#ifndef COLLECTOR_DRAIN_RECORDS_H
#define COLLECTOR_DRAIN_RECORDS_H

#include "common/base/text.h"
#include "proto/pool.h"

/* The record at `offset`, or NULL if it does not fit in `size` bytes or is malformed. */
static inline const struct pool_record *record_at(const unsigned char *bytes, size_t offset,
                                                  size_t size)
{
    const struct pool_record *record = (const struct pool_record *)(bytes + offset);
    bool is_sound = offset + pool_fixed_bytes(POOL_MARK) <= size &&
                    record->bytes >= pool_fixed_bytes(POOL_MARK) && offset + record->bytes <= size;
    return is_sound ? record : NULL;
}

struct record_field {
    enum pool_tag tag;
    struct text key;
    struct text value;
};

/* `*at` starts at the record's fixed size. */
static inline bool record_next_field(const struct pool_record *record, size_t *at,
                                     struct record_field *field)
{
    struct pool_field head;
    if (*at + sizeof head > record->bytes) {
        return false;
    }
    const char *start = (const char *)record + *at;
    memcpy(&head, start, sizeof head);
    *at += sizeof head + head.key_bytes + head.value_bytes;
    field->tag = head.tag;
    field->key = (struct text){start + sizeof head, head.key_bytes};
    field->value = (struct text){field->key.data + head.key_bytes, head.value_bytes};
    return *at <= record->bytes;
}

#endif
