/* What the collector says about itself. The drain thread posts its figures, and any other reads
 * them: neither waits for the other's work, or for the disk. */
#ifndef COLLECTOR_MONITOR_MONITOR_H
#define COLLECTOR_MONITOR_MONITOR_H

#include "collector/flight/flight.h"
#include "collector/uplink/uplink.h"

struct monitor;

/* Borrows its arguments. */
struct monitor *monitor_new(struct drain *drain, const struct flight *flight,
                            struct uplink *uplink);
void monitor_free(struct monitor *monitor);

/* ---- For the drain thread ---- */

/* Around all that it does between two waits. The second posts the figures, and hands the
 * list of profiled processes to the link. */
void monitor_begin_work(struct monitor *monitor, int64_t now_ns);
void monitor_end_work(struct monitor *monitor);

/* ---- For any thread. `now_ns` is on the steady clock. ---- */

void monitor_set_stopping(struct monitor *monitor);

/* Fails if the drain thread is stuck. */
bool monitor_check_alive(struct monitor *monitor, int64_t now_ns, struct error *err);
/* Also fails before the first drain, and while stopping. The server plays no part in it. */
bool monitor_check_ready(struct monitor *monitor, int64_t now_ns, struct error *err);

void monitor_write_metrics(struct monitor *monitor, GString *out);

#endif
