#include "server/query/query.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/units.h"
#include "server/query/parameters.h"

#include <inttypes.h>
#include <malloc.h>

enum {
    QUERIES_MAX = 64,
    ALLOWANCE_AHEAD_BYTES = 16 << 10, /* So that lanes seldom touch the shared counts. */
    TRIMMED_BYTES_MIN = 16 << 20,
};

bool query_goes_on(struct query *query, struct error *err)
{
    if (atomic_load_explicit(&query->is_cancelled, memory_order_relaxed)) {
        return error_set(err, ERROR_BUSY, "the client left");
    }
    return clock_steady_ns() < query->deadline_ns ||
           error_set(err, ERROR_LIMIT,
                     "the query took longer than the server's --query-timeout, %s; narrow it with "
                     "`from` and `to`, or simplify its filter",
                     units_format_duration(query->queries->timeout_ns).text);
}

static void give_back(struct query *query, size_t bytes)
{
    atomic_fetch_sub(&query->memory_bytes, bytes);
    atomic_fetch_sub(&query->queries->memory_bytes, bytes);
}

/* Fails if all queries together would then take more than `most_bytes`. */
static bool charge(struct query *query, size_t *charged_bytes, size_t bytes, size_t most_bytes,
                   struct error *err)
{
    if (bytes <= *charged_bytes) {
        return true;
    }
    struct queries *queries = query->queries;
    size_t more = bytes - *charged_bytes;
    size_t own = atomic_fetch_add(&query->memory_bytes, more) + more;
    size_t all = atomic_fetch_add(&queries->memory_bytes, more) + more;
    /* One that takes next to nothing is not to blame. */
    if (all <= most_bytes || own <= most_bytes / QUERIES_MAX) {
        *charged_bytes = bytes;
        return true;
    }
    give_back(query, more);
    if (own <= most_bytes) {
        return error_set(err, ERROR_BUSY,
                         "other queries are using the server's --query-memory; try again shortly");
    }
    return error_set(err, ERROR_LIMIT,
                     "the query needs more memory than the server's --query-memory, %s; narrow "
                     "it with `q`, `from` and `to`, %s",
                     units_format_size(queries->memory_bytes_max).text, query->memory_advice);
}

bool query_charge(struct query *query, size_t *charged_bytes, size_t bytes, struct error *err)
{
    return charge(query, charged_bytes, bytes, query->queries->memory_bytes_max, err);
}

bool query_charge_if_spare(struct query *query, size_t *charged_bytes, size_t bytes)
{
    struct error ignored;
    return charge(query, charged_bytes, bytes, query->queries->memory_bytes_max / 2, &ignored);
}

void query_refund(struct query *query, size_t *charged_bytes)
{
    give_back(query, *charged_bytes);
    *charged_bytes = 0;
}

bool allowance_take(struct allowance *allowance, size_t more_bytes)
{
    allowance->bytes += more_bytes;
    if (allowance->err.code == ERROR_NONE && allowance->bytes > allowance->charged_bytes) {
        (void)query_charge(allowance->query, &allowance->charged_bytes,
                           allowance->bytes + ALLOWANCE_AHEAD_BYTES, &allowance->err);
    }
    return allowance->err.code == ERROR_NONE;
}

bool allowance_check(const struct allowance *allowance, struct error *err)
{
    if (allowance->err.code != ERROR_NONE) {
        *err = allowance->err;
    }
    return allowance->err.code == ERROR_NONE;
}

static bool tell_filter(void *context)
{
    struct error ignored;
    return query_goes_on(context, &ignored);
}

void query_aim(struct query *query, struct bench *bench, struct filter *filter,
               struct time_range range)
{
    if (range.from_ns != query->range.from_ns || range.to_ns != query->range.to_ns) {
        store_reader_rest(bench->reader);
        store_view_free(query->view);
        query->view = store_view_new(bench->store, range, &query->ends);
    }
    query->range = range;
    query->filter = filter;
    query->lost = 0;
    filter_set_watch(filter, tell_filter, query);
}

static bool answer(struct query *query, struct bench *bench, GString *out)
{
    if (query->kind->add_headers != NULL) {
        return query->kind->answer(query, bench, out, &query->err) &&
               query_goes_on(query, &query->err);
    }
    g_string_append_c(out, '{');
    warn_if_reversed(query->range, query->warnings);
    filter_set_watch(query->filter, tell_filter, query);
    /* The second check is for a filter that gave up on the last batch. */
    if (!query->kind->answer(query, bench, out, &query->err) ||
        !query_goes_on(query, &query->err)) {
        return false;
    }
    if (!query->skips_field_warnings || filter_has_met_all_fields(query->filter)) {
        filter_add_warnings(query->filter, query->warnings);
    }
    g_string_append_printf(out, ",\"lost\":%" PRIu64, query->lost);
    append_warnings(out, query->warnings);
    g_string_append(out, "}\n");
    return true;
}

static void work(void *context, struct bench *bench)
{
    struct query *query = context;
    /* One that has waited too long for its turn does not wait for the other servers as well. */
    if (!query_goes_on(query, &query->err) || !store_catch_up(bench->store, &query->err)) {
        return;
    }
    if (query->ends.count == 0) {
        query->ends = store_ends(bench->store);
    }
    do {
        query->must_restart = false;
        query->lost = 0;
        g_ptr_array_set_size(query->warnings, 0);
        query->view = store_view_new(bench->store, query->range, &query->ends);
        g_autoptr(GString) out = g_string_new(NULL);
        if (answer(query, bench, out)) {
            query->answer = g_steal_pointer(&out);
        }
        store_view_free(query->view);
        /* Each thread's heap would otherwise keep the most that it ever took. */
        if (query->memory_bytes >= TRIMMED_BYTES_MIN) {
            malloc_trim(0);
        }
        give_back(query, query->memory_bytes);
    } while (query->must_restart && query_goes_on(query, &query->err));
}

static void query_free(struct query *query)
{
    if (query->kind->clear != NULL) {
        query->kind->clear(query);
    }
    filter_free(query->filter);
    g_ptr_array_unref(query->warnings);
    g_free(query);
}

static enum query_result result_of(const struct error *err)
{
    switch (err->code) {
    case ERROR_LIMIT:
        return QUERY_LIMIT;
    case ERROR_BUSY:
        return QUERY_BUSY;
    case ERROR_IO:
        return QUERY_FAILED;
    default:
        return QUERY_INVALID;
    }
}

static void finish(void *context)
{
    struct query *query = context;
    g_autoptr(GString) body = query->answer;
    enum query_result result = QUERY_CANCELLED;
    if (query->conn != NULL && body != NULL &&
        http_check_room(query->conn, body->len, &query->err)) {
        const struct query_kind *kind = query->kind;
        const char *type = kind->add_headers ? kind->add_headers(query, query->conn) : HTTP_JSON;
        http_reply(query->conn, type, g_steal_pointer(&body));
        result = QUERY_OK;
    } else if (query->conn != NULL) {
        if (query->err.code != ERROR_NOT_FOUND) {
            log_warn("a query failed: %s", query->err.message);
        }
        http_reply_error(query->conn, &query->err);
        result = result_of(&query->err);
    }
    query->queries->results[result]++;
    metrics_timing_add(&query->queries->durations, clock_steady_ns() - query->started_ns);
    query->queries->count--;
    query_free(query);
}

static void on_closed(void *state)
{
    struct query *query = state;
    query->conn = NULL;
    atomic_store(&query->is_cancelled, true);
}

static bool parse(struct query *query, const struct http_conn *conn, struct error *err)
{
    if (!parameter_time(conn, "from", query->now_ns, &query->range.from_ns, err) ||
        !parameter_time(conn, "to", query->now_ns, &query->range.to_ns, err) ||
        !parameter_flag(conn, "clip", &query->clips, err) ||
        (query->kind->parse != NULL && !query->kind->parse(query, conn, err))) {
        return false;
    }
    if (query->filter == NULL) {
        query->filter = parameter_filter(conn, query->now_ns, err);
    }
    return query->filter != NULL;
}

bool query_open(struct queries *queries, const struct query_kind *kind, struct http_conn *conn,
                struct error *err)
{
    static const struct http_handler handler = {.closed = on_closed};
    if (queries->count >= QUERIES_MAX) {
        queries->results[QUERY_BUSY]++;
        return error_set(err, ERROR_BUSY, "%d queries are under way; try again shortly",
                         QUERIES_MAX);
    }
    struct query *query = g_malloc0(kind->size);
    query->kind = kind;
    query->queries = queries;
    query->now_ns = clock_wall_ns();
    query->range = TIME_RANGE_ALL;
    query->warnings = g_ptr_array_new_with_free_func(g_free);
    query->memory_advice = "group by less, or take a longer `step`";
    query->conn = conn;
    query->job = (struct job){work, {.run = finish, .context = query}};
    query->started_ns = clock_steady_ns();
    query->deadline_ns = query->started_ns + MIN(queries->timeout_ns, INT64_MAX / 2);
    if (!parse(query, conn, err)) {
        queries->results[result_of(err)]++;
        query_free(query);
        return false;
    }
    queries->count++;
    http_attach(conn, &handler, query);
    workers_submit(queries->workers, &query->job);
    return true;
}

void warn_if_reversed(struct time_range range, GPtrArray *warnings)
{
    if (range.from_ns > range.to_ns) {
        g_ptr_array_add(warnings, g_strdup("`from` is after `to`, so the range is empty"));
    }
}
