#include "server/live/party.h"
#include "tests/unit/unit.h"

static const uint64_t STRETCH = FEED_STRETCH_EVENTS;

TEST(the_longest_waiting_takes_those_near_it_unless_one_goes_alone)
{
    struct feed feeds[] = {{.place.position = 5 * STRETCH},
                           {.place.position = 5 * STRETCH, .goes_alone = true},
                           {.place.position = 0},
                           {.place.position = 4 * STRETCH},
                           {.place.position = 5 * STRETCH + 1}};
    GQueue waiting = G_QUEUE_INIT;
    for (size_t i = 0; i < G_N_ELEMENTS(feeds); i++) {
        g_queue_push_tail(&waiting, &feeds[i]);
    }
    struct feed *party[PARTY_FEEDS_MAX];
    CHECK_INT(party_choose(&waiting, 0, 9 * STRETCH, party), 3);
    CHECK(party[0] == &feeds[0] && party[1] == &feeds[3] && party[2] == &feeds[4]);
    CHECK_INT(party_choose(&waiting, 2, 9 * STRETCH, party), 1);
    CHECK(party[0] == &feeds[1]);
    CHECK_INT(party_choose(&waiting, 4, 9 * STRETCH, party), 1);
    CHECK(party[0] == &feeds[2] && waiting.length == 0);
}

/* The log grows an eighth as fast as one party reads, so read singly they would all fall back. */
TEST(scattered_feeds_gather_and_catch_up_beside_one_that_reads_a_long_history)
{
    struct feed feeds[101] = {0};
    uint64_t end = 1000000 * STRETCH;
    GQueue waiting = G_QUEUE_INIT;
    for (size_t i = 0; i < G_N_ELEMENTS(feeds); i++) {
        uint64_t behind = (uint64_t)g_rand_int_range(unit_random(), 0, 50) * STRETCH;
        feeds[i].place.position = i == 0 ? 0 : end - behind;
        g_queue_push_tail(&waiting, &feeds[i]);
    }
    for (uint64_t turn = 0; turn < 2000; turn++) {
        end += STRETCH / 8;
        struct feed *party[PARTY_FEEDS_MAX];
        size_t count = party_choose(&waiting, turn, end, party);
        uint64_t reached = end;
        for (size_t i = 0; i < count; i++) {
            reached = MIN(reached, party[i]->place.position + STRETCH);
        }
        for (size_t i = 0; i < count; i++) {
            party[i]->place.position = MAX(party[i]->place.position, reached);
            g_queue_push_tail(&waiting, party[i]);
        }
    }
    g_queue_clear(&waiting);
    CHECK(feeds[0].place.position > 500 * STRETCH);
    for (size_t i = 1; i < G_N_ELEMENTS(feeds); i++) {
        CHECK(end - feeds[i].place.position <= 2 * STRETCH);
    }
}
