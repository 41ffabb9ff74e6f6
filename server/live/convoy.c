#include "server/live/convoy.h"

#include "common/base/clock.h"

#include <stdatomic.h>

enum {
    BLOCKS_MAX = 12
};

struct block {
    uint64_t first;
    uint64_t end;
    GByteArray *batch; /* NULL unless it has been encoded. */
};

struct convoy {
    struct block blocks[BLOCKS_MAX];
    size_t count;
    size_t room_bytes;
    bool fills_parcel;
    int64_t deadline_ns;

    atomic_size_t started;
    atomic_size_t encoded_bytes;
    atomic_bool has_failed;
};

static bool is_wanted_whole(const struct feed *feed, const struct store_entry *entry)
{
    return entry->frame == NULL && entry->row == 0 &&
           entry->header.events >= PARCEL_EXCERPT_ROWS_MIN && feed_wants_all(feed, entry);
}

/* With a margin, since a block that does not fit has been encoded in vain. */
static size_t guess_bytes(const struct feed *feed, const struct store_entry *entry)
{
    return (size_t)(feed->bytes_per_event * entry->header.events * 1.02);
}

bool convoy_suits(const struct parcel *parcel, const struct store_entry *entry)
{
    const struct feed *feed = parcel->feed;
    return feed->bytes_per_event > 0 && !feed_has_rate(feed) && is_wanted_whole(feed, entry) &&
           2 * guess_bytes(feed, entry) <= parcel_room_bytes(parcel);
}

static void list_blocks(struct convoy *convoy, const struct parcel *parcel,
                        struct store_entry entry, uint64_t end)
{
    const struct feed *feed = parcel->feed;
    struct time_range range = {feed->from_ns, INT64_MAX};
    struct store_place place = {.position = entry.end};
    struct error ignored;
    size_t bytes = 0;
    do {
        bytes += guess_bytes(feed, &entry);
        convoy->fills_parcel = convoy->count == BLOCKS_MAX || bytes > convoy->room_bytes;
        if (convoy->fills_parcel) {
            return;
        }
        convoy->blocks[convoy->count++] = (struct block){.first = entry.first, .end = entry.end};
    } while (store_read(parcel->bench->reader, &place, end, range, &entry, &ignored) ==
                 STORE_READ_ENTRY &&
             is_wanted_whole(feed, &entry));
}

/* NULL if the block is damaged, or has gone since it was listed. */
static struct batch *decode_block(const struct block *block, struct store_reader *reader)
{
    struct store_place place = {.position = block->first};
    struct store_entry entry = {0};
    struct error ignored;
    enum store_read result =
        store_read(reader, &place, block->end, TIME_RANGE_ALL, &entry, &ignored);
    if (result != STORE_READ_ENTRY || entry.first != block->first || entry.end != block->end) {
        return NULL;
    }
    struct batch *batch = store_decode(reader, &entry, BATCH_PARTS_ALL, &ignored);
    return entry.is_hole ? NULL : batch;
}

/* NULL also if it takes more than `room_bytes`. */
static GByteArray *encode_block(const struct block *block, size_t room_bytes, struct bench *bench)
{
    struct batch *batch = decode_block(block, bench->reader);
    if (batch == NULL) {
        return NULL;
    }
    for (uint32_t row = 0; row < batch->count; row++) {
        bench->rows[row] = row;
    }
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    bool fits =
        excerpt_append(bench->excerpter, batch, bench->rows, batch->count, room_bytes, bytes);
    return fits ? g_steal_pointer(&bytes) : NULL;
}

/* The guess at their size may have been wrong, and each may wait for S3. */
static bool goes_on(const struct convoy *convoy)
{
    return !atomic_load(&convoy->has_failed) &&
           atomic_load(&convoy->encoded_bytes) < convoy->room_bytes &&
           clock_steady_ns() < convoy->deadline_ns;
}

static void encode_blocks(void *context, size_t lane, struct bench *bench)
{
    (void)lane;
    struct convoy *convoy = context;
    for (size_t i;
         goes_on(convoy) && (i = atomic_fetch_add(&convoy->started, 1)) < convoy->count;) {
        GByteArray *batch = encode_block(&convoy->blocks[i], convoy->room_bytes, bench);
        convoy->blocks[i].batch = batch;
        if (batch == NULL) {
            atomic_store(&convoy->has_failed, true);
        } else {
            atomic_fetch_add(&convoy->encoded_bytes, batch->len);
        }
    }
}

static void load_parcel(struct parcel *parcel, const struct convoy *convoy)
{
    for (size_t i = 0; i < convoy->count; i++) {
        const struct block *block = &convoy->blocks[i];
        if (block->batch == NULL) {
            parcel->feed->bytes_per_event = 0;
            return;
        }
        parcel->feed->bytes_per_event = block->batch->len / (double)(block->end - block->first);
        if (block->batch->len > parcel_room_bytes(parcel) ||
            !parcel_add_batch(parcel, block->batch->data, block->batch->len)) {
            parcel->is_full = true;
            return;
        }
        *parcel->place = (struct store_place){.position = block->end};
    }
    parcel->is_full |= convoy->fills_parcel;
}

void convoy_add(struct parcel *parcel, const struct store_entry *first, uint64_t end,
                int64_t deadline_ns)
{
    struct convoy convoy = {.room_bytes = parcel_room_bytes(parcel), .deadline_ns = deadline_ns};
    list_blocks(&convoy, parcel, *first, end);
    workers_share(parcel->bench, convoy.count, encode_blocks, &convoy);
    *parcel->place = (struct store_place){.position = first->first};
    load_parcel(parcel, &convoy);
    for (size_t i = 0; i < convoy.count; i++) {
        g_clear_pointer(&convoy.blocks[i].batch, g_byte_array_unref);
    }
}
