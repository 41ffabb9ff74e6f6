/* Reads the log once for all rules. It has no thread, and calls may wait for the disk. One thread
 * at a time. */
#ifndef SERVER_RULES_COUNTER_H
#define SERVER_RULES_COUNTER_H

#include "server/store/kept.h"

struct counter;

/* `definitions` is a list of definitions.h, and `saved` is what was read of KEPT_RULE_COUNTS.
 * In a shared store, a rule that has no counts there waits for the cluster's. */
struct counter *counter_new(struct store *store, const GPtrArray *definitions,
                            const struct kept *saved, int64_t now_ns);
/* Accepts NULL. */
void counter_free(struct counter *counter);

/* Any thread. Makes counter_step() give up soon, and do nothing until counter_resume(). */
void counter_interrupt(struct counter *counter);
void counter_resume(struct counter *counter);

/* Starts the rules that are new and drops those that are gone. Returns whether there were any.
 * Unless `inherited` is NULL, those that wait start too: from those counts, or from their creation.
 */
bool counter_adopt(struct counter *counter, const GPtrArray *definitions,
                   const GPtrArray *inherited);
/* How many rules wait. They are neither counted nor saved. */
size_t counter_waiting(const struct counter *counter);

/* The least of the rules', or UINT64_MAX if there are none. */
uint64_t counter_position(const struct counter *counter, size_t partition);
/* Takes the rules that are there through the next frame or block. Returns false if it was
 * interrupted, or could not read, which it logs. */
bool counter_step(struct counter *counter, size_t partition, int64_t now_ns);
/* Lets go of any file. */
void counter_rest(struct counter *counter);

/* A kept list of Tailrace__RuleCounts, in the order of the definitions. */
GPtrArray *counter_save(const struct counter *counter);

#endif
