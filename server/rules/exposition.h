/* The rules' counts as Prometheus text. All rules share the families, and differ by the label
 * `rule`, so no name that a user picks can clash with another. */
#ifndef SERVER_RULES_EXPOSITION_H
#define SERVER_RULES_EXPOSITION_H

#include <glib.h>
#include <stdint.h>

/* `rules` is of Tailrace__RuleCounts. Their lag is how far they are behind the position `end`. */
void exposition_write(GString *out, const GPtrArray *rules, uint64_t end);

#endif
