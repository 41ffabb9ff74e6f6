/* The processes that each connected collector has last listed. For the HTTP thread. They take at
 * most 32 MiB in all; a list that does not fit is kept only as a count. */
#ifndef SERVER_INGEST_ROSTERS_H
#define SERVER_INGEST_ROSTERS_H

#include "proto/profilers.h"

struct rosters;

/* Only shared ones can be packed. */
struct rosters *rosters_new(bool are_shared);
void rosters_free(struct rosters *rosters);

/* Replaces the list of `link`, which only tells apart those of one host. NULL removes it. If they
 * are shared, it returns whether more has changed than the counts of samples. */
bool rosters_set(struct rosters *rosters, const char *host, const void *link,
                 const Tailrace__Roster *list);

/* Appends one Roster for all the host's links. Past `bytes_max`, a list is only a count. */
void rosters_pack(const struct rosters *rosters, const char *host, size_t bytes_max,
                  GByteArray *out);

/* Each writes processes into an open array, and returns how many more there are. */
uint64_t rosters_write_json(const struct rosters *rosters, const char *host, struct json *json);
/* Takes an untrusted Roster. */
uint64_t rosters_write_packed(ProtobufCBinaryData packed, struct json *json);

#endif
