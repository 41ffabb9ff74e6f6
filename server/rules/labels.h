/* The fields of a rule's `by` and their values as Prometheus labels; docs/rules.md has the table.
 * Saved series are known by this text, so it must not change. */
#ifndef SERVER_RULES_LABELS_H
#define SERVER_RULES_LABELS_H

#include "server/rules/settings.h"

#define RULE_OVERFLOW_LABELS ",overflow=\"true\""

/* Gives each field a name of its own, which the caller frees, also after a failure. */
bool rule_labels_name(const struct named_field *by, size_t count, char **names, struct error *err);

/* Appends the labels, each after a comma. `values` has the JSON of each field of `by`, as keys.h
 * makes it. `tree` is scratch space. */
void rule_labels_append(GString *out, const struct rule_settings *settings,
                        const struct text *values, struct json_tree *tree);

#endif
