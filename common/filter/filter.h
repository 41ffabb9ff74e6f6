/* The filter language (docs/filters.md), evaluated on batches. */
#ifndef COMMON_FILTER_FILTER_H
#define COMMON_FILTER_FILTER_H

#include "common/filter/field.h"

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
/* The same filter, for another thread. It has met no field yet. */
struct filter *filter_copy(const struct filter *filter);
/* Accepts NULL. */
void filter_free(struct filter *filter);

/* Has it ask `goes_on` before each regex, since hundreds of them can spend minutes on one batch.
 * Once the answer is no, what it selects is wrong. Copies ask too, from their own threads. */
void filter_set_watch(struct filter *filter, bool (*goes_on)(void *context), void *context);

/* Fails if a name is likely a slip for a built-in field. For a filter that is saved, and so has
 * nobody to warn when it meets no such field. */
bool filter_check_slips(const struct filter *filter, struct error *err);

bool filter_matches_all(const struct filter *filter);
/* What filter_select() reads, besides `time` for its range. Borrowed from the filter. */
const struct batch_parts *filter_parts(const struct filter *filter);
/* Whether it names only fields that all events of one type agree on. */
bool filter_is_of_types(const struct filter *filter);

/* The low half of the trace id that every match must have, or 0. */
uint64_t filter_required_trace(const struct filter *filter);

/* What is known of some events without reading them. Ends are included. */
struct filter_bounds {
    int64_t first_ns;
    int64_t last_ns;
    int64_t shortest_ns; /* Of `dur`, where 0 also stands for none. */
    int64_t longest_ns;
};

/* False only if none of them matches. */
bool filter_may_match(const struct filter *filter, struct filter_bounds bounds);

/* Has filter_select() note which of its names are attributes of the samples of `type`, in any
 * letter case, or of any samples if that is NULL. Copies note it too. */
void filter_study_samples(struct filter *filter, const char *type);

/* False only if the process's host, service, pid or labels rule out all its events. A name counts
 * as a label unless a filter_select() has seen it as an attribute of a studied sample. With
 * `is_partial`, a field that the process lacks may have any value. */
bool filter_concerns(const struct filter *filter, const struct event_process *process,
                     bool is_partial);

/* Writes the numbers of the matching events with from_ns <= time < to_ns to `rows`, ascending, and
 * returns how many. `rows` has room for batch->count. INT64_MIN and INT64_MAX are no bound. */
uint32_t filter_select(struct filter *filter, const struct batch *batch, int64_t from_ns,
                       int64_t to_ns, uint32_t *rows);

/* Whether every field that it names has been on some event in the range of a filter_select(). */
bool filter_has_met_all_fields(const struct filter *filter);

/* Takes over what a copy has met, and whether its regexes ran out. */
void filter_learn(struct filter *filter, const struct filter *copy);

/* Appends sentences, to be freed with g_free(): one for each field not met so far, and one for
 * each regex that ran out of its work limit. */
void filter_add_warnings(const struct filter *filter, GPtrArray *warnings);
/* The sentence for a field that no such event has. The caller frees it. */
char *filter_describe_unmet(const char *events, enum field field, const char *typed,
                            const char *key);

#endif
