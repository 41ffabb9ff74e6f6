#include "collector/drain/open_spans.h"

#include "collector/drain/pages.h"
#include "collector/drain/records.h"
#include "common/base/file.h"

enum {
    SHALLOW_SLOT_BYTES = 512,
    CELLS_PER_READ = 32,
};

static void clear_open_span(void *element)
{
    struct open_span *open = element;
    g_free(open->thread);
    g_free(open->span);
}

struct search {
    const struct pool_file *pool;
    bool is_live;
    uint64_t now_ticks;
    GArray *found;
    GHashTable *last_spans; /* Of GBytes; NULL until a span is found ending. */
};

static GBytes *span_key(const struct pool_record *span)
{
    const uint64_t key[] = {span->bytes, span->site, span->ticks};
    return g_bytes_new(key, sizeof key);
}

/* The spans that are the last record of a page that is still open. */
static GHashTable *find_last_spans(const struct pool_file *pool)
{
    GHashTable *spans =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    g_autoptr(GArray) leases = g_array_new(false, false, sizeof(struct page_lease));
    pages_list(pool, leases);
    for (guint i = 0; i < leases->len; i++) {
        struct page_lease lease = g_array_index(leases, struct page_lease, i);
        struct page_copy page;
        pages_peek(pool, lease, &page);
        if (page.is_closed) {
            continue;
        }
        pages_copy(pool, lease, &page);
        const struct pool_record *last = NULL;
        for (const struct pool_record *next; (next = pages_next_record(&page, last)) != NULL;) {
            last = next;
        }
        if (last != NULL && last->type == POOL_SPAN) {
            g_hash_table_add(spans, span_key(last));
        }
    }
    return spans;
}

/* Whether the program died between publishing the span and forgetting it. */
static bool was_published(struct search *search, const struct pool_record *span)
{
    if ((span->flags & POOL_FLAG_ENDING) == 0) {
        return false;
    }
    if (search->last_spans == NULL) {
        search->last_spans = find_last_spans(search->pool);
    }
    g_autoptr(GBytes) key = span_key(span);
    return g_hash_table_contains(search->last_spans, key);
}

static void add(struct search *search, const struct pool_record *thread,
                const struct pool_record *span)
{
    if (!search->is_live && was_published(search, span)) {
        return;
    }
    struct open_span open = {
        g_malloc0(MAX(thread->bytes, sizeof *thread)),
        g_malloc0(MAX(span->bytes, sizeof *span)),
    };
    memcpy(open.thread, thread, thread->bytes);
    memcpy(open.span, span, span->bytes);
    g_array_append_val(search->found, open);
}

/* With pread, since touching a part that was never reserved would make the kernel back it. */
static bool read_part(const struct pool_file *pool, uint64_t offset, void *bytes, size_t size)
{
    return file_read_at(pool->fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

/* A slot or a cell. Each starts with a word that says what is open in it.
 *
 * A running program writes while we read, in any order for all we know. So we copy the bytes, then
 * read the word, then copy them again. A span that is the same in both copies, and that the word
 * vouches for, was whole and open between them: the next in its place would have other ticks. */
struct place {
    uint32_t word;
    size_t size;
    _Alignas(8) unsigned char bytes[POOL_SLOT_BYTES];
    _Alignas(8) unsigned char later[POOL_SLOT_BYTES];
};

static bool read_again(const struct search *search, uint64_t offset, struct place *place)
{
    if (!search->is_live) {
        return true;
    }
    uint32_t word;
    if (!read_part(search->pool, offset, &word, sizeof word)) {
        return false;
    }
    place->word = MIN(place->word, word);
    return read_part(search->pool, offset, place->later, place->size);
}

/* Returns false if no span that is open follows this one. */
static bool add_at(struct search *search, const struct pool_record *thread, struct place *place,
                   size_t offset)
{
    if (!search->is_live) {
        add(search, thread, (const struct pool_record *)(place->bytes + offset));
        return true;
    }
    struct pool_record *span = (struct pool_record *)(place->bytes + offset);
    /* It may have outgrown what was read, but no more of it is used than of the first copy. */
    const struct pool_record *later = (const struct pool_record *)(place->later + offset);
    if (MIN(span->bytes, later->bytes) < sizeof *span || span->ticks != later->ticks ||
        span->site != later->site || span->ticks > search->now_ticks ||
        (later->flags & POOL_FLAG_ENDING) != 0) {
        return false;
    }
    size_t same = sizeof *span;
    while (same < MIN(span->bytes, later->bytes) &&
           place->bytes[offset + same] == place->later[offset + same]) {
        same++;
    }
    bool is_unchanged = same == span->bytes && same == later->bytes;
    span->bytes = (uint16_t)same;
    /* A name that has changed is that of the next span, whose ticks are yet to be written. */
    size_t at = sizeof *span;
    struct record_field name;
    if (span->site != 0 || record_next_field(span, &at, &name)) {
        add(search, thread, span);
    }
    return is_unchanged;
}

/* Reads little more than the slot's spans take up. Returns false if it has none. */
static bool read_slot(const struct search *search, uint64_t offset, struct place *place)
{
    place->size = SHALLOW_SLOT_BYTES;
    if (!read_part(search->pool, offset, place->bytes, place->size)) {
        return false;
    }
    memcpy(&place->word, place->bytes + offsetof(struct pool_slot, top), sizeof place->word);
    if (place->word == 0) {
        return false;
    }
    if (place->word % 8 != 0 || record_at(place->bytes, place->word, place->size) == NULL) {
        place->size = POOL_SLOT_BYTES;
        if (!read_part(search->pool, offset, place->bytes, place->size)) {
            return false;
        }
    }
    return read_again(search, offset, place);
}

static void search_slot(struct search *search, uint64_t number)
{
    struct place place;
    if (!read_slot(search, POOL_SLOTS_AT + number * POOL_SLOT_BYTES, &place)) {
        return;
    }
    const struct pool_record *thread =
        record_at(place.bytes, offsetof(struct pool_slot, thread), sizeof(struct pool_slot));
    for (size_t offset = sizeof(struct pool_slot); thread != NULL && offset <= place.word;) {
        const struct pool_record *span = record_at(place.bytes, offset, place.size);
        if (span == NULL || !add_at(search, thread, &place, offset)) {
            return;
        }
        offset += pool_align(span->bytes);
    }
}

static void search_cell(struct search *search, uint64_t number, const unsigned char *bytes)
{
    struct pool_cell cell;
    memcpy(&cell, bytes, sizeof cell);
    if (cell.is_open == 0) {
        return;
    }
    struct place place;
    place.word = cell.is_open;
    place.size = POOL_CELL_BYTES;
    memcpy(place.bytes, bytes, place.size);
    if (read_again(search, POOL_CELLS_AT + number * POOL_CELL_BYTES, &place) && place.word != 0 &&
        record_at(place.bytes, sizeof cell, place.size) != NULL) {
        struct pool_record thread = {
            .bytes = pool_fixed_bytes(POOL_THREAD), .type = POOL_THREAD, .site = cell.tid};
        add_at(search, &thread, &place, sizeof cell);
    }
}

static void search_cells(struct search *search)
{
    uint64_t cells = pool_file_count(&search->pool->header->cell_count, POOL_CELLS);
    for (uint64_t first = 0; first < cells; first += CELLS_PER_READ) {
        unsigned char bytes[CELLS_PER_READ * POOL_CELL_BYTES];
        size_t wanted = MIN(cells - first, CELLS_PER_READ) * POOL_CELL_BYTES;
        ssize_t size = file_read_at(search->pool->fd, bytes, wanted,
                                    (off_t)(POOL_CELLS_AT + first * POOL_CELL_BYTES));
        for (ssize_t i = 0; i < size / POOL_CELL_BYTES; i++) {
            search_cell(search, first + (uint64_t)i, bytes + i * POOL_CELL_BYTES);
        }
    }
}

static GArray *find(struct search search)
{
    search.found = g_array_new(false, false, sizeof(struct open_span));
    g_array_set_clear_func(search.found, clear_open_span);
    uint64_t slots = pool_file_count(&search.pool->header->slot_count, POOL_SLOTS);
    for (uint64_t slot = 0; slot < slots; slot++) {
        search_slot(&search, slot);
    }
    search_cells(&search);
    g_clear_pointer(&search.last_spans, g_hash_table_unref);
    return search.found;
}

GArray *open_spans_find(const struct pool_file *pool)
{
    return find((struct search){.pool = pool});
}

GArray *open_spans_find_live(const struct pool_file *pool, uint64_t now_ticks)
{
    return find((struct search){.pool = pool, .is_live = true, .now_ticks = now_ticks});
}
