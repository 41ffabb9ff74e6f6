/* Tells a program what the recordings want of it: its category switches and its wish. */
#ifndef COLLECTOR_DRAIN_GATES_H
#define COLLECTOR_DRAIN_GATES_H

#include "collector/drain/pool_file.h"

/* Cheap once the pool has the rule and no new sites. */
void gates_apply(const struct pool_rule *rule, struct pool_file *pool);

/* Only a .NET process has any. Before the wish. */
void gates_give_providers(const struct recordings *recordings, struct pool_file *pool);

void gates_give_wish(const struct wants *wants, struct pool_file *pool);

#endif
