#include "server/live/party.h"

static int compare_positions(const void *a, const void *b)
{
    uint64_t first = (*(struct feed *const *)a)->place.position;
    uint64_t second = (*(struct feed *const *)b)->place.position;
    return (first > second) - (first < second);
}

static bool are_near(uint64_t a, uint64_t b)
{
    return MAX(a, b) - MIN(a, b) <= FEED_STRETCH_EVENTS;
}

/* NULL if all are near the one ahead of them, or near the end. */
static struct feed *find_closest_straggler(const GQueue *waiting, uint64_t end)
{
    g_autoptr(GPtrArray) sociable = g_ptr_array_new();
    for (const GList *link = waiting->head; link != NULL; link = link->next) {
        if (!((const struct feed *)link->data)->goes_alone) {
            g_ptr_array_add(sociable, link->data);
        }
    }
    g_ptr_array_sort(sociable, compare_positions);
    struct feed *closest = NULL;
    uint64_t least_gap = UINT64_MAX;
    uint64_t ahead = end;
    for (size_t i = sociable->len; i-- > 0;) {
        struct feed *feed = sociable->pdata[i];
        uint64_t position = MIN(feed->place.position, end);
        if (!are_near(position, ahead) && ahead - position < least_gap) {
            closest = feed;
            least_gap = ahead - position;
        }
        ahead = position;
    }
    return closest;
}

size_t party_choose(GQueue *waiting, uint64_t turn, uint64_t end, struct feed **party)
{
    struct feed *leader = turn % 2 == 1 ? find_closest_straggler(waiting, end) : NULL;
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
        if (!feed->goes_alone && are_near(feed->place.position, leader->place.position)) {
            party[count++] = feed;
            g_queue_delete_link(waiting, link);
        }
    }
    return count;
}
