/* The recordings in force on this host: what they switch on in each process, and where its events
 * go. It does no I/O and reads no clock. For the drain thread. */
#ifndef COLLECTOR_RECORDINGS_RECORDINGS_H
#define COLLECTOR_RECORDINGS_RECORDINGS_H

#include "collector/host.h"
#include "common/base/error.h"
#include "proto/event.h"
#include "proto/orders.h"
#include "proto/pool_dotnet.h"

enum destination {
    TO_STREAM,
    TO_FLIGHT,
    TO_NOWHERE, /* A starting program wrote it for a recording that was not meant for it. */
};

/* The collector's flags. */
struct standing {
    const char *categories;
    const char *profile;
    const char *mode;
    int64_t sample_every_ns;
    const char *providers; /* May be NULL. */
};

struct recordings;

/* A wrong setting is ERROR_INVALID. Borrows `host`. */
struct recordings *recordings_new(const struct standing *standing, const struct host *host,
                                  struct error *err);
/* Accepts NULL. */
void recordings_free(struct recordings *recordings);

/* Puts the plan's recordings in place of the last plan's, and ends those whose time is up. One that
 * it cannot read is logged. */
void recordings_set_plan(struct recordings *recordings, const Tailrace__Plan *plan, int64_t now_ns);
/* When the next one ends, on the wall clock; or INT64_MAX. */
int64_t recordings_next_end_ns(const struct recordings *recordings);

/* Those in force that may concern this host, the standing one first. NULL past the last. */
const Tailrace__Recording *recordings_at(const struct recordings *recordings, size_t index);
/* Whether one of them is for the ring. */
bool recordings_have_flight(const struct recordings *recordings);

/* ---- Programs that are starting ---- */

/* All that some process with the host's labels may be asked for. */
struct pool_rule recordings_start_rule(const struct recordings *recordings);
/* Returns an array of struct pool_start_wish. */
GArray *recordings_start_wishes(const struct recordings *recordings);
/* Whether those may be more than a process is asked for, so that it should be found soon. */
bool recordings_are_selective(const struct recordings *recordings);

/* For g_strfreev(): the `where` of each that reaches .NET processes which nothing traces yet. Those
 * are the named ones that have a `where`, a profiler or a provider. */
char **recordings_reach(const struct recordings *recordings);

/* ---- One process ---- */

/* Which recordings concern it. It holds until they change. */
struct audience {
    unsigned __int128 matches; /* A bit for each recording. */
    uint64_t generation;       /* 0 before the first recordings_match(). */
    uint32_t own_profilers;    /* Set by the caller. They count as the standing recording's. */
    bool is_emitted;           /* Set by the caller, for events that no switch governs. */
    bool is_dotnet;            /* Set by the caller. */
};

/* A bit for each profiler that gives this one's samples. */
uint32_t recordings_sources_of(const struct audience *audience, enum pool_profiler profiler);

bool recordings_are_current(const struct recordings *recordings, const struct audience *audience);
void recordings_match(const struct recordings *recordings, const struct event_process *process,
                      struct audience *audience);

struct wants {
    struct pool_rule categories;
    uint64_t wish;
    int64_t wish_until_ns;
};

void recordings_wants(const struct recordings *recordings, const struct audience *audience,
                      struct wants *wants);

/* What they want of a .NET process, as providers_parse() takes it. False if some did not fit. */
bool recordings_providers(const struct recordings *recordings, const struct audience *audience,
                          char providers[POOL_PROVIDERS_BYTES]);

/* Reads the event's kind, name and category. */
enum destination recordings_route(const struct recordings *recordings,
                                  const struct audience *audience, const struct event *event);
enum destination recordings_route_profiler(const struct recordings *recordings,
                                           const struct audience *audience,
                                           enum pool_profiler profiler);

#endif
