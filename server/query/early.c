#include "server/query/early.h"

#include <stdatomic.h>

enum {
    BYTES_MAX = 1 << 20,
    /* With more, rendering costs more than decoding again does, and it may be in vain. */
    BLOCK_EVENTS_MAX = 1024,
};

struct early {
    bool with_frames;
    atomic_llong events_left;
    atomic_size_t bytes;
    GMutex lock;
    GHashTable *texts; /* By position. */
};

struct early *early_new(size_t most, bool with_frames)
{
    struct early *early = g_new0(struct early, 1);
    early->with_frames = with_frames;
    early->events_left = (long long)most;
    early->texts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_mutex_init(&early->lock);
    return early;
}

void early_free(struct early *early)
{
    g_mutex_clear(&early->lock);
    g_hash_table_unref(early->texts);
    g_free(early);
}

uint32_t early_room(struct early *early)
{
    long long left = atomic_load(&early->events_left);
    return atomic_load(&early->bytes) < BYTES_MAX ? CLAMP(left, 0, BLOCK_EVENTS_MAX) : 0;
}

void early_add(struct early *early, const struct selection *selection)
{
    struct event_json *writer = selection->bench->writers[early->with_frames];
    GString *text = selection->bench->text;
    event_json_begin(writer, selection->batch);
    atomic_fetch_sub(&early->events_left, selection->count);
    for (uint32_t i = 0; i < selection->count; i++) {
        event_json_append(writer, selection->rows[i], g_string_truncate(text, 0));
        if (atomic_fetch_add(&early->bytes, text->len) + text->len > BYTES_MAX) {
            return;
        }
        g_mutex_lock(&early->lock);
        g_hash_table_insert(early->texts, GSIZE_TO_POINTER(selection->first + selection->rows[i]),
                            g_strndup(text->str, text->len));
        g_mutex_unlock(&early->lock);
    }
}

const char *early_find(const struct early *early, uint64_t position)
{
    return g_hash_table_lookup(early->texts, GSIZE_TO_POINTER(position));
}
