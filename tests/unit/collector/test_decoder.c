#include "clients/sdk/fields.h"
#include "collector/drain/decoder.h"
#include "common/base/clock.h"
#include "proto/categories.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

static struct pool_record *start_record(struct page_copy *page, unsigned type)
{
    struct pool_record *record = (struct pool_record *)(page->bytes + page->used);
    fields_start(record, type, 0);
    record->ticks = pool_ticks(POOL_CLOCK_MONOTONIC);
    return record;
}

static void add_field(struct pool_record *record, unsigned tag, const void *value, size_t size)
{
    fields_append(record, tag, slice_of(NULL), (struct slice){value, size});
}

static struct batch *decode(const struct page_copy *page)
{
    struct error err;
    int state_fd = open(unit_directory(), O_RDONLY | O_DIRECTORY);
    struct timebase *timebase = timebase_open(state_fd);
    struct spool *spool = spool_open(unit_directory(), 1 << 20, &err);
    struct outbox *outbox = outbox_new(spool, NULL, timebase);
    g_autoptr(GArray) labels = g_array_new(false, false, sizeof(struct event_label));
    struct host host = {"web1", labels};
    struct recordings *recordings =
        recordings_new(&(struct standing){"all", "none", "stream", 0, NULL}, &host, &err);
    struct decoder *decoder = decoder_new(outbox, &host, recordings);
    struct pool_file pool = {0};
    decoder_begin(decoder, &pool);
    CHECK_INT(decoder_add_page(decoder, page), page->used);

    g_autoptr(GByteArray) bytes = g_byte_array_new();
    batch_builder_finish(outbox->builder, bytes);
    struct batch *batch = batch_new();
    CHECK(batch_decode(batch, bytes->data, bytes->len, &err));
    decoder_free(decoder);
    recordings_free(recordings);
    outbox_free(outbox);
    spool_free(spool);
    timebase_free(timebase);
    close(state_fd);
    return batch;
}

TEST(a_pool_has_room_for_a_sample_with_its_stack_and_spans)
{
    struct page_copy page = {.cursor = sizeof(struct pool_page), .used = sizeof(struct pool_page)};
    struct pool_record *record = start_record(&page, POOL_SAMPLE);
    const uint64_t stack[] = {0x7f00deadbeef, 0x401000};
    const uint64_t wait_ns = NS_PER_SECOND * 5000 + 1;
    record->value = 1000000;
    add_field(record, POOL_FIELD_NAME, "contention", 10);
    add_field(record, POOL_FIELD_UNIT, "nanoseconds", 11);
    add_field(record, POOL_FIELD_DURATION, &wait_ns, sizeof wait_ns);
    add_field(record, POOL_FIELD_STACK, stack, sizeof stack);
    add_field(record, POOL_FIELD_SPAN, "inner", 5);
    add_field(record, POOL_FIELD_SPAN, "outer", 5);
    page.used += pool_align(record->bytes);

    struct batch *batch = decode(&page);
    struct event event;
    batch_read_event(batch, 0, &event);
    CHECK(event.kind == EVENT_SAMPLE && text_equal(event.name, text_of("contention")));
    CHECK(event.value.integer == 1000000 && text_equal(event.unit, text_of("nanoseconds")));
    CHECK(event.has_dur && event.dur_ns == (int64_t)wait_ns);
    CHECK(event.frame_count == 2 && event.frames[0].address == stack[0]);
    CHECK(text_equal(event.frames[1].function, text_of("0x401000")));
    CHECK(event.span_count == 2 && text_equal(event.spans[1], text_of("outer")));
    batch_free(batch);
}

TEST(what_a_later_sdk_adds_is_skipped_and_an_unknown_event_is_a_loss)
{
    struct page_copy page = {.cursor = sizeof(struct pool_page), .used = sizeof(struct pool_page)};
    const unsigned types[] = {POOL_THREAD + 1, POOL_SAMPLE + 1, POOL_MARK};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        struct pool_record *record = start_record(&page, types[i]);
        add_field(record, 200, "unknown", 7);
        add_field(record, POOL_FIELD_NAME, "known", 5);
        page.used += pool_align(record->bytes);
    }
    struct batch *batch = decode(&page);
    struct event event;
    batch_read_event(batch, 0, &event);
    CHECK(event.kind == EVENT_MARK && text_equal(event.name, text_of("known")));
    CHECK_INT(event.attr_count, 0);
    CHECK_INT(batch->count, 2);
    CHECK_INT(batch->summary.lost, 1);
    batch_free(batch);
}

static bool is_on(const char *categories, const char *category)
{
    struct pool_rule rule;
    struct error err;
    CHECK(categories_parse(categories, "--categories", &rule, &err));
    return !pool_rule_is_off(&rule, category, strlen(category));
}

TEST(categories_are_whole_names_in_one_of_four_forms)
{
    CHECK(is_on("ALL", "db") && !is_on("None", "db"));
    CHECK(is_on(" db , http,", "http") && !is_on("db,http", "d") && !is_on("db", "dbx"));
    CHECK(!is_on("all,-db", "db") && is_on("all,-db", "http") && !is_on("-db", "db"));
    const char *const refused[] = {"", ",", "all,none", "db,-http", "none,db"};
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
        struct pool_rule rule;
        struct error err;
        CHECK(!categories_parse(refused[i], "--categories", &rule, &err));
        CHECK_CONTAINS(err.message, "such as db,http");
    }
}
