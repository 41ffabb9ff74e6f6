/* Measures how far behind a link's frames are. No I/O.
 *
 * A frame does not say when it was made. But frames come in the order of their making, so each is
 * no older than the latest end of any streamed event so far, nor than a time at which the link was
 * seen to have nothing to send. The lag is counted from the later of those. */
#ifndef SERVER_INGEST_LAG_GAUGE_H
#define SERVER_INGEST_LAG_GAUGE_H

#include "proto/batch.h"
#include "proto/clock_offset.h"

/* Zeroed, it has seen no frame. */
struct lag_gauge {
    bool is_known;
    int64_t arrived_ns;        /* Of the latest streamed frame, on the server's wall clock. */
    int64_t made_ns;           /* When it was made at the earliest, on the host's. */
    struct clock_offset clock; /* As of then, or the first reading after. */
    int64_t floor_ns;          /* No frame to come is older, on the host's clock. */
    bool is_quiet;             /* It had nothing under way at the last reading, nor since. */
};

/* For each frame. `clock` may be unknown. */
void lag_gauge_note_frame(struct lag_gauge *gauge, const struct batch *batch, int64_t wall_ns,
                          struct clock_offset clock);
/* For each reading of the host's clock, which showed `host_ns`. A link is busy while the collector
 * may be waiting for the server. */
void lag_gauge_note_reading(struct lag_gauge *gauge, int64_t host_ns, struct clock_offset clock,
                            bool is_busy);
/* False until a streamed frame has come. */
bool lag_gauge_read(const struct lag_gauge *gauge, int64_t *lag_ns);

#endif
