#include "server/control/trigger.h"

#include "common/base/json.h"
#include "common/filter/filter.h"
#include "common/http/url.h"
#include "proto/message.h"
#include "server/control/setting.h"

#define COOLDOWN_MIN_NS (100 * NS_PER_MS)

enum member {
    MEMBER_NAME,
    MEMBER_WHEN,
    MEMBER_WHERE,
    MEMBER_BEFORE,
    MEMBER_AFTER,
    MEMBER_COOLDOWN,
    MEMBER_WEBHOOK,
    MEMBERS,
};

static const char *const member_names[MEMBERS + 1] = {
    [MEMBER_NAME] = "name",       [MEMBER_WHEN] = "when",   [MEMBER_WHERE] = "where",
    [MEMBER_BEFORE] = "before",   [MEMBER_AFTER] = "after", [MEMBER_COOLDOWN] = "cooldown",
    [MEMBER_WEBHOOK] = "webhook",
};

static bool read_when(const struct json_node *node, int64_t now_ns, char **when, struct error *err)
{
    if (!setting_text(node, "when", PLAN_WHEN_BYTES_MAX, when, err)) {
        return false;
    }
    if (*when == NULL) {
        return error_set(err, ERROR_INVALID,
                         "when is missing or empty; it must be a filter of events, such as dur>1s");
    }
    struct filter *filter = filter_parse(node->text.data, now_ns, NULL, err);
    bool is_valid = filter != NULL && filter_check_slips(filter, err);
    filter_free(filter);
    return is_valid || error_prefix(err, "when");
}

static bool read_webhook(const struct json_node *node, char **webhook, struct error *err)
{
    return setting_text(node, "webhook", SIZE_MAX, webhook, err) &&
           (*webhook == NULL || url_check(*webhook, "webhook", err));
}

/* Without its name and its id. */
static struct trigger *parse(const struct json_node *object, int64_t now_ns, struct error *err)
{
    static const struct duration_bounds before = {BEFORE_DEFAULT_NS, 0, BEFORE_MAX_NS};
    static const struct duration_bounds after = {5 * NS_PER_SECOND, 0, AFTER_MAX_NS};
    static const struct duration_bounds cooldown = {NS_PER_MINUTE, 0, 30 * NS_PER_DAY};
    const struct json_node *members[MEMBERS];
    struct trigger *trigger = g_new0(struct trigger, 1);
    Tailrace__Trigger *settings = &trigger->settings;
    tailrace__trigger__init(settings);
    settings->has_before_ns = settings->has_after_ns = settings->has_cooldown_ns = true;
    if (json_body_members(object, member_names, members, err) &&
        read_when(members[MEMBER_WHEN], now_ns, &settings->when, err) &&
        setting_where(members[MEMBER_WHERE], &settings->where, err) &&
        setting_duration(members[MEMBER_BEFORE], "before", before, &settings->before_ns, err) &&
        setting_duration(members[MEMBER_AFTER], "after", after, &settings->after_ns, err) &&
        setting_duration(members[MEMBER_COOLDOWN], "cooldown", cooldown, &settings->cooldown_ns,
                         err) &&
        read_webhook(members[MEMBER_WEBHOOK], &trigger->webhook, err)) {
        settings->cooldown_ns = MAX(settings->cooldown_ns, COOLDOWN_MIN_NS);
        return trigger;
    }
    trigger_free(trigger);
    return NULL;
}

/* The webhook is no part of it, so a new one does not end the cooldown. */
static char *read_meaning(const struct json_node *object, int64_t now_ns, struct error *err)
{
    struct trigger *trigger = parse(object, now_ns, err);
    if (trigger == NULL) {
        return NULL;
    }
    g_autoptr(GByteArray) packed = g_byte_array_new();
    message_append(packed, &trigger->settings.base);
    trigger_free(trigger);
    return g_base64_encode(packed->data, packed->len);
}

static void append_without_secrets(const struct json_node *object, GString *out)
{
    struct json *json = json_new(out);
    json_open_object(json, NULL);
    for (const struct json_node *node = NULL; (node = json_node_next(object, node)) != NULL;) {
        g_autoptr(GString) value = g_string_new(NULL);
        g_autofree char *webhook = NULL;
        struct error none;
        if (strcmp(node->key.data, "webhook") == 0 && read_webhook(node, &webhook, &none) &&
            webhook != NULL) {
            g_autofree char *shown = url_hide_secrets(webhook);
            json_append_string(value, text_of(shown));
        } else {
            json_node_append(node, value);
        }
        json_raw(json, node->key.data, text_of(value->str));
    }
    json_close_object(json);
    json_free(json);
}

const struct definition_kind trigger_kind = {
    .singular = "trigger",
    .plural = "triggers",
    .file = KEPT_TRIGGERS,
    .count_max = PLAN_TRIGGERS_MAX,
    .read_meaning = read_meaning,
    .append_without_secrets = append_without_secrets,
};

struct trigger *trigger_new(const Tailrace__Definition *definition)
{
    struct json_tree *tree = json_body_tree_new();
    struct error none;
    struct trigger *trigger = parse(json_tree_read(tree, text_of(definition->settings), &none),
                                    definition->created_ns, &none);
    json_tree_free(tree);
    g_assert(trigger != NULL);
    trigger->settings.name = g_strdup(definition->name);
    MESSAGE_SET(&trigger->settings, id, definition->id);
    return trigger;
}

void trigger_free(struct trigger *trigger)
{
    g_free(trigger->settings.name);
    g_free(trigger->settings.when);
    g_free(trigger->settings.where);
    g_free(trigger->webhook);
    g_free(trigger);
}
