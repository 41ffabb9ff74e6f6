#include "server/control/keeper.h"

#include "common/base/log.h"
#include "server/store/import.h"

#define RETRY_NS NS_PER_SECOND

/* All snapshots are saved again once the recent ones are past both of these. */
enum {
    RECENT_BYTES = 64 << 10,
    RECENT_SHARE = 8,
};

struct mark {
    uint64_t snapshot;
    int64_t fired_ns;
    char *trigger;
    struct witness *witness;
};

struct save {
    struct keeper *keeper;
    struct job job;
    uint64_t revision;
    enum kept_file file;
    GPtrArray *packed; /* Of GBytes. */
    GArray *marks;
    bool is_saved;
    bool is_marked;
};

bool keeper_load(struct keeper *keeper, const struct plan *plan, struct error *err)
{
    struct kept whole;
    struct kept recent;
    bool is_loaded = kept_load(keeper->store, KEPT_SNAPSHOTS, &whole, err);
    g_autoptr(GPtrArray) all = whole.items;
    if (!is_loaded) {
        return false;
    }
    for (size_t i = 0; i < all->len; i++) {
        const Tailrace__KeptSnapshot *kept = all->pdata[i];
        keeper->whole_revision = MAX(keeper->whole_revision, kept->revision);
    }
    is_loaded = kept_load(keeper->store, KEPT_RECENT_SNAPSHOTS, &recent, err);
    g_ptr_array_extend_and_steal(all, recent.items);
    album_restore(keeper->album, all, plan);
    keeper->tried_revision = keeper->saved_revision = keeper->album->revision;
    return is_loaded;
}

/* On the worker. */

static bool save_snapshots(const struct save *save, struct error *err)
{
    if (save->keeper->answers != NULL) {
        return answers_write(save->keeper->answers, err);
    }
    g_autoptr(GPtrArray) items = kept_list_new();
    for (size_t i = 0; i < save->packed->len; i++) {
        size_t size = 0;
        const uint8_t *data = g_bytes_get_data(save->packed->pdata[i], &size);
        g_ptr_array_add(items, tailrace__kept_snapshot__unpack(NULL, size, data));
    }
    return kept_save(save->keeper->store, save->file, items, err);
}

static bool add_mark(struct store_import *import, const struct mark *mark, struct error *err)
{
    struct snapshot_id_text id = snapshot_id_text(mark->snapshot);
    const struct event_attr attrs[] = {
        {text_of("trigger"), {.type = VALUE_STRING, .string = text_of(mark->trigger)}},
        {text_of("snapshot"), {.type = VALUE_STRING, .string = text_of(id.text)}},
    };
    const struct witness *witness = mark->witness;
    struct event event = {
        .time_ns = mark->fired_ns,
        .kind = EVENT_MARK,
        .name = text_of(MARK_TRIGGER),
        .category = text_of(EVENT_OWN_CATEGORY),
        .process = {.host = text_of(witness->host),
                    .service = text_of(witness->service),
                    .has_pid = witness->has_pid,
                    .pid = witness->pid},
        .attrs = attrs,
        .attr_count = G_N_ELEMENTS(attrs),
    };
    return store_import_add(import, &event, err);
}

static bool store_marks(const struct save *save, struct error *err)
{
    if (save->marks->len == 0) {
        return true;
    }
    struct store_import *import = store_import_new(save->keeper->store);
    bool is_stored = true;
    for (size_t i = 0; is_stored && i < save->marks->len; i++) {
        is_stored = add_mark(import, &g_array_index(save->marks, struct mark, i), err);
    }
    is_stored = is_stored && store_import_commit(import, err);
    store_import_free(import);
    return is_stored;
}

/* The marks come second, so that a firing which is sent again after a crash is not marked twice. */
static void work(void *context, struct bench *bench G_GNUC_UNUSED)
{
    struct save *save = context;
    struct error err;
    save->is_saved = save_snapshots(save, &err);
    save->is_marked = save->is_saved && store_marks(save, &err);
    if (!save->is_marked) {
        log_warn("the snapshots or their marks are not saved for now: %s", err.message);
    }
}

/* On the HTTP thread. */

static void settle(struct save *save)
{
    struct keeper *keeper = save->keeper;
    keeper->is_busy = false;
    keeper->tried_revision = save->revision;
    keeper->failures += !save->is_marked;
    keeper->failed_ns = save->is_marked ? 0 : clock_steady_ns();
    if (save->is_saved) {
        keeper->saved_revision = save->revision;
    }
    if (save->is_saved && save->file == KEPT_SNAPSHOTS) {
        keeper->whole_revision = save->revision;
    }
    for (size_t i = 0; i < save->marks->len; i++) {
        struct mark *mark = &g_array_index(save->marks, struct mark, i);
        struct snapshot *snapshot = album_find(keeper->album, mark->snapshot);
        if (!save->is_marked && snapshot != NULL && snapshot->unmarked == NULL) {
            snapshot->unmarked = g_steal_pointer(&mark->witness);
        }
        witness_free(mark->witness);
        g_free(mark->trigger);
    }
    g_array_unref(save->marks);
    g_ptr_array_unref(save->packed);
    g_free(save);
}

static void on_done(void *context)
{
    struct keeper *keeper = ((struct save *)context)->keeper;
    settle(context);
    keeper->tried(keeper->context);
    keeper_save(keeper);
}

static enum kept_file choose_file(const struct keeper *keeper)
{
    size_t all_bytes = 0;
    size_t recent_bytes = 0;
    for (size_t i = 0; i < keeper->album->list->len; i++) {
        struct snapshot *snapshot = keeper->album->list->pdata[i];
        size_t bytes = g_bytes_get_size(snapshot_pack(snapshot));
        all_bytes += bytes;
        recent_bytes += snapshot->kept->revision > keeper->whole_revision ? bytes : 0;
    }
    bool are_few = recent_bytes <= MAX(RECENT_BYTES, all_bytes / RECENT_SHARE);
    return are_few ? KEPT_RECENT_SNAPSHOTS : KEPT_SNAPSHOTS;
}

static void pack_file(const struct keeper *keeper, struct save *save)
{
    save->file = choose_file(keeper);
    for (size_t i = 0; i < keeper->album->list->len; i++) {
        struct snapshot *snapshot = keeper->album->list->pdata[i];
        if (save->file == KEPT_SNAPSHOTS || snapshot->kept->revision > keeper->whole_revision) {
            g_ptr_array_add(save->packed, g_bytes_ref(snapshot_pack(snapshot)));
        }
    }
}

static struct save *prepare(struct keeper *keeper)
{
    struct save *save = g_new(struct save, 1);
    *save = (struct save){
        .keeper = keeper,
        .job = {work, {.run = on_done, .context = save}},
        .revision = keeper->album->revision,
        .packed = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
        .marks = g_array_new(false, false, sizeof(struct mark)),
    };
    if (keeper->answers != NULL) {
        answers_prepare(keeper->answers);
    } else {
        pack_file(keeper, save);
    }
    for (size_t i = 0; i < keeper->album->list->len; i++) {
        struct snapshot *snapshot = keeper->album->list->pdata[i];
        const Tailrace__KeptSnapshot *kept = snapshot->kept;
        if (snapshot->unmarked != NULL) {
            struct mark mark = {kept->id, kept->fired_ns, g_strdup(kept->trigger),
                                g_steal_pointer(&snapshot->unmarked)};
            g_array_append_val(save->marks, mark);
        }
    }
    return save;
}

void keeper_save(struct keeper *keeper)
{
    bool is_due = keeper->tried_revision < keeper->album->revision ||
                  (keeper->failed_ns != 0 && clock_steady_ns() - keeper->failed_ns >= RETRY_NS);
    if (is_due && !keeper->is_busy && !keeper->is_stopping) {
        keeper->is_busy = true;
        workers_submit(keeper->workers, &prepare(keeper)->job);
    }
}

void keeper_finish(struct keeper *keeper)
{
    if (keeper->saved_revision < keeper->album->revision || keeper->failed_ns != 0) {
        struct save *save = prepare(keeper);
        work(save, NULL);
        settle(save);
    }
}
