#include "server/store/view.h"

struct store_view {
    struct store_positions ends;
    GArray *chunks;  /* The first frames after a draft's blocks may overlap the last of those. */
    GPtrArray *runs; /* References, for the chunks. */
};

struct store_view *view_new(struct catalog *const *catalogs, struct time_range range,
                            const struct store_positions *ends)
{
    struct store_view *view = g_new(struct store_view, 1);
    view->ends = *ends;
    view->chunks = g_array_new(FALSE, FALSE, sizeof(struct chunk));
    view->runs = g_ptr_array_new_with_free_func((GDestroyNotify)run_unref);
    for (size_t i = 0; i < ends->count; i++) {
        catalog_list_chunks(catalogs[i], range, ends->at[i], view->chunks, view->runs);
    }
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

static uint64_t end_for(const struct store_view *view, const struct chunk *chunk)
{
    return view->ends.at[partition_of(chunk->extent.first, view->ends.count)];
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
    extent.end = MIN(extent.end, end_for(view, chunk));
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
    return last->run == first->run && last->extent.end <= end_for(view, last) ? count : 0;
}

const struct chunk *view_find(const struct store_view *view, uint64_t position)
{
    size_t index = chunks_search(view->chunks, position);
    return index < view->chunks->len ? chunk_at(view, index) : NULL;
}
