/* Writes a .NET process's events into its pool. Those with a stack first wait for the names of its
 * methods, which come through other sessions. */
#ifndef COLLECTOR_DOTNET_SCRIBE_H
#define COLLECTOR_DOTNET_SCRIBE_H

#include "collector/writer/pool_writer.h"
#include "common/formats/nettrace/methods.h"

struct scribe_totals {
    uint64_t events;
    uint64_t samples[POOL_PROFILERS];
    uint64_t frames;
    uint64_t unnamed_frames;
    uint64_t lost;
    bool is_cut;
};

struct scribe;

/* Borrows `methods`, and uses their marks. */
struct scribe *scribe_new(pid_t pid, struct methods *methods);
void scribe_free(struct scribe *scribe);

/* Borrows the pool, which takes the place of any other. Call it before anything is added. */
void scribe_set_pool(struct scribe *scribe, struct pool_writer *writer);

/* Its time is on the steady clock, as are all here. */
void scribe_add(struct scribe *scribe, const struct event *event, struct nettrace_stack stack,
                int64_t now_ns);
void scribe_lose(struct scribe *scribe, uint64_t count);
/* Reports that a session was left with events that nobody can count. */
void scribe_cut(struct scribe *scribe);

/* What is known of names. */
struct naming {
    /* Whether all methods were followed since they were last listed. If not, a method whose end is
     * not known may seem to reach over others. */
    bool is_complete;
    bool is_listing;   /* A rundown is under way. */
    int64_t listed_ns; /* When the last one that has ended began; or 0. */
};

/* Writes those that have their names, or have waited long enough. Returns true if one is left that
 * only a rundown could name. At INT64_MAX it writes all. */
bool scribe_release(struct scribe *scribe, struct naming naming, int64_t now_ns);

/* When the oldest that waits was added, or INT64_MAX. */
int64_t scribe_waiting_since_ns(const struct scribe *scribe);
struct scribe_totals scribe_totals(const struct scribe *scribe);

#endif
