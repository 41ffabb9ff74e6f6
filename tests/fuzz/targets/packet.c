/* An input is a manifest, and then the messages of a partition's stream, a part each. All records
 * get the right checksums. */
#include "server/store/reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/records.h"
#include "tests/unit/server/tails.h"

enum {
    MESSAGES_MAX = 8,
    ENTRIES_MAX = 16,
    ROLL_BYTES = 1024,
};

static GBytes *take_records(struct text *input)
{
    struct text part = fuzz_take_part(input);
    uint8_t *data = g_malloc(part.size + 1);
    memcpy(data, part.data, part.size);
    fuzz_seal_records(data, part.size, 0);
    return g_bytes_new_take(data, part.size);
}

/* Every position of the local segments must come once, as an event or in a hole. */
static void read_tail(const struct copy *copy)
{
    struct catalog *catalogs[] = {NULL, copy->disk->catalog};
    struct store_reader *reader = reader_new(catalogs, G_N_ELEMENTS(catalogs));
    struct store_place place = {.position = copy->tail.manifest->end};
    uint64_t end = catalog_bounds(copy->disk->catalog).end;
    for (int i = 0; i < ENTRIES_MAX && place.position < end; i++) {
        uint64_t position = place.position;
        struct store_entry entry;
        struct error err = {0};
        enum store_read read = store_read(reader, &place, end, TIME_RANGE_ALL, &entry, &err);
        if (read != STORE_READ_ENTRY) {
            REQUIRE_OK(copy->tail.adopted->len > 0 || read == STORE_READ_END, err);
            break;
        }
        REQUIRE(entry.first >= position && !entry.is_hole);
        REQUIRE_OK(store_decode(reader, &entry, BATCH_PARTS_ALL, &err) != NULL, err);
    }
    store_reader_free(reader);
}

FUZZ_TARGET(packet)
{
    struct error err;
    g_autoptr(GBytes) value = take_records(&input);
    struct manifest *manifest =
        manifest_decode(&(struct board_entry){"manifest.1", value, 1}, COPY_PARTITION, &err);
    if (manifest == NULL) {
        manifest = copy_empty_manifest();
    }
    g_autofree char *path = g_build_filename(fuzz_directory(), "cluster", NULL);
    struct copy *copy = copy_new(path, manifest, tail_marks_new(), ROLL_BYTES);
    manifest_unref(manifest);
    for (int i = 0; i < MESSAGES_MAX && input.size > 0; i++) {
        g_autoptr(GBytes) message = take_records(&input);
        REQUIRE(copy_take(copy, g_bytes_get_data(message, NULL), g_bytes_get_size(message)) !=
                TAIL_FAILED);
    }
    read_tail(copy);
    tail_roll(&copy->tail);
    copy_free(copy);
}
