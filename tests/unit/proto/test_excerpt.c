#include "proto/excerpt.h"

#include "tests/unit/formats/samples.h"

enum {
    EVENTS = 300
};

static struct batch *decode(const GByteArray *bytes)
{
    struct batch *batch = batch_new();
    struct error err = {0};
    batch_decode(batch, bytes->data, bytes->len, &err);
    CHECK_STRING(err.message, "");
    return batch;
}

/* Equal events give equal bytes. */
static GBytes *encode_alone(struct batch_builder *builder, struct batch *batch, uint32_t row)
{
    struct event event;
    batch_read_event(batch, row, &event);
    batch_builder_add(builder, &event);
    GByteArray *bytes = g_byte_array_new();
    batch_builder_finish(builder, bytes);
    return g_byte_array_free_to_bytes(bytes);
}

static void check_excerpt(struct excerpter *excerpter, struct batch *batch, const uint32_t *rows,
                          uint32_t count)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    CHECK(excerpt_append(excerpter, batch, rows, count, SIZE_MAX, bytes));
    struct batch *excerpt = decode(bytes);
    CHECK_INT(excerpt->count, count);
    struct batch_builder *builder = batch_builder_new();
    for (uint32_t i = 0; i < count; i++) {
        g_autoptr(GBytes) got = encode_alone(builder, excerpt, i);
        g_autoptr(GBytes) want = encode_alone(builder, batch, rows[i]);
        CHECK(g_bytes_equal(got, want));
    }
    batch_builder_free(builder);
    batch_free(excerpt);
}

static void fill(struct batch *batch, size_t count, bool has_dense_attr)
{
    struct batch_builder *builder = batch_builder_new();
    for (size_t i = 0; i < count; i++) {
        struct sample sample;
        sample_fill(&sample);
        batch_builder_add(builder, &sample.event);
        if (has_dense_attr) {
            struct value value = sample_value(VALUE_STRING);
            batch_builder_attr(builder, text_of("everywhere"), &value);
        }
    }
    sample_decode(builder, batch);
    batch_builder_free(builder);
}

TEST(any_rows_come_back_the_same)
{
    struct excerpter *excerpter = excerpter_new();
    struct batch *batch = batch_new();
    for (size_t round = 0; round < 30; round++) {
        fill(batch, round % 5 == 0 ? 1 : EVENTS, round % 2 == 0);
        uint32_t rows[EVENTS];
        uint32_t count = 0;
        size_t step_max = round % 3 == 0 ? 1 : round;
        for (size_t row = sample_below(batch->count); row < batch->count;
             row += 1 + sample_below(step_max)) {
            rows[count++] = row;
        }
        check_excerpt(excerpter, batch, rows, count);
    }
    batch_free(batch);
    excerpter_free(excerpter);
}

TEST(one_that_lacks_room_appends_nothing)
{
    struct excerpter *excerpter = excerpter_new();
    struct batch *batch = batch_new();
    fill(batch, EVENTS, true);
    static const uint32_t rows[] = {3, 4, 200};
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    CHECK(excerpt_append(excerpter, batch, rows, 3, SIZE_MAX, bytes));
    size_t size = bytes->len;
    CHECK(!excerpt_append(excerpter, batch, rows, 3, size - 1, bytes));
    CHECK_INT(bytes->len, size);
    CHECK(excerpt_append(excerpter, batch, rows, 3, size, bytes));
    CHECK_INT(bytes->len, 2 * size);
    batch_free(batch);
    excerpter_free(excerpter);
}
