#include "server/store/totals.h"

static void add_segment(struct store_totals *totals, const struct store_segment *segment)
{
    uint64_t readable = segment->end - segment->first - segment->missing;
    totals->events += readable;
    totals->bytes += segment->bytes;
    /* Damage at the start of the log leaves a segment without a first time. */
    if (readable > 0 && segment->first_ns > INT64_MIN) {
        totals->first_ns = MIN(totals->first_ns, segment->first_ns);
        totals->last_ns = MAX(totals->last_ns, segment->last_ns);
    }
    if (segment->missing > 0 || segment->damaged_bytes > 0) {
        totals->damaged_segments++;
        totals->damaged_events += segment->missing;
    } else if (segment->state == SEGMENT_CLOSED && !segment->is_sealed) {
        totals->unsealed_segments++;
        totals->unsealed_bytes += segment->bytes;
    }
}

/* Unlike the oldest segment's first_ns, it is not thrown far by an old import or a wrong clock. */
static int64_t kept_since_ns(const struct store_segment *oldest, int64_t roll_every_ns)
{
    return CLAMP(oldest->first_ns, oldest->arrived_ns - roll_every_ns, oldest->arrived_ns);
}

struct store_totals totals_add_up(struct store *store, const GArray *segments)
{
    struct store_totals totals = {
        .first_ns = INT64_MAX, .last_ns = INT64_MIN, .since_ns = INT64_MAX};
    int64_t roll_every_ns = store_health(store).limits.roll_every_ns;
    size_t former = SIZE_MAX;
    for (size_t i = 0; i < segments->len; i++) {
        const struct store_segment *segment = &g_array_index(segments, struct store_segment, i);
        add_segment(&totals, segment);
        /* Retention takes the oldest of all partitions first, so one that begins later was only
         * quiet. */
        size_t partition = partition_of(segment->first, store_partitions(store));
        if (partition != former) {
            totals.since_ns = MIN(totals.since_ns, kept_since_ns(segment, roll_every_ns));
        }
        former = partition;
    }
    return totals;
}
