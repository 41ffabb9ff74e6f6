#include "collector/flight/excerpt.h"

struct cutter {
    struct ring *ring;
    size_t batch_bytes;
    struct batch *batch;
    struct batch_builder *builder;
    GByteArray *bytes;
    GByteArray *is_wanted; /* A flag for each of the batch's processes. */

    /* The cut in hand. */
    struct ring_entry entry;
    GArray *rows; /* Of uint32_t. Empty if it is the whole entry. */
    bool is_last; /* The entry has no more for the excerpt. */
};

struct cutter *cutter_new(struct ring *ring, size_t batch_bytes)
{
    struct cutter *cutter = g_new(struct cutter, 1);
    *cutter = (struct cutter){
        .ring = ring,
        .batch_bytes = batch_bytes,
        .batch = batch_new(),
        .builder = batch_builder_new(),
        .bytes = g_byte_array_new(),
        .is_wanted = g_byte_array_new(),
        .rows = g_array_new(false, false, sizeof(uint32_t)),
    };
    return cutter;
}

void cutter_free(struct cutter *cutter)
{
    batch_free(cutter->batch);
    batch_builder_free(cutter->builder);
    g_byte_array_unref(cutter->bytes);
    g_byte_array_unref(cutter->is_wanted);
    g_array_unref(cutter->rows);
    g_free(cutter);
}

static void give_up_before(struct excerpt *excerpt, int64_t time_ns)
{
    excerpt->complete_from_ns = MAX(excerpt->complete_from_ns, MIN(time_ns, excerpt->window.to_ns));
}

static void go_to_start(struct excerpt *excerpt, const struct ring *ring)
{
    excerpt->position = ring_start(ring);
    give_up_before(excerpt, ring_reach(ring).since_ns);
}

struct excerpt excerpt_begin(const struct ring *ring, struct window window,
                             const struct where *where)
{
    struct excerpt excerpt = {
        .window = window,
        .where = where,
        .end = EXCERPT_OPEN_END,
        .complete_from_ns = window.from_ns,
    };
    go_to_start(&excerpt, ring);
    return excerpt;
}

enum excerpt_state excerpt_seek(struct excerpt *excerpt, struct cutter *cutter)
{
    const struct ring *ring = cutter->ring;
    if (excerpt->position < MIN(ring_start(ring), excerpt->end)) {
        go_to_start(excerpt, ring);
    }
    if (excerpt->position < excerpt->end &&
        ring_seek(ring, &excerpt->position, excerpt->end, excerpt->window, &cutter->entry)) {
        return EXCERPT_FOUND;
    }
    if (excerpt->position >= excerpt->end) {
        return EXCERPT_DONE;
    }
    return excerpt->position < ring_end(ring) ? EXCERPT_SEEKING : EXCERPT_CAUGHT_UP;
}

static bool is_plainly_all_wanted(const struct excerpt *excerpt, const struct ring_entry *entry)
{
    return where_is_everywhere(excerpt->where) && entry->unshipped == entry->summary.events &&
           entry->summary.first_ns >= excerpt->window.from_ns &&
           entry->summary.last_ns < excerpt->window.to_ns;
}

static void select_rows(const struct excerpt *excerpt, struct cutter *cutter)
{
    struct batch *batch = cutter->batch;
    const Tailrace__Dictionary *dictionary = batch->dictionary;
    uint8_t *is_wanted = g_byte_array_set_size(cutter->is_wanted, dictionary->n_processes)->data;
    for (size_t i = 0; i < dictionary->n_processes; i++) {
        struct event_process process;
        batch_read_process(batch, i, &process);
        is_wanted[i] = where_matches(excerpt->where, &process);
    }
    for (uint32_t row = 0; row < batch->count; row++) {
        int64_t time_ns = (int64_t)batch->columns[BATCH_TIME][row];
        int64_t last_ns = window_last_ns(time_ns, (int64_t)batch->columns[BATCH_DUR][row]);
        if (is_wanted[dictionary->threads[batch->columns[BATCH_THREAD][row]]->process] &&
            window_overlaps(excerpt->window, time_ns, last_ns) &&
            !ring_is_shipped(cutter->ring, &cutter->entry, row)) {
            g_array_append_val(cutter->rows, row);
        }
    }
}

/* Needs its batch in `bytes`. Returns false, and passes it by, if none of its rows is wanted. */
static bool look_into_entry(struct excerpt *excerpt, struct cutter *cutter)
{
    struct error err;
    g_array_set_size(cutter->rows, 0);
    if (batch_decode(cutter->batch, cutter->bytes->data, cutter->bytes->len, &err)) {
        select_rows(excerpt, cutter);
    } else {
        give_up_before(excerpt, window_shift_ns(cutter->entry.summary.last_ns, 1));
    }
    if (cutter->rows->len == 0) {
        excerpt->position = cutter->entry.next;
    }
    return cutter->rows->len > 0;
}

bool excerpt_sift(struct excerpt *excerpt, struct cutter *cutter)
{
    if (excerpt->position < excerpt->sifted || is_plainly_all_wanted(excerpt, &cutter->entry)) {
        return true;
    }
    excerpt->sifted = cutter->entry.next;
    ring_read(cutter->ring, &cutter->entry, cutter->bytes);
    return look_into_entry(excerpt, cutter);
}

/* Leaves in `rows` those that fitted. */
static struct batch_summary encode_rows(struct cutter *cutter)
{
    size_t full_bytes = MIN(cutter->batch_bytes, BATCH_FULL_BYTES);
    guint taken = 0;
    do {
        struct event event;
        batch_read_event(cutter->batch, g_array_index(cutter->rows, uint32_t, taken++), &event);
        batch_builder_add(cutter->builder, &event);
    } while (taken < cutter->rows->len && batch_builder_bytes(cutter->builder) < full_bytes);
    cutter->is_last = taken == cutter->rows->len;
    g_array_set_size(cutter->rows, taken);
    return batch_builder_finish(cutter->builder, g_byte_array_set_size(cutter->bytes, 0));
}

bool excerpt_cut(struct excerpt *excerpt, struct cutter *cutter, struct encoded_batch *batch)
{
    const struct ring_entry *entry = &cutter->entry;
    struct batch_summary summary = entry->summary;
    bool fits = entry->batch_bytes <= cutter->batch_bytes;
    ring_read(cutter->ring, entry, cutter->bytes);
    g_array_set_size(cutter->rows, 0);
    cutter->is_last = true;
    if (!fits || !is_plainly_all_wanted(excerpt, entry)) {
        if (!look_into_entry(excerpt, cutter)) {
            return false;
        }
        if (!fits || cutter->rows->len < summary.events) {
            summary = encode_rows(cutter);
        }
    }
    *batch = (struct encoded_batch){cutter->bytes->data, cutter->bytes->len, summary};
    return true;
}

void excerpt_settle(struct excerpt *excerpt, struct cutter *cutter, bool is_shipped)
{
    struct ring_entry *entry = &cutter->entry;
    uint32_t unshipped = entry->unshipped;
    const GArray *rows = cutter->rows;
    ring_set_shipped(cutter->ring, entry, rows->len == 0 ? NULL : (const uint32_t *)rows->data,
                     rows->len);
    if (is_shipped) {
        excerpt->events += unshipped - entry->unshipped;
    } else {
        give_up_before(excerpt, window_shift_ns(entry->summary.last_ns, 1));
    }
    if (cutter->is_last) {
        excerpt->position = entry->next;
    }
}
