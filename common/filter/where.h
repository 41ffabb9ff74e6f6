/* A filter that is asked about processes instead of events: a `where`, or that of --attach. One
 * thread at a time. */
#ifndef COMMON_FILTER_WHERE_H
#define COMMON_FILTER_WHERE_H

#include "common/base/error.h"
#include "proto/event.h"

struct where;

/* `source` names only host, service, pid and labels. NULL, blank text and `all` match all. */
struct where *where_parse(const char *source, struct error *err);
/* Accepts NULL. */
void where_free(struct where *where);

bool where_is_everywhere(const struct where *where);
bool where_matches(const struct where *where, const struct event_process *process);
/* False only if no process matches that has these fields, such as a host's name and labels. */
bool where_may_match(const struct where *where, const struct event_process *known);

/* The service that every match has, or NULL. Borrowed. */
const char *where_service(const struct where *where);

#endif
