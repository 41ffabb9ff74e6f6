/* How far a host's wall clock is ahead of the server's. It is only shown: no event's time changes.
 */
#ifndef PROTO_CLOCK_OFFSET_H
#define PROTO_CLOCK_OFFSET_H

#include <stdbool.h>
#include <stdint.h>

struct clock_offset {
    bool is_known;
    int64_t ns;       /* Negative if it is behind. */
    int64_t error_ns; /* The true offset was within this of `ns`. */
};

#endif
