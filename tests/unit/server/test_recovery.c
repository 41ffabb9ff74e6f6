#include "tests/unit/server/rig.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    FRAMES = 3,
    EVENTS_EACH = 5,
    EVENTS = FRAMES * EVENTS_EACH,
};

/* The files of a store with one segment, to be put back again and again. */
struct image {
    char *paths[3];
    GBytes *files[3];
    const uint8_t *segment;
    size_t segment_bytes;
    size_t starts[FRAMES + 1]; /* Of the frames' records, and then where the last one ends. */
};

static void image_take(struct image *image, const struct rig *rig)
{
    image->paths[0] = rig_segment_path(rig, 0);
    image->paths[1] = g_build_filename(rig->path, "marks", NULL);
    image->paths[2] = g_build_filename(rig->path, "synced", NULL);
    for (size_t i = 0; i < 3; i++) {
        image->files[i] = rig_load(image->paths[i]);
    }
    image->segment = g_bytes_get_data(image->files[0], &image->segment_bytes);
    size_t offset = 0;
    for (size_t i = 0; i <= FRAMES; i++) {
        struct record record;
        CHECK(record_next(image->segment, image->segment_bytes, &offset, &record));
        image->starts[i] = offset;
    }
}

/* Puts the files back, with the segment cut to `bytes` and a bit flipped at `flip` if it has one.
 */
static void image_restore(const struct image *image, size_t bytes, size_t flip)
{
    g_autofree uint8_t *segment = g_memdup2(image->segment, image->segment_bytes);
    if (flip < bytes) {
        segment[flip] ^= 1 << g_rand_int_range(unit_random(), 0, 8);
    }
    rig_save(image->paths[0], segment, bytes);
    for (size_t i = 1; i < 3; i++) {
        rig_save(image->paths[i], g_bytes_get_data(image->files[i], NULL),
                 g_bytes_get_size(image->files[i]));
    }
}

static void image_clear(struct image *image)
{
    for (size_t i = 0; i < 3; i++) {
        g_free(image->paths[i]);
        g_bytes_unref(image->files[i]);
    }
}

static size_t events_below(const struct image *image, size_t offset)
{
    size_t frames = 0;
    while (frames < FRAMES && image->starts[frames + 1] <= offset) {
        frames++;
    }
    return frames * EVENTS_EACH;
}

static struct rig store_synced(struct image *image, bool stops_cleanly)
{
    struct rig rig = rig_start(ROOMY);
    rig_store(&rig, FRAMES, EVENTS_EACH);
    (stops_cleanly ? rig_stop : rig_kill)(&rig);
    image_take(image, &rig);
    return rig;
}

/* One group whose sync never returned: `synced` and the marks know nothing of it. */
static struct rig store_unsynced(struct image *image)
{
    struct rig rig = rig_start(ROOMY);
    g_autofree char *hint_path = g_build_filename(rig.path, "synced", NULL);
    g_autoptr(GBytes) hint = rig_load(hint_path);
    struct rig_frame frames[FRAMES];
    for (size_t i = 0; i < FRAMES; i++) {
        frames[i] = rig_frame(&rig, EVENTS_EACH);
        rig_submit(&rig, &frames[i].append);
    }
    writer_commit(rig.writer);
    rig_kill(&rig);
    for (size_t i = 0; i < FRAMES; i++) {
        g_byte_array_unref(frames[i].data);
    }
    rig_save(hint_path, g_bytes_get_data(hint, NULL), g_bytes_get_size(hint));
    image_take(image, &rig);
    return rig;
}

/* Verify and recovery must agree, and so must a second recovery, which is tried at random. */
static void expect(struct rig *rig, uint64_t events, uint64_t lost)
{
    struct verdict verdict = rig_verify(rig);
    CHECK_INT(verdict.events, events);
    CHECK_INT(verdict.lost, lost);
    int starts = g_rand_int_range(unit_random(), 0, 8) == 0 ? 2 : 1;
    for (int start = 0; start < starts; start++) {
        rig_open(rig);
        struct reading reading = rig_read(rig);
        CHECK_INT(reading.events, events);
        CHECK_INT(reading.corrupt, lost);
        rig_kill(rig);
    }
}

static void damage_every_synced_byte(bool stops_cleanly)
{
    struct image image;
    struct rig rig = store_synced(&image, stops_cleanly);
    for (size_t at = 0; at < image.segment_bytes; at++) {
        image_restore(&image, at, SIZE_MAX);
        expect(&rig, events_below(&image, at), EVENTS - events_below(&image, at));

        image_restore(&image, image.segment_bytes, at);
        CHECK(rig_verify(&rig).problems > 0);
        uint64_t lost = at >= image.starts[0] && at < image.starts[FRAMES] ? EVENTS_EACH : 0;
        expect(&rig, EVENTS - lost, lost);
    }
    image_clear(&image);
}

TEST(damage_at_any_byte_of_an_open_segment_loses_only_its_frames_and_counts_them)
{
    damage_every_synced_byte(false);
}

TEST(damage_at_any_byte_of_a_closed_segment_loses_only_its_frames_and_counts_them)
{
    damage_every_synced_byte(true);
}

TEST(a_torn_tail_is_cut_at_any_byte_and_its_frames_are_wanted_again)
{
    struct image image;
    struct rig rig = store_unsynced(&image);
    for (size_t at = 0; at < 2 * image.segment_bytes; at++) {
        size_t offset = at / 2;
        bool cuts = at % 2 == 0;
        image_restore(&image, cuts ? offset : image.segment_bytes, offset);
        size_t kept = events_below(&image, offset);
        expect(&rig, kept, 0);
        CHECK_INT(rig_verify(&rig).problems, 0);

        rig_open(&rig);
        CHECK_INT(marks_get(rig.disk->marks, &rig.next.stream).sequence, kept / EVENTS_EACH);
        rig_kill(&rig);
    }
    image_clear(&image);
}

TEST(a_later_frame_shows_that_damage_is_a_hole_when_no_other_file_does)
{
    struct image image;
    struct rig rig = store_synced(&image, false);
    image_restore(&image, image.segment_bytes, image.starts[1] + 40);
    CHECK_INT(unlink(image.paths[1]), 0);
    CHECK_INT(unlink(image.paths[2]), 0);
    expect(&rig, EVENTS - EVENTS_EACH, EVENTS_EACH);
    image_clear(&image);
}

TEST(damage_at_any_byte_of_the_small_files_loses_no_event_mark_or_identity)
{
    struct image image;
    struct rig rig = store_synced(&image, true);
    rig_open(&rig);
    uint64_t id = catalog_bounds(rig.disk->catalog).id;
    rig_kill(&rig);
    for (size_t file = 1; file < 3; file++) {
        size_t size = g_bytes_get_size(image.files[file]);
        for (size_t at = 0; at < size; at++) {
            image_restore(&image, image.segment_bytes, SIZE_MAX);
            g_autofree uint8_t *data = g_memdup2(g_bytes_get_data(image.files[file], NULL), size);
            data[at] ^= 0x10;
            rig_save(image.paths[file], data, size);
            CHECK_INT(rig_verify(&rig).problems, 1);
            rig_open(&rig);
            CHECK(catalog_bounds(rig.disk->catalog).id == id);
            CHECK_INT(marks_get(rig.disk->marks, &rig.next.stream).sequence, FRAMES);
            CHECK_INT(rig_read(&rig).events, EVENTS);
            rig_kill(&rig);
            CHECK_INT(rig_verify(&rig).problems, 0);
        }
    }
    image_clear(&image);
}

TEST(missing_segments_in_the_middle_and_at_the_end_are_losses_and_keep_their_positions)
{
    struct rig rig = rig_start(ROOMY);
    for (int i = 0; i < 4; i++) {
        rig_store(&rig, 1, 10);
        rig.now_ns += HOUR_NS;
    }
    rig_stop(&rig);
    for (uint64_t first = 10; first <= 30; first += 20) {
        g_autofree char *path = rig_segment_path(&rig, first);
        CHECK_INT(unlink(path), 0);
    }
    expect(&rig, 20, 20);
    rig_open(&rig);
    rig_store(&rig, 1, 10);
    rig_stop(&rig);
    expect(&rig, 30, 20);
}

TEST(a_segment_larger_than_the_scanners_window_survives_random_damage)
{
    struct store_limits limits = ROOMY;
    limits.roll_bytes = 64 << 20;
    struct rig rig = rig_start(limits);
    rig.padding_bytes = 100000;
    rig_store(&rig, 50, 5);
    rig_kill(&rig);
    g_autofree char *path = rig_segment_path(&rig, 0);
    size_t size = 0;
    g_autofree uint8_t *data = g_bytes_unref_to_data(rig_load(path), &size);
    CHECK(size > 16 << 20);

    /* One stretch is longer than the window itself. */
    g_autofree uint8_t *damaged = g_memdup2(data, size);
    memset(damaged + g_rand_int_range(unit_random(), 0, 6 << 20), 0, 9 << 20);
    damaged[g_rand_int_range(unit_random(), 0, (int)size)] ^= 1;
    uint64_t lost = 0;
    struct record record;
    for (size_t offset = 0; record_next(data, size, &offset, &record);) {
        bool differs = memcmp(data + record.offset, damaged + record.offset, record.size) != 0;
        lost += differs && record.type == RECORD_SEGMENT_FRAME ? 5 : 0;
    }
    rig_save(path, damaged, size);
    expect(&rig, 250 - lost, lost);
}

TEST(a_file_from_a_newer_tailrace_is_refused_by_name_and_left_alone)
{
    struct image image;
    struct rig rig = store_synced(&image, false);
    for (size_t file = 0; file < 3; file++) {
        image_restore(&image, image.segment_bytes, SIZE_MAX);
        size_t size = 0;
        g_autofree uint8_t *data = g_bytes_unref_to_data(rig_load(image.paths[file]), &size);
        size_t start = file == 0 ? image.starts[FRAMES - 1] : 0;
        data[start + offsetof(struct record_header, version)] = RECORD_VERSION + 1;
        uint64_t checksum = XXH3_64bits(data + start + 16, size - start - 16);
        memcpy(data + start + 8, &checksum, sizeof checksum);
        rig_save(image.paths[file], data, size);

        struct error err;
        CHECK(!rig_try_open(&rig, &err));
        CHECK_INT(err.code, ERROR_UNSUPPORTED);
        CHECK_CONTAINS(err.message, image.paths[file]);
        g_autoptr(GBytes) after = rig_load(image.paths[file]);
        CHECK_INT(g_bytes_get_size(after), size);
    }
    image_clear(&image);
}

TEST(a_segment_of_another_store_is_set_aside)
{
    struct rig rig = rig_start(ROOMY);
    rig_store(&rig, 1, 10);
    rig_stop(&rig);
    g_autoptr(GByteArray) head = g_byte_array_new();
    segment_encode_head(head, RECORD_SEGMENT_HEAD, 12345, 1000, 0);
    g_autofree char *path = rig_segment_path(&rig, 1000);
    rig_save(path, head->data, head->len);
    CHECK_INT(rig_verify(&rig).problems, 1);
    expect(&rig, 10, 0);
    g_autofree char *aside = g_strconcat(path, ".foreign", NULL);
    CHECK_INT(access(aside, F_OK), 0);
}

/* Written by version 0.1.0: two frames of three events each, closed. It must open for ever. */
static const char first_format[] =
    "iVRScmVjDQqPZQnJBhiJ2gEAEAAUAAAAAAAAADIPRxcJ6Kgv6BAAjs0QABkPDEb8XH30GIlUUnJlYw0KCmy4n9JPVwkB"
    "ABEAEwAAAAYBAAC7lHKhCAARDwxG/Fx99BgYACIEd2ViMVRSRlIGAQAAjfswGtMdZ14BAAAAAwAAAHDqzjdueFHyP3Ey"
    "zHGoDBcBAAAAAAAAAAAAAAAAAAAAAwAAAAAAAAAAALSTduL6GAIAtJN24voYCAMSLSi1L/0gJCEBAAoACgR0aWNrCgR3"
    "ZWIxEggIAhABKAEwABoCCAIiAggAMgA6ACIlEAgiISi1L/0gGMEAAAABAgAAALS0tJOTk3Z2duLi4vr6+hgYGCoVEAgi"
    "ESi1L/0gGEUAABAAAAEACsACMhUQCCIRKLUv/SAYRQAAEAAAAQAKwAI6FRAIIhEotS/9IBhFAAAQAAABAArAAkIXEAgi"
    "Eyi1L/0gGFUAACAAAQIAAQA0IAKJVFJyZWMNCjqxMW6fdI3pAQARABMAAAAGAQAAu5RyoQgDEUFmWvxcffQYGAMiBHdl"
    "YjFUUkZSBgEAAK6I9ztnUzroAQAAAAMAAABw6s43bnhR8j9xMsxxqAwXAgAAAAAAAAADAAAAAAAAAAMAAAAAAAAAAwC0"
    "k3bi+hgFALSTduL6GAgDEi0otS/9ICQhAQAKAAoEdGljawoEd2ViMRIICAIQASgBMAAaAggCIgIIADIAOgAiJRAIIiEo"
    "tS/9IBjBAAADBAUAAAC0tLSTk5N2dnbi4uL6+voYGBgqFRAIIhEotS/9IBhFAAAQAAABAArAAjIVEAgiESi1L/0gGEUA"
    "ABAAAAEACsACOhUQCCIRKLUv/SAYRQAAEAAAAQAKwAJCFxAIIhMotS/9IBhVAAAgAwQFAAEANCACiVRScmVjDQrpoU/n"
    "LZxk9wEAEgA1AAAAAAAAAHS5ffUJ6Kgv6BAAjs0QABgGIUFmWvxcffQYKAIwADoZCDQQ8gQYACEAALSTduL6GCkFALST"
    "duL6GIlUUnJlYw0KE6MyG5Xvz1EBABMACQAAAAAAAACXBHUZCaYCAAAAAAAA";

TEST(a_segment_of_the_first_format_still_opens)
{
    struct rig rig = {.path = unit_directory(), .limits = ROOMY};
    g_autofree char *path = rig_segment_path(&rig, 0);
    g_autofree char *directory = g_path_get_dirname(path);
    CHECK_INT(mkdir(directory, 0700), 0);
    gsize size = 0;
    g_autofree guchar *data = g_base64_decode(first_format, &size);
    rig_save(path, data, size);
    expect(&rig, 6, 0);
    CHECK_INT(rig_verify(&rig).problems, 0);
    g_autoptr(GBytes) after = rig_load(path);
    CHECK(g_bytes_get_size(after) == size &&
          memcmp(g_bytes_get_data(after, NULL), data, size) == 0);
}
