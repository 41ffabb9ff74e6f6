/* The filter language (docs/filters.md), evaluated on batches. */
#ifndef COMMON_FILTER_FILTER_H
#define COMMON_FILTER_FILTER_H

#include "proto/batch.h"

enum {
    FILTER_BYTES_MAX = 16384,
    FILTER_TERMS_MAX = 512,
    FILTER_DEPTH_MAX = 32, /* Of parentheses and `not`. */
};

/* One thread at a time: it keeps scratch space, and notes which fields it has met. */
struct filter;

/* `now_ns` anchors relative times. NULL and blank text match all. The message of a failure says
 * what is wrong and at which column, and `*error_column`, unless NULL, gets that column (in
 * characters, from 1). */
struct filter *filter_parse(const char *source, int64_t now_ns, size_t *error_column,
                            struct error *err);
/* Accepts NULL. */
void filter_free(struct filter *filter);

bool filter_matches_all(const struct filter *filter);

/* Writes the numbers of the matching events with from_ns <= time < to_ns to `rows`, ascending, and
 * returns how many. `rows` has room for batch->count. INT64_MIN and INT64_MAX are no bound. */
uint32_t filter_select(struct filter *filter, const struct batch *batch, int64_t from_ns,
                       int64_t to_ns, uint32_t *rows);

/* Whether every field that it names has been on some event in the range of a filter_select(). */
bool filter_has_met_all_fields(const struct filter *filter);

/* Appends sentences, to be freed with g_free(): one for each field not met so far, and one for
 * each regex that ran out of its work limit. */
void filter_add_warnings(const struct filter *filter, GPtrArray *warnings);

#endif
