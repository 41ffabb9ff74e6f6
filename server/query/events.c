/* GET /api/v1/events and /api/v1/traces/{id}: pages of events. */
#include "server/query/page.h"
#include "server/query/parameters.h"
#include "server/query/routes.h"
#include "server/query/search.h"
#include "server/query/token.h"

#include <xxhash.h>

enum {
    LIMIT_DEFAULT = 100,
    LIMIT_MAX = 100000,
    TRACE_DIGITS = 32,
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

static const struct token_kind page_token = {'p', "page token", PAGE_NUMBERS, PAGE_END};

struct events {
    struct query query;
    struct sort sort;
    size_t limit;
    bool with_frames;
    char trace[TRACE_DIGITS + 1]; /* Empty unless it is a trace that was asked for. */
    bool is_whole_trace;
    uint64_t hash;
    bool is_later_page;
    struct rank after; /* The last event of the page before. */
};

static bool parse_sort(const char *text, struct sort *sort, struct error *err)
{
    static const struct {
        const char *name;
        enum batch_column column;
    } fields[] = {{"time", BATCH_TIME}, {"dur", BATCH_DUR}, {"value", BATCH_VALUE}};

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

static bool resume_page(struct events *events, const char *text, struct error *err)
{
    struct query *query = &events->query;
    const struct store *store = query->queries->store;
    struct token token = {.positions.count = store_partitions(store)};
    if (!token_decode(&page_token, text, store_id(store), &token, err)) {
        return false;
    }
    const uint64_t *page = token.numbers;
    if (page[PAGE_QUERY] != events->hash) {
        return error_set(err, ERROR_INVALID,
                         "the page token is from a query with another q or sort; repeat them");
    }
    query->ends = token.positions;
    query->now_ns = (int64_t)page[PAGE_NOW];
    query->range = (struct time_range){(int64_t)page[PAGE_FROM], (int64_t)page[PAGE_TO]};
    /* A later page passes events by, so a field that it has not met may well be there. */
    query->skips_field_warnings = true;
    events->is_later_page = true;
    events->after = (struct rank){page[PAGE_HIGH], page[PAGE_LOW], page[PAGE_TIE]};
    return true;
}

static struct token_text next_page(const struct events *events, struct rank last)
{
    const struct query *query = &events->query;
    struct token token = {.positions = query->ends,
                          .numbers = {
                              [PAGE_QUERY] = events->hash,
                              [PAGE_NOW] = (uint64_t)query->now_ns,
                              [PAGE_FROM] = (uint64_t)query->range.from_ns,
                              [PAGE_TO] = (uint64_t)query->range.to_ns,
                              [PAGE_HIGH] = last.high,
                              [PAGE_LOW] = last.low,
                              [PAGE_TIE] = last.tie,
                          }};
    return token_encode(&page_token, store_id(query->queries->store), &token);
}

static bool parse_paging(struct events *events, const struct http_conn *conn,
                         const char *default_sort, struct error *err)
{
    const char *sort = http_parameter(conn, "sort");
    if (!parse_sort(sort != NULL ? sort : default_sort, &events->sort, err) ||
        !parameter_limit(conn, LIMIT_MAX, &events->limit, err) ||
        !parameter_flag(conn, "frames", &events->with_frames, err)) {
        return false;
    }
    g_autofree char *source = g_strconcat(events->trace, http_parameter(conn, "q"), NULL);
    events->hash = XXH3_64bits_withSeed(source, strlen(source),
                                        2 * events->sort.column + events->sort.is_descending);
    const char *page = http_parameter(conn, "page");
    return page == NULL || resume_page(events, page, err);
}

static bool parse_events(struct query *query, const struct http_conn *conn, struct error *err)
{
    struct events *events = (struct events *)query;
    events->limit = LIMIT_DEFAULT;
    return parse_paging(events, conn, "-time", err);
}

static bool parse_trace(struct query *query, const struct http_conn *conn, struct error *err)
{
    struct events *events = (struct events *)query;
    const char *id = http_parameter(conn, "id");
    if (strlen(id) != TRACE_DIGITS || strspn(id, "0123456789abcdefABCDEF") != TRACE_DIGITS) {
        return error_set(err, ERROR_INVALID, "the trace id is '%.100s'; it must be %d hex digits",
                         id, TRACE_DIGITS);
    }
    for (size_t i = 0; i < TRACE_DIGITS; i++) {
        events->trace[i] = g_ascii_tolower(id[i]);
    }
    events->limit = LIMIT_MAX;
    if (!parse_paging(events, conn, "time", err)) {
        return false;
    }
    /* `q` is read alone first, so that its errors have their own columns. */
    struct filter *own = parameter_filter(conn, query->now_ns, err);
    if (own == NULL) {
        return false;
    }
    events->is_whole_trace = filter_matches_all(own);
    filter_free(own);
    g_autofree char *source =
        events->is_whole_trace
            ? g_strdup_printf("trace=%s", events->trace)
            : g_strdup_printf("trace=%s (%s)", events->trace, http_parameter(conn, "q"));
    query->filter = filter_parse(source, query->now_ns, NULL, err);
    return query->filter != NULL;
}

static bool append_page(struct events *events, struct bench *bench, struct early *early,
                        GString *out, struct error *err)
{
    struct query *query = &events->query;
    /* One more than the page holds tells whether another follows. */
    g_autofree struct rank *ranks = g_new(struct rank, events->limit + 1);
    struct best best = {ranks, 0, events->limit + 1};
    if (!search_run(query, bench, events->sort, events->is_later_page ? &events->after : NULL,
                    &best, early, err)) {
        return false;
    }
    if (best.count == 0 && events->is_whole_trace && !events->is_later_page) {
        return error_set(err, ERROR_NOT_FOUND, "no event in the range has the trace id %s",
                         events->trace);
    }
    size_t count = MIN(best.count, events->limit);
    g_string_append(out, "\"events\":[");
    if (!page_render(query, bench, events->sort, ranks, &count, early, events->with_frames, out,
                     err)) {
        return false;
    }
    g_string_append_c(out, ']');
    if (best.count > count) {
        g_string_append_printf(out, ",\"next\":\"%s\"", next_page(events, ranks[count - 1]).text);
    }
    return true;
}

static bool answer(struct query *query, struct bench *bench, GString *out, struct error *err)
{
    struct events *events = (struct events *)query;
    struct early *early = early_new(events->limit, events->with_frames);
    bool done = append_page(events, bench, early, out, err);
    early_free(early);
    return done;
}

bool events_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct query_kind kind = {sizeof(struct events), parse_events, answer, NULL, NULL};
    return query_open(context, &kind, conn, err);
}

bool traces_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct query_kind kind = {sizeof(struct events), parse_trace, answer, NULL, NULL};
    return query_open(context, &kind, conn, err);
}
