#include "server/live/party.h"
#include "tests/unit/unit.h"

static const uint64_t STRETCH = FEED_STRETCH_EVENTS;

TEST(the_longest_waiting_takes_those_near_it_unless_one_goes_alone)
{
    struct store_place places[] = {{.position = 5 * STRETCH},
                                   {.position = 5 * STRETCH},
                                   {.position = 0},
                                   {.position = 4 * STRETCH},
                                   {.position = 5 * STRETCH + 1}};
    struct feed feeds[G_N_ELEMENTS(places)] = {[1].goes_alone = true};
    GQueue waiting = G_QUEUE_INIT;
    for (size_t i = 0; i < G_N_ELEMENTS(feeds); i++) {
        feeds[i].places = &places[i];
        g_queue_push_tail(&waiting, &feeds[i]);
    }
    struct store_positions ends = {1, {9 * STRETCH}};
    struct feed *party[PARTY_FEEDS_MAX];
    CHECK_INT(party_choose(&waiting, 0, &ends, party), 3);
    CHECK(party[0] == &feeds[0] && party[1] == &feeds[3] && party[2] == &feeds[4]);
    CHECK_INT(party_choose(&waiting, 2, &ends, party), 1);
    CHECK(party[0] == &feeds[1]);
    CHECK_INT(party_choose(&waiting, 4, &ends, party), 1);
    CHECK(party[0] == &feeds[2] && waiting.length == 0);
}

TEST(feeds_are_near_only_if_they_are_in_every_partition)
{
    uint64_t second = partition_start(1);
    struct store_place places[][2] = {
        {{.position = 5 * STRETCH}, {.position = second}},
        {{.position = 0}, {.position = second + 5 * STRETCH}},
        {{.position = 5 * STRETCH}, {.position = second + 2 * STRETCH}},
        {{.position = 4 * STRETCH}, {.position = second + STRETCH}},
    };
    struct feed feeds[G_N_ELEMENTS(places)] = {0};
    GQueue waiting = G_QUEUE_INIT;
    for (size_t i = 0; i < G_N_ELEMENTS(feeds); i++) {
        feeds[i].places = places[i];
        g_queue_push_tail(&waiting, &feeds[i]);
    }
    struct store_positions ends = {2, {9 * STRETCH, second + 9 * STRETCH}};
    struct feed *party[PARTY_FEEDS_MAX];
    CHECK_INT(party_choose(&waiting, 0, &ends, party), 2);
    CHECK(party[0] == &feeds[0] && party[1] == &feeds[3]);
    g_queue_clear(&waiting);
}

/* Goes round the partitions from the party's start, for one stretch in all. */
static void read_stretch(struct feed *const *party, size_t count,
                         const struct store_positions *ends)
{
    uint64_t left = STRETCH;
    size_t start = party_choose_start(party, count, ends);
    for (size_t visits = 0; visits < ends->count && left > 0; visits++) {
        size_t at = (start + visits) % ends->count;
        uint64_t hindmost = ends->at[at];
        for (size_t i = 0; i < count; i++) {
            hindmost = MIN(hindmost, party[i]->places[at].position);
        }
        uint64_t reached = MIN(hindmost + left, ends->at[at]);
        left -= reached - hindmost;
        for (size_t i = 0; i < count; i++) {
            party[i]->places[at].position = MAX(party[i]->places[at].position, reached);
        }
    }
    for (size_t i = 0; i < count; i++) {
        party_note_waits(party[i], start, ends);
    }
}

TEST(newcomers_to_a_party_do_not_put_off_the_turns_of_a_feed)
{
    enum {
        PARTITIONS = 4
    };
    struct store_positions ends = {PARTITIONS,
                                   {9 * STRETCH, 9 * STRETCH, 9 * STRETCH, 9 * STRETCH}};
    struct store_place places[PARTITIONS][PARTITIONS] = {0};
    struct feed feeds[PARTITIONS] = {0};
    struct feed *party[PARTITIONS];
    for (size_t count = 1; count <= PARTITIONS; count++) {
        party[count - 1] = &feeds[count - 1];
        feeds[count - 1].places = places[count - 1];
        read_stretch(party, count, &ends);
    }
    for (size_t at = 0; at < PARTITIONS; at++) {
        CHECK_INT(places[0][at].position, STRETCH);
    }
}

/* The log grows an eighth as fast as one party reads, so read singly they would all fall back. */
static void check_gathering(size_t partitions)
{
    struct feed feeds[101] = {0};
    struct store_positions ends = {.count = partitions};
    for (size_t at = 0; at < partitions; at++) {
        ends.at[at] = partition_start(at) + 1000000 * STRETCH;
    }
    GQueue waiting = G_QUEUE_INIT;
    for (size_t i = 0; i < G_N_ELEMENTS(feeds); i++) {
        uint64_t behind = (uint64_t)g_rand_int_range(unit_random(), 0, 50) * STRETCH / partitions;
        feeds[i].places = g_new0(struct store_place, partitions);
        for (size_t at = 0; at < partitions; at++) {
            feeds[i].places[at].position = i == 0 ? partition_start(at) : ends.at[at] - behind;
        }
        g_queue_push_tail(&waiting, &feeds[i]);
    }
    for (uint64_t turn = 0; turn < 2000; turn++) {
        for (size_t at = 0; at < partitions; at++) {
            ends.at[at] += STRETCH / 8 / partitions;
        }
        struct feed *party[PARTY_FEEDS_MAX];
        size_t count = party_choose(&waiting, turn, &ends, party);
        read_stretch(party, count, &ends);
        for (size_t i = 0; i < count; i++) {
            g_queue_push_tail(&waiting, party[i]);
        }
    }
    g_queue_clear(&waiting);
    CHECK(feeds[0].places[0].position > 500 * STRETCH / partitions);
    for (size_t i = 0; i < G_N_ELEMENTS(feeds); i++) {
        CHECK(i == 0 || feed_lag(&feeds[i], &ends) <= 2 * STRETCH);
        feed_clear(&feeds[i]);
    }
}

TEST(scattered_feeds_gather_and_catch_up_beside_one_that_reads_a_long_history)
{
    check_gathering(1);
    check_gathering(12);
}
