/* The server's last plan, which the state directory keeps for the next start. */
#ifndef COLLECTOR_RECORDINGS_PLAN_H
#define COLLECTOR_RECORDINGS_PLAN_H

#include "common/base/error.h"
#include "proto/orders.h"

struct plan;

/* Starts empty if there is none. Borrows the descriptor. Fails for a newer format. */
struct plan *plan_open(int state_fd, struct error *err);
/* Accepts NULL. */
void plan_free(struct plan *plan);

/* Lasts until the plan is next replaced. */
const Tailrace__Plan *plan_message(const struct plan *plan);

/* Copies and saves it, unless it is the same. Returns whether it was news. */
bool plan_replace(struct plan *plan, const Tailrace__Plan *message);

#endif
