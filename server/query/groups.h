/* Groups a query's events: walks them with a tally for each lane, and merges those. */
#ifndef SERVER_QUERY_GROUPS_H
#define SERVER_QUERY_GROUPS_H

#include "server/query/query.h"
#include "server/query/tally.h"

struct listed_group {
    struct group *group;
    int64_t step;
    struct text key; /* The JSON of each value, with a NUL after it. */
};

/* Starts zeroed. */
struct groups {
    GArray *list; /* Of struct listed_group: the largest count first, then by step and key. */
    struct tally *tallies[WORKERS_LANES_MAX];
    struct allowance allowances[WORKERS_LANES_MAX];
    struct arena *key_text;
};

/* Call groups_clear() either way. */
bool groups_find(struct groups *groups, struct query *query, struct bench *bench,
                 const struct grouping *grouping, struct error *err);
void groups_clear(struct groups *groups);

/* Fails past QUERY_GROUPS_MAX. */
bool groups_check_count(size_t count, struct error *err);
/* Fails past QUERY_ANSWER_BYTES_MAX. */
bool groups_check_answer(const GString *out, struct error *err);
/* Ends an answer's list, of which `limit` were appended. */
void groups_end_list(GString *out, size_t count, size_t limit);
void groups_warn_unmet(struct query *query, const struct named_field *field);

#endif
