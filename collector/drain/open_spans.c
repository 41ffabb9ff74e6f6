#include "collector/drain/open_spans.h"

#include "collector/drain/decoder.h"
#include "common/base/file.h"

static void clear_open_span(void *element)
{
    struct open_span *open = element;
    g_free(open->thread);
    g_free(open->span);
}

struct search {
    const struct pool_file *pool;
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
        const struct pool_record *next;
        for (size_t offset = sizeof(struct pool_page);
             (next = decoder_record_at(page.bytes, offset, page.used)) != NULL;
             offset += pool_align(next->bytes)) {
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
    if (was_published(search, span)) {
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

static void search_slot(struct search *search, uint64_t number)
{
    _Alignas(8) unsigned char bytes[POOL_SLOT_BYTES];
    if (!read_part(search->pool, POOL_SLOTS_AT + number * POOL_SLOT_BYTES, bytes, sizeof bytes)) {
        return;
    }
    uint32_t top;
    memcpy(&top, bytes + offsetof(struct pool_slot, top), sizeof top);
    const struct pool_record *thread =
        decoder_record_at(bytes, offsetof(struct pool_slot, thread), sizeof(struct pool_slot));
    for (size_t offset = sizeof(struct pool_slot); thread != NULL && offset <= top;) {
        const struct pool_record *span = decoder_record_at(bytes, offset, sizeof bytes);
        if (span == NULL) {
            return;
        }
        add(search, thread, span);
        offset += pool_align(span->bytes);
    }
}

static void search_cell(struct search *search, uint64_t number)
{
    _Alignas(8) unsigned char bytes[POOL_CELL_BYTES];
    if (!read_part(search->pool, POOL_CELLS_AT + number * POOL_CELL_BYTES, bytes, sizeof bytes)) {
        return;
    }
    struct pool_cell cell;
    memcpy(&cell, bytes, sizeof cell);
    const struct pool_record *span = decoder_record_at(bytes, sizeof cell, sizeof bytes);
    if (cell.is_open != 0 && span != NULL) {
        struct pool_record thread = {
            .bytes = pool_fixed_bytes(POOL_THREAD), .type = POOL_THREAD, .site = cell.tid};
        add(search, &thread, span);
    }
}

GArray *open_spans_find(const struct pool_file *pool)
{
    struct search search = {pool, g_array_new(false, false, sizeof(struct open_span)), NULL};
    g_array_set_clear_func(search.found, clear_open_span);
    uint64_t slots = pool_file_count(&pool->header->slot_count, POOL_SLOTS);
    for (uint64_t slot = 0; slot < slots; slot++) {
        search_slot(&search, slot);
    }
    uint64_t cells = pool_file_count(&pool->header->cell_count, POOL_CELLS);
    for (uint64_t cell = 0; cell < cells; cell++) {
        search_cell(&search, cell);
    }
    g_clear_pointer(&search.last_spans, g_hash_table_unref);
    return search.found;
}
