/* The memory is a table of sections, then the entries, which wrap around at any byte. An entry is a
 * head, a bit for each event that says it is shipped, and the batch. A section sums up the entries
 * that start within one block's worth of positions, so that a search passes by many small ones at
 * a step. */
#include "collector/flight/ring.h"

#include "common/base/units.h"
#include "proto/message.h"
#include "proto/pool.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    BATCHES_MIN = 8,
    SEEK_STEPS_MAX = 4096,
};

struct head {
    struct batch_summary summary;
    int64_t last_ns; /* The last moment that any of its events takes up. */
    int64_t kept_ns;
    uint32_t batch_bytes;
    uint32_t unshipped;
};

struct section {
    int64_t first_ns;
    int64_t last_ns;
    uint64_t next; /* The position after its last entry. */
};

struct ring {
    uint64_t blocks;
    struct section *sections; /* The start of the mapping. There is one more than blocks. */
    uint8_t *bytes;
    uint64_t capacity;

    uint64_t start;
    uint64_t end;
    uint64_t newest_section; /* Its number plus one. */
    uint64_t events;
    int64_t since_ns;

    GByteArray *encoded;
    struct batch_builder *piece;
};

struct ring *ring_new(uint64_t bytes, int64_t now_ns, struct error *err)
{
    uint64_t blocks = bytes / POOL_BLOCK_BYTES;
    size_t size = blocks * POOL_BLOCK_BYTES;
    if (blocks == 0) {
        error_set(err, ERROR_INVALID, "--flight-size is %s; it must be at least %s",
                  units_format_size(bytes).text, units_format_size(POOL_BLOCK_BYTES).text);
        return NULL;
    }
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        error_set(err, ERROR_INVALID, "--flight-size is %s, which this host cannot give: %s",
                  units_format_size(bytes).text, g_strerror(errno));
        return NULL;
    }
    /* It works without any of these. Huge pages would be taken before they are needed. */
    (void)madvise(memory, size, MADV_DONTDUMP);
    (void)madvise(memory, size, MADV_DONTFORK);
    (void)madvise(memory, size, MADV_NOHUGEPAGE);

    size_t table_bytes = (blocks + 1) * sizeof(struct section);
    struct ring *ring = g_new(struct ring, 1);
    *ring = (struct ring){
        .blocks = blocks,
        .sections = memory,
        .bytes = (uint8_t *)memory + table_bytes,
        .capacity = size - table_bytes,
        .since_ns = now_ns,
        .encoded = g_byte_array_new(),
        .piece = batch_builder_new(),
    };
    return ring;
}

void ring_free(struct ring *ring)
{
    if (ring != NULL) {
        (void)munmap(ring->sections, ring->blocks * POOL_BLOCK_BYTES);
        g_byte_array_unref(ring->encoded);
        batch_builder_free(ring->piece);
        g_free(ring);
    }
}

size_t ring_batch_bytes(const struct ring *ring)
{
    return MIN(ring->capacity / BATCHES_MIN, BATCH_FULL_BYTES);
}

static void copy_out(const struct ring *ring, uint64_t position, void *data, size_t size)
{
    uint64_t offset = position % ring->capacity;
    size_t first = MIN(size, ring->capacity - offset);
    memcpy(data, ring->bytes + offset, first);
    memcpy((uint8_t *)data + first, ring->bytes, size - first);
}

static void copy_in(struct ring *ring, uint64_t position, const void *data, size_t size)
{
    uint64_t offset = position % ring->capacity;
    size_t first = MIN(size, ring->capacity - offset);
    memcpy(ring->bytes + offset, data, first);
    memcpy(ring->bytes, (const uint8_t *)data + first, size - first);
}

static size_t bits_bytes(uint32_t events)
{
    return ((size_t)events + 7) / 8;
}

static uint64_t entry_bytes(const struct head *head)
{
    return sizeof *head + bits_bytes(head->summary.events) + head->batch_bytes;
}

static struct section *section_at(const struct ring *ring, uint64_t position)
{
    return &ring->sections[position / POOL_BLOCK_BYTES % (ring->blocks + 1)];
}

static void note_overwritten(struct ring *ring, const struct head *head)
{
    ring->since_ns = MAX(ring->since_ns, MIN(head->last_ns, head->kept_ns) + 1);
}

static void drop_oldest(struct ring *ring)
{
    struct head head;
    copy_out(ring, ring->start, &head, sizeof head);
    note_overwritten(ring, &head);
    ring->start += entry_bytes(&head);
    ring->events -= head.summary.events;
}

static void add_to_section(struct ring *ring, const struct head *head)
{
    struct section *section = section_at(ring, ring->end);
    uint64_t number = ring->end / POOL_BLOCK_BYTES + 1;
    if (number != ring->newest_section) {
        ring->newest_section = number;
        *section = (struct section){.first_ns = INT64_MAX, .last_ns = INT64_MIN};
    }
    section->first_ns = MIN(section->first_ns, head->summary.first_ns);
    section->last_ns = MAX(section->last_ns, head->last_ns);
    section->next = ring->end + entry_bytes(head);
}

static int64_t find_last_ns(const struct batch_builder *builder)
{
    const uint64_t *times = batch_builder_column(builder, BATCH_TIME);
    const uint64_t *durations = batch_builder_column(builder, BATCH_DUR);
    uint32_t count = batch_builder_count(builder);
    int64_t last_ns = INT64_MIN;
    for (uint32_t row = 0; row < count; row++) {
        int64_t own_ns = window_last_ns((int64_t)times[row], (int64_t)durations[row]);
        last_ns = MAX(last_ns, own_ns);
    }
    return last_ns;
}

static void add_entry(struct ring *ring, struct batch_builder *builder, int64_t now_ns)
{
    static const uint8_t none_shipped[BATCH_EVENTS_MAX / 8];
    struct head head = {.last_ns = find_last_ns(builder), .kept_ns = now_ns};
    head.summary = batch_builder_finish(builder, g_byte_array_set_size(ring->encoded, 0));
    head.batch_bytes = ring->encoded->len;
    head.unshipped = head.summary.events;
    uint64_t size = entry_bytes(&head);
    if (size > ring->capacity) {
        note_overwritten(ring, &head);
        return;
    }
    while (ring->end - ring->start + size > ring->capacity) {
        drop_oldest(ring);
    }
    add_to_section(ring, &head);
    copy_in(ring, ring->end, &head, sizeof head);
    copy_in(ring, ring->end + sizeof head, none_shipped, bits_bytes(head.summary.events));
    copy_in(ring, ring->end + size - head.batch_bytes, ring->encoded->data, head.batch_bytes);
    ring->end += size;
    ring->events += head.summary.events;
}

void ring_keep(struct ring *ring, struct batch_builder *builder, int64_t now_ns)
{
    if (batch_builder_bytes(builder) <= ring->capacity / 2) {
        add_entry(ring, builder, now_ns);
        return;
    }
    /* `emit` makes its batches without regard to a small ring. */
    struct batch *batch = batch_builder_view(builder);
    for (uint32_t row = 0; row < batch->count; row++) {
        struct event event;
        batch_read_event(batch, row, &event);
        batch_builder_add(ring->piece, &event);
        if (row + 1 == batch->count || batch_builder_bytes(ring->piece) >= ring_batch_bytes(ring)) {
            add_entry(ring, ring->piece, now_ns);
        }
    }
    batch_builder_clear(builder);
}

Tailrace__Reach ring_reach(const struct ring *ring)
{
    Tailrace__Reach reach = TAILRACE__REACH__INIT;
    MESSAGE_SET(&reach, blocks, ring->blocks);
    MESSAGE_SET(&reach, used_bytes, ring->end - ring->start);
    MESSAGE_SET(&reach, events, ring->events);
    MESSAGE_SET(&reach, since_ns, ring->since_ns);
    return reach;
}

bool ring_may_have(const struct ring *ring, struct window window)
{
    for (uint64_t position = ring->start; position < ring->end;) {
        const struct section *section = section_at(ring, position);
        if (window_overlaps(window, section->first_ns, section->last_ns)) {
            return true;
        }
        position = section->next;
    }
    return false;
}

uint64_t ring_start(const struct ring *ring)
{
    return ring->start;
}

uint64_t ring_end(const struct ring *ring)
{
    return ring->end;
}

bool ring_seek(const struct ring *ring, uint64_t *position, uint64_t end, struct window window,
               struct ring_entry *entry)
{
    g_assert(*position >= ring->start);
    for (int step = 0; step < SEEK_STEPS_MAX && *position < MIN(end, ring->end); step++) {
        const struct section *section = section_at(ring, *position);
        if (!window_overlaps(window, section->first_ns, section->last_ns)) {
            *position = section->next;
            continue;
        }
        struct head head;
        copy_out(ring, *position, &head, sizeof head);
        uint64_t next = *position + entry_bytes(&head);
        if (head.unshipped > 0 && window_overlaps(window, head.summary.first_ns, head.last_ns)) {
            *entry = (struct ring_entry){*position, next, head.summary, head.batch_bytes,
                                         head.unshipped};
            return true;
        }
        *position = next;
    }
    return false;
}

void ring_read(const struct ring *ring, const struct ring_entry *entry, GByteArray *out)
{
    g_byte_array_set_size(out, entry->batch_bytes);
    copy_out(ring, entry->next - entry->batch_bytes, out->data, out->len);
}

static uint8_t *bit_byte(const struct ring *ring, const struct ring_entry *entry, uint32_t row)
{
    return &ring->bytes[(entry->position + sizeof(struct head) + row / 8) % ring->capacity];
}

bool ring_is_shipped(const struct ring *ring, const struct ring_entry *entry, uint32_t row)
{
    if (entry->unshipped == 0 || entry->unshipped == entry->summary.events) {
        return entry->unshipped == 0;
    }
    return (*bit_byte(ring, entry, row) >> row % 8 & 1) != 0;
}

void ring_set_shipped(struct ring *ring, struct ring_entry *entry, const uint32_t *rows,
                      uint32_t count)
{
    entry->unshipped = rows == NULL ? 0 : entry->unshipped - count;
    copy_in(ring, entry->position + offsetof(struct head, unshipped), &entry->unshipped,
            sizeof entry->unshipped);
    for (uint32_t i = 0; entry->unshipped > 0 && i < count; i++) {
        *bit_byte(ring, entry, rows[i]) |= 1U << rows[i] % 8;
    }
}
