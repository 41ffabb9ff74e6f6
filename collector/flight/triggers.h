/* The plan's triggers: which events fire them, and when they may fire again. It does no I/O, and
 * the only clock that it reads is that of its own work. One thread at a time. */
#ifndef COLLECTOR_FLIGHT_TRIGGERS_H
#define COLLECTOR_FLIGHT_TRIGGERS_H

#include "collector/flight/firing.h"
#include "proto/batch.h"

struct moment {
    int64_t wall_ns;
    int64_t steady_ns; /* Greater than 0. */
};

struct triggers;

/* `fire` gets each firing, and owns it. */
struct triggers *triggers_new(void (*fire)(void *context, Tailrace__Firing *firing), void *context);
void triggers_free(struct triggers *triggers);

/* Copies the plan's triggers, in place of the last plan's. One with the same id goes on as it was,
 * and one that it cannot read is logged. */
void triggers_set_plan(struct triggers *triggers, const Tailrace__Plan *plan, struct moment now);
bool triggers_are_set(const struct triggers *triggers);

/* Whether any is not cooling down. */
bool triggers_want_events(const struct triggers *triggers, struct moment now);
void triggers_match(struct triggers *triggers, struct batch *events, struct moment now);

/* Whether any of those has a `dur` term. If so, a look is triggers_match_open() for each batch of
 * live_spans.h and then triggers_end_look(), all at the same moment. */
bool triggers_want_open_spans(const struct triggers *triggers, struct moment now);
void triggers_match_open(struct triggers *triggers, struct batch *spans, struct moment now);
void triggers_end_look(struct triggers *triggers, struct moment now);

/* Takes on what is left of the cooldown of a firing that an earlier start may have made. */
void triggers_recall(struct triggers *triggers, const Tailrace__Firing *firing, struct moment now);

/* Takes on the server's cooldown, if the receipt is for a trigger's last firing. */
void triggers_take_receipt(struct triggers *triggers, const Tailrace__Receipt *receipt,
                           struct moment now);

#endif
