#include "tests/unit/server/rig.h"

#include <signal.h>
#include <sys/resource.h>

TEST(a_frame_sent_again_is_acknowledged_and_not_stored_even_after_a_crash)
{
    struct rig rig = rig_start(ROOMY);
    struct rig_frame frame = rig_frame(&rig, 3);
    CHECK(rig_send(&rig, &frame.append));
    rig_store(&rig, 2, 3);
    rig_kill(&rig);
    rig_open(&rig);
    CHECK(rig_send(&rig, &frame.append));
    CHECK_INT(frame.append.mark, 3);
    CHECK_INT(rig_read(&rig).events, 9);
    g_byte_array_unref(frame.data);
    rig_stop(&rig);
}

TEST(readers_see_nothing_before_the_commit)
{
    struct rig rig = rig_start(ROOMY);
    struct rig_frame frame = rig_frame(&rig, 3);
    rig_submit(&rig, &frame.append);
    CHECK_INT(rig_read(&rig).events, 0);
    writer_commit(rig.writer);
    CHECK_INT(rig_read(&rig).events, 3);
    g_byte_array_unref(frame.data);
    rig_stop(&rig);
}

TEST(a_frame_out_of_order_fails_its_sender_and_all_that_it_sends_after)
{
    struct rig rig = rig_start(ROOMY);
    struct rig_frame first = rig_frame(&rig, 1);
    struct rig_frame second = rig_frame(&rig, 1);
    CHECK(!rig_send(&rig, &second.append));
    CHECK_CONTAINS(rig.sender.failure.message, "frame 2 is out of order: 1 is next");
    CHECK(!rig_send(&rig, &first.append));
    CHECK_INT(rig_read(&rig).events, 0);
    g_byte_array_unref(first.data);
    g_byte_array_unref(second.data);
    rig_stop(&rig);
}

TEST(a_skip_with_a_cause_is_one_exact_loss_even_if_repeated_after_a_crash)
{
    struct rig rig = rig_start(ROOMY);
    rig_store(&rig, 1, 10);
    rig.next.sequence += 3;
    rig.next.tally += 77;
    for (int start = 0; start < 2; start++) {
        struct store_append skip = {.name = rig.next, .cause = "spool_corrupt"};
        CHECK(rig_send(&rig, &skip));
        CHECK_INT(skip.mark, 4);
        rig_kill(&rig);
        rig_open(&rig);
    }
    rig_store(&rig, 1, 10);
    struct reading reading = rig_read(&rig);
    CHECK_INT(reading.events, 20);
    CHECK_INT(reading.skipped, 77);
    rig_stop(&rig);
}

TEST(a_skip_without_a_cause_stores_nothing_and_one_without_tallies_loses_one)
{
    struct rig rig = rig_start(ROOMY);
    struct store_append skip = {.name = {.sequence = 8, .tally = 500}};
    CHECK(rig_send(&rig, &skip));
    CHECK_INT(skip.mark, 7);
    CHECK_INT(rig_segment_count(&rig), 0);
    skip = (struct store_append){.name = {.sequence = 9}, .cause = "refused"};
    CHECK(rig_send(&rig, &skip));
    CHECK_INT(rig_read(&rig).skipped, 1);
    rig_stop(&rig);
}

TEST(segments_roll_before_a_frame_would_pass_their_size)
{
    struct store_limits limits = ROOMY;
    limits.roll_bytes = 4096;
    struct rig rig = rig_start(limits);
    rig.padding_bytes = 100;
    rig_store(&rig, 60, 3);
    g_autoptr(GArray) segments = catalog_list_segments(rig.disk->catalog);
    CHECK(segments->len > 5);
    for (size_t i = 0; i + 1 < segments->len; i++) {
        uint64_t bytes = g_array_index(segments, struct store_segment, i).bytes;
        CHECK(bytes > 2048 && bytes <= 4096);
    }
    CHECK_INT(rig_read(&rig).events, 180);
    rig_stop(&rig);
}

TEST(an_idle_segment_rolls_by_age_and_no_empty_one_follows)
{
    struct rig rig = rig_start(ROOMY);
    CHECK_INT(writer_maintain(rig.writer, rig.now_ns), INT64_MAX);
    rig_store(&rig, 1, 1);
    CHECK_INT(writer_maintain(rig.writer, rig.now_ns + HOUR_NS - 1), rig.now_ns + HOUR_NS);
    struct store_segment oldest;
    CHECK(!catalog_oldest(rig.disk->catalog, &oldest));
    CHECK_INT(writer_maintain(rig.writer, rig.now_ns + HOUR_NS), rig.now_ns + 1000 * HOUR_NS);
    CHECK(catalog_oldest(rig.disk->catalog, &oldest));
    (void)writer_maintain(rig.writer, rig.now_ns + 5 * HOUR_NS);
    CHECK_INT(rig_segment_count(&rig), 1);
    rig_stop(&rig);
}

TEST(a_clock_set_back_does_not_hold_a_segment_open)
{
    struct rig rig = rig_start(ROOMY);
    rig_store(&rig, 1, 1);
    rig.now_ns -= 24 * HOUR_NS;
    rig_store(&rig, 1, 1);
    CHECK_INT(rig_segment_count(&rig), 2);
    rig_stop(&rig);
}

TEST(positions_marks_and_identity_outlive_all_segments)
{
    struct store_limits limits = ROOMY;
    limits.keep_for_ns = HOUR_NS;
    struct rig rig = rig_start(limits);
    rig_store(&rig, 2, 10);
    uint64_t id = catalog_bounds(rig.disk->catalog).id;
    CHECK_INT(writer_maintain(rig.writer, rig.now_ns), rig.now_ns + HOUR_NS / 4);
    (void)writer_maintain(rig.writer, rig.now_ns + HOUR_NS - 1);
    CHECK_INT(rig_read(&rig).events, 20);
    CHECK_INT(writer_maintain(rig.writer, rig.now_ns + HOUR_NS), INT64_MAX);
    CHECK_INT(rig_segment_count(&rig), 0);

    rig_kill(&rig);
    rig_open(&rig);
    CHECK(catalog_bounds(rig.disk->catalog).id == id);
    rig_store(&rig, 1, 10);
    struct reading reading = rig_read(&rig);
    CHECK_INT(reading.first, 20);
    CHECK_INT(reading.events, 10);
    rig_stop(&rig);
}

TEST(the_directory_stays_within_its_size_and_mostly_fills_it)
{
    struct store_limits limits = ROOMY;
    limits.keep_bytes = 256 << 10;
    struct rig rig = rig_start(limits);
    rig.padding_bytes = 1000;
    for (int i = 0; i < 150; i++) {
        rig_store(&rig, 1, g_rand_int_range(unit_random(), 1, 30));
        uint64_t bytes = rig_verify(&rig).bytes;
        CHECK(bytes <= limits.keep_bytes);
        CHECK(i < 75 || bytes > limits.keep_bytes / 2);
    }
    struct reading reading = rig_read(&rig);
    CHECK_INT(reading.first + reading.events, rig.next.tally);
    rig_stop(&rig);
}

TEST(a_reader_that_retention_overtakes_gets_a_gap_and_no_loss)
{
    struct rig rig = rig_start(ROOMY);
    rig_store(&rig, 2, 10);
    struct store_reader *reader = reader_new(&rig.disk->catalog, 1);
    struct store_place place = {0};
    struct time_range all = {INT64_MIN, INT64_MAX};
    struct store_entry entry;
    struct error err;
    CHECK_INT(store_read(reader, &place, UINT64_MAX, all, &entry, &err), STORE_READ_ENTRY);
    rig.now_ns += 2000 * HOUR_NS;
    rig_store(&rig, 1, 10);
    CHECK_INT(store_read(reader, &place, UINT64_MAX, all, &entry, &err), STORE_READ_GAP);
    CHECK_INT(store_read(reader, &place, UINT64_MAX, all, &entry, &err), STORE_READ_ENTRY);
    CHECK_INT(entry.first, 20);
    CHECK_INT(store_read(reader, &place, UINT64_MAX, all, &entry, &err), STORE_READ_END);
    store_reader_free(reader);
    rig_stop(&rig);
}

TEST(reading_from_any_position_and_time_finds_the_frame_that_holds_it)
{
    struct rig rig = rig_start(ROOMY);
    rig.padding_bytes = 5000;
    rig_store(&rig, 100, 7);
    struct store_reader *reader = reader_new(&rig.disk->catalog, 1);
    struct store_place place = {0};
    for (int i = 0; i < 500; i++) {
        int position = g_rand_int_range(unit_random(), 0, 700);
        int from = g_rand_boolean(unit_random()) ? 0 : g_rand_int_range(unit_random(), 0, 700);
        place.position = position;
        struct store_entry entry;
        struct error err;
        CHECK_INT(store_read(reader, &place, 700, (struct time_range){from, 700}, &entry, &err),
                  STORE_READ_ENTRY);
        CHECK_INT(entry.first, MAX(position, from) / 7 * 7);
        CHECK_INT(entry.first + entry.row, MAX((uint64_t)position, entry.first));
    }
    store_reader_free(reader);
    rig_stop(&rig);
}

static void limit_file_size(rlim_t bytes)
{
    struct rlimit limit;
    CHECK_INT(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    CHECK_INT(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST(a_write_that_fails_at_any_point_acknowledges_nothing_and_heals)
{
    CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    struct store_limits limits = ROOMY;
    limits.roll_bytes = 2048;
    struct rig rig = rig_start(limits);
    int failures = 0;
    for (int round = 0; round < 200; round++) {
        struct rig_frame frames[3];
        limit_file_size(g_rand_int_range(unit_random(), 0, 2048));
        for (size_t i = 0; i < 3; i++) {
            frames[i] = rig_frame(&rig, 2);
            rig_submit(&rig, &frames[i].append);
        }
        writer_commit(rig.writer);
        limit_file_size(RLIM_INFINITY);

        failures += !frames[2].append.taken;
        uint64_t taken = frames[0].append.taken + frames[1].append.taken + frames[2].append.taken;
        CHECK_INT(catalog_bounds(rig.disk->catalog).end, 6 * round + 2 * taken);
        if (round % 10 == 0) {
            rig_kill(&rig);
            rig_open(&rig);
        }
        rig.sender.failure.code = ERROR_NONE;
        for (size_t i = 0; i < 3; i++) {
            CHECK(rig_send(&rig, &frames[i].append));
            g_byte_array_unref(frames[i].data);
        }
    }
    CHECK(failures > 20 && failures < 200);
    CHECK_INT(rig_read(&rig).events, 1200);
    rig_stop(&rig);
    CHECK_INT(rig_verify(&rig).problems, 0);
}
