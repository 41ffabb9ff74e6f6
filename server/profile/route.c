#include "server/profile/route.h"

#include "common/base/json.h"
#include "common/formats/profile_files.h"
#include "server/profile/gather.h"
#include "server/profile/views.h"
#include "server/query/parameters.h"

#include <inttypes.h>

enum {
    NODES_DEFAULT = 10000,
    FUNCTIONS_DEFAULT = 1000,
    ASKS_PER_CLOCK_READ = 1024,
};

enum format {
    FORMAT_JSON,
    FORMAT_PPROF,
    FORMAT_FOLDED,
    FORMATS,
};

static const struct {
    const char *name;
    const char *content_type;
    const char *extension;
} formats[FORMATS] = {
    {"json", HTTP_JSON, NULL},
    {"pprof", "application/octet-stream", "pb.gz"},
    {"folded", "text/plain; charset=utf-8", "folded"},
};

struct request {
    struct query query;
    char *type;
    enum format format;
    size_t node_limit;
    size_t function_limit;
    bool has_base;
    bool normalizes;
    struct side sides[PROFILE_SIDES];

    /* For the worker. */
    struct sample_facts facts; /* Of both sides. */
    struct profile_weight total;
    long double scale;
    struct allowance allowance;
    unsigned asks;
};

/* The request. */

static bool parse_format(struct request *request, const struct http_conn *conn, struct error *err)
{
    const char *name = http_parameter(conn, "format");
    while (name != NULL && g_ascii_strcasecmp(name, formats[request->format].name) != 0) {
        if (++request->format == FORMATS) {
            return error_set(err, ERROR_INVALID,
                             "format is '%.100s'; it must be json, pprof or folded", name);
        }
    }
    return request->format == FORMAT_JSON ||
           (http_parameter(conn, "nodes") == NULL && http_parameter(conn, "limit") == NULL) ||
           error_set(err, ERROR_INVALID, "nodes and limit are for json; %s has every stack", name);
}

static bool parse_base(struct request *request, const struct http_conn *conn, struct error *err)
{
    const char *source = http_parameter(conn, "base_q");
    bool has_range =
        http_parameter(conn, "base_from") != NULL || http_parameter(conn, "base_to") != NULL;
    request->has_base = source != NULL || has_range;
    if (!request->has_base) {
        return !request->normalizes ||
               error_set(err, ERROR_INVALID, "normalize needs base_q, base_from or base_to");
    }
    struct side *base = &request->sides[PROFILE_BASE];
    int64_t now_ns = request->query.now_ns;
    base->range = has_range ? TIME_RANGE_ALL : request->query.range;
    base->filter = source != NULL ? filter_parse(source, now_ns, NULL, err)
                                  : filter_copy(request->query.filter);
    if (base->filter == NULL) {
        return error_prefix(err, "base_q");
    }
    return parameter_time(conn, "base_from", now_ns, &base->range.from_ns, err) &&
           parameter_time(conn, "base_to", now_ns, &base->range.to_ns, err);
}

static bool parse(struct query *query, const struct http_conn *conn, struct error *err)
{
    struct request *request = (struct request *)query;
    const char *type = http_parameter(conn, "type");
    request->type = g_utf8_make_valid(type != NULL ? type : "cpu", -1);
    request->node_limit = NODES_DEFAULT;
    request->function_limit = FUNCTIONS_DEFAULT;
    query->filter = parameter_filter(conn, query->now_ns, err);
    request->sides[PROFILE_MAIN] = (struct side){.filter = query->filter, .range = query->range};
    return query->filter != NULL && parse_format(request, conn, err) &&
           parameter_count(conn, "nodes", QUERY_GROUPS_MAX, &request->node_limit, err) &&
           parameter_limit(conn, QUERY_GROUPS_MAX, &request->function_limit, err) &&
           parameter_flag(conn, "normalize", &request->normalizes, err) &&
           parse_base(request, conn, err);
}

static void clear(struct query *query)
{
    struct request *request = (struct request *)query;
    g_free(request->type);
    filter_free(request->sides[PROFILE_BASE].filter);
}

/* The answer. */

static bool allows(void *context, size_t bytes)
{
    struct request *request = context;
    struct allowance *allowance = &request->allowance;
    return allowance_take(allowance, bytes - MIN(allowance->bytes, bytes)) &&
           (++request->asks % ASKS_PER_CLOCK_READ != 0 ||
            query_goes_on(&request->query, &allowance->err));
}

static struct text type_of(const struct request *request)
{
    return text_of(request->facts.type != NULL ? request->facts.type : request->type);
}

static void append_side(const struct request *request, enum profile_side which, GString *out)
{
    const struct side *side = &request->sides[which];
    view_append_value(g_string_append(out, "\"total\":"), request->total.values[which]);
    g_string_append_printf(
        out, ",\"samples\":%" PRIu64 ",\"lost\":%" PRIu64 ",\"own_lost\":%" PRIu64 ",",
        request->total.samples[which], side->lost, side->own_lost);
    reports_append_json(side->reports, out);
}

static bool write_json(struct request *request, const struct profile *profile, GString *out)
{
    json_append_string(g_string_append(out, "{\"type\":"), type_of(request));
    if (text_of(request->facts.unit).size > 0) {
        json_append_string(g_string_append(out, ",\"unit\":"), text_of(request->facts.unit));
    }
    append_side(request, PROFILE_MAIN, g_string_append_c(out, ','));
    if (request->has_base) {
        append_side(request, PROFILE_BASE, g_string_append(out, ",\"base\":{"));
        view_append_value(g_string_append(out, ",\"scale\":"), request->scale);
        g_string_append_c(out, '}');
    }
    struct view view = {profile, request->has_base, {allows, request}};
    bool done = view_append_nodes(&view, request->node_limit, out) &&
                view_append_functions(&view, request->function_limit, out);
    append_warnings(out, request->query.warnings);
    g_string_append(out, "}\n");
    return done;
}

static void add_comments(const struct request *request, GPtrArray *comments)
{
    const GPtrArray *warnings = request->query.warnings;
    reports_describe(request->sides[PROFILE_MAIN].reports, NULL, REPORTS_ALL, comments);
    for (guint i = 0; i < warnings->len; i++) {
        if (!g_ptr_array_find_with_equal_func(comments, warnings->pdata[i], g_str_equal, NULL)) {
            g_ptr_array_add(comments, g_strdup(warnings->pdata[i]));
        }
    }
    for (int which = 0; which <= request->has_base; which++) {
        uint64_t lost = request->sides[which].own_lost;
        if (lost > 0) {
            g_ptr_array_add(comments,
                            g_strdup_printf("%sevents were lost, so samples may be missing: "
                                            "%" PRIu64,
                                            which == PROFILE_BASE ? "in the base, " : "", lost));
        }
    }
}

static bool write_pprof(struct request *request, struct profile *profile, GString *out)
{
    const struct sample_facts *facts = &request->sides[PROFILE_MAIN].facts;
    g_autoptr(GPtrArray) comments = g_ptr_array_new_with_free_func(g_free);
    add_comments(request, comments);
    struct pprof_preface preface = {type_of(request), text_of(request->facts.unit),
                                    .comments = comments};
    if (facts->type != NULL) {
        preface.first_ns = facts->first_ns;
        preface.last_ns = facts->last_ns;
    }
    return pprof_write(profile, &preface, (struct profile_budget){allows, request}, out);
}

static bool write_answer(struct request *request, struct profile *profile, GString *out)
{
    switch (request->format) {
    case FORMAT_PPROF:
        return write_pprof(request, profile, out);
    case FORMAT_FOLDED:
        return folded_write(profile, request->has_base, (struct profile_budget){allows, request},
                            out);
    default:
        return write_json(request, profile, out);
    }
}

static void normalize(struct request *request, struct profile *profile)
{
    const long double *totals = request->total.values;
    if (totals[PROFILE_MAIN] > 0 && totals[PROFILE_BASE] > 0) {
        request->scale = totals[PROFILE_MAIN] / totals[PROFILE_BASE];
        profile_scale_base(profile, request->scale);
    } else {
        g_ptr_array_add(request->query.warnings,
                        g_strdup("the base is not normalized: that takes two totals above 0"));
    }
}

static bool gather(struct request *request, struct gathering *gathering, struct error *err)
{
    const struct sample_facts *facts = &request->facts;
    for (int which = 0; which <= request->has_base; which++) {
        if (!gather_side(gathering, which, &request->sides[which], err)) {
            return false;
        }
        sample_facts_merge(&request->facts, &request->sides[which].facts);
    }
    if (facts->other_unit != NULL) {
        return error_set(err, ERROR_INVALID,
                         "the %.100s samples mix the units '%.100s' and '%.100s', which cannot be "
                         "added; choose one with unit= in the filter",
                         request->type, facts->unit, facts->other_unit);
    }
    if (request->format == FORMAT_PPROF &&
        !pprof_is_exact(gathering->profile, text_of(facts->unit))) {
        g_ptr_array_add(request->query.warnings,
                        g_strdup("pprof has only 64-bit integers, so values are rounded to those"));
    }
    request->total = profile_total(gathering->profile);
    request->scale = 1;
    if (request->normalizes) {
        normalize(request, gathering->profile);
    }
    return true;
}

static bool answer(struct query *query, struct bench *bench, GString *out, struct error *err)
{
    struct request *request = (struct request *)query;
    struct profile *profile = profile_new(request->format == FORMAT_PPROF);
    struct gathering gathering = {query, bench, request->type, profile, 0};
    request->facts = SAMPLE_FACTS_NONE;
    request->allowance = (struct allowance){.query = query};
    bool done = gather(request, &gathering, err) &&
                (write_answer(request, profile, out) || allowance_check(&request->allowance, err));
    query->filter = request->sides[PROFILE_MAIN].filter;
    for (int which = 0; which < PROFILE_SIDES; which++) {
        side_clear(&request->sides[which]);
    }
    sample_facts_clear(&request->facts);
    profile_free(profile);
    return done;
}

static const char *add_headers(struct query *query, struct http_conn *conn)
{
    const struct request *request = (struct request *)query;
    if (request->format != FORMAT_JSON) {
        add_file_headers(conn, formats[request->format].extension,
                         request->sides[PROFILE_MAIN].lost, query->warnings);
        add_count_header(conn, "Tailrace-Own-Lost", request->sides[PROFILE_MAIN].own_lost);
        add_count_header(conn, "Tailrace-Samples", request->total.samples[PROFILE_MAIN]);
    }
    return formats[request->format].content_type;
}

bool profile_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct query_kind kind = {sizeof(struct request), parse, answer, clear,
                                           add_headers};
    return query_open(context, &kind, conn, err);
}
