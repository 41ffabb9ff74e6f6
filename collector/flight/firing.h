/* Makes the Firings of orders.proto. */
#ifndef COLLECTOR_FLIGHT_FIRING_H
#define COLLECTOR_FLIGHT_FIRING_H

#include "collector/flight/window.h"
#include "proto/event.h"
#include "proto/orders.h"

/* With a new id, and as much of the event as fits. `trigger` is NULL for a crash. Everything is
 * copied, and the result is for firing_free(). */
Tailrace__Firing *firing_new(const Tailrace__Trigger *trigger, const struct event *event,
                             struct window window, int64_t now_ns);
Tailrace__Firing *firing_copy(const Tailrace__Firing *firing);
/* Accepts NULL. */
void firing_free(Tailrace__Firing *firing);

#endif
