/* One rule at work: a position in each partition, and what the events before those add up to. It
 * does no I/O. One thread at a time, for all rules that share a workshop. */
#ifndef SERVER_RULES_RULE_H
#define SERVER_RULES_RULE_H

#include "server/query/cells.h"
#include "server/rules/series.h"

#include <stdatomic.h>

/* What rules share. Zero it, and set page.bytes_max. */
struct rule_workshop {
    struct series_page page;
    atomic_bool is_interrupted; /* Any thread may set it, to make a slow filter give up. */
    struct cells cells;
    uint32_t rows[BATCH_EVENTS_MAX];
    struct series *found[BATCH_EVENTS_MAX];
};

/* The store, as far as a new rule needs to know it. */
struct rule_log {
    uint64_t id;
    struct store_positions ends;
    bool is_shared;
};

struct rule;

/* The definition is valid. The rule goes on from `saved` or, if that is NULL, from its creation. */
struct rule *rule_new(const Tailrace__Definition *definition, const Tailrace__RuleCounts *saved,
                      const struct rule_log *log, struct rule_workshop *workshop);
void rule_free(struct rule *rule);

uint64_t rule_id(const struct rule *rule);
uint64_t rule_position(const struct rule *rule, size_t partition);
/* Adds what it reads of a batch. The keys, of struct text, are borrowed from the rule. */
void rule_add_parts(const struct rule *rule, uint32_t *columns, GArray *keys);

/* Counts the batch's events from the rule's position on, and moves past them. Row 0 has the
 * position `first`, which is not past the rule's. If it is interrupted, it does neither. */
void rule_count(struct rule *rule, struct batch *batch, uint64_t first, int64_t now_ns);
/* The events of its partition before `end` can no longer be read. */
void rule_miss(struct rule *rule, uint64_t end);
/* For when another rule needs room on the page. */
void rule_retire_idle(struct rule *rule, int64_t now_ns);

/* For a kept list. */
Tailrace__RuleCounts *rule_save(const struct rule *rule);
/* How many events before the ends it has yet to read. */
uint64_t rule_saved_lag(const Tailrace__RuleCounts *saved, const struct store_positions *ends);

#endif
