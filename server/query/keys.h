/* Gives each value of a field a small number, so that grouping never handles the values. Each entry
 * of a dictionary is looked at once. One thread at a time. */
#ifndef SERVER_QUERY_KEYS_H
#define SERVER_QUERY_KEYS_H

#include "server/query/query.h"
#include "server/query/selection.h"

enum {
    KEY_MISSING = 0 /* The number for events that lack the field. */
};

struct keys;

/* Borrows both. Once the allowance is refused, the numbers are wrong. */
struct keys *keys_new(const struct named_field *field, struct allowance *allowance);
/* Accepts NULL. */
void keys_free(struct keys *keys);

/* Writes the number of each selected event's value. */
void keys_number(struct keys *keys, const struct selection *selection, uint32_t *numbers);

/* The number of one of the batch's strings, for a caller that numbers nothing else. */
uint32_t keys_number_string(struct keys *keys, const struct batch *batch, uint32_t string);
/* Call before that, for each batch. */
void keys_begin(struct keys *keys, const struct batch *batch);

/* All numbers are below it. */
uint32_t keys_count(const struct keys *keys);
/* The value as JSON, for as long as `keys` lasts. */
struct text keys_json(const struct keys *keys, uint32_t number);

#endif
