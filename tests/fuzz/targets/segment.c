/* An input is a data directory, a file to a part. A part's first byte names it: 0 for `marks`, 1
 * for `synced`, and any other for the segment that starts at 2 less. Its second is the number of a
 * record to leave as it is; all others get the right checksums. The seeds leave their zstd frames
 * uncompressed. */
#include "common/base/clock.h"
#include "server/store/reader.h"
#include "server/store/recover.h"
#include "server/store/sealer.h"
#include "server/store/survey.h"
#include "server/store/verify.h"
#include "server/store/view.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/records.h"
#include "tests/fuzz/use.h"

#include <sys/stat.h>

enum {
    FILES_MAX = 5,
    ENTRIES_MAX = 16,
};

static void write_file(const char *directory, struct text part)
{
    unsigned name = fuzz_take_byte(&part);
    unsigned spared = fuzz_take_byte(&part);
    g_autofree char *path =
        name < 2 ? g_build_filename(directory, name == 0 ? MARKS_FILE : SYNCED_FILE, NULL)
                 : g_strdup_printf("%s/" SEGMENT_DIRECTORY "/%020u.seg", directory, name - 2);
    uint8_t *data = g_malloc(part.size + 1);
    memcpy(data, part.data, part.size);
    fuzz_seal_records(data, part.size, spared);
    REQUIRE(g_file_set_contents_full(path, (const char *)data, (gssize)part.size,
                                     G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    g_free(data);
}

static void write_directory(const char *directory, struct text input)
{
    g_autofree char *segments = g_build_filename(directory, SEGMENT_DIRECTORY, NULL);
    REQUIRE(mkdir(directory, 0700) == 0 && mkdir(segments, 0700) == 0);
    for (int i = 0; i < FILES_MAX && input.size > 0; i++) {
        write_file(directory, fuzz_take_part(&input));
    }
}

/* First some columns of one event, as a query does, and then all. */
static void use_entry(struct store_reader *reader, struct store_entry *entry)
{
    struct error err;
    (void)store_may_hold_trace(reader, entry, 0xab);
    const struct text key = text_of("status");
    struct batch_parts some = {.columns = BATCH_PART(BATCH_DUR) | BATCH_PART(BATCH_THREAD),
                               .keys = &key,
                               .key_count = 1,
                               .has_all_keys = true,
                               .rows = &entry->row,
                               .row_count = 1};
    REQUIRE_OK(store_decode(reader, entry, &some, &err) != NULL, err);
    struct batch *batch = store_decode(reader, entry, BATCH_PARTS_ALL, &err);
    REQUIRE_OK(batch != NULL, err);
    REQUIRE(entry->row < batch->count);
    REQUIRE(entry->is_hole || batch->count == entry->end - entry->first);
    use_for_filters(batch);
    use_for_export(batch);
}

/* Every position must come once, as an event or in a hole, up to any frame of a newer format. */
static void read_events(const struct disk *disk, struct store_reader *reader)
{
    struct store_bounds bounds = catalog_bounds(disk->catalog);
    struct store_place place = {.position = bounds.first};
    for (int i = 0; i < ENTRIES_MAX && place.position < bounds.end; i++) {
        uint64_t position = place.position;
        struct store_entry entry;
        struct error err = {0};
        enum store_read read = store_read(reader, &place, bounds.end, TIME_RANGE_ALL, &entry, &err);
        if (read == STORE_READ_FAILED && err.code == ERROR_UNSUPPORTED) {
            return;
        }
        REQUIRE_OK(read == STORE_READ_ENTRY, err);
        REQUIRE(entry.first + entry.row == position && entry.end > position);
        use_entry(reader, &entry);
    }
}

static void read_summaries(const struct disk *disk, struct store_reader *reader)
{
    struct store_view *view =
        view_new(&disk->catalog, TIME_RANGE_ALL, &(struct store_positions){1, {UINT64_MAX}});
    store_reader_use(reader, view);
    for (size_t i = 0; i < store_view_count(view); i++) {
        const struct summary *summary =
            store_view_summarised(view, i) == 0
                ? NULL
                : store_read_summary(reader, store_view_extent(view, i).first);
        if (summary != NULL) {
            use_for_filters(summary->types);
        }
    }
    store_reader_rest(reader);
    store_view_free(view);
}

static bool call_writer(void *writer, writer_errand *errand, void *argument, struct error *err)
{
    return errand(writer, argument, FUZZ_NOW_NS, err);
}

static void ignore_growth(void *context G_GNUC_UNUSED)
{
}

static void seal(struct disk *disk, const struct store_options *options)
{
    struct writer *writer = writer_new(disk, options);
    struct sealer *sealer = sealer_new(disk, (struct writer_door){call_writer, writer});
    while (sealer_step(sealer) == SEALER_WORKED) {
        /* Until it is idle. */
    }
    sealer_free(sealer);
    (void)writer_maintain(writer, FUZZ_NOW_NS);
    writer_close(writer);
}

static void ignore_file(const struct verify_file *file G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
}

FUZZ_TARGET(segment)
{
    g_autofree char *path = g_build_filename(fuzz_directory(), "data", NULL);
    write_directory(path, input);
    struct error err;
    (void)verify_store(path, ignore_file, NULL, &err);

    const int64_t hour_ns = 3600 * NS_PER_SECOND;
    struct store_options options = {
        path, {1 << 20, hour_ns, 1 << 30, hour_ns}, ignore_growth, NULL};
    struct disk *disk = disk_open(path, options.limits.keep_bytes, &err);
    REQUIRE_OK(disk != NULL, err);
    if (recover_disk(disk, &err)) {
        struct store_reader *reader = reader_new(&disk->catalog, 1);
        read_events(disk, reader);
        read_summaries(disk, reader);
        store_reader_free(reader);
        seal(disk, &options);
    } else {
        REQUIRE_OK(err.code == ERROR_UNSUPPORTED, err);
    }
    disk_free(disk);
    fuzz_remove_tree(path);
}
