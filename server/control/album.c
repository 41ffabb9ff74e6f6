#include "server/control/album.h"

#include "common/base/hash.h"

#include <stdlib.h>

void album_init(struct album *album)
{
    *album = (struct album){
        .list = g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_free),
        .by_id = g_hash_table_new(hash_int64, g_int64_equal),
    };
}

void album_clear(struct album *album)
{
    g_hash_table_unref(album->by_id);
    g_ptr_array_unref(album->list);
}

static Tailrace__KeptSnapshot *kept_at(const struct album *album, size_t index)
{
    return ((struct snapshot *)album->list->pdata[index])->kept;
}

struct snapshot *album_find(const struct album *album, uint64_t id)
{
    return g_hash_table_lookup(album->by_id, &id);
}

void album_remove(struct album *album, uint64_t id)
{
    struct snapshot *snapshot = album_find(album, id);
    if (snapshot != NULL) {
        album->hosts -= snapshot->kept->n_hosts;
        g_hash_table_remove(album->by_id, &id);
        g_ptr_array_remove(album->list, snapshot);
    }
}

static bool holds_a_cooldown(const struct album *album, size_t index, const struct plan *plan)
{
    const Tailrace__KeptSnapshot *kept = kept_at(album, index);
    return kept->has_trigger_id && plan_find_trigger(plan, kept->trigger_id) != NULL &&
           album_last_firing(album, kept->trigger_id) == album->list->pdata[index];
}

/* Never the newest. False if none may go. */
static bool forget_one(struct album *album, const struct plan *plan)
{
    size_t alone = 0;
    for (size_t i = 0; i < album->list->len; i++) {
        alone += kept_at(album, i)->is_alone;
    }
    bool spares_others = alone > ALBUM_SNAPSHOTS_MAX / 2;
    for (guint i = 0; i + 1 < album->list->len; i++) {
        const Tailrace__KeptSnapshot *kept = kept_at(album, i);
        if ((kept->is_alone || !spares_others) && !holds_a_cooldown(album, i, plan)) {
            album_remove(album, kept->id);
            return true;
        }
    }
    return false;
}

static void append(struct album *album, struct snapshot *snapshot, const struct plan *plan)
{
    g_ptr_array_add(album->list, snapshot);
    g_hash_table_insert(album->by_id, &snapshot->kept->id, snapshot);
    album->hosts += snapshot->kept->n_hosts;
    while ((album->list->len > ALBUM_SNAPSHOTS_MAX || album->hosts > ALBUM_HOSTS_MAX) &&
           forget_one(album, plan)) {
    }
}

void album_add(struct album *album, struct snapshot *snapshot, const struct plan *plan)
{
    album_revise(album, snapshot);
    snapshot->kept->first_revision = album->revision;
    append(album, snapshot, plan);
}

/* The oldest snapshot first, and its last revision first. */
static int compare_saved(const void *a, const void *b)
{
    const Tailrace__KeptSnapshot *one = *(Tailrace__KeptSnapshot *const *)a;
    const Tailrace__KeptSnapshot *other = *(Tailrace__KeptSnapshot *const *)b;
    if (one->first_revision != other->first_revision) {
        return one->first_revision < other->first_revision ? -1 : 1;
    }
    return (one->revision < other->revision) - (one->revision > other->revision);
}

void album_restore(struct album *album, GPtrArray *saved, const struct plan *plan)
{
    g_ptr_array_sort(saved, compare_saved);
    size_t count = 0;
    g_autofree void **items = g_ptr_array_steal(saved, &count);
    for (size_t i = 0; i < count; i++) {
        struct snapshot *snapshot = snapshot_new(items[i]);
        album->revision = MAX(album->revision, snapshot->kept->revision);
        if (album_find(album, snapshot->kept->id) == NULL) {
            append(album, snapshot, plan);
        } else {
            snapshot_free(snapshot);
        }
    }
}

bool album_add_hosts(struct album *album, struct snapshot *snapshot, const char *const *hosts,
                     size_t count)
{
    if (album->hosts + count > 2 * (size_t)ALBUM_HOSTS_MAX) {
        return false;
    }
    snapshot_expect(snapshot, hosts, count);
    album->hosts += count;
    return true;
}

void album_revise(struct album *album, struct snapshot *snapshot)
{
    snapshot->kept->revision = ++album->revision;
    g_clear_pointer(&snapshot->packed, g_bytes_unref);
}

/* Cooldowns. */

static bool is_firing_of(const Tailrace__KeptSnapshot *kept, uint64_t trigger_id)
{
    return kept->has_trigger_id && kept->trigger_id == trigger_id;
}

const struct snapshot *album_last_firing(const struct album *album, uint64_t trigger_id)
{
    const struct snapshot *last = NULL;
    for (size_t i = 0; i < album->list->len; i++) {
        const Tailrace__KeptSnapshot *kept = kept_at(album, i);
        if (is_firing_of(kept, trigger_id) &&
            (last == NULL || kept->fired_ns > last->kept->fired_ns)) {
            last = album->list->pdata[i];
        }
    }
    return last;
}

bool album_is_cooling(const struct album *album, const Tailrace__Trigger *trigger, int64_t fired_ns)
{
    for (size_t i = album->list->len; i-- > 0;) {
        const Tailrace__KeptSnapshot *kept = kept_at(album, i);
        if (is_firing_of(kept, trigger->id) &&
            llabs(fired_ns - kept->fired_ns) < trigger->cooldown_ns) {
            return true;
        }
    }
    return false;
}

int64_t album_quiet_ns(const struct album *album, const Tailrace__Trigger *trigger, int64_t now_ns)
{
    const struct snapshot *last = album_last_firing(album, trigger->id);
    int64_t left_ns = last == NULL ? 0 : last->kept->fired_ns + trigger->cooldown_ns - now_ns;
    return CLAMP(left_ns, 0, trigger->cooldown_ns);
}
