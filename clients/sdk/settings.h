/* What the environment and tailrace_init() say. */
#ifndef CLIENTS_SDK_SETTINGS_H
#define CLIENTS_SDK_SETTINGS_H

#include "clients/sdk/include/tailrace.h"
#include "proto/pool.h"

#include <limits.h>

struct settings {
    /* Absolute, so that chdir cannot move it. Empty if it is too long, and so cannot exist. */
    char run_dir[PATH_MAX];
    struct pool_identity identity; /* Its service, labels, warning and block_count. */
};

/* The first call reads the environment. The library makes it as it is loaded, since getenv is not
 * safe beside another thread's setenv, and some programs overwrite their environment. */
const struct settings *settings_get(void);

/* Changes nothing unless it returns TAILRACE_OK. */
tailrace_status settings_apply(const tailrace_options *options);

#endif
