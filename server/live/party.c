#include "server/live/party.h"

/* In the partition where they are furthest apart. If `b` is NULL, from `a` to the ends. */
static uint64_t measure_distance(const struct feed *a, const struct feed *b,
                                 const struct store_positions *ends)
{
    uint64_t distance = 0;
    for (size_t i = 0; i < ends->count; i++) {
        uint64_t first = MIN(a->places[i].position, ends->at[i]);
        uint64_t second = b == NULL ? ends->at[i] : MIN(b->places[i].position, ends->at[i]);
        distance = MAX(distance, MAX(first, second) - MIN(first, second));
    }
    return distance;
}

struct runner {
    struct feed *feed;
    uint64_t lag;
};

static int compare_lags(const void *a, const void *b)
{
    uint64_t first = ((const struct runner *)a)->lag;
    uint64_t second = ((const struct runner *)b)->lag;
    return (first < second) - (first > second);
}

/* NULL if all are near the one ahead of them, or near the end. */
static struct feed *find_closest_straggler(const GQueue *waiting,
                                           const struct store_positions *ends)
{
    g_autoptr(GArray) sociable = g_array_new(FALSE, FALSE, sizeof(struct runner));
    for (const GList *link = waiting->head; link != NULL; link = link->next) {
        struct runner runner = {link->data, feed_lag(link->data, ends)};
        if (!runner.feed->goes_alone) {
            g_array_append_val(sociable, runner);
        }
    }
    g_array_sort(sociable, compare_lags);
    struct feed *closest = NULL;
    uint64_t least_gap = UINT64_MAX;
    const struct feed *ahead = NULL;
    for (size_t i = sociable->len; i-- > 0;) {
        struct feed *feed = g_array_index(sociable, struct runner, i).feed;
        uint64_t gap = measure_distance(feed, ahead, ends);
        if (gap > FEED_STRETCH_EVENTS && gap < least_gap) {
            closest = feed;
            least_gap = gap;
        }
        ahead = feed;
    }
    return closest;
}

size_t party_choose(GQueue *waiting, uint64_t turn, const struct store_positions *ends,
                    struct feed **party)
{
    struct feed *leader = turn % 2 == 1 ? find_closest_straggler(waiting, ends) : NULL;
    if (leader == NULL) {
        leader = g_queue_peek_head(waiting);
    }
    g_queue_remove(waiting, leader);
    party[0] = leader;
    size_t count = 1;
    GList *next = leader->goes_alone ? NULL : waiting->head;
    while (next != NULL && count < PARTY_FEEDS_MAX) {
        GList *link = next;
        struct feed *feed = link->data;
        next = link->next;
        if (!feed->goes_alone && measure_distance(feed, leader, ends) <= FEED_STRETCH_EVENTS) {
            party[count++] = feed;
            g_queue_delete_link(waiting, link);
        }
    }
    return count;
}

size_t party_choose_start(struct feed *const *party, size_t count,
                          const struct store_positions *ends)
{
    size_t start = 0;
    uint32_t longest = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t partition = 0; partition < ends->count; partition++) {
            if (party[i]->waits[partition] > longest) {
                longest = party[i]->waits[partition];
                start = partition;
            }
        }
    }
    return start;
}

void party_note_waits(struct feed *feed, size_t first_read, const struct store_positions *ends)
{
    for (size_t i = 0; i < ends->count; i++) {
        bool still_waits = i != first_read && feed->places[i].position < ends->at[i];
        feed->waits[i] = still_waits ? feed->waits[i] + 1 : 0;
    }
}
