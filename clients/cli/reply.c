#include "clients/cli/reply.h"

#include "clients/cli/output.h"

const struct json_node *reply_member(const struct json_node *object, const char *key)
{
    if (object == NULL || object->type != JSON_OBJECT) {
        return NULL;
    }
    const struct json_node *member = json_node_next(object, NULL);
    while (member != NULL && !text_equal(member->key, text_of(key))) {
        member = json_node_next(object, member);
    }
    return member;
}

uint64_t reply_count(const struct json_node *object, const char *key)
{
    const struct json_node *member = reply_member(object, key);
    guint64 count = 0;
    if (member != NULL && member->type == JSON_NUMBER) {
        (void)g_ascii_string_to_unsigned(member->text.data, 10, 0, UINT64_MAX, &count, NULL);
    }
    return count;
}

void reply_note_warnings(const struct json_node *reply, const char *lead)
{
    const struct json_node *warnings = reply_member(reply, "warnings");
    const struct json_node *warning = NULL;
    while (warnings != NULL && (warning = json_node_next(warnings, warning)) != NULL) {
        if (warning->type == JSON_STRING) {
            output_note("%swarning: %s", lead, warning->text.data);
        }
    }
}
