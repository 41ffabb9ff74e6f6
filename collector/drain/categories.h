/* Category switches: from the flag's text to the gates in each pool. */
#ifndef COLLECTOR_DRAIN_CATEGORIES_H
#define COLLECTOR_DRAIN_CATEGORIES_H

#include "collector/drain/pool_file.h"

/* `all`, `none`, a list such as `db,http`, or all but some: `all,-cache`. */
bool categories_parse(const char *text, struct pool_rule *rule, struct error *err);

/* Cheap once the pool has the rule and no new sites. */
void categories_apply(const struct pool_rule *rule, struct pool_file *pool);

#endif
