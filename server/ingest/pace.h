/* When a link must rest, so that one which floods leaves the server to the others. No I/O. */
#ifndef SERVER_INGEST_PACE_H
#define SERVER_INGEST_PACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. Times are the steady clock's. */
struct pace {
    int64_t rests_until_ns;
    int64_t turn_ns;       /* The work that it has made since its last turn ended. */
    int64_t paid_until_ns; /* At the rate, what it has sent would have taken until then. */
};

/* Ends its turn after 1 ms of work. One read can hold a thousand frames of 65,536 events.
 * A turn that one message made much longer is paid for with a rest of up to a second. */
void pace_note_work(struct pace *pace, int64_t cpu_ns, int64_t now_ns);
/* Counts a frame as its events, or as one for each 32 bytes if that is more. Returns whether the
 * link is now more than 2 s ahead of `rate`, and rests for that. A rate of 0 is no limit. */
bool pace_charge(struct pace *pace, uint64_t rate, uint32_t events, size_t bytes, int64_t now_ns);

#endif
