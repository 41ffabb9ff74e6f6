#include "server/store/catalog_state.h"

struct catalog *catalog_new(uint64_t store, uint64_t first, struct segment_files *files,
                            struct dictionary_cache *dictionaries)
{
    struct catalog *catalog = g_new0(struct catalog, 1);
    pthread_mutex_init(&catalog->lock, NULL);
    catalog->bounds = (struct store_bounds){store, first, first};
    catalog->files = files;
    catalog->dictionaries = dictionaries;
    catalog->segments = g_ptr_array_new_with_free_func((GDestroyNotify)segment_free);
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (catalog != NULL) {
        g_ptr_array_unref(catalog->segments);
        pthread_mutex_destroy(&catalog->lock);
        g_free(catalog);
    }
}

/* The index of the first segment that ends past `position`, or their count. */
static size_t search_segments(const struct catalog *catalog, uint64_t position)
{
    size_t low = 0;
    for (size_t high = catalog->segments->len; low < high;) {
        size_t middle = (low + high) / 2;
        if (segment_at(catalog, middle)->info.end <= position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

struct segment *catalog_segment_from(const struct catalog *catalog, uint64_t first)
{
    size_t index = search_segments(catalog, first);
    bool is_there =
        index < catalog->segments->len && segment_at(catalog, index)->info.first == first;
    return is_there ? segment_at(catalog, index) : NULL;
}

struct store_bounds catalog_bounds(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    struct store_bounds bounds = catalog->bounds;
    pthread_mutex_unlock(&catalog->lock);
    return bounds;
}

GArray *catalog_list_segments(struct catalog *catalog)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct store_segment));
    pthread_mutex_lock(&catalog->lock);
    for (size_t i = 0; i < catalog->segments->len; i++) {
        g_array_append_val(list, segment_at(catalog, i)->info);
    }
    pthread_mutex_unlock(&catalog->lock);
    return list;
}

static void list_chunks(const struct segment *segment, uint64_t first, uint64_t end,
                        struct time_range range, GArray *chunks, GPtrArray *runs)
{
    for (size_t i = chunks_search(segment->chunks, first); i < segment->chunks->len; i++) {
        const struct chunk *chunk = segment_chunk(segment, i);
        if (MAX(chunk->extent.first, first) < end &&
            time_range_meets(range, chunk->extent.first_ns, chunk->extent.last_ns)) {
            g_array_append_vals(chunks, chunk, 1);
            if (runs->len == 0 || runs->pdata[runs->len - 1] != chunk->run) {
                g_ptr_array_add(runs, run_ref(chunk->run));
            }
        }
    }
}

/* As one chunk that is unread, for which readers come back here. */
static void list_promised(const struct catalog *catalog, GArray *chunks, GPtrArray *runs)
{
    struct chunk chunk = {
        .extent = {catalog->bounds.end, catalog->promised_end, INT64_MIN, INT64_MAX, 0, INT64_MAX,
                   true},
        .run = run_new(false),
    };
    chunk.run->unread_index.bytes = 1;
    g_array_append_val(chunks, chunk);
    g_ptr_array_add(runs, chunk.run);
}

void catalog_list_chunks(struct catalog *catalog, struct time_range range, uint64_t end,
                         GArray *chunks, GPtrArray *runs)
{
    pthread_mutex_lock(&catalog->lock);
    for (size_t i = 0; i < catalog->segments->len; i++) {
        const struct segment *segment = segment_at(catalog, i);
        if (!time_range_meets(range, segment->info.first_ns, segment->info.last_ns)) {
            continue;
        }
        uint64_t first = segment->info.first;
        if (segment->draft != NULL && !segment_has_damaged_run(segment->draft)) {
            list_chunks(segment->draft, first, end, range, chunks, runs);
            first = segment->draft->info.end;
        }
        list_chunks(segment, first, end, range, chunks, runs);
    }
    if (catalog->bounds.end < MIN(end, catalog->promised_end)) {
        list_promised(catalog, chunks, runs);
    }
    pthread_mutex_unlock(&catalog->lock);
}

static const struct chunk *find_chunk(const struct segment *segment, uint64_t position,
                                      uint64_t end, struct time_range range)
{
    if (!time_range_meets(range, segment->info.first_ns, segment->info.last_ns)) {
        return NULL;
    }
    for (size_t i = chunks_search(segment->chunks, position); i < segment->chunks->len; i++) {
        const struct chunk *chunk = segment_chunk(segment, i);
        if (chunk->extent.first >= end) {
            break;
        }
        if (time_range_meets(range, chunk->extent.first_ns, chunk->extent.last_ns)) {
            return chunk;
        }
    }
    return NULL;
}

static enum store_read find(const struct catalog *catalog, uint64_t *position, uint64_t end,
                            struct time_range range, struct chunk *found)
{
    if (*position < catalog->bounds.first) {
        *position = catalog->bounds.first;
        return STORE_READ_GAP;
    }
    uint64_t promised_end = MIN(end, catalog->promised_end);
    end = MIN(end, catalog->bounds.end);
    for (size_t i = search_segments(catalog, *position); *position < end; i++) {
        const struct segment *segment = segment_at(catalog, i);
        const struct chunk *chunk = find_chunk(segment, *position, end, range);
        if (chunk != NULL) {
            *found = *chunk;
            run_ref(chunk->run);
            *position = MAX(*position, chunk->extent.first);
            return STORE_READ_ENTRY;
        }
        *position = MIN(segment->info.end, end);
    }
    return *position < promised_end ? STORE_READ_FAILED : STORE_READ_END;
}

enum store_read catalog_find(struct catalog *catalog, uint64_t *position, uint64_t end,
                             struct time_range range, struct chunk *found)
{
    pthread_mutex_lock(&catalog->lock);
    enum store_read result = find(catalog, position, end, range, found);
    pthread_mutex_unlock(&catalog->lock);
    return result;
}

bool catalog_note_missing(struct catalog *catalog, const struct chunk *damaged, uint64_t missing)
{
    uint64_t position = damaged->extent.first;
    bool is_news = false;
    pthread_mutex_lock(&catalog->lock);
    if (position >= catalog->bounds.first && position < catalog->bounds.end) {
        struct segment *segment = segment_at(catalog, search_segments(catalog, position));
        struct chunk *chunk = segment_chunk(segment, chunks_search(segment->chunks, position));
        is_news = chunk->run == damaged->run && missing > chunk->missing;
        if (is_news) {
            segment->info.missing += missing - chunk->missing;
            chunk->missing = missing;
            chunk->extent.may_have_losses = true;
        }
    }
    pthread_mutex_unlock(&catalog->lock);
    return is_news;
}

bool catalog_find_unsealed(struct catalog *catalog, uint64_t *position, struct store_segment *found)
{
    bool has_found = false;
    pthread_mutex_lock(&catalog->lock);
    for (size_t i = search_segments(catalog, *position); i < catalog->segments->len && !has_found;
         i++) {
        *found = segment_at(catalog, i)->info;
        has_found = found->first >= *position && !found->is_sealed && found->missing == 0 &&
                    found->damaged_bytes == 0;
        *position = has_found ? found->first : MAX(*position, found->first + 1);
    }
    pthread_mutex_unlock(&catalog->lock);
    return has_found;
}

void catalog_add_draft_block(struct catalog *catalog, uint64_t first, const struct chunk *block)
{
    pthread_mutex_lock(&catalog->lock);
    struct segment *segment = catalog_segment_from(catalog, first);
    if (segment != NULL) {
        if (segment->draft == NULL) {
            segment->draft = segment_new(first, SEGMENT_CLOSED);
        }
        segment_add_chunk(segment->draft, block);
    }
    pthread_mutex_unlock(&catalog->lock);
}

struct segment *catalog_take_draft(struct catalog *catalog, uint64_t first)
{
    pthread_mutex_lock(&catalog->lock);
    struct segment *segment = catalog_segment_from(catalog, first);
    struct segment *draft = segment == NULL ? NULL : g_steal_pointer(&segment->draft);
    pthread_mutex_unlock(&catalog->lock);
    return draft;
}

void catalog_add(struct catalog *catalog, struct segment *segment)
{
    segment_bind(segment, catalog->files, catalog->dictionaries);
    pthread_mutex_lock(&catalog->lock);
    g_ptr_array_add(catalog->segments, segment);
    catalog->bounds.end = segment->info.end;
    catalog->closed_disk_bytes += closed_cost(segment);
    pthread_mutex_unlock(&catalog->lock);
}

void catalog_date_holes(struct catalog *catalog, int64_t now_ns)
{
    pthread_mutex_lock(&catalog->lock);
    segments_date_holes((struct segment **)catalog->segments->pdata, catalog->segments->len,
                        now_ns);
    pthread_mutex_unlock(&catalog->lock);
}

/* Starts one if there is none. */
static struct segment *active_segment(struct catalog *catalog)
{
    size_t count = catalog->segments->len;
    if (count == 0 || segment_at(catalog, count - 1)->info.state != SEGMENT_ACTIVE) {
        struct segment *segment = segment_new(catalog->bounds.end, SEGMENT_ACTIVE);
        segment_bind(segment, catalog->files, catalog->dictionaries);
        g_ptr_array_add(catalog->segments, segment);
    }
    return segment_at(catalog, catalog->segments->len - 1);
}

void catalog_add_frame(struct catalog *catalog, const struct segment_frame *frame)
{
    pthread_mutex_lock(&catalog->lock);
    struct segment *segment = active_segment(catalog);
    segment_add_frame(segment, frame);
    catalog->bounds.end = segment->info.end;
    pthread_mutex_unlock(&catalog->lock);
}

void catalog_encode_active_index(struct catalog *catalog, GByteArray *out)
{
    pthread_mutex_lock(&catalog->lock);
    const struct segment *segment = active_segment(catalog);
    segment_encode_index(out, segment, catalog->bounds.id, segment->info.bytes);
    pthread_mutex_unlock(&catalog->lock);
}

void catalog_close_active(struct catalog *catalog, uint64_t file_bytes)
{
    pthread_mutex_lock(&catalog->lock);
    struct segment *segment = active_segment(catalog);
    segment->info.state = SEGMENT_CLOSED;
    segment->info.bytes = file_bytes;
    catalog->closed_disk_bytes += closed_cost(segment);
    pthread_mutex_unlock(&catalog->lock);
}

bool catalog_oldest(struct catalog *catalog, struct store_segment *oldest)
{
    pthread_mutex_lock(&catalog->lock);
    bool found = catalog->segments->len > 0 && segment_at(catalog, 0)->info.state != SEGMENT_ACTIVE;
    if (found) {
        *oldest = segment_at(catalog, 0)->info;
    }
    pthread_mutex_unlock(&catalog->lock);
    return found;
}

struct segment *catalog_take_oldest(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    struct segment *segment = g_ptr_array_steal_index(catalog->segments, 0);
    catalog->bounds.first = segment->info.end;
    catalog->closed_disk_bytes -= closed_cost(segment);
    pthread_mutex_unlock(&catalog->lock);
    return segment;
}

const struct segment *catalog_find_source(struct catalog *catalog, const struct segment *sealed)
{
    pthread_mutex_lock(&catalog->lock);
    const struct segment *source = catalog_segment_from(catalog, sealed->info.first);
    pthread_mutex_unlock(&catalog->lock);
    return source;
}

struct segment *catalog_replace(struct catalog *catalog, struct segment *sealed)
{
    pthread_mutex_lock(&catalog->lock);
    size_t index = search_segments(catalog, sealed->info.first);
    struct segment *source = segment_at(catalog, index);
    g_assert(source->info.first == sealed->info.first && source->info.end == sealed->info.end);
    catalog->segments->pdata[index] = sealed;
    catalog->closed_disk_bytes += closed_cost(sealed) - closed_cost(source);
    pthread_mutex_unlock(&catalog->lock);
    return source;
}

uint64_t catalog_closed_disk_bytes(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    uint64_t bytes = catalog->closed_disk_bytes;
    pthread_mutex_unlock(&catalog->lock);
    return bytes;
}
