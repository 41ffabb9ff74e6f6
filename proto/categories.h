/* Sets of categories, as pool.h's rules. */
#ifndef PROTO_CATEGORIES_H
#define PROTO_CATEGORIES_H

#include "common/base/error.h"
#include "proto/pool.h"

/* `all`, `none`, a list such as `db,http`, or all but some: `all,-cache`. A message calls the
 * setting `name`. */
bool categories_parse(const char *text, const char *name, struct pool_rule *rule,
                      struct error *err);

static inline struct pool_rule categories_none(void)
{
    return (struct pool_rule){POOL_RULE_MAGIC, POOL_VERSION, true, {0}};
}

/* Switches on in `rule` all that is on in `more`. Where that does not fit a rule, all are on. */
void categories_add(struct pool_rule *rule, const struct pool_rule *more);

#endif
