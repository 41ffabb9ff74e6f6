#include "tests/unit/server/sealing.h"

#define LARGE ((struct store_limits){1 << 30, HOUR_NS, UINT64_C(8) << 30, 1000 * HOUR_NS})

/* Events of every shape. */

static uint32_t below(uint32_t end)
{
    return g_rand_int_range(unit_random(), 0, (int)end);
}

static struct text word(GStringChunk *texts, const char *stem, uint32_t number)
{
    g_autofree char *made = g_strdup_printf("%s%u", stem, number);
    return text_of(number == 0 ? "" : g_string_chunk_insert(texts, made));
}

static struct value random_value(GStringChunk *texts, enum value_type type, uint32_t variety)
{
    if (type == VALUE_STRING) {
        return (struct value){type, .string = word(texts, "a rather long value, ", below(variety))};
    }
    return (struct value){type,
                          .bits = type == VALUE_BOOL ? below(2) : (uint64_t)below(variety) << 40};
}

/* With much `variety`, dictionaries fill and strings stay with their blocks. */
static void add_random_event(struct batch_builder *builder, GStringChunk *texts, uint32_t variety)
{
    struct event_label label = {word(texts, "key", below(3)), word(texts, "zone", below(3))};
    struct event_attr attrs[4];
    struct event_frame frames[3];
    struct text spans[2] = {word(texts, "span", below(4)), word(texts, "span", below(4))};
    for (size_t i = 0; i < G_N_ELEMENTS(attrs); i++) {
        attrs[i] = (struct event_attr){word(texts, "key", below(6)),
                                       random_value(texts, 1 + below(VALUE_TYPES - 1), variety)};
    }
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
        frames[i] = (struct event_frame){word(texts, "f", below(9)), .address = below(variety)};
    }
    batch_builder_add(builder, &(struct event){
                                   .time_ns = (int64_t)below(1000000) - 1000,
                                   .kind = below(EVENT_LOSS),
                                   .name = word(texts, "name", below(20)),
                                   .has_dur = below(2),
                                   .dur_ns = below(1000),
                                   .value = random_value(texts, below(VALUE_BOOL), variety),
                                   .unfinished = below(50) == 0,
                                   .has_tid = below(5) > 0,
                                   .tid = below(40),
                                   .process = {.host = word(texts, "web", below(30)),
                                               .labels = &label,
                                               .label_count = below(2)},
                                   .attrs = attrs,
                                   .attr_count = below(G_N_ELEMENTS(attrs) + 1),
                                   .frames = frames,
                                   .frame_count = below(G_N_ELEMENTS(frames) + 1),
                                   .spans = spans,
                                   .span_count = below(G_N_ELEMENTS(spans) + 1),
                                   .trace_low = below(3) == 0 ? below(variety) : 0,
                                   .id = below(2),
                               });
}

static void store_random_frame(struct rig *rig, uint32_t count, uint32_t variety)
{
    struct batch_builder *builder = batch_builder_new();
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    while (batch_builder_count(builder) < count && !batch_builder_is_full(builder)) {
        add_random_event(builder, texts, variety);
    }
    g_autoptr(GByteArray) data = g_byte_array_new();
    struct frame_header header = frame_encode(data, &rig->next, builder);
    CHECK(rig_send(rig, &(struct store_append){.frame = data->data, .name = rig->next}));
    rig->next.sequence++;
    rig->next.tally += header.events;
    batch_builder_free(builder);
}

static uint64_t mix(uint64_t hash, uint64_t number)
{
    return (hash ^ hash >> 31 ^ number) * UINT64_C(0x9e3779b97f4a7c15) + 1;
}

static uint64_t mix_text(uint64_t hash, struct text text)
{
    for (size_t i = 0; i < text.size; i++) {
        hash = mix(hash, (uint8_t)text.data[i]);
    }
    return mix(hash, text.size);
}

/* Attributes have no order. */
static uint64_t mix_event(uint64_t hash, const struct event *event)
{
    const uint64_t numbers[] = {event->time_ns,    event->kind,       event->has_dur,
                                event->dur_ns,     event->value.type, event->value.bits,
                                event->unfinished, event->has_tid,    event->tid,
                                event->trace_low,  event->id};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        hash = mix(hash, numbers[i]);
    }
    hash = mix_text(mix_text(hash, event->name), event->process.host);
    for (size_t i = 0; i < event->process.label_count; i++) {
        hash =
            mix_text(mix_text(hash, event->process.labels[i].key), event->process.labels[i].value);
    }
    for (size_t i = 0; i < event->frame_count; i++) {
        hash = mix(mix_text(hash, event->frames[i].function), event->frames[i].address);
    }
    for (size_t i = 0; i < event->span_count; i++) {
        hash = mix_text(hash, event->spans[i]);
    }
    for (const struct event_attr *attr = event->attrs; attr < event->attrs + event->attr_count;
         attr++) {
        uint64_t key = mix_text(attr->value.type, attr->key);
        hash += attr->value.type == VALUE_STRING ? mix_text(key, attr->value.string)
                                                 : mix(key, attr->value.bits);
    }
    return hash;
}

/* Of all the view's events and their positions, read as a query reads them. */
static uint64_t digest_view(const struct rig *rig, const struct store_view *view)
{
    struct store_reader *reader = reader_new(&rig->disk->catalog, 1);
    store_reader_use(reader, view);
    uint64_t hash = 0;
    for (size_t i = 0; i < store_view_count(view); i++) {
        struct store_extent extent = store_view_extent(view, i);
        struct store_place place = {.position = extent.first};
        struct store_entry entry;
        struct error err;
        while (store_read(reader, &place, extent.end, TIME_RANGE_ALL, &entry, &err) ==
               STORE_READ_ENTRY) {
            struct batch *batch = store_decode(reader, &entry, BATCH_PARTS_ALL, &err);
            for (uint32_t row = entry.row; row < batch->count && entry.first + row < extent.end;
                 row++) {
                struct event event;
                batch_read_event(batch, row, &event);
                hash = mix_event(mix(hash, entry.first + row), &event);
            }
        }
    }
    store_reader_free(reader);
    return hash;
}

static struct store_view *view_all(const struct rig *rig)
{
    struct store_positions ends = {1, {catalog_bounds(rig->disk->catalog).end}};
    return view_new(&rig->disk->catalog, TIME_RANGE_ALL, &ends);
}

static uint64_t digest(const struct rig *rig)
{
    struct store_view *view = view_all(rig);
    uint64_t hash = digest_view(rig, view);
    store_view_free(view);
    return hash;
}

static void check_sealing_keeps(uint32_t events, uint32_t variety)
{
    struct rig rig = rig_start(LARGE);
    while (rig.next.tally < events) {
        store_random_frame(&rig, 1 + below(below(2) ? 30 : 9000), variety);
    }
    uint64_t before = digest(&rig);
    struct sealer *sealer = rig_sealer(&rig);
    rig_catch_up(sealer);
    CHECK_INT(rig_file_count(&rig), 2);
    CHECK_INT(digest(&rig), before);
    rig_roll(&rig);
    rig_catch_up(sealer);
    sealer_free(sealer);
    CHECK(rig_segment(&rig, 0).is_sealed && rig_file_count(&rig) == 1);
    CHECK_INT(digest(&rig), before);
    rig_kill(&rig);
    rig_open(&rig);
    CHECK_INT(digest(&rig), before);
    struct verdict verdict = rig_verify(&rig);
    CHECK(verdict.problems == 0 && verdict.events == rig.next.tally);
    rig_stop(&rig);
}

TEST(sealing_keeps_every_event_and_position_while_it_runs_and_after)
{
    check_sealing_keeps(40000, 10);
}

TEST(sealing_keeps_events_too_various_for_one_dictionary)
{
    check_sealing_keeps(130000, 1 << 30);
}

TEST(a_view_outlives_sealing_and_retention)
{
    struct rig rig = rig_start(LARGE);
    rig_store(&rig, 5, 10000);
    uint64_t before = digest(&rig);
    struct store_view *views[3] = {view_all(&rig)};
    struct sealer *sealer = rig_sealer(&rig);
    rig_catch_up(sealer);
    views[1] = view_all(&rig);
    rig_roll(&rig);
    rig_catch_up(sealer);
    sealer_free(sealer);
    views[2] = view_all(&rig);
    CHECK_INT(store_view_summarised(views[2], 0), 4);
    (void)writer_maintain(rig.writer, rig.now_ns + rig.limits.keep_for_ns);
    CHECK_INT(rig_file_count(&rig), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        CHECK_INT(digest_view(&rig, views[i]), before);
        store_view_free(views[i]);
    }
    rig_stop(&rig);
}

TEST(retention_of_a_segment_that_is_being_sealed_leaves_no_draft)
{
    struct rig rig = rig_start(LARGE);
    rig_store(&rig, 20, 10000);
    rig_roll(&rig);
    struct sealer *sealer = rig_sealer(&rig);
    CHECK_INT(sealer_step(sealer), SEALER_WORKED);
    CHECK_INT(rig_file_count(&rig), 2);
    (void)writer_maintain(rig.writer, rig.now_ns + rig.limits.keep_for_ns);
    rig_catch_up(sealer);
    CHECK(rig_file_count(&rig) == 0 && rig.disk->draft_bytes == 0);
    sealer_free(sealer);
    rig_stop(&rig);
}

TEST(a_full_store_loses_nothing_to_sealing_until_new_events_come)
{
    struct rig rig = rig_start((struct store_limits){128 << 10, HOUR_NS, 1 << 20, 1000 * HOUR_NS});
    rig.padding_bytes = 1000;
    rig_store(&rig, 100, 10);
    rig_roll(&rig);
    rig.limits.keep_bytes = disk_used_bytes(rig.disk, 0);
    rig_stop(&rig);
    rig_open(&rig);
    struct sealer *sealer = rig_sealer(&rig);
    rig_catch_up(sealer);
    CHECK(rig_read(&rig).events == 1000 && !rig_segment(&rig, 0).is_sealed);
    rig_store(&rig, 1, 10);
    rig_catch_up(sealer);
    CHECK(rig_segment(&rig, 0).is_sealed);
    sealer_free(sealer);
    rig_stop(&rig);
}

TEST(sealed_segments_still_tell_which_frames_were_taken)
{
    struct rig rig = rig_start(LARGE);
    struct rig_frame first = rig_frame(&rig, 10);
    CHECK(rig_send(&rig, &first.append));
    rig_store(&rig, 2, 10);
    rig_seal(&rig);
    rig_kill(&rig);
    g_autofree char *marks = g_build_filename(rig.path, MARKS_FILE, NULL);
    CHECK_INT(g_unlink(marks), 0);
    rig_open(&rig);
    CHECK(rig_send(&rig, &first.append) && first.append.mark == 3);
    CHECK_INT(rig_read(&rig).events, 30);
    g_autoptr(GPtrArray) hosts = hosts_list(marks_hosts(rig.disk->marks));
    CHECK_INT(((struct store_host *)hosts->pdata[0])->events, 30);
    g_byte_array_unref(first.data);
    rig_stop(&rig);
}

TEST(a_damaged_segment_is_left_as_it_is_and_the_next_is_sealed)
{
    struct rig rig = rig_start(LARGE);
    rig_store(&rig, 3, 10);
    rig_roll(&rig);
    rig_store(&rig, 1, 10);
    g_autofree char *path = rig_segment_path(&rig, 0);
    gsize size = 0;
    g_autofree uint8_t *data = g_bytes_unref_to_data(rig_load(path), &size);
    data[size / 2] ^= 1;
    rig_save(path, data, size);
    rig_seal(&rig);
    CHECK(!rig_segment(&rig, 0).is_sealed && rig_segment(&rig, 1).is_sealed);
    struct reading reading = rig_read(&rig);
    CHECK(reading.events == 30 && reading.corrupt == 10);
    rig_stop(&rig);
}

/* Returns how many are lost. Verify and the server must agree on it. */
static uint64_t open_damaged(struct rig *rig, const char *path, const uint8_t *data, size_t size)
{
    rig_save(path, data, size);
    struct verdict verdict = rig_verify(rig);
    rig_open(rig);
    struct reading reading = rig_read(rig);
    rig_kill(rig);
    CHECK(verdict.problems > 0);
    CHECK_INT(verdict.lost, reading.corrupt);
    CHECK_INT(reading.events + reading.corrupt, rig->next.tally);
    return reading.corrupt;
}

TEST(damage_to_a_sealed_segment_costs_only_the_block_that_it_hits)
{
    struct rig rig = rig_start(LARGE);
    rig_store(&rig, 3, BLOCK_EVENTS);
    rig_seal(&rig);
    rig_stop(&rig);
    g_autofree char *path = rig_segment_path(&rig, 0);
    gsize size = 0;
    g_autofree uint8_t *data = g_bytes_unref_to_data(rig_load(path), &size);
    uint64_t whole_blocks = 0;
    uint64_t blocks = 0;
    struct record record;
    for (size_t offset = 0; record_next(data, size, &offset, &record);) {
        bool is_of_block =
            record.type == RECORD_SEALED_BLOCK || record.type == RECORD_SEALED_COLUMN;
        whole_blocks = record.type == RECORD_SEALED_COLUMN ? whole_blocks : blocks;
        blocks += record.type == RECORD_SEALED_BLOCK;
        size_t at = record.offset + below(record.size);
        data[at] ^= 0x10;
        CHECK_INT(open_damaged(&rig, path, data, size), is_of_block ? BLOCK_EVENTS : 0);
        data[at] ^= 0x10;
        CHECK_INT(open_damaged(&rig, path, data, at), (3 - whole_blocks) * BLOCK_EVENTS);
    }
    CHECK_INT(blocks, 3);
}

/* Imports. */

static bool add_counters(struct rig *rig, struct store_import *import, int64_t count,
                         struct error *err)
{
    for (int64_t n = (int64_t)rig->next.tally; n < (int64_t)rig->next.tally + count; n++) {
        struct event event = {.time_ns = n,
                              .kind = EVENT_COUNTER,
                              .id = g_rand_int(unit_random()),
                              .value = {.type = VALUE_INT, .integer = n}};
        if (!store_import_add(import, &event, err)) {
            return false;
        }
    }
    return true;
}

TEST(imports_take_their_positions_when_they_commit_and_survive_a_kill)
{
    static const int64_t counts[] = {0, 5, 100000};
    struct rig rig = rig_start(LARGE);
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        rig_store(&rig, 1, 10);
        struct store_import *import = rig_import(&rig);
        struct error err;
        CHECK(add_counters(&rig, import, counts[i], &err));
        CHECK_INT(rig_read(&rig).events, rig.next.tally);
        CHECK(store_import_commit(import, &err));
        store_import_free(import);
        rig.next.tally += counts[i];
        CHECK_INT(rig_read(&rig).events, rig.next.tally);
        rig_kill(&rig);
        rig_open(&rig);
        CHECK_INT(rig_read(&rig).events, rig.next.tally);
    }
    rig_store(&rig, 1, 10);
    rig_seal(&rig);
    CHECK_INT(rig_read(&rig).events, rig.next.tally);
    g_autoptr(GPtrArray) hosts = hosts_list(marks_hosts(rig.disk->marks));
    CHECK(hosts->len == 1 && rig_verify(&rig).problems == 0);
    rig_stop(&rig);
}

TEST(an_import_too_large_to_keep_is_refused_and_costs_nothing_stored)
{
    struct rig rig = rig_start((struct store_limits){1 << 20, HOUR_NS, 256 << 10, 1000 * HOUR_NS});
    rig_store(&rig, 100, 10);
    size_t files = rig_file_count(&rig);
    struct store_import *import = rig_import(&rig);
    struct error err;
    CHECK(!add_counters(&rig, import, 200000, &err));
    CHECK_INT(err.code, ERROR_LIMIT);
    CHECK_CONTAINS(err.message, "--keep-size");
    store_import_free(import);
    CHECK(rig_read(&rig).events == 1000 && rig_file_count(&rig) == files);
    rig_stop(&rig);
}
