/* Renders events, given their ranks. */
#ifndef SERVER_QUERY_PAGE_H
#define SERVER_QUERY_PAGE_H

#include "server/query/early.h"
#include "server/query/query.h"
#include "server/query/rank.h"

/* Appends the events as JSON, in the order given, with commas between them. Lowers `*count` to
 * those that fit QUERY_ANSWER_BYTES_MAX and the queries' memory, but not below one. */
bool page_render(struct query *query, struct bench *bench, struct sort sort,
                 const struct rank *ranks, size_t *count, const struct early *early,
                 bool with_frames, GString *out, struct error *err);

#endif
