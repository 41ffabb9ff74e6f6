/* The readers of import. An input is a file, which must read the same whole and in pieces. */
#include "common/formats/gunzip.h"
#include "common/formats/readers.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pieces.h"
#include "tests/fuzz/reading.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    RUN_BYTES = 32 << 10,
    TINY_RUN_BYTES = 256,
};

static size_t run_bytes = RUN_BYTES;

struct record_sorter *__real_record_sorter_new(struct scratch scratch, size_t run_bytes);

/* The linker sends the call here. The usual runs take a sanitizer 30 ms to set up, and no input
 * would fill one. */
struct record_sorter *__wrap_record_sorter_new(struct scratch scratch, size_t usual G_GNUC_UNUSED)
{
    return __real_record_sorter_new(scratch, run_bytes);
}

static void read_whole(const struct input_format *format, struct text file, struct reading *whole)
{
    struct read_options options = reading_options(file);
    struct source source = source_of(file);
    reading_begin(whole, true);
    reading_end(whole, format->read(&source, &options, &whole->sink, &whole->err));
}

static void read_both_ways(const char *name, struct text file)
{
    struct error err;
    const struct input_format *format = input_format_named(name, &err);
    REQUIRE_OK(format != NULL, err);
    struct reading whole;
    read_whole(format, file, &whole);

    struct read_options options = reading_options(file);
    struct pieces pieces = pieces_of(file);
    struct source source = {.next = pieces_next, .context = &pieces};
    struct reading pieced;
    /* Some are sorted on disk too. */
    run_bytes = file.size % 8 == 0 ? TINY_RUN_BYTES : RUN_BYTES;
    reading_begin(&pieced, false);
    reading_end(&pieced, format->read(&source, &options, &pieced.sink, &pieced.err));
    run_bytes = RUN_BYTES;
    g_free(pieces.copy);
    reading_require_same(&whole, &pieced);
}

FUZZ_TARGET(ndjson)
{
    read_both_ways("ndjson", input);
}

FUZZ_TARGET(chrome)
{
    read_both_ways("chrome", input);
}

FUZZ_TARGET(pprof)
{
    read_both_ways("pprof", input);
}

FUZZ_TARGET(folded)
{
    read_both_ways("folded", input);
}

FUZZ_TARGET(otlp_json)
{
    read_both_ways("otlp", input);
}

FUZZ_TARGET(nettrace)
{
    read_both_ways("nettrace", input);
}

static void append_member(GByteArray *out, struct text content)
{
    enum {
        SMALL_GZIP_WINDOW = 16 + 9
    };
    z_stream stream = {.next_in = (const uint8_t *)content.data, .avail_in = content.size};
    REQUIRE(deflateInit2(&stream, 1, Z_DEFLATED, SMALL_GZIP_WINDOW, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    size_t start = out->len;
    stream.avail_out = deflateBound(&stream, content.size);
    stream.next_out = g_byte_array_set_size(out, start + stream.avail_out)->data + start;
    REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    g_byte_array_set_size(out, start + stream.total_out);
    REQUIRE(deflateEnd(&stream) == Z_OK);
}

/* As import does it. Returns the format that it took the file for, or NULL. */
static const struct input_format *read_packed(struct text packed, struct read_options options,
                                              struct reading *reading)
{
    struct pieces pieces = pieces_of(packed);
    struct source outer = {.next = pieces_next, .context = &pieces};
    struct gunzip *gunzip = gunzip_new(&outer);
    struct source source = gunzip_source(gunzip);
    g_autoptr(GString) buffer = g_string_new(NULL);
    struct text head;
    reading_begin(reading, false);
    const struct input_format *format = source_peek_content(&source, buffer, &head, &reading->err)
                                            ? input_format_of(head, &reading->err)
                                            : NULL;
    reading_end(reading,
                format != NULL && format->read(&source, &options, &reading->sink, &reading->err));
    gunzip_free(gunzip);
    g_free(pieces.copy);
    return format;
}

/* A file of any format, which its start tells. Unless it is gzipped already, it is packed here in
 * two members with padding, and must read as it does unpacked. */
FUZZ_TARGET(gzip)
{
    struct reading unpacked;
    if (text_starts_with(input, "\x1f\x8b")) {
        (void)read_packed(input, reading_options(input), &unpacked);
        return;
    }
    g_autoptr(GByteArray) packed = g_byte_array_new();
    append_member(packed, (struct text){input.data, input.size / 3});
    append_member(packed, text_after(input, input.size / 3));
    g_byte_array_append(packed, (const uint8_t *)"\0\0", input.size % 3);
    const struct input_format *format = read_packed(
        (struct text){(const char *)packed->data, packed->len}, reading_options(input), &unpacked);
    if (format != NULL) {
        struct reading plain;
        read_whole(format, input, &plain);
        reading_require_same(&plain, &unpacked);
    }
}
