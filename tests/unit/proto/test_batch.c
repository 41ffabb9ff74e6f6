#include "proto/column.h"
#include "proto/frame.h"
#include "proto/record.h"
#include "tests/unit/unit.h"

static uint64_t random_bits(unsigned bits)
{
    uint64_t all = (uint64_t)g_rand_int(unit_random()) << 32 | g_rand_int(unit_random());
    return bits == 0 ? 0 : all >> (64 - bits);
}

static struct batch *round_trip(struct batch_builder *builder)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    struct frame_name name = {.sequence = 1};
    frame_encode(bytes, &name, builder);
    batch_builder_free(builder);

    struct error err;
    struct frame_header header;
    struct batch *batch = batch_new();
    CHECK(frame_check(bytes->data, bytes->len, &header, &err));
    CHECK(frame_decode(bytes->data, bytes->len, batch, &err));
    return batch;
}

static void check_text(struct text got, const char *want)
{
    CHECK(text_equal(got, text_of(want)));
}

static void add_full_event(struct batch_builder *builder)
{
    const struct event_label labels[] = {{text_of("pod"), text_of("old")},
                                         {text_of("pod"), text_of("p-1")}};
    const struct event_attr attrs[] = {
        {text_of("big"), {.type = VALUE_INT, .integer = INT64_MIN}},
        {text_of("who"), {.type = VALUE_BOOL, .integer = 1}},
        {text_of("who"), {.type = VALUE_STRING, .string = text_of("a\xff")}},
    };
    const struct event_frame frames[] = {
        {text_of("leaf"), text_of("a.c"), text_of("libx.so"), text_of("ab12"), 7, UINT64_MAX},
        {.function = text_of("main")},
    };
    const struct text spans[] = {text_of("inner"), text_of("outer")};
    struct event event = {
        .time_ns = INT64_MAX,
        .kind = EVENT_SAMPLE,
        .name = text_of("cpu"),
        .category = text_of("profile"),
        .has_dur = true,
        .dur_ns = INT64_MAX,
        .value = {.type = VALUE_DOUBLE, .real = 0.1},
        .unit = text_of("bytes"),
        .unfinished = true,
        .flight = true,
        .process = {text_of("web1"), text_of("shop"), true, 0, 99, labels, 2, 0},
        .has_tid = true,
        .tid = 815,
        .thread = text_of("worker"),
        .attrs = attrs,
        .attr_count = 3,
        .frames = frames,
        .frame_count = 2,
        .spans = spans,
        .span_count = 2,
        .trace_high = 1,
        .trace_low = UINT64_MAX,
        .id = 3,
        .parent = 4,
    };
    batch_builder_add(builder, &event);
}

TEST(a_column_comes_back_whatever_its_shape)
{
    struct column_codec *codec = column_codec_new();
    struct arena *arena = arena_new(SIZE_MAX);
    for (int round = 0; round < 500; round++) {
        size_t count = 1 + random_bits(round % 12);
        unsigned bits = (unsigned)g_rand_int_range(unit_random(), 0, 65);
        g_autofree uint64_t *values = g_new(uint64_t, count);
        g_autofree uint64_t *decoded = g_new(uint64_t, count);
        uint64_t origin = random_bits(64);
        for (size_t i = 0; i < count; i++) {
            values[i] = (round % 2 == 0 && i > 0 ? values[i - 1] : origin) + random_bits(bits);
        }
        CHECK(column_decode(codec, column_encode(codec, values, count, arena), decoded, count));
        CHECK(memcmp(values, decoded, count * sizeof *values) == 0);
        arena_reset(arena);
    }
    arena_free(arena);
    column_codec_free(codec);
}

TEST(every_field_of_the_contract_comes_back)
{
    struct batch_builder *builder = batch_builder_new();
    batch_builder_add(builder, &(struct event){.time_ns = INT64_MIN, .kind = EVENT_MARK});
    add_full_event(builder);
    struct batch *batch = round_trip(builder);

    struct event event;
    batch_read_event(batch, 0, &event);
    CHECK_INT(event.time_ns, INT64_MIN);
    CHECK(!event.has_dur && !event.has_tid && !event.process.has_pid);
    CHECK_INT(event.attr_count + event.frame_count + event.span_count + event.id, 0);

    batch_read_event(batch, 1, &event);
    CHECK(event.time_ns == INT64_MAX && event.dur_ns == INT64_MAX && event.value.real == 0.1);
    CHECK(event.kind == EVENT_SAMPLE && event.unfinished && event.flight);
    check_text(event.name, "cpu");
    check_text(event.category, "profile");
    check_text(event.unit, "bytes");
    check_text(event.process.host, "web1");
    check_text(event.process.service, "shop");
    check_text(event.thread, "worker");
    CHECK(event.process.has_pid && event.process.pid == 0 && event.process.id == 99);
    CHECK_INT(event.tid, 815);
    CHECK_INT(event.process.label_count, 1);
    check_text(event.process.labels[0].value, "p-1");
    CHECK_INT(event.attr_count, 2);
    CHECK_INT(event.attrs[0].value.integer, INT64_MIN);
    check_text(event.attrs[1].value.string, "a\xef\xbf\xbd");
    CHECK_INT(event.frame_count, 2);
    check_text(event.frames[0].build_id, "ab12");
    CHECK(event.frames[0].line == 7 && event.frames[0].address == UINT64_MAX);
    check_text(event.frames[1].function, "main");
    CHECK_INT(event.span_count, 2);
    check_text(event.spans[1], "outer");
    CHECK(event.trace_high == 1 && event.trace_low == UINT64_MAX);
    CHECK(event.id == 3 && event.parent == 4);
    batch_free(batch);
}

TEST(a_loss_counts_in_the_tally_for_what_it_lost)
{
    struct batch_builder *builder = batch_builder_new();
    struct event loss = event_loss("pool_full", 40, 5);
    batch_builder_add(builder, &loss);
    batch_builder_add(builder, &(struct event){.time_ns = 9, .kind = EVENT_MARK});
    struct batch *batch = round_trip(builder);
    CHECK_INT(batch->summary.lost, 40);
    CHECK_INT(batch->summary.tally, 41);
    CHECK_INT(batch->summary.first_ns, 5);
    CHECK_INT(batch->summary.last_ns, 9);
    batch_free(batch);
}

TEST(a_full_batch_of_noise_and_one_largest_event_fit_a_frame)
{
    struct batch_builder *builder = batch_builder_new();
    while (!batch_builder_is_full(builder)) {
        struct event_attr attr = {text_of("n"), {.type = VALUE_INT, .bits = random_bits(64)}};
        struct event event = {.time_ns = (int64_t)random_bits(64), .attrs = &attr, .attr_count = 1};
        batch_builder_add(builder, &event);
    }
    g_autoptr(GString) noise = g_string_new(NULL);
    struct event last = {.trace_high = 1, .trace_low = 2, .id = 3, .parent = 4};
    while (batch_event_bytes(&last) < BATCH_EVENT_BYTES_MAX) {
        g_string_append_c(noise, (char)random_bits(7));
        last.name = (struct text){noise->str, noise->len};
    }
    batch_builder_add(builder, &last);
    uint32_t count = batch_builder_count(builder);
    struct batch *batch = round_trip(builder);
    CHECK_INT(batch->count, count);
    batch_free(batch);
}

TEST(a_damaged_batch_is_refused_or_safe_to_read)
{
    struct batch_builder *builder = batch_builder_new();
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    add_full_event(builder);
    batch_builder_add(builder, &(struct event){.name = text_of("second")});
    add_full_event(builder);
    batch_builder_finish(builder, bytes);

    struct batch *batch = batch_new();
    int refused = 0;
    for (int round = 0; round < 20000; round++) {
        g_autofree uint8_t *copy = g_memdup2(bytes->data, bytes->len);
        copy[random_bits(30) % bytes->len] ^= 1 << random_bits(3);
        struct error err;
        refused += !batch_decode(batch, copy, bytes->len, &err);
        for (uint32_t row = 0; row < batch->count; row++) {
            struct event event;
            batch_read_event(batch, row, &event);
            CHECK(text_is_utf8(event.name) && event.dur_ns >= 0);
        }
    }
    CHECK(refused > 1000);
    batch_free(batch);
    batch_builder_free(builder);
}

TEST(a_stack_that_unfolds_without_bound_is_refused)
{
    g_autofree char *name = g_strnfill(100000, 'f');
    struct event_frame frames[20];
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
        frames[i] = (struct event_frame){.function = text_of(name)};
    }
    struct batch_builder *builder = batch_builder_new();
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    batch_builder_add(builder, &(struct event){.frames = frames, .frame_count = 20});
    batch_builder_finish(builder, bytes);

    struct batch *batch = batch_new();
    struct error err;
    CHECK(!batch_decode(batch, bytes->data, bytes->len, &err));
    CHECK_CONTAINS(err.message, "more than 1MiB of stack");
    batch_free(batch);
    batch_builder_free(builder);
}

TEST(damage_to_one_record_costs_only_that_record)
{
    g_autoptr(GByteArray) file = g_byte_array_new();
    Tailrace__Column meta = TAILRACE__COLUMN__INIT;
    for (uint8_t body = 0; body < 3; body++) {
        record_append(file, RECORD_SPOOL_FRAME, &meta.base, &body, 1);
    }
    for (size_t damaged = 0; damaged < file->len; damaged++) {
        file->data[damaged] ^= 0x10;
        unsigned seen = 0;
        size_t offset = 0;
        struct record record;
        while (record_next(file->data, file->len, &offset, &record)) {
            seen |= 1U << record.body[0];
        }
        CHECK_INT(seen, 7U & ~(1U << damaged / (file->len / 3)));
        file->data[damaged] ^= 0x10;
    }
}

TEST(a_record_inside_the_body_of_a_torn_one_is_not_taken_for_real)
{
    g_autoptr(GByteArray) forged = g_byte_array_new();
    g_autoptr(GByteArray) file = g_byte_array_new();
    Tailrace__Column meta = TAILRACE__COLUMN__INIT;
    record_append(forged, RECORD_MARKS, &meta.base, NULL, 0);
    g_byte_array_append(forged, (const uint8_t *)"more", 4);
    record_append(file, RECORD_SPOOL_FRAME, &meta.base, forged->data, forged->len);

    size_t offset = 0;
    struct record record;
    CHECK(!record_next(file->data, file->len - 3, &offset, &record));
    file->data[file->len - 1] ^= 1;
    CHECK(!record_next(file->data, file->len, &offset, &record));
}
