#include "clients/cli/client/reply.h"

#include "clients/cli/output/output.h"

const char *reply_text(const struct json_node *object, const char *key)
{
    const struct json_node *member = json_node_member(object, key);
    return member != NULL && member->type == JSON_STRING ? member->text.data : "";
}

uint64_t reply_count(const struct json_node *object, const char *key)
{
    const struct json_node *member = json_node_member(object, key);
    guint64 count = 0;
    if (member != NULL && member->type == JSON_NUMBER) {
        (void)g_ascii_string_to_unsigned(member->text.data, 10, 0, UINT64_MAX, &count, NULL);
    }
    return count;
}

void reply_note_warnings(const struct json_node *reply, const char *lead)
{
    const struct json_node *warnings = json_node_member(reply, "warnings");
    const struct json_node *warning = NULL;
    while (warnings != NULL && (warning = json_node_next(warnings, warning)) != NULL) {
        if (warning->type == JSON_STRING) {
            output_note("%swarning: %s", lead, warning->text.data);
        }
    }
}

const struct json_node *reply_fetch(struct api *api, const char *target, const char *list,
                                    struct json_tree *tree, struct error *err)
{
    g_autoptr(GString) body = g_string_new(NULL);
    if (!api_fetch(api, target, body, err)) {
        return NULL;
    }
    const struct json_node *reply = json_tree_read(tree, (struct text){body->str, body->len}, err);
    const struct json_node *items = json_node_member(reply, list);
    if (items == NULL || items->type != JSON_ARRAY) {
        error_set(err, ERROR_IO, "%s sent no list of %s; does --url name a Tailrace server?",
                  api_url(api), list);
        return NULL;
    }
    return reply;
}

void reply_append_lines(const struct json_node *array, GString *out)
{
    for (const struct json_node *item = NULL; (item = json_node_next(array, item)) != NULL;) {
        json_node_append(item, out);
        g_string_append_c(out, '\n');
    }
}
