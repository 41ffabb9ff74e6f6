/* A rule's JSON object (docs/rules.md), checked and with its defaults. */
#ifndef SERVER_RULES_SETTINGS_H
#define SERVER_RULES_SETTINGS_H

#include "common/filter/filter.h"
#include "server/rules/buckets.h"

enum {
    RULE_BY_MAX = 8
};

struct rule_settings {
    char *q;
    struct filter *filter;
    struct named_field by[RULE_BY_MAX];
    char *label_names[RULE_BY_MAX];
    size_t by_count;
    struct named_field of;
    struct rule_buckets buckets;
    size_t max_series;
};

/* It leaves `name` to the caller. `now_ns` anchors the filter. Clear the settings either way. */
bool rule_settings_parse(struct rule_settings *settings, const struct json_node *object,
                         int64_t now_ns, struct error *err);
void rule_settings_clear(struct rule_settings *settings);

/* For a struct definition_kind. */
char *rule_settings_read_meaning(const struct json_node *object, int64_t now_ns, struct error *err);

#endif
