/* By how much times are moved on their way to a host, and back, because its clock is off. */
#ifndef SERVER_CONTROL_SHIFT_H
#define SERVER_CONTROL_SHIFT_H

#include "common/base/clock.h"
#include "proto/clock_offset.h"

#include <glib.h>
#include <stdlib.h>

#define SHIFT_TOLERANCE_NS (100 * NS_PER_MS)
/* Some 70 years. Within it, a time from a host can be moved without overflow. */
#define SHIFT_MAX_NS (INT64_MAX / 4)

/* A shift stays while a measurement bears it out, so that noise does not move it. */
static inline int64_t shift_update(int64_t shift_ns, struct clock_offset offset)
{
    int64_t ns = CLAMP(offset.ns, -SHIFT_MAX_NS, SHIFT_MAX_NS);
    if (llabs(ns - shift_ns) <= offset.error_ns + SHIFT_TOLERANCE_NS) {
        return shift_ns;
    }
    return llabs(ns) <= offset.error_ns + SHIFT_TOLERANCE_NS ? 0 : ns;
}

/* `host_ns` may be anything. */
static inline int64_t shift_back(int64_t host_ns, int64_t shift_ns)
{
    return CLAMP(host_ns, -SHIFT_MAX_NS, 2 * SHIFT_MAX_NS) - shift_ns;
}

#endif
