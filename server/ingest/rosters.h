/* The processes that each connected collector has last listed. For the HTTP thread. They take at
 * most 32 MiB in all; a list that does not fit is kept only as a count. */
#ifndef SERVER_INGEST_ROSTERS_H
#define SERVER_INGEST_ROSTERS_H

#include "proto/profilers.h"

struct rosters;

struct rosters *rosters_new(void);
void rosters_free(struct rosters *rosters);

/* Replaces the list of `link`, which only tells apart those of one host. NULL removes it. */
void rosters_set(struct rosters *rosters, const char *host, const void *link,
                 const Tailrace__Roster *list);

/* Writes the host's member `processes`, and `unlisted_processes` if there are any. */
void rosters_write_json(const struct rosters *rosters, const char *host, struct json *json);

#endif
