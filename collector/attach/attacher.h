/* `collector --attach`: samples every matching process on the host, now and later. */
#ifndef COLLECTOR_ATTACH_ATTACHER_H
#define COLLECTOR_ATTACH_ATTACHER_H

#include "collector/host.h"
#include "common/base/error.h"

#include <stdint.h>

struct attacher;

/* Only checks the settings; a wrong one is ERROR_INVALID. `filter` may also be `all` or `none`.
 * Borrows its arguments. */
struct attacher *attacher_new(const char *filter, int64_t interval_ns, const char *run_dir,
                              const struct host *host, struct error *err);

/* False for `none`. */
bool attacher_is_wanted(const struct attacher *attacher);

/* Starts its thread, once the run directory exists. A failure says what would permit it. */
bool attacher_start(struct attacher *attacher, struct error *err);

/* Stops sampling, and leaves its pools to be drained. Accepts NULL. */
void attacher_free(struct attacher *attacher);

#endif
