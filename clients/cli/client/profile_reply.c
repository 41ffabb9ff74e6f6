#include "clients/cli/client/profile_reply.h"

#include "clients/cli/client/selection.h"
#include "clients/cli/output/figure.h"

#include <stdlib.h>

size_t profile_reply_limit(const struct options *options)
{
    int64_t limit = options_number(options, FLAG_FUNCTION_LIMIT);
    return limit > 0 && limit < PROFILE_FUNCTIONS_MAX ? (size_t)limit : PROFILE_FUNCTIONS_MAX;
}

GString *profile_reply_target(const struct options *options, const char *filter, size_t limit)
{
    GString *target = g_string_new(NULL);
    g_string_printf(target, "/api/v1/profile?nodes=1&limit=%zu", limit);
    api_add_parameter(target, "type", options_text(options, FLAG_TYPE));
    api_add_parameter(target, "q", filter);
    selection_add_range(target, options);
    return target;
}

long double profile_reply_value(const struct json_node *object, const char *key)
{
    const struct json_node *member = json_node_member(object, key);
    return member != NULL && member->type == JSON_NUMBER ? strtold(member->text.data, NULL) : 0;
}

struct text profile_reply_text(const struct json_node *object, const char *key)
{
    const struct json_node *member = json_node_member(object, key);
    return member != NULL && member->type == JSON_STRING ? member->text : text_of("");
}

char *profile_reply_format(const struct json_node *reply, long double value)
{
    g_autofree char *digits = g_strdup_printf("%.20Lg", value);
    return figure_format(digits, profile_reply_text(reply, "unit"));
}

char *profile_reply_describe(const struct json_node *reply, long double value)
{
    struct text unit = profile_reply_text(reply, "unit");
    g_autofree char *figure = profile_reply_format(reply, value);
    bool is_plain = unit.size == 0 || figure_shows_unit(unit) || text_equal(unit, text_of("count"));
    return is_plain ? g_steal_pointer(&figure) : g_strconcat(figure, " ", unit.data, NULL);
}

void profile_reply_add_value(struct table *table, const struct json_node *reply, long double value)
{
    g_autofree char *figure = profile_reply_format(reply, value);
    table_add(table, value == 0 ? STYLE_FAINT : STYLE_PLAIN, text_of(value == 0 ? "0" : figure));
}
