/* Category switches: from a rule to the gates in a pool. */
#ifndef COLLECTOR_DRAIN_GATES_H
#define COLLECTOR_DRAIN_GATES_H

#include "collector/drain/pool_file.h"

/* Cheap once the pool has the rule and no new sites. */
void gates_apply(const struct pool_rule *rule, struct pool_file *pool);

#endif
