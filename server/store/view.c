#include "server/store/view.h"

struct store_view {
    uint64_t end;
    GArray *chunks;  /* The first frames after a draft's blocks may overlap the last of those. */
    GPtrArray *runs; /* References, for the chunks. */
};

struct store_view *view_new(struct catalog *catalog, struct time_range range, uint64_t end)
{
    struct store_view *view = g_new(struct store_view, 1);
    view->end = end;
    view->chunks = g_array_new(FALSE, FALSE, sizeof(struct chunk));
    view->runs = g_ptr_array_new_with_free_func((GDestroyNotify)run_unref);
    catalog_list_chunks(catalog, range, end, view->chunks, view->runs);
    return view;
}

void store_view_free(struct store_view *view)
{
    if (view != NULL) {
        g_array_unref(view->chunks);
        g_ptr_array_unref(view->runs);
        g_free(view);
    }
}

static const struct chunk *chunk_at(const struct store_view *view, size_t index)
{
    return &g_array_index(view->chunks, struct chunk, index);
}

size_t store_view_count(const struct store_view *view)
{
    return view->chunks->len;
}

struct store_extent store_view_extent(const struct store_view *view, size_t index)
{
    const struct chunk *chunk = chunk_at(view, index);
    struct store_extent extent = chunk->extent;
    extent.first = index == 0 ? extent.first : MAX(extent.first, chunk[-1].extent.end);
    extent.end = MIN(extent.end, view->end);
    return extent;
}

size_t store_view_summarised(const struct store_view *view, size_t index)
{
    const struct chunk *first = chunk_at(view, index);
    size_t count = atomic_load(&first->run->summarised_blocks);
    if (count == 0 || count > view->chunks->len - index || atomic_load(&first->run->is_damaged)) {
        return 0;
    }
    const struct chunk *last = first + count - 1;
    return last->run == first->run && last->extent.end <= view->end ? count : 0;
}

const struct chunk *view_find(const struct store_view *view, uint64_t position)
{
    size_t index = chunks_search(view->chunks, position);
    return index < view->chunks->len ? chunk_at(view, index) : NULL;
}
