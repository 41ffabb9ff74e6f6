/* Points in time: nanoseconds since 1970 in UTC, in 64 bits. */
#ifndef COMMON_BASE_TIMESTAMP_H
#define COMMON_BASE_TIMESTAMP_H

#include "common/base/error.h"

#include <stdint.h>

/* RFC 3339. A space for the `T`, lower case and a bare date are fine; no zone means UTC. */
bool timestamp_parse_rfc3339(const char *string, int64_t *ns, struct error *err);
/* That, or `now`, a duration ago (`5m`, `now-5m`), or Unix seconds. */
bool timestamp_parse(const char *string, int64_t now_ns, int64_t *ns, struct error *err);

struct timestamp_text {
    char text[32];
};

/* `2026-12-25T10:43:44.123456789Z`. */
struct timestamp_text timestamp_format(int64_t ns);

#endif
