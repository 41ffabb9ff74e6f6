/* A tracer on a thread of its own, inside the collector. It logs its trouble. */
#ifndef COLLECTOR_DOTNET_ESCORT_H
#define COLLECTOR_DOTNET_ESCORT_H

#include "collector/dotnet/tracer.h"

struct escort;

/* As tracer_start(). */
struct escort *escort_start(const struct tracer_options *options, const struct identity *identity,
                            struct error *err);
/* Has it stop, and does not wait. */
void escort_dismiss(struct escort *escort);
/* Waits for it to end. Accepts NULL. */
void escort_free(struct escort *escort);

bool escort_has_ended(const struct escort *escort);
const struct identity *escort_identity(const struct escort *escort);

#endif
