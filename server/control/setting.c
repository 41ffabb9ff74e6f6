#include "server/control/setting.h"

#include "common/base/units.h"
#include "common/filter/where.h"
#include "proto/orders.h"

bool setting_duration(const struct json_node *node, const char *name, struct duration_bounds bounds,
                      int64_t *ns, struct error *err)
{
    *ns = bounds.default_ns;
    if (node == NULL) {
        return true;
    }
    if (node->type != JSON_STRING) {
        return error_set(err, ERROR_INVALID, "%s must be a string with a unit, such as \"10s\"",
                         name);
    }
    if (!json_body_check_string(node, name, err)) {
        return false;
    }
    if (!units_parse_duration(node->text.data, ns, err)) {
        return error_prefix(err, "%s", name);
    }
    return (*ns >= bounds.min_ns && *ns <= bounds.max_ns) ||
           error_set(err, ERROR_INVALID, "%s is '%.100s'; it must be from %s to %s", name,
                     node->text.data, units_format_duration(bounds.min_ns).text,
                     units_format_duration(bounds.max_ns).text);
}

bool setting_text(const struct json_node *node, const char *name, size_t bytes_max, char **text,
                  struct error *err)
{
    *text = NULL;
    if (node == NULL) {
        return true;
    }
    if (!json_body_check_string(node, name, err)) {
        return false;
    }
    *text = g_strstrip(g_strdup(node->text.data));
    if (**text == '\0') {
        g_clear_pointer(text, g_free);
    }
    return text_of(*text).size <= bytes_max ||
           error_set(err, ERROR_LIMIT, "%s is past the limit of %zu bytes", name, bytes_max);
}

bool setting_where(const struct json_node *node, char **text, struct error *err)
{
    if (!setting_text(node, "where", PLAN_WHERE_BYTES_MAX, text, err)) {
        return false;
    }
    /* As it was typed, so that an error's column is right. */
    struct where *where = where_parse(node != NULL ? node->text.data : NULL, err);
    if (where == NULL) {
        return error_prefix(err, "where");
    }
    if (where_is_everywhere(where)) {
        g_clear_pointer(text, g_free);
    }
    where_free(where);
    return true;
}
