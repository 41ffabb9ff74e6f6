/* Lanes and tails, with a stream between them that loses, repeats and delays. */
#include "server/cluster/log/lane.h"
#include "server/cluster/log/value.h"
#include "server/store/view.h"
#include "tests/unit/server/rig.h"
#include "tests/unit/server/tails.h"

#define TICK_NS (50 * NS_PER_MS)
#define ROOM ((struct lane_room){0, 1 << 30})

enum {
    SERVERS = 2,
    FRAMES = 300,
    FRAME_EVENTS = 3,
};

struct sent {
    size_t server;
    uint64_t ticket;
    GBytes *packet;
};

struct server {
    struct world *world;
    struct lane lane;
    struct lane_counts counts;
    struct copy *copy;
    size_t read; /* Of the stream. */
};

struct world {
    struct server servers[SERVERS];
    GArray *network; /* Of struct sent. */
    GPtrArray *stream;
    int64_t now_ns;
};

static size_t answered;

static void count_answer(struct store_append *append G_GNUC_UNUSED)
{
    answered++;
}

static void send_packet(void *context, size_t partition G_GNUC_UNUSED, uint64_t ticket,
                        const GByteArray *packet)
{
    struct server *server = context;
    struct sent sent = {server - server->world->servers, ticket,
                        g_bytes_new(packet->data, packet->len)};
    g_array_append_val(server->world->network, sent);
}

/* Takes the marks. */
static struct copy *add_copy(struct manifest *manifest, struct marks *marks, uint64_t roll_bytes)
{
    static int number;
    g_autofree char *path = g_strdup_printf("%s/%d", unit_directory(), number++);
    return copy_new(path, manifest, marks, roll_bytes);
}

static void world_start(struct world *world, uint64_t roll_bytes)
{
    answered = 0;
    *world = (struct world){
        .network = g_array_new(FALSE, FALSE, sizeof(struct sent)),
        .stream = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
        .now_ns = NS_PER_HOUR,
    };
    struct manifest *empty = copy_empty_manifest();
    for (size_t i = 0; i < SERVERS; i++) {
        struct server *server = &world->servers[i];
        server->world = world;
        server->lane.options = (struct lane_options){COPY_PARTITION, i + 1,  1000,
                                                     send_packet,    server, &server->counts};
        server->copy = add_copy(empty, tail_marks_new(), roll_bytes);
    }
    manifest_unref(empty);
}

static void world_end(struct world *world)
{
    for (size_t i = 0; i < SERVERS; i++) {
        lane_give_up(&world->servers[i].lane, "the test is over");
        copy_free(world->servers[i].copy);
    }
    for (size_t i = 0; i < world->network->len; i++) {
        g_bytes_unref(g_array_index(world->network, struct sent, i).packet);
    }
    g_array_unref(world->network);
    g_ptr_array_unref(world->stream);
}

static bool happens(int percent)
{
    return g_rand_int_range(unit_random(), 0, 100) < percent;
}

static void deliver(struct world *world, int fault_percent)
{
    for (size_t i = 0; i < world->network->len;) {
        struct sent sent = g_array_index(world->network, struct sent, i);
        if (happens(fault_percent)) {
            i++; /* Later ones overtake it. */
            continue;
        }
        g_array_remove_index(world->network, i);
        bool is_stored = !happens(fault_percent);
        if (is_stored) {
            g_ptr_array_add(world->stream, g_bytes_ref(sent.packet));
        }
        struct error refusal = {ERROR_BUSY, "no leader"};
        if (!happens(fault_percent)) {
            lane_note_ack(&world->servers[sent.server].lane, sent.ticket,
                          is_stored ? NULL : &refusal, world->now_ns);
        }
        g_bytes_unref(sent.packet);
    }
}

static enum tail_take take_from(struct copy *copy, const struct world *world, size_t index)
{
    GBytes *message = world->stream->pdata[index];
    return copy_take(copy, g_bytes_get_data(message, NULL), g_bytes_get_size(message));
}

static void follow(struct server *server)
{
    for (struct copy *copy = server->copy; server->read < server->world->stream->len;) {
        enum tail_take result = take_from(copy, server->world, server->read++);
        CHECK(result != TAIL_FAILED);
        if (copy->packet.head->server == server->lane.options.server) {
            const void *verdicts = result == TAIL_TAKEN ? copy->verdicts->data : NULL;
            lane_note_return(&server->lane, copy->packet.head->ticket, verdicts, copy->packet.count,
                             server->world->now_ns);
        }
    }
}

static void tick(struct world *world, int fault_percent)
{
    world->now_ns += TICK_NS;
    for (size_t i = 0; i < SERVERS; i++) {
        (void)lane_run(&world->servers[i].lane, ROOM, world->now_ns, world->now_ns);
    }
    deliver(world, fault_percent);
    for (size_t i = 0; i < SERVERS; i++) {
        if (!happens(fault_percent)) {
            follow(&world->servers[i]);
        }
    }
}

/* The events must be the numbers from `first` on, in order. */
static uint64_t count_events(const struct copy *copy, uint64_t first)
{
    struct catalog *catalogs[] = {NULL, copy->disk->catalog};
    struct store_reader *reader = reader_new(catalogs, G_N_ELEMENTS(catalogs));
    struct store_place place = {.position = partition_start(COPY_PARTITION) + first};
    struct reading reading = {.first = first};
    struct store_entry entry;
    struct error err;
    while (store_read(reader, &place, UINT64_MAX, TIME_RANGE_ALL, &entry, &err) ==
           STORE_READ_ENTRY) {
        struct batch *batch = store_decode(reader, &entry, BATCH_PARTS_ALL, &err);
        for (uint32_t row = entry.row; row < batch->count; row++) {
            struct event event;
            batch_read_event(batch, row, &event);
            rig_count_event(&reading, &event);
        }
    }
    store_reader_free(reader);
    CHECK_INT(place.position, catalog_bounds(copy->disk->catalog).end);
    return reading.events;
}

/* Each server in `senders` is given all of one collector's frames. */
static void send_frames(struct world *world, char *host, size_t senders, int fault_percent)
{
    struct rig maker = {.next = {.stream = {{1}}, .sequence = host != NULL}};
    struct store_sender links[SERVERS] = {{.host = host}, {.host = host}};
    static struct rig_frame frames[FRAMES];
    static struct store_append appends[SERVERS][FRAMES];
    for (size_t i = 0; i < FRAMES; i++) {
        frames[i] = rig_frame(&maker, FRAME_EVENTS);
        maker.next.sequence = host != NULL ? maker.next.sequence : 0;
        for (size_t server = 0; server < senders; server++) {
            appends[server][i] = frames[i].append;
            appends[server][i].sender = &links[server];
            appends[server][i].done = count_answer;
            lane_add(&world->servers[server].lane, &appends[server][i], NULL);
        }
        if (happens(20)) {
            tick(world, fault_percent);
        }
    }
    while (answered < senders * FRAMES) {
        tick(world, 0);
    }
    tick(world, 0);
    for (size_t i = 0; i < FRAMES; i++) {
        for (size_t server = 0; server < senders; server++) {
            CHECK_STRING(links[server].failure.message, "");
            CHECK(appends[server][i].taken && (host == NULL || appends[server][i].mark > i));
        }
        g_byte_array_unref(frames[i].data);
    }
}

TEST(frames_sent_through_two_servers_and_a_bad_network_are_stored_once_and_in_order)
{
    for (int fault_percent = 0; fault_percent <= 30; fault_percent += 5) {
        struct world world;
        world_start(&world, 4000);
        send_frames(&world, "web1", SERVERS, fault_percent);
        uint64_t counted = 0;
        for (size_t i = 0; i < SERVERS; i++) {
            CHECK_INT(count_events(world.servers[i].copy, 0), FRAMES * FRAME_EVENTS);
            CHECK(fault_percent == 0 || world.servers[i].counts.resent_packets > 0);
            counted += world.servers[i].counts.events;
        }
        CHECK_INT(counted, FRAMES * FRAME_EVENTS);
        world_end(&world);
    }
}

TEST(so_are_frames_that_have_no_name)
{
    struct world world;
    world_start(&world, 4000);
    send_frames(&world, NULL, 1, 25);
    CHECK_INT(count_events(world.servers[1].copy, 0), FRAMES * FRAME_EVENTS);
    world_end(&world);
}

/* It has all below the cut as one segment. */
static struct manifest *manifest_at(const struct cut *cut)
{
    Tailrace__ManifestSegment listed = TAILRACE__MANIFEST_SEGMENT__INIT;
    listed.name = "1-0.seg";
    listed.events = cut->end - partition_start(COPY_PARTITION);
    listed.bytes = 100;
    Tailrace__Manifest says = TAILRACE__MANIFEST__INIT;
    says.generation = 1;
    says.first = partition_start(COPY_PARTITION);
    says.n_segments = 1;
    says.segments = (Tailrace__ManifestSegment *[]){&listed};
    says.sequence = cut->place.sequence;
    says.stream_bytes = cut->stream_bytes;
    g_autoptr(GBytes) value = value_encode(RECORD_MANIFEST, &says.base);
    struct error err;
    return manifest_decode(&(struct board_entry){"manifest.1", value, 1}, COPY_PARTITION, &err);
}

static struct marks *marks_at(const struct cut *cut)
{
    struct arena *arena = arena_new(1 << 20);
    struct error err;
    struct marks *marks = tail_marks_new();
    marks_load(
        marks,
        value_decode(cut->marks, "marks", RECORD_MARKS, &tailrace__marks__descriptor, arena, &err),
        true);
    arena_free(arena);
    return marks;
}

TEST(a_server_that_starts_from_any_cut_or_rolled_elsewhere_agrees_with_the_others)
{
    struct world world;
    world_start(&world, 7000);
    send_frames(&world, "web1", SERVERS, 20);
    struct manifest *empty = copy_empty_manifest();
    struct copy *holder = add_copy(empty, tail_marks_new(), 3000);
    manifest_unref(empty);
    size_t cuts = 0;
    for (size_t i = 0; i < world.stream->len; i++) {
        (void)take_from(holder, &world, i);
        const struct cut *cut = &holder->tail.cut;
        uint64_t sealed = cut->end - partition_start(COPY_PARTITION);
        if (cut->marks == NULL || cut->place.sequence != i + 1 || sealed == 0) {
            continue;
        }
        struct manifest *manifest = manifest_at(cut);
        struct copy *late = add_copy(manifest, marks_at(cut), 5000);
        for (size_t next = i + 1; next < world.stream->len; next++) {
            (void)take_from(late, &world, next);
        }
        CHECK_INT(count_events(late, sealed), (uint64_t)FRAMES * FRAME_EVENTS - sealed);
        copy_free(late);
        CHECK(tail_agrees(&world.servers[0].copy->tail, manifest));
        manifest->end++;
        CHECK(!tail_agrees(&world.servers[0].copy->tail, manifest));
        manifest->end--;
        tail_settle(&world.servers[0].copy->tail, manifest);
        CHECK_INT(count_events(world.servers[0].copy, sealed),
                  (uint64_t)FRAMES * FRAME_EVENTS - sealed);
        manifest_unref(manifest);
        cuts++;
    }
    CHECK(cuts > 10);
    copy_free(holder);
    world_end(&world);
}

static enum store_read read_at(struct store_reader *reader, struct store_place *place,
                               struct store_entry *entry)
{
    struct error err;
    return store_read(reader, place, UINT64_MAX, TIME_RANGE_ALL, entry, &err);
}

TEST(a_tail_that_is_read_again_fails_readers_until_it_is_back_and_then_loses_none_their_place)
{
    struct world world;
    world_start(&world, 1 << 20);
    send_frames(&world, "web1", 1, 0);
    struct copy *holder = add_copy(world.servers[0].copy->tail.manifest, tail_marks_new(), 1 << 20);
    (void)take_from(holder, &world, 0);
    tail_roll(&holder->tail);
    struct manifest *manifest = manifest_at(&holder->tail.cut);
    struct copy *copy = world.servers[0].copy;
    tail_settle(&copy->tail, manifest);

    struct catalog *catalogs[] = {NULL, copy->disk->catalog};
    struct store_reader *reader = reader_new(catalogs, G_N_ELEMENTS(catalogs));
    struct store_place place = {.position = manifest->end};
    struct store_entry entry;
    CHECK_INT(read_at(reader, &place, &entry), STORE_READ_ENTRY);
    store_reader_rest(reader);
    struct store_positions ends = {2, {0, catalog_bounds(catalogs[1]).end}};

    marks_free(copy->tail.marks);
    tail_restart(&copy->tail, manifest, marks_at(&holder->tail.cut));
    CHECK_INT(catalog_promised_bounds(catalogs[1]).end, ends.at[1]);
    catalogs[0] = holder->disk->catalog;
    struct store_view *view = view_new(catalogs, TIME_RANGE_ALL, &ends);
    store_reader_use(reader, view);
    CHECK_INT(read_at(reader, &place, &entry), STORE_READ_FAILED);
    for (size_t i = 1; i < world.stream->len; i++) {
        (void)take_from(copy, &world, i);
    }
    uint64_t position = place.position;
    CHECK_INT(read_at(reader, &place, &entry), STORE_READ_ENTRY);
    CHECK(!entry.is_hole && entry.first == position);
    store_reader_free(reader);
    store_view_free(view);
    manifest_unref(manifest);
    copy_free(holder);
    world_end(&world);
}

TEST(a_tail_rolls_early_only_once_it_has_much_to_read)
{
    struct world world;
    world_start(&world, 1 << 30);
    struct tail *tail = &world.servers[0].copy->tail;
    for (int round = 1; round <= 9; round++) {
        tail_roll_if_due(tail, NS_PER_MINUTE);
        answered = 0;
        send_frames(&world, NULL, 1, 0);
    }
    tail_roll_if_due(tail, 14 * NS_PER_SECOND);
    CHECK(tail->cut.marks == NULL);
    tail_roll_if_due(tail, 16 * NS_PER_SECOND);
    CHECK_INT(tail->cut.end - partition_start(COPY_PARTITION), 9 * FRAMES * FRAME_EVENTS);
    world_end(&world);
}

TEST(a_crowds_appends_share_ten_packets_a_second_and_a_lone_senders_fifty)
{
    for (size_t senders = 1; senders <= 1000; senders *= 1000) {
        struct world world;
        world_start(&world, 1 << 20);
        struct server *server = &world.servers[0];
        server->lane.options.packet_bytes = PACKET_BYTES_MAX;
        static struct store_sender links[1000];
        static struct store_append skips[2000];
        uint64_t burst_packets = 0;
        for (size_t i = 0; i < G_N_ELEMENTS(skips); i++) {
            links[i % senders] = (struct store_sender){.host = "web1"};
            skips[i] = (struct store_append){&links[i % senders], .name.sequence = 2,
                                             .done = count_answer};
            lane_add(&server->lane, &skips[i], NULL);
            world.now_ns += 5 * NS_PER_MS - TICK_NS;
            tick(&world, 0);
            burst_packets = i < 1000 ? server->counts.packets : burst_packets;
        }
        CHECK_INT(server->counts.packets - burst_packets, 5 * (senders == 1 ? 50 : 10));
        world_end(&world);
    }
}

TEST(a_lane_waits_a_while_for_room_or_an_answer_and_then_fails_with_the_cause)
{
    static const struct {
        struct lane_room room;
        int64_t patience_ns;
        const char *cause;
    } cases[] = {{{768, 1024}, 3 * NS_PER_SECOND, "its stream is full"},
                 {{0, 1024}, LANE_PATIENCE_NS, "may yet store: NATS does not answer"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct world world;
        world_start(&world, 4000);
        struct store_sender link = {.host = "web1"};
        struct store_append skip = {&link, .name.sequence = 5, .done = count_answer};
        struct lane *lane = &world.servers[0].lane;
        lane_add(lane, &skip, NULL);
        int64_t failed_ns = world.now_ns;
        for (int64_t due_ns = world.now_ns; due_ns != INT64_MAX;) {
            failed_ns = due_ns;
            due_ns = lane_run(lane, cases[i].room, due_ns, due_ns);
        }
        CHECK(answered == 1 && !skip.taken);
        CHECK_CONTAINS(link.failure.message, cases[i].cause);
        CHECK_INT(failed_ns - world.now_ns, cases[i].patience_ns);
        world_end(&world);
    }
}

TEST(only_an_object_that_no_later_manifest_can_list_is_garbage)
{
    const int64_t now_ns = 100 * NS_PER_DAY;
    Tailrace__Manifest says = TAILRACE__MANIFEST__INIT;
    says.generation = 5;
    says.stored_ns = now_ns - NS_PER_DAY;
    struct manifest manifest = {.says = &says};
    const struct {
        char *name;
        bool is_garbage;
    } cases[] = {
        {object_name_new(4, ".seg"), true},
        {object_name_new(5, ".marks"), true},
        {object_name_new(6, ".seg"), false},
        {object_name_of_import(now_ns - 3 * NS_PER_DAY), true},
        /* Its packet may lie past those that the manifest covers. */
        {object_name_of_import(now_ns - 2 * NS_PER_DAY), false},
        {g_strdup("notes.txt"), false},
        {g_strdup("1-backup/1-0.seg"), false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        CHECK_INT(object_is_past_listing(cases[i].name, &manifest, now_ns), cases[i].is_garbage);
        g_free(cases[i].name);
    }
    says.generation = UINT64_C(1) << MANIFEST_EPOCH_SHIFT;
    CHECK(!object_is_past_listing("6-0.seg", &manifest, now_ns));
}

TEST(the_longest_manifest_fits_the_board)
{
    g_autofree char *name = object_name_new(UINT64_C(1) << 40, ".seg");
    Tailrace__ManifestSegment listed = TAILRACE__MANIFEST_SEGMENT__INIT;
    listed.name = name;
    listed.events = listed.bytes = listed.index_offset = UINT64_C(1) << 40;
    MESSAGE_SET(&listed, frames, UINT32_MAX);
    MESSAGE_SET(&listed, is_unsealed, true);
    size_t bytes = 2 + protobuf_c_message_get_packed_size(&listed.base);
    CHECK(MANIFEST_SEGMENTS_MAX * bytes + 1000 <= BOARD_VALUE_BYTES_MAX);
}
