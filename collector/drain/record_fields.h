/* Steps through the fields of a record, which is a private copy but untrusted. */
#ifndef COLLECTOR_DRAIN_RECORD_FIELDS_H
#define COLLECTOR_DRAIN_RECORD_FIELDS_H

#include "common/base/text.h"
#include "proto/pool.h"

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
