/* For a profile type whose samples are readings: the time of each source's latest. A source is a
 * host, a service, a pid and labels. Lanes may call these at the same time. */
#ifndef SERVER_PROFILE_READINGS_H
#define SERVER_PROFILE_READINGS_H

#include "server/query/query.h"
#include "server/query/selection.h"

struct readings;

/* Walks the query's range, whatever its filter says: a stack that the latest reading lacks must not
 * come from an earlier one. It borrows the type, and leaves the query aimed as it was. */
struct readings *readings_find(struct query *query, struct bench *bench, const char *type,
                               struct filter *filter, struct error *err);
/* Accepts NULL. */
void readings_free(struct readings *readings);

/* What the next function reads. */
#define READINGS_COLUMNS (BATCH_PART(BATCH_TIME) | BATCH_PART(BATCH_THREAD))
/* Leaves the rows that are at their source's latest time. */
void readings_keep_latest(const struct readings *readings, struct selection *selection);

#endif
