/* What the routes of docs/queries.md have in common: the parameters `q`, `from` and `to`, a turn on
 * a worker, the limits, and an answer that ends in `lost` and `warnings`. */
#ifndef SERVER_QUERY_QUERY_H
#define SERVER_QUERY_QUERY_H

#include "common/base/metrics.h"
#include "common/filter/filter.h"
#include "common/http/http.h"
#include "server/workers/workers.h"

#include <stdatomic.h>

enum {
    QUERY_ANSWER_BYTES_MAX = 64 << 20,
    QUERY_GROUPS_MAX = 250000,
};

enum query_result {
    QUERY_OK,
    QUERY_INVALID,
    QUERY_LIMIT,
    QUERY_BUSY,
    QUERY_CANCELLED,
    QUERY_FAILED,
    QUERY_RESULTS,
};

struct queries {
    struct store *store;
    struct workers *workers;
    int64_t timeout_ns;
    uint64_t memory_bytes_max;
    atomic_size_t memory_bytes;

    /* The HTTP thread's. */
    size_t count; /* Under way. */
    uint64_t results[QUERY_RESULTS];
    struct metrics_timing durations;
};

/* The first member of each kind's own struct. */
struct query {
    const struct query_kind *kind;
    struct queries *queries;
    int64_t now_ns;
    struct filter *filter;
    struct time_range range;
    struct store_positions ends; /* Later positions are not seen. The worker's to set, if empty. */
    bool clips;                  /* The parameter `clip`, of the routes that take it. */

    /* For the worker. */
    struct store_view *view;
    uint64_t lost;
    GPtrArray *warnings;
    atomic_bool must_restart;  /* With a failure: its view is out of date. */
    bool skips_field_warnings; /* Lets it pass events by before it has met every field. */

    bool works_alone;          /* Its walks take no idle workers. */
    const char *memory_advice; /* How else it could need less. A kind may replace it. */

    struct http_conn *conn; /* NULL once the client has left. */
    struct job job;
    int64_t started_ns; /* By the steady clock. */
    int64_t deadline_ns;
    atomic_bool is_cancelled;
    atomic_size_t memory_bytes;
    GString *answer; /* NULL if it failed. */
    struct error err;
};

struct query_kind {
    size_t size;
    /* On the HTTP thread, after `from` and `to`. If it sets no filter, that is `q`. */
    bool (*parse)(struct query *query, const struct http_conn *conn, struct error *err);
    /* On a worker. Appends the answer's own members. */
    bool (*answer)(struct query *query, struct bench *bench, GString *out, struct error *err);
    /* Frees what parse() made, also if that failed. May be NULL. */
    void (*clear)(struct query *query);
    /* NULL, unless answer() makes the whole body, with its warnings. Then this follows it on the
     * HTTP thread, and returns the content type. */
    const char *(*add_headers)(struct query *query, struct http_conn *conn);
};

/* With 64 queries under way, or 256 MiB of answers unsent, further ones are refused as busy. */
bool query_open(struct queries *queries, const struct query_kind *kind, struct http_conn *conn,
                struct error *err);

/* For answer(), between walks: turns the query to other events, and zeroes `lost`. The filter is
 * borrowed; put the query's own back before returning. */
void query_aim(struct query *query, struct bench *bench, struct filter *filter,
               struct time_range range);

/* For any lane of a query. */

/* Fails once the client has left or the time is up. */
bool query_goes_on(struct query *query, struct error *err);
/* Says that something of the query's, which was counted as `*charged_bytes`, now takes `bytes`.
 * Fails past the limit. */
bool query_charge(struct query *query, size_t *charged_bytes, size_t bytes, struct error *err);
/* The same for what it can do without, which leaves half of the memory to the rest. */
bool query_charge_if_spare(struct query *query, size_t *charged_bytes, size_t bytes);
/* Says that it has been freed. The end of the query does so for the rest. */
void query_refund(struct query *query, size_t *charged_bytes);

/* What one lane has charged, for code that asks for room as it grows. */
struct allowance {
    struct query *query;
    size_t charged_bytes;
    size_t bytes;
    struct error err; /* Once it has been refused. */
};

/* For work outside a query: it only keeps count. */
#define ALLOWANCE_UNLIMITED ((struct allowance){.charged_bytes = SIZE_MAX})

/* Adds `more_bytes`. Once that fails it always does. */
bool allowance_take(struct allowance *allowance, size_t more_bytes);
/* Passes a refusal on. */
bool allowance_check(const struct allowance *allowance, struct error *err);

void warn_if_reversed(struct time_range range, GPtrArray *warnings);

#endif
