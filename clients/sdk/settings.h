/* What the environment and tailrace_init() say. */
#ifndef CLIENTS_SDK_SETTINGS_H
#define CLIENTS_SDK_SETTINGS_H

#include "clients/sdk/include/tailrace.h"
#include "proto/pool.h"

#include <limits.h>

struct settings {
    /* Absolute, so that chdir cannot move it. Empty if it is too long, and so cannot exist. */
    char run_dir[PATH_MAX];
    struct pool_identity identity; /* Its version, service, labels, warning and block_count. */
};

/* The first call reads the environment. The library makes it as it is loaded, since getenv is not
 * safe beside another thread's setenv, and some programs overwrite their environment. */
const struct settings *settings_get(void);

/* Changes nothing unless it returns TAILRACE_OK. */
tailrace_status settings_apply(const tailrace_options *options);

/* The variable's value, unless it is unset or empty, or the program is set-uid. */
const char *settings_variable(const char *name, const char *fallback);

/* For the entries of `environ`. */
static inline bool settings_starts_with(const char *entry, const char *start)
{
    return strncmp(entry, start, strlen(start)) == 0;
}

/* For the collector to log, about a setting that is ignored. */
void settings_warn(const char *warning);

struct settings_unit {
    const char *name;
    uint64_t factor;
};

/* Reads a number and one of `units`, which end with a NULL name. 0 if it is malformed. */
uint64_t settings_parse_quantity(const char *text, const struct settings_unit *units);

#endif
