/* Segments are freed after the lock is given back, since that may close a file. */
#include "server/store/catalog_state.h"

static GPtrArray *new_list(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)segment_free);
}

static void count_closed(struct catalog *catalog)
{
    catalog->closed_disk_bytes = 0;
    for (size_t i = 0; i < catalog->segments->len; i++) {
        const struct segment *segment = segment_at(catalog, i);
        if (segment->info.state != SEGMENT_ACTIVE) {
            catalog->closed_disk_bytes += closed_cost(segment);
        }
    }
}

void catalog_open_active(struct catalog *catalog, struct segment_file *file)
{
    pthread_mutex_lock(&catalog->lock);
    struct segment *segment = segment_new(catalog->bounds.end, SEGMENT_ACTIVE);
    segment->file = file;
    segment_bind(segment, catalog->files, catalog->dictionaries);
    g_ptr_array_add(catalog->segments, segment);
    pthread_mutex_unlock(&catalog->lock);
}

void catalog_close_all(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    for (size_t i = 0; i < catalog->segments->len; i++) {
        segment_at(catalog, i)->info.state = SEGMENT_CLOSED;
    }
    count_closed(catalog);
    pthread_mutex_unlock(&catalog->lock);
}

static bool is_same_remote(const struct segment *known, const struct segment *offered)
{
    return known != NULL && known->info.end == offered->info.end &&
           strcmp(segment_file_path(known->file), segment_file_path(offered->file)) == 0;
}

/* Moves the segments that are wanted to `settled`, and leaves NULL in their place. */
static void pick_remote(struct catalog *catalog, GPtrArray *remote, GPtrArray *settled)
{
    struct segment **known = (struct segment **)catalog->segments->pdata;
    size_t next = 0;
    for (size_t i = 0; i < remote->len; i++) {
        struct segment **offered = (struct segment **)&remote->pdata[i];
        if ((*offered)->info.end <= catalog->bounds.first) {
            continue;
        }
        while (next < catalog->segments->len && known[next]->info.first < (*offered)->info.first) {
            next++;
        }
        if (next < catalog->segments->len && is_same_remote(known[next], *offered)) {
            g_ptr_array_add(settled, g_steal_pointer(&known[next]));
            next++;
        } else {
            segment_bind(*offered, catalog->files, catalog->dictionaries);
            g_ptr_array_add(settled, g_steal_pointer(offered));
        }
    }
}

static void pick_tail(struct catalog *catalog, uint64_t first, GPtrArray *settled)
{
    for (size_t i = 0; i < catalog->segments->len; i++) {
        struct segment *segment = segment_at(catalog, i);
        if (segment != NULL && segment->info.end > first) {
            if (segment->info.first < first) {
                segment_cut_front(segment, first);
            }
            g_ptr_array_add(settled, g_steal_pointer(&catalog->segments->pdata[i]));
        }
    }
}

static void settle(struct catalog *catalog, GPtrArray *remote, uint64_t end, bool keeps_tail)
{
    GPtrArray *settled = new_list();
    pthread_mutex_lock(&catalog->lock);
    pick_remote(catalog, remote, settled);
    if (keeps_tail) {
        pick_tail(catalog, end, settled);
    }
    g_autoptr(GPtrArray) replaced G_GNUC_UNUSED = catalog->segments;
    catalog->segments = settled;
    catalog->bounds.end = keeps_tail ? MAX(catalog->bounds.end, end) : end;
    catalog->bounds.first =
        settled->len > 0 ? segment_at(catalog, 0)->info.first : catalog->bounds.end;
    count_closed(catalog);
    pthread_mutex_unlock(&catalog->lock);
}

void catalog_settle(struct catalog *catalog, GPtrArray *remote, uint64_t end)
{
    settle(catalog, remote, end, true);
}

void catalog_restart(struct catalog *catalog, GPtrArray *remote, uint64_t end)
{
    settle(catalog, remote, end, false);
}

void catalog_promise(struct catalog *catalog, uint64_t end)
{
    pthread_mutex_lock(&catalog->lock);
    catalog->promised_end = end;
    pthread_mutex_unlock(&catalog->lock);
}

struct store_bounds catalog_promised_bounds(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    struct store_bounds bounds = catalog->bounds;
    bounds.end = MAX(bounds.end, catalog->promised_end);
    pthread_mutex_unlock(&catalog->lock);
    return bounds;
}

uint64_t catalog_waiting_disk_bytes(struct catalog *catalog)
{
    uint64_t bytes = 0;
    pthread_mutex_lock(&catalog->lock);
    for (size_t i = catalog->segments->len;
         i-- > 0 && !segment_file_is_remote(segment_at(catalog, i)->file);) {
        const struct segment *segment = segment_at(catalog, i);
        bytes += segment->info.state == SEGMENT_ACTIVE ? 0 : closed_cost(segment);
    }
    pthread_mutex_unlock(&catalog->lock);
    return bytes;
}

void catalog_drop_up_to(struct catalog *catalog, uint64_t position)
{
    g_autoptr(GPtrArray) dropped = new_list();
    pthread_mutex_lock(&catalog->lock);
    while (catalog->segments->len > 0 && segment_at(catalog, 0)->info.end <= position) {
        struct segment *segment = g_ptr_array_steal_index(catalog->segments, 0);
        catalog->bounds.first = segment->info.end;
        catalog->closed_disk_bytes -= closed_cost(segment);
        g_ptr_array_add(dropped, segment);
    }
    pthread_mutex_unlock(&catalog->lock);
}

bool catalog_find_unread(struct catalog *catalog, uint64_t end, struct chunk *found)
{
    bool has_found = false;
    pthread_mutex_lock(&catalog->lock);
    for (size_t i = catalog->segments->len; i-- > 0 && !has_found;) {
        const struct segment *segment = segment_at(catalog, i);
        const struct run *run = segment->runs->pdata[0];
        has_found = segment->info.first < end && run->unread_index.bytes > 0;
        if (has_found) {
            *found = *segment_chunk(segment, 0);
            run_ref(found->run);
        }
    }
    pthread_mutex_unlock(&catalog->lock);
    return has_found;
}

static struct segment *find_by_run(const struct catalog *catalog, uint64_t first,
                                   const struct run *run)
{
    struct segment *segment = catalog_segment_from(catalog, first);
    return segment != NULL && segment->runs->pdata[0] == run ? segment : NULL;
}

bool catalog_has_unread(struct catalog *catalog, const struct chunk *unread)
{
    pthread_mutex_lock(&catalog->lock);
    bool is_there = find_by_run(catalog, unread->extent.first, unread->run) != NULL;
    pthread_mutex_unlock(&catalog->lock);
    return is_there;
}

void catalog_fill(struct catalog *catalog, const struct run *unread, struct segment *indexed)
{
    indexed->file = segment_file_ref(unread->file);
    segment_bind(indexed, catalog->files, catalog->dictionaries);
    struct segment *unused = indexed;
    pthread_mutex_lock(&catalog->lock);
    struct segment *standing = find_by_run(catalog, indexed->info.first, unread);
    guint index = 0;
    if (standing != NULL && g_ptr_array_find(catalog->segments, standing, &index)) {
        indexed->info.arrived_ns = standing->info.arrived_ns;
        catalog->segments->pdata[index] = indexed;
        unused = standing;
    }
    pthread_mutex_unlock(&catalog->lock);
    segment_free(unused);
}
