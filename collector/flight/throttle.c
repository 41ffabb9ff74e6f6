#include "collector/flight/throttle.h"

enum {
    /* Small frames share a run, so that the spool's size bounds the list. */
    RUN_BYTES = 256 << 10
};

struct run {
    uint64_t last_frame;
    uint64_t bytes;
};

void throttle_clear(struct throttle *throttle)
{
    g_queue_clear_full(&throttle->runs, g_free);
    throttle->bytes = 0;
}

size_t throttle_batch_bytes(const struct spool_status *spool)
{
    return MIN(spool->limit_bytes / 4, FRAME_BYTES_MAX - sizeof(struct frame_header));
}

bool throttle_admits(struct throttle *throttle, const struct spool_status *spool, bool is_paced)
{
    for (struct run *run; (run = g_queue_peek_head(&throttle->runs)) != NULL &&
                          run->last_frame <= spool_acknowledged_frames(spool);) {
        throttle->bytes -= run->bytes;
        g_free(g_queue_pop_head(&throttle->runs));
    }
    return spool->bytes + throttle_batch_bytes(spool) <= spool->limit_bytes / 2 &&
           (!is_paced || throttle->bytes < THROTTLE_UNACKNOWLEDGED_BYTES);
}

void throttle_add(struct throttle *throttle, const struct spool_status *spool, size_t bytes)
{
    struct run *run = g_queue_peek_tail(&throttle->runs);
    if (run == NULL || run->bytes >= RUN_BYTES) {
        run = g_new0(struct run, 1);
        g_queue_push_tail(&throttle->runs, run);
    }
    run->last_frame = spool->spooled_frames;
    run->bytes += bytes;
    throttle->bytes += bytes;
}
