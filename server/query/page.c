/* It goes in the order of the log, so that each frame or block is decoded once. */
#include "server/query/page.h"

#include "server/query/walk.h"

enum {
    CHARGED_BYTES = 1 << 20 /* At a time. */
};

struct winner {
    uint64_t position;
    uint32_t place; /* In the answer. */
    uint32_t bytes; /* 0 if it could not be read again. */
    uint32_t lane;
    uint32_t offset; /* In the lane's text. */
};

/* The winners in one extent. */
struct cluster {
    struct winner *winners;
    size_t count;
    uint64_t end;
};

struct page {
    struct query *query;
    struct sort sort;
    const struct early *early;
    bool with_frames;
    GArray *clusters;
    GString *texts[WORKERS_LANES_MAX];
    atomic_size_t bytes;
    atomic_size_t rendered;
    atomic_bool is_full;
    GMutex lock;
    size_t *charged_bytes;
};

static int compare_positions(const void *a, const void *b)
{
    uint64_t left = ((const struct winner *)a)->position;
    uint64_t right = ((const struct winner *)b)->position;
    return (left > right) - (left < right);
}

static bool is_full(struct page *page)
{
    return atomic_load(&page->is_full);
}

/* The text is there twice for a moment. Room that an earlier try took stays the page's. */
static bool has_room(struct page *page, size_t before_bytes, size_t bytes)
{
    if (bytes > QUERY_ANSWER_BYTES_MAX || bytes / CHARGED_BYTES == before_bytes / CHARGED_BYTES) {
        return bytes <= QUERY_ANSWER_BYTES_MAX;
    }
    g_mutex_lock(&page->lock);
    bool is_charged = query_charge_if_spare(page->query, page->charged_bytes, 2 * bytes);
    g_mutex_unlock(&page->lock);
    return is_charged;
}

/* Its JSON is the end of the lane's text, from `offset` on. */
static void note_rendered(struct page *page, struct winner *winner, size_t lane, size_t offset)
{
    winner->lane = lane;
    winner->offset = offset;
    winner->bytes = page->texts[lane]->len - offset;
    size_t before_bytes = atomic_fetch_add(&page->bytes, winner->bytes);
    if (!has_room(page, before_bytes, before_bytes + winner->bytes)) {
        atomic_store(&page->is_full, true);
    }
    atomic_fetch_add(&page->rendered, 1);
}

static bool render_cluster(void *context, size_t task, size_t lane, struct bench *bench,
                           struct error *err)
{
    struct page *page = context;
    const struct cluster *cluster = &g_array_index(page->clusters, struct cluster, task);
    struct event_json *writer = bench->writers[page->with_frames];
    struct winner *end = cluster->winners + cluster->count;
    for (struct winner *winner = cluster->winners; winner < end && !is_full(page);) {
        struct store_place place = {.position = winner->position};
        struct store_entry entry;
        enum store_read result =
            selection_read(bench, &place, cluster->end, page->query->range, &entry, err);
        if (result != STORE_READ_ENTRY) {
            return result == STORE_READ_END;
        }
        bool is_block = entry.frame == NULL;
        struct batch_parts parts = {.is_all = true, .rows = bench->rows};
        for (struct winner *next = winner;
             next < end && next->position - entry.first < entry.header.events; next++) {
            bench->rows[parts.row_count++] = next->position - entry.first;
        }
        struct batch *batch = store_decode(bench->reader, &entry, &parts, err);
        if (batch == NULL) {
            return false;
        }
        /* Ranking reads few columns, so damage to another shows only now. The other
         * clusters go on, so that one pass finds all of theirs. */
        if (entry.is_hole && is_block) {
            atomic_store(&page->query->must_restart, true);
            return true;
        }
        event_json_begin(writer, batch);
        for (; winner < end && winner->position < entry.end && !is_full(page); winner++) {
            /* A frame that has turned corrupt since it was ranked is now a single loss. */
            if (winner->position - entry.first < batch->count) {
                size_t offset = page->texts[lane]->len;
                event_json_append(writer, winner->position - entry.first, page->texts[lane]);
                note_rendered(page, winner, lane, offset);
            }
        }
    }
    return true;
}

static void list_clusters(struct page *page, struct winner *winners, size_t count)
{
    const struct winner *end = winners + count;
    for (size_t i = 0; winners < end && i < store_view_count(page->query->view); i++) {
        struct cluster cluster = {winners, 0, store_view_extent(page->query->view, i).end};
        for (; winners < end && winners->position < cluster.end; winners++) {
            cluster.count++;
        }
        g_array_append_vals(page->clusters, &cluster, cluster.count > 0);
    }
}

static void append_in_order(const struct page *page, const struct winner *winners, size_t count,
                            GString *out)
{
    const struct winner **placed = g_new(const struct winner *, count);
    for (size_t i = 0; i < count; i++) {
        placed[winners[i].place] = &winners[i];
    }
    size_t start = out->len;
    for (size_t i = 0; i < count; i++) {
        if (placed[i]->bytes > 0) {
            g_string_append(out, out->len > start ? "," : "");
            g_string_append_len(out, page->texts[placed[i]->lane]->str + placed[i]->offset,
                                placed[i]->bytes);
        }
    }
    g_free(placed);
}

/* Returns how many are still to be rendered. They come first, in the order of the log. */
static size_t list_winners(struct page *page, const struct rank *ranks, size_t count,
                           struct winner *winners)
{
    size_t waiting = 0;
    size_t first_done = count;
    for (size_t i = 0; i < count; i++) {
        uint64_t position = rank_position(page->sort, ranks[i]);
        const char *json = early_find(page->early, position);
        struct winner *winner = &winners[json == NULL ? waiting++ : --first_done];
        *winner = (struct winner){.position = position, .place = i};
        if (json != NULL) {
            size_t offset = page->texts[0]->len;
            g_string_append(page->texts[0], json);
            note_rendered(page, winner, 0, offset);
        }
    }
    qsort(winners, waiting, sizeof *winners, compare_positions);
    return waiting;
}

/* Appends them all, or nothing if they are too large, and then lowers `*count`. */
static bool try_render(struct page *page, struct bench *bench, const struct rank *ranks,
                       size_t *count, GString *out, struct error *err)
{
    g_autofree struct winner *winners = g_new(struct winner, *count);
    list_clusters(page, winners, list_winners(page, ranks, *count, winners));
    if (!walk_tasks(page->query, bench, page->clusters->len, render_cluster, page, err)) {
        return false;
    }
    if (page->query->must_restart) {
        return error_set(err, ERROR_BUSY, "damage was found while the query ran");
    }
    if (is_full(page) && *count > 1) {
        *count = MAX(page->rendered * 3 / 4, 1);
    } else {
        append_in_order(page, winners, *count, out);
    }
    return true;
}

bool page_render(struct query *query, struct bench *bench, struct sort sort,
                 const struct rank *ranks, size_t *count, const struct early *early,
                 bool with_frames, GString *out, struct error *err)
{
    bool done = true;
    size_t charged_bytes = 0;
    for (size_t tried = 0; done && *count != tried;) {
        tried = *count;
        g_autoptr(GArray) clusters = g_array_new(FALSE, FALSE, sizeof(struct cluster));
        struct page page = {.query = query,
                            .sort = sort,
                            .early = early,
                            .with_frames = with_frames,
                            .clusters = clusters,
                            .charged_bytes = &charged_bytes};
        g_mutex_init(&page.lock);
        for (size_t lane = 0; lane < WORKERS_LANES_MAX; lane++) {
            page.texts[lane] = g_string_new(NULL);
        }
        done = try_render(&page, bench, ranks, count, out, err);
        g_mutex_clear(&page.lock);
        for (size_t lane = 0; lane < WORKERS_LANES_MAX; lane++) {
            g_string_free(page.texts[lane], TRUE);
        }
    }
    return done;
}
