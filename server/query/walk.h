/* Takes a query through its view of the store, on as many workers as there are idle cores. */
#ifndef SERVER_QUERY_WALK_H
#define SERVER_QUERY_WALK_H

#include "server/query/query.h"
#include "server/query/selection.h"

/* One lane is one thread at a time, and below WORKERS_LANES_MAX. */
typedef bool walk_task(void *context, size_t task, size_t lane, struct bench *bench,
                       struct error *err);

/* Runs the tasks from 0 up to `count`, starting them in order, with readers that use the query's
 * view. Stops at the first failure, and when the query may not go on. */
bool walk_tasks(struct query *query, struct bench *bench, size_t count, walk_task *run,
                void *context, struct error *err);

/* Only visit() is required. Lanes call them at the same time. */
struct visitor {
    void *context;
    struct batch_parts parts; /* What visit() reads. */
    /* There is at least one row. */
    bool (*visit)(void *context, size_t lane, const struct selection *selection, struct error *err);

    /* Gives `few` of struct selector, for the next extent. */
    uint32_t (*few)(void *context);

    /* Extents with a lower order are read first. */
    uint64_t (*order)(void *context, const struct store_extent *extent);
    bool (*can_pass_by)(void *context, const struct store_extent *extent);

    /* Whether visit_summary() serves for events between those times. */
    bool (*takes_summary)(void *context, int64_t first_ns, int64_t last_ns);
    /* The selection is of the summary's types. */
    bool (*visit_summary)(void *context, size_t lane, const struct summary *summary,
                          const struct selection *selection, int64_t first_ns, struct error *err);

    /* In place of an order: lanes read far apart, so that few have to learn each dictionary. */
    bool spreads_lanes;
    bool overlaps; /* As in struct selector. It needs walk_look_back(), and takes no summaries. */
    bool follows_clip; /* If the query clips, it is given the overlapping events, cut to the range.
                        */
};

/* Adds what lies before the query's range to its view. */
void walk_look_back(struct query *query, struct bench *bench);

/* Visits the events that match, and sets query->lost. */
bool walk_events(struct query *query, struct bench *bench, const struct visitor *visitor,
                 struct error *err);

#endif
