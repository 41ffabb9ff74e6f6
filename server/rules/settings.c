#include "server/rules/settings.h"

#include "server/definitions/json_body.h"
#include "server/rules/labels.h"

enum {
    SERIES_DEFAULT = 100,
    SERIES_MAX = 10000,
};

enum member {
    MEMBER_NAME,
    MEMBER_Q,
    MEMBER_BY,
    MEMBER_OF,
    MEMBER_BUCKETS,
    MEMBER_MAX_SERIES,
    MEMBERS,
};

static bool parse_filter(struct rule_settings *settings, const struct json_node *node,
                         int64_t now_ns, struct error *err)
{
    if (node != NULL && !json_body_check_string(node, "q", err)) {
        return false;
    }
    settings->q = g_strdup(node != NULL ? node->text.data : "");
    settings->filter = filter_parse(settings->q, now_ns, NULL, err);
    return settings->filter != NULL || error_prefix(err, "q");
}

static bool parse_field(struct named_field *field, const char *member, const char *typed,
                        struct error *err)
{
    g_autofree char *name = g_strstrip(g_strdup(typed));
    if (strchr(name, '`') == NULL && strchr(name, ',') != NULL) {
        return error_set(err, ERROR_INVALID,
                         "%s: '%.100s' has a comma; a string names one field, in backquotes if the "
                         "comma is part of it",
                         member, name);
    }
    return field_parse(field, text_of(name), err) || error_prefix(err, "%s", member);
}

static bool add_by(struct rule_settings *settings, const struct json_node *node, struct error *err)
{
    if (settings->by_count == RULE_BY_MAX) {
        return error_set(err, ERROR_LIMIT, "by may name at most %d fields", RULE_BY_MAX);
    }
    struct named_field *by = &settings->by[settings->by_count++];
    if (!json_body_check_string(node, "each field of by", err) ||
        !parse_field(by, "by", node->text.data, err)) {
        return false;
    }
    return (by->field != FIELD_TIME && by->field != FIELD_STACK && by->field != FIELD_SPANS) ||
           error_set(err, ERROR_INVALID, "by: '%s' cannot be a label; test it in q instead",
                     by->typed);
}

static bool parse_by(struct rule_settings *settings, const struct json_node *list,
                     struct error *err)
{
    if (list == NULL) {
        return true;
    }
    if (list->type != JSON_ARRAY) {
        return error_set(err, ERROR_INVALID, "by must be a list of fields, such as [\"name\"]");
    }
    for (const struct json_node *node = NULL; (node = json_node_next(list, node)) != NULL;) {
        if (!add_by(settings, node, err)) {
            return false;
        }
    }
    return rule_labels_name(settings->by, settings->by_count, settings->label_names, err);
}

static bool parse_of(struct named_field *of, const struct json_node *node, struct error *err)
{
    if ((node != NULL && !json_body_check_string(node, "of", err)) ||
        !parse_field(of, "of", node != NULL ? node->text.data : "dur", err)) {
        return false;
    }
    return of->field == FIELD_DUR || of->field == FIELD_VALUE || of->field == FIELD_ATTR ||
           of->field == FIELD_ATTR_OR_LABEL ||
           error_set(err, ERROR_INVALID, "of is '%.100s'; it must be dur, value or an attribute",
                     of->typed);
}

static bool parse_max_series(size_t *max_series, const struct json_node *node, struct error *err)
{
    int64_t count = SERIES_DEFAULT;
    if ((node != NULL && !json_node_integer(node, &count, err)) || count < 1 ||
        count > SERIES_MAX) {
        return error_set(err, ERROR_INVALID, "max_series must be an integer from 1 to %d",
                         SERIES_MAX);
    }
    *max_series = (size_t)count;
    return true;
}

bool rule_settings_parse(struct rule_settings *settings, const struct json_node *object,
                         int64_t now_ns, struct error *err)
{
    static const char *const names[MEMBERS + 1] = {
        [MEMBER_NAME] = "name",       [MEMBER_Q] = "q",
        [MEMBER_BY] = "by",           [MEMBER_OF] = "of",
        [MEMBER_BUCKETS] = "buckets", [MEMBER_MAX_SERIES] = "max_series",
    };
    const struct json_node *members[MEMBERS];
    *settings = (struct rule_settings){0};
    return json_body_members(object, names, members, err) &&
           parse_filter(settings, members[MEMBER_Q], now_ns, err) &&
           parse_by(settings, members[MEMBER_BY], err) &&
           parse_of(&settings->of, members[MEMBER_OF], err) &&
           buckets_parse(&settings->buckets, members[MEMBER_BUCKETS],
                         settings->of.field == FIELD_DUR, err) &&
           parse_max_series(&settings->max_series, members[MEMBER_MAX_SERIES], err);
}

void rule_settings_clear(struct rule_settings *settings)
{
    g_free(settings->q);
    filter_free(settings->filter);
    for (size_t i = 0; i < settings->by_count; i++) {
        field_clear(&settings->by[i]);
        g_free(settings->label_names[i]);
    }
    field_clear(&settings->of);
}

static void describe_field(GString *out, const struct named_field *field)
{
    g_string_append_printf(out, "field %d %zu %s ", field->field, field->key->len, field->key->str);
}

static char *describe(const struct rule_settings *settings)
{
    GString *out = g_string_new(NULL);
    describe_field(out, &settings->of);
    for (size_t i = 0; i < settings->by_count; i++) {
        describe_field(out, &settings->by[i]);
    }
    for (size_t i = 0; i < settings->buckets.bound_count; i++) {
        g_string_append_printf(out, "bound %a ", settings->buckets.bounds[i]);
    }
    g_string_append_printf(out, "series %zu %s", settings->max_series, settings->q);
    return g_string_free(out, FALSE);
}

char *rule_settings_read_meaning(const struct json_node *object, int64_t now_ns, struct error *err)
{
    struct rule_settings settings;
    char *meaning =
        rule_settings_parse(&settings, object, now_ns, err) ? describe(&settings) : NULL;
    rule_settings_clear(&settings);
    return meaning;
}
