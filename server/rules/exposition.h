/* The rules' counts as Prometheus text. All rules share the families, and differ by the label
 * `rule`, so no name that a user picks can clash with another. */
#ifndef SERVER_RULES_EXPOSITION_H
#define SERVER_RULES_EXPOSITION_H

#include "server/store/store.h"

/* `rules` is of Tailrace__RuleCounts. Their lag is how far they are behind the ends. */
void exposition_write(GString *out, const GPtrArray *rules, const struct store_positions *ends);

#endif
