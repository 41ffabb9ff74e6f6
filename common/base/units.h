/* Sizes and durations as people type and read them. */
#ifndef COMMON_BASE_UNITS_H
#define COMMON_BASE_UNITS_H

#include "common/base/error.h"

#include <stdint.h>

/* `64MiB`, `1.5GB`; `500ms`, `7d`, `1h30m`. A bare number other than 0 is refused, and
 * what is finer than a byte or a nanosecond is rounded down. */
bool units_parse_size(const char *string, uint64_t *bytes, struct error *err);
bool units_parse_duration(const char *string, int64_t *ns, struct error *err);

/* Returned by value, so that `units_format_size(n).text` can be a printf argument. */
struct units_text {
    char text[32];
};

/* About three significant digits, in a form that the parsers accept: `1.5MiB`, `1.84ms`,
 * `1m40s`. */
struct units_text units_format_size(uint64_t bytes);
struct units_text units_format_duration(int64_t ns);

#endif
