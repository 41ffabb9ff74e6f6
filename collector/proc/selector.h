/* The filter of --attach, which is asked about processes instead of events. One thread at a time.
 */
#ifndef COLLECTOR_PROC_SELECTOR_H
#define COLLECTOR_PROC_SELECTOR_H

#include "collector/host.h"
#include "collector/proc/identity.h"
#include "common/base/error.h"

struct selector;

/* `source` is a filter on host, service, pid and labels, or `all`. Borrows `host`. */
struct selector *selector_new(const char *source, const struct host *host, struct error *err);
/* Accepts NULL. */
void selector_free(struct selector *selector);

bool selector_matches(struct selector *selector, const struct identity *identity);

#endif
