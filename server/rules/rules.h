/* Rules (docs/rules.md): their definitions, and the thread that follows the log for them.
 *
 * A scrape never reads what that thread is counting in. It asks the thread to catch up and save,
 * and shows what was saved last. So a restart goes on from no less than any scrape has seen, and a
 * slow filter or disk delays a scrape only until its deadline. */
#ifndef SERVER_RULES_RULES_H
#define SERVER_RULES_RULES_H

#include "common/base/clock.h"
#include "server/definitions/definitions.h"

/* How long it is worth waiting for the thread. */
#define RULES_PATIENCE_NS (2 * NS_PER_SECOND)

extern const struct definition_kind rule_kind;

struct rules;

/* Reads the files, and starts the thread. */
struct rules *rules_start(struct store *store, struct error *err);
/* Saves the counts and ends the thread, before the store closes. Accepts NULL. */
void rules_stop(struct rules *rules);
/* After that, once the store can no longer call rules_wake(). Accepts NULL. */
void rules_free(struct rules *rules);

struct definitions *rules_definitions(const struct rules *rules);

/* Says that the log has grown. Any thread; it does not block. */
void rules_wake(struct rules *rules);

/* Appends the families, with all that was stored before the call unless that would take past
 * `deadline_ns`, on the steady clock. Any thread that may wait so long. */
void rules_write_metrics(struct rules *rules, int64_t deadline_ns, GString *out);

#endif
