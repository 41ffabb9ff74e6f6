#include "tests/fuzz/use.h"

#include "common/filter/filter.h"
#include "common/formats/event_json.h"
#include "common/formats/file_format.h"
#include "common/formats/ndjson.h"
#include "proto/block_builder.h"
#include "proto/block_reader.h"
#include "proto/frame.h"
#include "tests/fuzz/digest.h"
#include "tests/fuzz/fuzz.h"

#include <yajl/yajl_parse.h>

static bool is_json(const GString *text)
{
    yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
    yajl_config(parser, yajl_allow_multiple_values, 1);
    bool parses = yajl_parse(parser, (const uint8_t *)text->str, text->len) == yajl_status_ok &&
                  yajl_complete_parse(parser) == yajl_status_ok;
    yajl_free(parser);
    return parses;
}

static void export_as(const struct file_format *format, struct batch *batch)
{
    g_autoptr(GString) out = g_string_new(NULL);
    struct file_preface preface = {.with_frames = true,
                                   .origin_ns = batch->summary.first_ns,
                                   .has_spans = true,
                                   .has_samples = true};
    void *writer = format->open(&preface, out);
    format->begin(writer, batch);
    for (uint32_t row = 0; row < MIN(batch->count, USED_ROWS_MAX); row++) {
        format->append(writer, row, out);
    }
    if (format->finish != NULL) {
        format->finish(writer, out);
    }
    format->release(writer);
    g_string_append(out, format->ending);
    REQUIRE(text_is_utf8((struct text){out->str, out->len}));
    REQUIRE(format == &csv_format || is_json(out));
}

void use_for_export(struct batch *batch)
{
    export_as(&ndjson_format, batch);
    export_as(&csv_format, batch);
    export_as(&chrome_format, batch);
}

void use_for_import(struct batch *batch)
{
    enum {
        ROWS_MAX = 4
    };
    static struct event_json *writer;
    static struct ndjson *reader;
    if (writer == NULL) {
        writer = event_json_new(true);
        reader = ndjson_new();
    }
    g_autoptr(GString) line = g_string_new(NULL);
    event_json_begin(writer, batch);
    for (uint32_t row = 0; row < MIN(batch->count, ROWS_MAX); row++) {
        event_json_append(writer, row, g_string_truncate(line, 0));
        struct text text = {line->str, line->len};
        struct event event;
        struct error err;
        REQUIRE_OK(ndjson_read_line(reader, text, 0, &event, &err) == NDJSON_EVENT, err);
    }
}

void use_for_filters(struct batch *batch)
{
    static const char source[] =
        "(name=~^G or dur>5ms or value>=200 or stack=main or spans=a or host=web1 or pid=812 or "
        "thread<b or status=200 or version=~4 or trace=~^4b or unfinished=true) not kind=loss";
    static struct filter *filter;
    static uint32_t rows[BATCH_EVENTS_MAX];
    struct error err;
    if (filter == NULL) {
        filter = filter_parse(source, FUZZ_NOW_NS, NULL, &err);
        REQUIRE_OK(filter != NULL, err);
    }
    REQUIRE(filter_select(filter, batch, 0, INT64_MAX, rows) <= batch->count);
}

static bool fetch(void *context, uint64_t offset, uint32_t bytes, struct record *record)
{
    const struct text *block = context;
    REQUIRE(offset + bytes <= block->size);
    return record_read((const uint8_t *)block->data + offset, bytes, record);
}

static uint64_t digest_row(struct batch *batch, uint32_t row)
{
    struct event event;
    batch_read_event(batch, row, &event);
    return digest_event(&event);
}

static void compare_block(struct batch *batch, const struct built_block *built, struct text block)
{
    static struct block_reader *reader;
    if (reader == NULL) {
        reader = block_reader_new();
    }
    struct shared_dictionary *dictionary =
        shared_dictionary_new((const uint8_t *)built->piece.data, built->piece.size, 1);
    REQUIRE(dictionary != NULL);
    struct record head;
    REQUIRE(fetch(&block, 0, built->head_bytes, &head));
    REQUIRE(block_reader_open(reader, &head, built->extent.count, dictionary));
    struct batch *sealed = block_reader_load(reader, BATCH_PARTS_ALL, fetch, &block);
    REQUIRE(sealed != NULL);
    for (uint32_t row = 0; row < MIN(sealed->count, USED_ROWS_MAX); row++) {
        REQUIRE(digest_row(sealed, row) == digest_row(batch, row));
    }
    shared_dictionary_unref(dictionary);
}

void use_for_block(struct batch *batch)
{
    struct block_builder *builder = block_builder_new(0);
    g_autoptr(GByteArray) out = g_byte_array_new();
    REQUIRE(block_builder_add(builder, batch, 0) > 0);
    struct built_block built = block_builder_finish(builder, 0, out);
    struct text all = {(const char *)out->data, out->len};
    compare_block(batch, &built, text_after(all, built.piece_bytes));
    block_builder_append_summary(builder, out);
    block_builder_free(builder);
}

struct batch *use_frame(const uint8_t *frame, size_t size)
{
    static struct batch *batch;
    if (batch == NULL) {
        batch = batch_new();
    }
    struct frame_header header;
    struct error err;
    REQUIRE_OK(frame_check(frame, size, &header, &err), err);
    REQUIRE_OK(frame_decode(frame, size, batch, &err), err);
    return batch;
}
