/* Evaluates the triggers on the events of one request, such as an import. */
#ifndef SERVER_CONTROL_SENTRY_H
#define SERVER_CONTROL_SENTRY_H

#include "proto/batch.h"
#include "server/control/control.h"

struct sentry;

/* On the HTTP thread. It has the triggers that are in force now. */
struct sentry *sentry_new(struct control *control);
/* Whether there are any. */
bool sentry_has_triggers(const struct sentry *sentry);
/* Any thread, one at a time. A trigger that is cooling down costs nothing. */
void sentry_inspect(struct sentry *sentry, struct batch *batch);
/* On the HTTP thread, once the events are durable: fires each trigger for its newest match,
 * unless the server is stopping. False if that takes a while, as it does in a cluster: it then
 * posts `again`, which is to call this once more. */
bool sentry_fire(struct sentry *sentry, struct task *again);
void sentry_free(struct sentry *sentry);

#endif
