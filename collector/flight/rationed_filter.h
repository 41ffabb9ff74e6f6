/* A filter on the thread that drains, whose regexes may take only a share of that thread's time. */
#ifndef COLLECTOR_FLIGHT_RATIONED_FILTER_H
#define COLLECTOR_FLIGHT_RATIONED_FILTER_H

#include "proto/batch.h"

struct rationed_filter;

/* As filter_parse(). */
struct rationed_filter *rationed_filter_new(const char *source, int64_t wall_ns, struct error *err);
void rationed_filter_free(struct rationed_filter *filter);

bool rationed_filter_reads(const struct rationed_filter *filter, enum batch_column column);

/* Fills `rows`, of uint32_t, with the matches. Returns false if it has used up its time for now.
 * `sharers` is how many such filters there are. */
bool rationed_filter_select(struct rationed_filter *filter, const struct batch *batch,
                            unsigned sharers, int64_t steady_ns, GArray *rows);

#endif
