/* Counts the functions of a query's stacks, or the names of its `spans`. An event counts once for
 * each distinct entry of its own. */
#ifndef SERVER_QUERY_ENTRIES_H
#define SERVER_QUERY_ENTRIES_H

#include "server/query/query.h"

struct counted_value {
    struct text json;
    uint64_t count;
};

struct entries;

/* Borrows both. The field is `stack` or `spans`. */
struct entries *entries_new(struct query *query, const struct named_field *field);
void entries_free(struct entries *entries);

/* Fills `list` with struct counted_value, the commonest first. Their text is borrowed. */
bool entries_count(struct entries *entries, struct bench *bench, GArray *list, struct error *err);
/* Whether any event matched, with or without the field. */
bool entries_have_events(const struct entries *entries);

#endif
