/* Whether a difference of two profiles is a regression (docs/profiles.md). */
#ifndef CLIENTS_CLI_COMMANDS_VERDICT_H
#define CLIENTS_CLI_COMMANDS_VERDICT_H

#include "clients/cli/cli.h"
#include "common/formats/json_tree.h"

struct verdict_rule {
    bool is_normalized;
    bool has_limit;
    long double percent; /* Of the base's total. */
};

/* Reads --normalize and --fail-over. */
bool verdict_read_rule(const struct options *options, struct verdict_rule *rule, struct error *err);

/* What percentages are of: the base's total, once it is scaled. Never negative. */
long double verdict_measure(const struct json_node *reply);
/* `member` is `self` or `total`. */
long double verdict_growth(const struct json_node *function, const char *member);
bool verdict_blames(const struct verdict_rule *rule, const struct json_node *reply,
                    const struct json_node *function);

/* Prints the reasons, and returns the exit status. */
enum cli_status verdict_pass(const struct verdict_rule *rule, const struct json_node *reply);

#endif
