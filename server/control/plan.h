/* The recordings and triggers that are in force. No I/O. */
#ifndef SERVER_CONTROL_PLAN_H
#define SERVER_CONTROL_PLAN_H

#include "server/control/recording.h"
#include "server/control/trigger.h"

/* Starts zeroed. */
struct plan {
    uint64_t version;      /* Grows with each change. */
    GPtrArray *recordings; /* Of Tailrace__Recording. */
    GPtrArray *triggers;   /* Of struct trigger. It is replaced, so other threads may hold it. */
};

/* Takes two lists of definitions.h. */
void plan_adopt(struct plan *plan, const GPtrArray *recordings, const GPtrArray *triggers);
void plan_clear(struct plan *plan);

/* Returns whether any recording had ended. */
bool plan_drop_ended(struct plan *plan, int64_t now_ns);
/* NULL if it has been removed or changed. */
const struct trigger *plan_find_trigger(const struct plan *plan, uint64_t id);

/* Room for the message, which borrows from the plan too. */
struct plan_message {
    Tailrace__Plan plan;
    Tailrace__Recording shifted[PLAN_RECORDINGS_MAX];
    Tailrace__Recording *recordings[PLAN_RECORDINGS_MAX];
    Tailrace__Trigger *triggers[PLAN_TRIGGERS_MAX];
};

/* For a host whose clock is `shift_ns` ahead. */
Tailrace__Plan *plan_describe(const struct plan *plan, int64_t shift_ns, struct plan_message *room);

#endif
