/* Finds a host's addresses on a thread of its own. libwebsockets would wait for the resolver, and
 * while that is away the spool would not be synced nor a stop be heard. */
#ifndef COLLECTOR_UPLINK_LOOKUP_H
#define COLLECTOR_UPLINK_LOOKUP_H

#include <stdbool.h>

struct lookup;

struct lookup *lookup_start(const char *host);
/* Does not wait. Accepts NULL. */
void lookup_free(struct lookup *lookup);

/* The rest is for when this is true. */
bool lookup_is_done(const struct lookup *lookup);

/* Why it has found no address; or NULL. */
const char *lookup_failure(const struct lookup *lookup);
bool lookup_has_next(const struct lookup *lookup);
/* Each in turn, as digits. It lasts as long as the lookup. */
const char *lookup_next(struct lookup *lookup);

#endif
