/* Writes the seeds of `segment`, `packed` and `packet` to the folders of those names, with the
 * product's own writers. */
#include "proto/packed.h"
#include "server/cluster/log/packet.h"
#include "server/store/survey.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/formats/samples.h"
#include "tests/unit/server/sealing.h"

#include <zstd.h>

size_t __real_ZSTD_CCtx_setParameter(ZSTD_CCtx *context, ZSTD_cParameter parameter, int value);

/* The linker sends the call here. At its least level zstd stores bytes as they are, so a mutation
 * of a seed reaches our decoders and does not just break the frame. */
size_t __wrap_ZSTD_CCtx_setParameter(ZSTD_CCtx *context, ZSTD_cParameter parameter G_GNUC_UNUSED,
                                     int value G_GNUC_UNUSED)
{
    return __real_ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, ZSTD_minCLevel());
}

static void save_seed(const char *target, const GByteArray *seed)
{
    static int number;
    g_autofree char *path = g_strdup_printf("%s/stored-%d", target, number++);
    rig_save(path, seed->data, seed->len);
}

static void append_file(GByteArray *seed, uint8_t name, const char *path)
{
    if (g_file_test(path, G_FILE_TEST_EXISTS)) {
        g_autoptr(GBytes) file = rig_load(path);
        g_byte_array_append(seed, (const uint8_t[]){name, 0}, 2);
        g_byte_array_append(seed, g_bytes_get_data(file, NULL), g_bytes_get_size(file));
        g_byte_array_append(seed, (const uint8_t *)FUZZ_CUT, strlen(FUZZ_CUT));
    }
}

static void save_store(const struct rig *rig)
{
    g_autoptr(GByteArray) seed = g_byte_array_new();
    for (size_t i = 0; i < rig_segment_count(rig); i++) {
        uint64_t first = rig_segment(rig, i).first;
        g_autofree char *path = rig_segment_path(rig, first);
        append_file(seed, first + 2, path);
    }
    g_autofree char *marks = g_build_filename(rig->path, MARKS_FILE, NULL);
    g_autofree char *synced = g_build_filename(rig->path, SYNCED_FILE, NULL);
    append_file(seed, 0, marks);
    append_file(seed, 1, synced);
    save_seed("segment", seed);
}

/* Empties the builder. */
static void store_frame(struct rig *rig, struct batch_builder *builder)
{
    g_autoptr(GByteArray) data = g_byte_array_new();
    struct frame_header header = frame_encode(data, &rig->next, builder);
    CHECK(rig_send(rig, &(struct store_append){.frame = data->data, .name = rig->next}));
    rig->next.sequence++;
    rig->next.tally += header.own_tally;
}

static void store_samples(struct rig *rig, int count)
{
    struct batch_builder *builder = batch_builder_new();
    for (int i = 0; i < count; i++) {
        struct sample sample;
        sample_fill(&sample);
        batch_builder_add(builder, &sample.event);
    }
    store_frame(rig, builder);
    batch_builder_free(builder);
}

static struct rig start_store(void)
{
    struct rig rig = rig_start(ROOMY);
    rig.now_ns = FUZZ_NOW_NS - HOUR_NS;
    return rig;
}

TEST(stores_that_are_active_closed_and_sealed)
{
    struct rig rig = start_store();
    store_samples(&rig, 2);
    store_samples(&rig, 3);
    save_store(&rig);
    rig_roll(&rig);
    save_store(&rig);
    rig_seal(&rig);
    CHECK(rig_segment(&rig, 0).is_sealed);
    save_store(&rig);
    rig_store(&rig, 1, 2);
    save_store(&rig);
    rig_stop(&rig);
}

/* A summary takes two blocks. The first is tiny, since its events are all alike. */
TEST(a_store_with_a_summary)
{
    struct rig rig = start_store();
    struct batch_builder *builder = batch_builder_new();
    for (int i = 0; i < BLOCK_EVENTS + 20; i++) {
        struct event span = {.name = text_of("common"), .has_dur = true, .dur_ns = 1000};
        if (i >= BLOCK_EVENTS) {
            span.name = sample_key();
            span.dur_ns = (int64_t)sample_below(5000);
        }
        if (batch_builder_is_full(builder)) {
            store_frame(&rig, builder);
        }
        batch_builder_add(builder, &span);
    }
    store_frame(&rig, builder);
    batch_builder_free(builder);
    rig_seal(&rig);
    CHECK(rig_segment(&rig, 0).is_sealed);
    save_store(&rig);
    rig_stop(&rig);
}

static uint64_t value_of_shape(int shape, uint64_t previous)
{
    const uint64_t shapes[] = {
        7,
        sample_below(9),
        1000 + sample_below(200),
        1000 * ((uint64_t)sample_below(100) << sample_below(20)),
        previous + sample_below(5000) - 100,
        (uint64_t)sample_integer(),
        (uint64_t)g_rand_int(unit_random()) << 32 | g_rand_int(unit_random()),
    };
    return shapes[shape % G_N_ELEMENTS(shapes)];
}

TEST(columns_of_each_method)
{
    struct packer *packer = packer_new();
    for (int shape = 0; shape < 21; shape++) {
        uint64_t values[600];
        size_t count = (const size_t[]){5, 70, G_N_ELEMENTS(values)}[shape % 3];
        for (size_t i = 0; i < count; i++) {
            values[i] = value_of_shape(shape, i == 0 ? FUZZ_NOW_NS : values[i - 1]);
        }
        g_autoptr(GByteArray) seed = g_byte_array_new();
        g_byte_array_append(seed, (const uint8_t[]){count - 1, (count - 1) >> 8, 20}, 3);
        packer_append(packer, values, count, seed);
        save_seed("packed", seed);
    }
    packer_free(packer);
}

static void begin_packet(GByteArray *seed, uint64_t ticket)
{
    Tailrace__Packet head = TAILRACE__PACKET__INIT;
    head.server = 1;
    head.ticket = ticket;
    head.arrived_ns = FUZZ_NOW_NS;
    MESSAGE_SET(&head, after, ticket - 1);
    g_byte_array_append(seed, (const uint8_t *)FUZZ_CUT, strlen(FUZZ_CUT));
    packet_encode_head(seed, &head);
}

TEST(a_manifest_and_packets_with_each_kind_of_entry)
{
    Tailrace__ManifestSegment listed = TAILRACE__MANIFEST_SEGMENT__INIT;
    listed.name = "1-0.seg";
    listed.events = 5;
    listed.bytes = 100;
    Tailrace__Manifest manifest = TAILRACE__MANIFEST__INIT;
    manifest.first = partition_start(1);
    manifest.n_segments = 1;
    manifest.segments = (Tailrace__ManifestSegment *[]){&listed};
    g_autoptr(GByteArray) seed = g_byte_array_new();
    record_append(seed, RECORD_MANIFEST, &manifest.base, NULL, 0);

    struct rig maker = {.next = {.stream = {{1}}, .sequence = 1}};
    struct store_sender link = {.host = "web1"};
    struct rig_frame frame = rig_frame(&maker, 3);
    frame.append.sender = &link;
    begin_packet(seed, 1);
    packet_encode_append(seed, &frame.append);
    packet_encode_append(seed,
                         &(struct store_append){&link, .name = {{{1}}, 5, 20}, .cause = "no"});
    g_byte_array_unref(frame.data);
    save_seed("packet", seed);

    Tailrace__PacketEntry entry = TAILRACE__PACKET_ENTRY__INIT;
    entry.segment = &listed;
    begin_packet(seed, 2);
    packet_encode_entry(seed, &entry);
    entry.segment = NULL;
    entry.has_marks = true;
    entry.marks = (ProtobufCBinaryData){5, (uint8_t *)"\x22\x03\x0a\x01h"}; /* The host h. */
    packet_encode_entry(seed, &entry);
    save_seed("packet", seed);
}
