/* GET /api/v1/values: the groups of one field without their figures, or the entries of a list. */
#include "server/query/entries.h"
#include "server/query/groups.h"
#include "server/query/parameters.h"
#include "server/query/routes.h"

enum {
    LIMIT_DEFAULT = 1000
};

struct values {
    struct query query;
    GArray *fields; /* Just one. */
    size_t limit;
};

static bool parse(struct query *query, const struct http_conn *conn, struct error *err)
{
    struct values *values = (struct values *)query;
    const char *field = http_parameter(conn, "field");
    if (field == NULL) {
        return error_set(err, ERROR_INVALID,
                         "the parameter 'field' is missing; /api/v1/fields lists the fields");
    }
    values->fields = field_parse_list(field, 1, err);
    if (values->fields == NULL) {
        return error_prefix(err, "field");
    }
    values->limit = LIMIT_DEFAULT;
    return parameter_limit(conn, QUERY_GROUPS_MAX, &values->limit, err);
}

static void clear(struct query *query)
{
    g_clear_pointer(&((struct values *)query)->fields, g_array_unref);
}

static void list_keys(const struct groups *groups, GArray *list)
{
    for (size_t i = 0; i < groups->list->len; i++) {
        const struct listed_group *listed = &g_array_index(groups->list, struct listed_group, i);
        struct counted_value counted = {text_of(listed->key.data), group_count(listed->group)};
        g_array_append_vals(list, &counted, !text_equal(counted.json, text_of("null")));
    }
}

static bool append_values(struct values *values, const GArray *list, bool has_events, GString *out,
                          struct error *err)
{
    g_string_append(out, "\"values\":[");
    for (size_t i = 0; i < MIN(list->len, values->limit); i++) {
        const struct counted_value *counted = &g_array_index(list, struct counted_value, i);
        g_string_append_printf(out, "%s{\"value\":%.*s,\"count\":%" G_GUINT64_FORMAT "}",
                               i > 0 ? "," : "", (int)counted->json.size, counted->json.data,
                               counted->count);
        if (!groups_check_answer(out, err)) {
            return false;
        }
    }
    groups_end_list(out, list->len, values->limit);
    if (list->len == 0 && has_events) {
        groups_warn_unmet(&values->query, &g_array_index(values->fields, struct named_field, 0));
    }
    return true;
}

static bool answer(struct query *query, struct bench *bench, GString *out, struct error *err)
{
    struct values *values = (struct values *)query;
    const struct named_field *field = &g_array_index(values->fields, struct named_field, 0);
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct counted_value));
    if (field->field == FIELD_STACK || field->field == FIELD_SPANS) {
        struct entries *entries = entries_new(query, field);
        bool done = entries_count(entries, bench, list, err) &&
                    append_values(values, list, entries_have_events(entries), out, err);
        entries_free(entries);
        return done;
    }
    struct grouping grouping = {.by = field, .by_count = 1};
    struct groups groups = {0};
    bool done = groups_find(&groups, query, bench, &grouping, err);
    if (done) {
        list_keys(&groups, list);
        done = append_values(values, list, groups.list->len > 0, out, err);
    }
    groups_clear(&groups);
    return done;
}

bool values_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct query_kind kind = {sizeof(struct values), parse, answer, clear, NULL};
    return query_open(context, &kind, conn, err);
}
