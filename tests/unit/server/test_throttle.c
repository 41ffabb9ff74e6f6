#include "common/base/clock.h"
#include "server/live/throttle.h"
#include "tests/unit/unit.h"

enum {
    EVENTS_MAX = 65536
};

static const bool none_urgent[EVENTS_MAX];
static uint32_t picks[EVENTS_MAX];

static uint32_t offer_these(struct throttle *throttle, int64_t now_ms, const bool *is_urgent,
                            uint32_t count)
{
    throttle_refill(throttle, now_ms * NS_PER_MS);
    uint32_t sent = throttle_pick(throttle, is_urgent, count, picks);
    throttle_spend(throttle, sent, count - sent);
    return sent;
}

static uint32_t offer(struct throttle *throttle, int64_t now_ms, uint32_t count)
{
    return offer_these(throttle, now_ms, none_urgent, count);
}

TEST(a_backlog_of_five_seconds_comes_whole_however_it_is_cut)
{
    struct throttle throttle = throttle_start(200, 0);
    for (int i = 0; i < 100; i++) {
        CHECK_INT(offer(&throttle, 0, 10), 10);
    }
    CHECK_INT(offer(&throttle, 0, 10), 0);
    CHECK_INT(throttle.untold, 10);
}

TEST(the_bucket_refills_steadily_up_to_five_seconds_worth)
{
    struct throttle throttle = throttle_start(200, 0);
    CHECK_INT(offer(&throttle, 0, 1000), 1000);
    CHECK_INT(offer(&throttle, 250, 50), 50);
    CHECK_INT(offer(&throttle, 250, 1), 0);
    CHECK_INT(offer(&throttle, 3600000, 1000), 1000);
    CHECK_INT(offer(&throttle, 3600000, 1), 0);
}

TEST(a_first_burst_leaves_room_for_the_losses_that_follow_it)
{
    struct throttle throttle = throttle_start(200, 0);
    CHECK_INT(offer(&throttle, 0, 5000), 980);
    CHECK_INT(offer_these(&throttle, 0, (bool[]){true, true, true}, 3), 3);
}

TEST(a_stream_at_the_rate_loses_nothing)
{
    struct throttle throttle = throttle_start(200, 0);
    for (int64_t ms = 0; ms < 100000; ms += 1000) {
        CHECK_INT(offer(&throttle, ms, 200), 200);
    }
}

TEST(picks_are_at_even_steps_across_the_batch)
{
    struct throttle throttle = throttle_start(20, 0);
    CHECK_INT(offer(&throttle, 0, 9800), 98);
    for (uint32_t i = 0; i < 98; i++) {
        CHECK_INT(picks[i], picks[0] + 100 * i);
    }
}

TEST(urgent_events_go_first_but_not_beyond_the_bucket)
{
    bool is_urgent[1000] = {[1] = true, [2] = true, [3] = true, [4] = true, [999] = true};
    struct throttle throttle = throttle_start(1, 0);
    CHECK_INT(offer_these(&throttle, 0, is_urgent, 1000), 5);
    CHECK(memcmp(picks, (uint32_t[]){1, 2, 3, 4, 999}, 5 * sizeof *picks) == 0);
    CHECK_INT(offer_these(&throttle, 2000, is_urgent, 1000), 2);
    CHECK(is_urgent[picks[0]] && is_urgent[picks[1]]);
}

TEST(a_lasting_flood_leaves_room_for_an_urgent_event_right_behind_it)
{
    struct throttle throttle = throttle_start(200, 0);
    offer(&throttle, 0, 50000);
    for (int64_t ms = 1000; ms < 60000; ms += 1000) {
        offer(&throttle, ms, 50000);
        CHECK_INT(offer_these(&throttle, ms, &(bool){true}, 1), 1);
    }
}

/* The hosts flush right after one another, about once a second. */
static void check_fairness(uint32_t rate, int hosts, int seconds)
{
    struct throttle throttle = throttle_start(rate, 0);
    double sent[20] = {0};
    for (int64_t second = 0; second < seconds + 5; second++) {
        int64_t ms = 1000 * second + g_rand_int_range(unit_random(), 0, 20);
        for (int host = 0; host < hosts; host++) {
            uint32_t count = offer(&throttle, ms + host, 2000);
            sent[host] += second >= 5 ? count : 0;
        }
    }
    double due = (double)rate * seconds / hosts;
    for (int host = 0; host < hosts; host++) {
        CHECK(sent[host] > 0.75 * due);
        CHECK(sent[host] < 1.25 * due);
    }
}

TEST(the_host_that_flushes_first_gets_no_more_than_its_part)
{
    check_fairness(200, 2, 100);
    check_fairness(200, 20, 100);
    check_fairness(1, 2, 1000);
}

TEST(a_trickle_comes_whole_soon_after_a_long_history)
{
    struct throttle throttle = throttle_start(200, 0);
    for (int64_t ms = 0; ms < 1500; ms++) {
        offer(&throttle, ms, 16384);
    }
    for (int64_t ms = 2700; ms < 10000; ms += 100) {
        CHECK_INT(offer(&throttle, ms, 5), 5);
    }
}

TEST(no_pattern_gets_more_than_the_bucket_allows)
{
    GRand *random = unit_random();
    struct throttle throttle = throttle_start(50, 0);
    int64_t ms = 0;
    int64_t sent = 0;
    for (int turn = 0; turn < 5000; turn++) {
        bool is_urgent[300];
        uint32_t count = (uint32_t)g_rand_int_range(random, 0, 300);
        for (uint32_t i = 0; i < count; i++) {
            is_urgent[i] = g_rand_int_range(random, 0, 30) == 0;
        }
        ms += g_rand_int_range(random, 0, 700);
        uint32_t picked = offer_these(&throttle, ms, is_urgent, count);
        for (uint32_t i = 0; i < picked; i++) {
            CHECK(picks[i] < count && (i == 0 || picks[i] > picks[i - 1]));
        }
        sent += picked;
        CHECK(sent <= 250 + 50 * ms / 1000);
    }
    CHECK(sent > 49 * ms / 1000);
}

TEST(a_count_gets_a_message_of_its_own_ten_times_a_second)
{
    struct throttle throttle = throttle_start(1, 0);
    CHECK(!throttle_claim_message(&throttle, 0));
    int messages = 0;
    for (int64_t ms = 0; ms < 1000; ms++) {
        offer(&throttle, ms, 100);
        messages += throttle_claim_message(&throttle, ms * NS_PER_MS);
    }
    CHECK_INT(messages, 10);
}
