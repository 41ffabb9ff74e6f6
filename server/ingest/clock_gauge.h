/* Measures how far a host's clock is from the server's, by probes on its link (proto/link.proto).
 * No I/O. */
#ifndef SERVER_INGEST_CLOCK_GAUGE_H
#define SERVER_INGEST_CLOCK_GAUGE_H

#include "proto/clock_offset.h"
#include "proto/link.pb-c.h"

/* Zeroed, it owes its first probe. */
struct clock_gauge {
    uint64_t probe_id;
    bool is_waiting; /* For that probe's reading. A collector that never answers gets no other. */
    int64_t probed_wall_ns;
    int64_t probed_ns;
    struct clock_offset offset;
    int64_t measured_ns;
};

/* `now_ns` is on the steady clock. */

bool clock_gauge_is_due(const struct clock_gauge *gauge, int64_t now_ns);
/* Returns the id for the probe that is sent now. */
uint64_t clock_gauge_probe(struct clock_gauge *gauge, int64_t now_ns, int64_t wall_ns);
/* False if the reading answers no probe, or is impossible. */
bool clock_gauge_read(struct clock_gauge *gauge, const Tailrace__ClockReading *reading,
                      int64_t now_ns);

#endif
