#include "server/cluster/log/follower.h"

static void free_adopted(void *item)
{
    message_free(((struct adopted *)item)->listed);
    g_free(item);
}

static void fill_backlog(const struct tail *tail, struct backlog *backlog)
{
    *backlog = (struct backlog){
        .manifest = manifest_ref(tail->manifest),
        .cut = tail->cut,
        .segments = g_array_new(FALSE, FALSE, sizeof(struct store_segment)),
        .adopted = g_ptr_array_new_with_free_func(free_adopted),
    };
    if (tail->cut.marks != NULL) {
        g_bytes_ref(tail->cut.marks);
    } else {
        backlog->cut.end = tail->manifest->end;
    }
    g_autoptr(GArray) all = catalog_list_segments(tail->options.catalog);
    backlog->first = backlog->cut.end;
    for (size_t i = 0; i < all->len; i++) {
        const struct store_segment *segment = &g_array_index(all, struct store_segment, i);
        backlog->first = MIN(backlog->first, segment->first);
        if (segment->first >= tail->manifest->end && segment->end <= backlog->cut.end) {
            g_array_append_vals(backlog->segments, segment, 1);
        }
    }
    for (size_t i = 0; i < tail->adopted->len; i++) {
        struct adopted copy = g_array_index(tail->adopted, struct adopted, i);
        copy.listed = message_copy(&copy.listed->base);
        g_ptr_array_add(backlog->adopted, g_memdup2(&copy, sizeof copy));
    }
}

void partition_roll(struct partition *partition)
{
    struct follower *follower = (struct follower *)partition;
    struct tail *tail = &follower->tail;
    g_mutex_lock(&follower->tail_lock);
    if (!follower->must_reload && tail->stream_bytes != tail->rolled_bytes) {
        tail_roll(tail);
    }
    g_mutex_unlock(&follower->tail_lock);
}

bool partition_roll_after(struct partition *partition, const struct event *event, struct error *err)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->tail_lock);
    bool done = follower->must_reload ? error_set(err, ERROR_NOT_FOUND, "it is being read again")
                                      : tail_add_own(&follower->tail, event, err);
    if (done) {
        tail_roll(&follower->tail);
    }
    g_mutex_unlock(&follower->tail_lock);
    return done;
}

bool partition_take_backlog(struct partition *partition, struct backlog *backlog)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->tail_lock);
    bool is_ready = !follower->must_reload && follower->offered == NULL;
    if (is_ready) {
        fill_backlog(&follower->tail, backlog);
    }
    g_mutex_unlock(&follower->tail_lock);
    return is_ready;
}

void backlog_clear(struct backlog *backlog)
{
    manifest_unref(backlog->manifest);
    g_bytes_unref(backlog->cut.marks);
    g_array_unref(backlog->segments);
    g_ptr_array_unref(backlog->adopted);
}
