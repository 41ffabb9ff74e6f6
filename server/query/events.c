#include "server/query/events.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "server/query/parameters.h"
#include "server/query/search.h"
#include "server/query/token.h"

#include <xxhash.h>

enum {
    LIMIT_DEFAULT = 100,
    QUERIES_MAX = 64,
    UNSENT_BYTES_MAX = 256 << 20,
};

/* What a page token carries. It pins what would otherwise move between pages. */
enum {
    PAGE_QUERY, /* A hash of the filter and the sort. */
    PAGE_END,
    PAGE_NOW,
    PAGE_FROM,
    PAGE_TO,
    PAGE_HIGH,
    PAGE_LOW,
    PAGE_TIE,
    PAGE_NUMBERS,
};

static const struct token_kind page_token = {'p', "page token", PAGE_NUMBERS};

struct query {
    struct queries *queries;
    struct http_conn *conn; /* NULL once the client has left. */
    struct job job;
    struct search search;
    uint64_t hash;
    int64_t now_ns;
    GString *answer; /* NULL if the search failed. */
    struct error err;
};

static bool parse_sort(const char *text, struct sort *sort, struct error *err)
{
    static const struct {
        const char *name;
        enum batch_column column;
    } fields[] = {{"time", BATCH_TIME}, {"dur", BATCH_DUR}, {"value", BATCH_VALUE}};

    text = text != NULL ? text : "-time";
    sort->is_descending = text[0] == '-';
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        if (g_ascii_strcasecmp(text + sort->is_descending, fields[i].name) == 0) {
            sort->column = fields[i].column;
            return true;
        }
    }
    return error_set(err, ERROR_INVALID,
                     "sort is '%.100s'; it must be time, dur or value, with - in front for "
                     "descending",
                     text);
}

static bool parse_limit(const char *text, size_t *limit, struct error *err)
{
    guint64 number = LIMIT_DEFAULT;
    if (text != NULL && !g_ascii_string_to_unsigned(text, 10, 1, SEARCH_LIMIT_MAX, &number, NULL)) {
        return error_set(err, ERROR_INVALID,
                         "limit is '%.100s'; it must be from 1 to %d, and `next` leads to more",
                         text, SEARCH_LIMIT_MAX);
    }
    *limit = number;
    return true;
}

static bool resume_page(struct query *query, const char *text, struct store_bounds bounds,
                        struct error *err)
{
    uint64_t page[PAGE_NUMBERS];
    if (!token_decode(&page_token, text, bounds.id, page, err)) {
        return false;
    }
    if (page[PAGE_QUERY] != query->hash) {
        return error_set(err, ERROR_INVALID,
                         "the page token is from a query with another q or sort; repeat them");
    }
    struct search *search = &query->search;
    search->end = page[PAGE_END];
    query->now_ns = (int64_t)page[PAGE_NOW];
    search->range = (struct time_range){(int64_t)page[PAGE_FROM], (int64_t)page[PAGE_TO]};
    search->has_after = true;
    search->after = (struct rank){page[PAGE_HIGH], page[PAGE_LOW], page[PAGE_TIE]};
    return true;
}

static struct token_text next_page(const struct query *query, uint64_t store)
{
    const struct search *search = &query->search;
    uint64_t page[PAGE_NUMBERS] = {
        [PAGE_QUERY] = query->hash,
        [PAGE_END] = search->end,
        [PAGE_NOW] = (uint64_t)query->now_ns,
        [PAGE_FROM] = (uint64_t)search->range.from_ns,
        [PAGE_TO] = (uint64_t)search->range.to_ns,
        [PAGE_HIGH] = search->last.high,
        [PAGE_LOW] = search->last.low,
        [PAGE_TIE] = search->last.tie,
    };
    return token_encode(&page_token, store, page);
}

static bool parse(struct query *query, const struct http_conn *conn, struct error *err)
{
    struct search *search = &query->search;
    struct store_bounds bounds = store_bounds(query->queries->store);
    struct time_range *range = &search->range;
    *range = (struct time_range){INT64_MIN, INT64_MAX};
    search->end = bounds.end;
    if (!parse_sort(http_parameter(conn, "sort"), &search->sort, err) ||
        !parse_limit(http_parameter(conn, "limit"), &search->limit, err) ||
        !parameter_flag(conn, "frames", &search->with_frames, err) ||
        !parameter_time(conn, "from", query->now_ns, &range->from_ns, err) ||
        !parameter_time(conn, "to", query->now_ns, &range->to_ns, err)) {
        return false;
    }
    struct text source = text_of(http_parameter(conn, "q"));
    query->hash = XXH3_64bits_withSeed(source.data, source.size,
                                       2 * search->sort.column + search->sort.is_descending);
    const char *page = http_parameter(conn, "page");
    if (page != NULL && !resume_page(query, page, bounds, err)) {
        return false;
    }
    search->filter = parameter_filter(conn, query->now_ns, err);
    return search->filter != NULL;
}

static void work(void *context, struct bench *bench)
{
    struct query *query = context;
    const struct time_range *range = &query->search.range;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    if (range->from_ns > range->to_ns) {
        g_ptr_array_add(warnings, g_strdup("`from` is after `to`, so the range is empty"));
    }
    g_autoptr(GString) answer = g_string_new("{\"events\":[");
    if (!search_run(&query->search, bench, answer, warnings, &query->err)) {
        return;
    }
    g_string_append_c(answer, ']');
    if (query->search.has_more) {
        g_string_append_printf(answer, ",\"next\":\"%s\"",
                               next_page(query, store_bounds(bench->store).id).text);
    }
    append_warnings(answer, warnings);
    g_string_append(answer, "}\n");
    query->answer = g_steal_pointer(&answer);
}

static bool has_room_for(const struct http_conn *conn, const GString *answer, struct error *err)
{
    return http_unsent_bytes(conn) + answer->len <= UNSENT_BYTES_MAX ||
           error_set(err, ERROR_BUSY,
                     "too many large answers wait for their clients; lower the limit or try again");
}

static void finish(void *context)
{
    struct query *query = context;
    g_autoptr(GString) answer = query->answer;
    if (query->conn != NULL && answer != NULL && has_room_for(query->conn, answer, &query->err)) {
        http_reply(query->conn, HTTP_JSON, g_steal_pointer(&answer));
    } else if (query->conn != NULL) {
        log_warn("a query failed: %s", query->err.message);
        http_reply_error(query->conn, &query->err);
    }
    query->queries->count--;
    filter_free(query->search.filter);
    g_free(query);
}

static void on_closed(void *state)
{
    struct query *query = state;
    query->conn = NULL;
    atomic_store(&query->search.is_cancelled, true);
}

bool events_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct http_handler handler = {.closed = on_closed};
    struct queries *queries = context;
    if (queries->count >= QUERIES_MAX) {
        return error_set(err, ERROR_BUSY, "too many queries are under way; try again shortly");
    }
    struct query *query = g_new0(struct query, 1);
    query->queries = queries;
    query->conn = conn;
    query->now_ns = clock_wall_ns();
    query->job = (struct job){work, {.run = finish, .context = query}};
    if (!parse(query, conn, err)) {
        g_free(query);
        return false;
    }
    queries->count++;
    http_attach(conn, &handler, query);
    workers_submit(queries->workers, &query->job);
    return true;
}
