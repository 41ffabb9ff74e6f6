/* Finds one page of a query's events, as their ranks alone. page.h renders them. */
#ifndef SERVER_QUERY_SEARCH_H
#define SERVER_QUERY_SEARCH_H

#include "server/query/early.h"
#include "server/query/query.h"
#include "server/query/rank.h"

/* Fills `best`, in order, with the first that rank after `after`, which may be NULL. Some of
 * them, and some others, go to `early`. */
bool search_run(struct query *query, struct bench *bench, struct sort sort,
                const struct rank *after, struct best *best, struct early *early,
                struct error *err);

#endif
