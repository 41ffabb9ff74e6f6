/* GET /api/v1/values: the groups of one field, without their figures. */
#include "common/base/json.h"
#include "common/formats/json_tree.h"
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

struct counted {
    const char *json;
    uint64_t count;
    size_t last_list; /* The group that counted it last, plus one. */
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
        struct counted counted = {listed->key.data, group_count(listed->group), 0};
        g_array_append_vals(list, &counted, strcmp(counted.json, "null") != 0);
    }
}

static int compare_counted(const void *a, const void *b)
{
    const struct counted *left = a;
    const struct counted *right = b;
    if (left->count != right->count) {
        return left->count > right->count ? -1 : 1;
    }
    return strcmp(left->json, right->json);
}

static struct counted *find_entry(struct groups *groups, struct intern *known, GArray *list,
                                  const GString *json)
{
    struct text with_nul = {json->str, json->len + 1};
    uint32_t place = intern_find(known, with_nul);
    if (place == INTERN_NONE) {
        place = intern_add(known, with_nul, groups->key_text);
        struct counted counted = {.json = known->entries[place].data};
        g_array_append_val(list, counted);
    }
    return &g_array_index(list, struct counted, place);
}

/* The keys are lists. An event counts once for each distinct entry of its own. */
static bool list_entries(struct groups *groups, GArray *list, struct error *err)
{
    struct json_tree *tree = json_tree_new();
    struct intern known = {0};
    g_autoptr(GString) json = g_string_new(NULL);
    bool done = true;
    for (size_t i = 0; done && i < groups->list->len; i++) {
        const struct listed_group *listed = &g_array_index(groups->list, struct listed_group, i);
        const struct json_node *key = json_tree_read(tree, text_of(listed->key.data), err);
        for (const struct json_node *entry = NULL;
             key != NULL && (entry = json_node_next(key, entry)) != NULL;) {
            json_append_string(g_string_truncate(json, 0), entry->text);
            struct counted *counted = find_entry(groups, &known, list, json);
            counted->count += counted->last_list == i + 1 ? 0 : group_count(listed->group);
            counted->last_list = i + 1;
        }
        done = key != NULL && groups_check_count(list->len, err);
    }
    intern_release(&known);
    json_tree_free(tree);
    g_array_sort(list, compare_counted);
    return done;
}

static bool append_values(struct values *values, struct groups *groups,
                          const struct named_field *field, GString *out, struct error *err)
{
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct counted));
    if (field->field != FIELD_STACK && field->field != FIELD_SPANS) {
        list_keys(groups, list);
    } else if (!list_entries(groups, list, err)) {
        return false;
    }
    g_string_append(out, "\"values\":[");
    for (size_t i = 0; i < MIN(list->len, values->limit); i++) {
        const struct counted *counted = &g_array_index(list, struct counted, i);
        g_string_append_printf(out, "%s{\"value\":%s,\"count\":%" G_GUINT64_FORMAT "}",
                               i > 0 ? "," : "", counted->json, counted->count);
        if (!groups_check_answer(out, err)) {
            return false;
        }
    }
    groups_end_list(out, list->len, values->limit);
    if (list->len == 0 && groups->list->len > 0) {
        groups_warn_unmet(&values->query, field);
    }
    return true;
}

static bool answer(struct query *query, struct bench *bench, GString *out, struct error *err)
{
    struct values *values = (struct values *)query;
    const struct named_field *field = &g_array_index(values->fields, struct named_field, 0);
    struct grouping grouping = {.by = field, .by_count = 1};
    struct groups groups = {0};
    bool done = groups_find(&groups, query, bench, &grouping, err) &&
                append_values(values, &groups, field, out, err);
    groups_clear(&groups);
    return done;
}

bool values_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct query_kind kind = {sizeof(struct values), parse, answer, clear};
    return query_open(context, &kind, conn, err);
}
