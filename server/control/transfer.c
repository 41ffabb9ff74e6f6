#include "server/control/transfer.h"

#include "common/base/hash.h"
#include "common/base/log.h"
#include "server/cluster/cluster.h"
#include "server/control/hearsay.h"
#include "server/rules/rules.h"
#include "server/shared/shelf.h"

/* Adds the file's items to the list. */
static bool read_file(const char *data_dir, enum kept_file file, GPtrArray *items,
                      struct error *err)
{
    struct kept kept;
    bool is_read = kept_read(data_dir, file, &kept, err);
    if (is_read && kept.is_damaged) {
        log_warn("'%s/%s' is damaged; going on with what is intact: %u items", data_dir,
                 kept_name(file), kept.items->len);
    }
    g_ptr_array_extend_and_steal(items, kept.items);
    return is_read;
}

/* Returns the cluster's list as it then is, or NULL. */
static GPtrArray *add_definitions(struct store *store, const char *data_dir,
                                  const struct definition_kind *kind, size_t *added,
                                  struct error *err)
{
    g_autoptr(GPtrArray) items = kept_list_new();
    struct definitions *definitions =
        read_file(data_dir, kind->file, items, err) ? definitions_open(kind, store, err) : NULL;
    GPtrArray *list = NULL;
    if (definitions != NULL && definitions_add(definitions, items, clock_wall_ns(), added, err)) {
        list = definitions_list(definitions);
    }
    definitions_free(definitions);
    return list;
}

struct latest {
    GMutex lock;
    struct shelf_list list;
};

static void on_shelved(void *context, const struct shelf_list *list)
{
    struct latest *latest = context;
    g_mutex_lock(&latest->lock);
    shelf_list_assign(&latest->list, list);
    g_mutex_unlock(&latest->lock);
}

/* The servers forget what is then too many. */
static GPtrArray *append_missing(const GPtrArray *old, const struct album *album)
{
    GPtrArray *items = shelf_items_new();
    g_autoptr(GHashTable) ids = g_hash_table_new_full(hash_int64, g_int64_equal, g_free, NULL);
    for (size_t i = 0; i < old->len; i++) {
        g_ptr_array_add(items, g_bytes_ref(old->pdata[i]));
        struct snapshot *listed = hearsay_unpack(old->pdata[i]);
        if (listed != NULL) {
            g_hash_table_add(ids, g_memdup2(&listed->kept->id, sizeof listed->kept->id));
            snapshot_free(listed);
        }
    }
    for (size_t i = 0; i < album->list->len; i++) {
        const struct snapshot *snapshot = album->list->pdata[i];
        if (!g_hash_table_contains(ids, &snapshot->kept->id)) {
            g_ptr_array_add(items, hearsay_pack(snapshot));
        }
    }
    return items;
}

static enum board_write attempt(struct shelf *shelf, struct latest *latest,
                                const struct album *album, size_t *added, struct error *err)
{
    struct shelf_list list = {0};
    g_mutex_lock(&latest->lock);
    shelf_list_assign(&list, &latest->list);
    g_mutex_unlock(&latest->lock);
    g_autoptr(GPtrArray) old = list.items;
    if (old == NULL) {
        *err = list.trouble;
        return BOARD_FAILED;
    }
    g_autoptr(GPtrArray) items = append_missing(old, album);
    *added = items->len - old->len;
    return *added > 0 ? shelf_replace(shelf, list.revision, items, err) : BOARD_WRITTEN;
}

static bool add_album(struct store *store, const struct album *album, size_t *added,
                      struct error *err)
{
    struct latest latest = {0};
    g_mutex_init(&latest.lock);
    struct shelf *shelf = shelf_open(cluster_board(store), "snapshots", on_shelved, &latest, err);
    enum board_write result = shelf != NULL ? BOARD_CONFLICT : BOARD_FAILED;
    for (unsigned count = 0; result == BOARD_CONFLICT && shelf_back_off(count, err); count++) {
        result = attempt(shelf, &latest, album, added, err);
    }
    shelf_close(shelf);
    g_clear_pointer(&latest.list.items, g_ptr_array_unref);
    g_mutex_clear(&latest.lock);
    return result == BOARD_WRITTEN;
}

static bool add_snapshots(struct store *store, const char *data_dir, const struct plan *plan,
                          size_t *added, struct error *err)
{
    g_autoptr(GPtrArray) saved = kept_list_new();
    if (!read_file(data_dir, KEPT_SNAPSHOTS, saved, err) ||
        !read_file(data_dir, KEPT_RECENT_SNAPSHOTS, saved, err)) {
        return false;
    }
    struct album album;
    album_init(&album);
    album_restore(&album, saved, plan);
    bool is_added = add_album(store, &album, added, err);
    album_clear(&album);
    return is_added;
}

bool transfer_kept(struct store *store, const char *data_dir, struct transfer_counts *counts,
                   struct error *err)
{
    *counts = (struct transfer_counts){0};
    g_autoptr(GPtrArray) rules = add_definitions(store, data_dir, &rule_kind, &counts->rules, err);
    if (rules == NULL) {
        return false;
    }
    g_autoptr(GPtrArray) recordings =
        add_definitions(store, data_dir, &recording_kind, &counts->recordings, err);
    if (recordings == NULL) {
        return false;
    }
    g_autoptr(GPtrArray) triggers =
        add_definitions(store, data_dir, &trigger_kind, &counts->triggers, err);
    if (triggers == NULL) {
        return false;
    }
    struct plan plan = {0};
    plan_adopt(&plan, recordings, triggers);
    bool is_added = add_snapshots(store, data_dir, &plan, &counts->snapshots, err);
    plan_clear(&plan);
    return is_added;
}
