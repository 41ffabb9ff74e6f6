/* Lets one thread have another do a step of its work, one job at a time, while it prepares the
 * next. The other thread starts with the first job, and has the priority of the first. */
#ifndef COMMON_BASE_RELAY_H
#define COMMON_BASE_RELAY_H

#include "common/base/error.h"

typedef bool relay_work(void *context, void *job, struct error *err);

struct relay;

struct relay *relay_new(const char *name, relay_work *work, void *context);
/* Waits for the job under way. Accepts NULL. */
void relay_free(struct relay *relay);

/* Waits for the job under way, which is the caller's again afterwards. Once a job has failed, these
 * two do. */
bool relay_wait(struct relay *relay, struct error *err);
/* Does the same, and starts the next. */
bool relay_pass(struct relay *relay, void *job, struct error *err);

#endif
