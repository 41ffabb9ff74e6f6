/* What `top` and `diff` share: asking for a profile's functions, and showing its values. */
#ifndef CLIENTS_CLI_CLIENT_PROFILE_REPLY_H
#define CLIENTS_CLI_CLIENT_PROFILE_REPLY_H

#include "clients/cli/client/reply.h"
#include "clients/cli/output/table.h"

enum {
    PROFILE_FUNCTIONS_MAX = 250000 /* The server gives no more. */
};

/* What --limit asks for. */
size_t profile_reply_limit(const struct options *options);
/* A target with --type, --from and --to, to which more can be added. */
GString *profile_reply_target(const struct options *options, const char *filter, size_t limit);

/* 0 if the member is absent. */
long double profile_reply_value(const struct json_node *object, const char *key);
/* Empty if it is. */
struct text profile_reply_text(const struct json_node *object, const char *key);

/* Both are for g_free(). The second is for a sentence, and so always has the unit. */
char *profile_reply_format(const struct json_node *reply, long double value);
char *profile_reply_describe(const struct json_node *reply, long double value);

void profile_reply_add_value(struct table *table, const struct json_node *reply, long double value);

#endif
