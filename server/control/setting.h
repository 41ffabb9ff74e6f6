/* Reads the members that recordings, triggers and snapshots share. A `node` is NULL for a member
 * that is absent, and a message calls it `name`. */
#ifndef SERVER_CONTROL_SETTING_H
#define SERVER_CONTROL_SETTING_H

#include "common/base/clock.h"
#include "server/definitions/json_body.h"

#define BEFORE_DEFAULT_NS (30 * NS_PER_SECOND)
#define BEFORE_MAX_NS NS_PER_DAY
#define AFTER_MAX_NS NS_PER_HOUR

struct duration_bounds {
    int64_t default_ns;
    int64_t min_ns;
    int64_t max_ns;
};

bool setting_duration(const struct json_node *node, const char *name, struct duration_bounds bounds,
                      int64_t *ns, struct error *err);

/* `*text` gets a copy without spaces at its ends, or NULL if that is empty. The caller frees it,
 * also after a failure. */
bool setting_text(const struct json_node *node, const char *name, size_t bytes_max, char **text,
                  struct error *err);
/* The same for `where`, which is NULL for everywhere. */
bool setting_where(const struct json_node *node, char **text, struct error *err);

#endif
