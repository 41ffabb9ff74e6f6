/* `bench_subscriber FORM EVENTS` counts the events on standard input, and sums a hash of their
 * times, so that one which is missing or repeated shows. FORM is `frames`, for those of
 * bench_fleet, or says what subscription the input is the socket of: `ws-json`, `ws-proto`,
 * `sse-json` or `sse-proto`.
 *
 * Once it has EVENTS it prints one line: for each message so far, the steady clock's nanoseconds
 * and the count by then. At the end of the input it prints another, with the count and the sum. */
#include "common/base/clock.h"
#include "common/base/hash.h"
#include "proto/column.h"
#include "proto/frame.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define DAY_NS (86400 * NS_PER_SECOND)

enum {
    OPCODE_BITS = 0x0f,
    OPCODE_CLOSE = 8,
    LENGTH_IN_2_BYTES = 126,
    LENGTH_IN_8_BYTES = 127,
};

struct tally {
    uint64_t count;
    uint64_t sum;
    struct arena *arena;
    struct column_codec *codec;
};

static void add_time(struct tally *tally, int64_t time_of_day_ns)
{
    tally->count++;
    tally->sum += hash_int64(&time_of_day_ns);
}

static int64_t read_digits(const char *at, int count)
{
    int64_t number = 0;
    for (int i = 0; i < count; i++) {
        number = number * 10 + (at[i] - '0');
    }
    return number;
}

/* Only a time has a capital T in this workload, and to search for one byte is cheap. */
static void add_json(struct tally *tally, GString *message)
{
    const char *at = strchr(message->str, '[');
    while ((at = strchr(at + 1, 'T')) != NULL) {
        int64_t minutes = read_digits(at + 1, 2) * 60 + read_digits(at + 4, 2);
        int64_t seconds = minutes * 60 + read_digits(at + 7, 2);
        add_time(tally, seconds * NS_PER_SECOND + read_digits(at + 10, 9));
    }
}

static void add_batch(struct tally *tally, const void *data, size_t size)
{
    const Tailrace__Batch *batch =
        message_unpack(tally->arena, &tailrace__batch__descriptor, data, size);
    g_assert(batch != NULL && batch->time != NULL);
    uint64_t *times = arena_alloc(tally->arena, batch->count * sizeof *times);
    bool is_decoded = column_decode(tally->codec, batch->time, times, batch->count);
    g_assert(is_decoded);
    for (uint32_t i = 0; i < batch->count; i++) {
        add_time(tally, (int64_t)times[i] % DAY_NS);
    }
}

static void add_delivery(struct tally *tally, GString *message)
{
    const Tailrace__Delivery *delivery = message_unpack(
        tally->arena, &tailrace__delivery__descriptor, (uint8_t *)message->str, message->len);
    g_assert(delivery != NULL);
    for (size_t i = 0; i < delivery->n_batches; i++) {
        add_batch(tally, delivery->batches[i].data, delivery->batches[i].len);
    }
}

static void add_base64_delivery(struct tally *tally, GString *message)
{
    g_string_erase(message, 0,
                   strstr(message->str, "\ndata: ") + strlen("\ndata: ") - message->str);
    size_t size = 0;
    g_base64_decode_inplace(message->str, &size);
    add_delivery(tally, g_string_truncate(message, size));
}

static void add_frame_body(struct tally *tally, GString *message)
{
    add_batch(tally, message->str, message->len);
}

/* These return false at the end of the input. */

static bool read_bytes(GString *message, size_t size)
{
    return fread(g_string_set_size(message, size)->str, 1, size, stdin) == size;
}

static bool read_frame_body(GString *message)
{
    struct frame_header header;
    return fread(&header, sizeof header, 1, stdin) == 1 &&
           read_bytes(message, header.length - sizeof header);
}

/* The server sends no message in fragments. A ping comes out empty. */
static bool read_websocket(GString *message)
{
    int opcode = getchar();
    size_t size = getchar();
    if (opcode == EOF || (opcode & OPCODE_BITS) == OPCODE_CLOSE) {
        return false;
    }
    int length_bytes = size == LENGTH_IN_8_BYTES ? 8 : size == LENGTH_IN_2_BYTES ? 2 : 0;
    for (int i = 0; i < length_bytes; i++) {
        size = (i > 0 ? size << 8 : 0) | (uint8_t)getchar();
    }
    bool is_read = read_bytes(message, size);
    g_string_truncate(message, (opcode & OPCODE_BITS) > OPCODE_CLOSE ? 0 : size);
    return is_read;
}

/* The server sends each message of SSE as one chunk. */
static bool read_chunk(GString *message)
{
    char line[32];
    return fgets(line, sizeof line, stdin) != NULL &&
           read_bytes(message, strtoul(line, NULL, 16)) && fgets(line, sizeof line, stdin) != NULL;
}

static const struct form {
    const char *name;
    bool (*read)(GString *message);
    void (*add)(struct tally *tally, GString *message);
} forms[] = {
    {"frames", read_frame_body, add_frame_body},    {"ws-json", read_websocket, add_json},
    {"ws-proto", read_websocket, add_delivery},     {"sse-json", read_chunk, add_json},
    {"sse-proto", read_chunk, add_base64_delivery}, {0},
};

static void follow(const struct form *form, uint64_t wanted)
{
    struct tally tally = {.arena = arena_new(SIZE_MAX), .codec = column_codec_new()};
    g_autoptr(GString) message = g_string_new(NULL);
    g_autoptr(GString) progress = g_string_new(NULL);
    while (form->read(message)) {
        uint64_t before = tally.count;
        if (message->len > 0) {
            form->add(&tally, message);
        }
        arena_reset(tally.arena);
        g_string_append_printf(progress, "%" PRId64 " %" PRIu64 " ", clock_steady_ns(),
                               tally.count);
        if (before < wanted && tally.count >= wanted) {
            puts(progress->str);
            (void)fflush(stdout);
        }
    }
    printf("%" PRIu64 " %" PRIu64 "\n", tally.count, tally.sum);
    column_codec_free(tally.codec);
    arena_free(tally.arena);
}

int main(int argc, char **argv)
{
    const struct form *form = forms;
    while (argc == 3 && form->name != NULL && strcmp(form->name, argv[1]) != 0) {
        form++;
    }
    if (argc != 3 || form->name == NULL) {
        (void)fprintf(stderr, "usage: %s frames|ws-json|ws-proto|sse-json|sse-proto EVENTS\n",
                      argv[0]);
        return 2;
    }
    follow(form, strtoull(argv[2], NULL, 10));
    return 0;
}
