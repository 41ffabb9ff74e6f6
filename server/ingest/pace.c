#include "server/ingest/pace.h"

#include "common/base/clock.h"

#include <glib.h>

#define TURN_NS NS_PER_MS
#define BETWEEN_TURNS_NS (50 * NS_PER_US)
/* Far more than a collector's frame takes. A made-up one of 400 bytes can take 100 ms. */
#define LONG_TURN_NS (5 * NS_PER_MS)
#define LONG_REST_NS_MAX NS_PER_SECOND
#define BURST_NS (2 * NS_PER_SECOND)

enum {
    BYTES_PER_EVENT = 32,
    REST_PER_LONG_WORK = 9,
};

void pace_note_work(struct pace *pace, int64_t cpu_ns, int64_t now_ns)
{
    pace->turn_ns += cpu_ns;
    if (pace->turn_ns >= TURN_NS) {
        int64_t long_rest_ns = (pace->turn_ns - LONG_TURN_NS) * REST_PER_LONG_WORK;
        int64_t rest_ns = CLAMP(long_rest_ns, BETWEEN_TURNS_NS, LONG_REST_NS_MAX);
        pace->rests_until_ns = MAX(pace->rests_until_ns, now_ns + rest_ns);
        pace->turn_ns = 0;
    }
}

bool pace_charge(struct pace *pace, uint64_t rate, uint32_t events, size_t bytes, int64_t now_ns)
{
    if (rate == 0) {
        return false;
    }
    uint64_t cost = MAX(events, bytes / BYTES_PER_EVENT);
    pace->paid_until_ns = MAX(pace->paid_until_ns, now_ns) + (int64_t)(cost * NS_PER_SECOND / rate);
    pace->rests_until_ns = MAX(pace->rests_until_ns, pace->paid_until_ns - BURST_NS);
    return pace->rests_until_ns > now_ns;
}
