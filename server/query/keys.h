/* Gives each value of a field a small number, so that grouping never handles the values. Each entry
 * of a dictionary is looked at once. One thread at a time. */
#ifndef SERVER_QUERY_KEYS_H
#define SERVER_QUERY_KEYS_H

#include "server/query/selection.h"

enum {
    KEY_MISSING = 0 /* The number for events that lack the field. */
};

struct keys;

/* Borrows the field. One batch of stacks can unfold without bound, so once keys_bytes() is past
 * `bytes_max` the numbers may be wrong, and the caller must give up. */
struct keys *keys_new(const struct named_field *field, size_t bytes_max);
/* Accepts NULL. */
void keys_free(struct keys *keys);

/* Writes the number of each selected event's value. */
void keys_number(struct keys *keys, const struct selection *selection, uint32_t *numbers);

/* All numbers are below it. */
uint32_t keys_count(const struct keys *keys);
/* The value as JSON, for as long as `keys` lasts. */
struct text keys_json(const struct keys *keys, uint32_t number);
size_t keys_bytes(const struct keys *keys);

#endif
