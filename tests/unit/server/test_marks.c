#include "proto/message.h"
#include "proto/record.h"
#include "server/store/marks.h"
#include "tests/unit/unit.h"

static struct stream_id stream_number(uint32_t number)
{
    struct stream_id id = {0};
    memcpy(id.bytes, &number, sizeof number);
    return id;
}

static void set(struct marks *marks, uint32_t number, uint64_t sequence)
{
    struct stream_id id = stream_number(number);
    marks_set(marks, &id, (struct mark){sequence, UINT64_MAX});
}

static uint64_t get(const struct marks *marks, uint32_t number)
{
    struct stream_id id = stream_number(number);
    return marks_get(marks, &id).sequence;
}

/* Also checks that the file is no larger than was promised. Frees `marks`. */
static struct marks *save_and_load(struct marks *marks, uint64_t keep_bytes)
{
    g_autoptr(GByteArray) file = g_byte_array_new();
    marks_encode(marks, RECORD_MARKS, UINT64_MAX, UINT64_MAX, file);
    CHECK(file->len <= marks_file_bytes(marks));
    marks_free(marks);

    size_t offset = 0;
    struct record record;
    CHECK(record_next(file->data, file->len, &offset, &record));
    struct arena *arena = arena_new(64 << 20);
    struct marks *loaded = marks_new(keep_bytes);
    marks_load(loaded,
               message_unpack(arena, &tailrace__marks__descriptor, record.meta, record.meta_bytes),
               true);
    arena_free(arena);
    return loaded;
}

TEST(the_stream_that_was_silent_longest_is_forgotten_first_even_across_a_restart)
{
    struct marks *marks = marks_new(UINT64_MAX);
    for (uint32_t i = 0; i < MARKS_STREAMS_MAX; i++) {
        set(marks, i, UINT64_MAX);
    }
    set(marks, 0, 7);
    marks = save_and_load(marks, UINT64_MAX);
    set(marks, MARKS_STREAMS_MAX, 1);
    CHECK_INT(get(marks, 0), 7);
    CHECK_INT(get(marks, 1), 0);
    CHECK(get(marks, 2) == UINT64_MAX);
    marks_free(marks);
}

TEST(the_file_takes_at_most_a_sixteenth_of_what_is_kept)
{
    struct marks *marks = marks_new(1 << 20);
    char *labels[] = {"zone", "eu-west-1", NULL};
    for (uint32_t i = 0; i < 5000; i++) {
        set(marks, i, UINT64_MAX);
        g_autofree char *name = g_strdup_printf("web%u", i);
        hosts_note(marks_hosts(marks), &(struct store_host){.name = name,
                                                            .version = "1.0",
                                                            .labels = labels,
                                                            .seen_ns = INT64_MAX,
                                                            .events = INT64_MAX,
                                                            .lost = INT64_MAX});
    }
    CHECK(marks_file_bytes(marks) <= (1 << 20) / 16 + 64);
    marks = save_and_load(marks, 1 << 20);
    g_autoptr(GPtrArray) hosts = hosts_list(marks_hosts(marks));
    const struct store_host *newest = hosts->pdata[hosts->len - 1];
    CHECK_STRING(newest->name, "web4999");
    CHECK_STRING(newest->labels[1], "eu-west-1");
    CHECK_INT(newest->events, INT64_MAX);
    marks_free(marks);
}
