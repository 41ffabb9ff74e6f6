#include "server/control/answers.h"

#include "common/base/hash.h"
#include "common/base/log.h"
#include "server/cluster/cluster.h"
#include "server/control/hearsay.h"
#include "server/control/state.h"
#include "server/shared/mirror.h"
#include "server/shared/shared.h"

/* A key is written again with each batch of answers, so this bounds what a batch costs. */
enum {
    PAGE_BYTES = 32 << 10
};

/* Of one snapshot, which this server may not know yet. */
struct folder {
    uint64_t id;
    GHashTable *pages; /* Of all servers, by key: struct board_entry. */
    GByteArray *open;  /* The page that this server appends to, or NULL. */
    unsigned number;
    bool is_unwritten;
};

struct answers {
    struct control *control;
    struct mirror *mirror;
    GHashTable *folders; /* By id. */
    bool has_started;
};

static void folder_free(void *item)
{
    struct folder *folder = item;
    g_hash_table_unref(folder->pages);
    g_clear_pointer(&folder->open, g_byte_array_unref);
    g_free(folder);
}

static struct folder *find_folder(struct answers *answers, uint64_t id)
{
    struct folder *folder = g_hash_table_lookup(answers->folders, &id);
    if (folder == NULL) {
        folder = g_new(struct folder, 1);
        *folder = (struct folder){
            id, .pages = g_hash_table_new_full(hash_str, g_str_equal, NULL, board_entry_free)};
        g_hash_table_insert(answers->folders, &folder->id, folder);
    }
    return folder;
}

/* Hearing. */

static void on_joined(void *context, const char *host)
{
    peers_order_again(context, host);
}

static void merge(struct answers *answers, struct snapshot *snapshot,
                  const struct board_entry *page)
{
    struct control *control = answers->control;
    if (page->value != NULL &&
        !hearsay_merge(&control->album, snapshot, page->value, on_joined, control)) {
        log_warn("passing by the key '%s' in NATS, which is damaged or needs a newer Tailrace",
                 page->key);
    }
}

static void see(void *context, const struct board_entry *entry)
{
    struct answers *answers = context;
    uint64_t id = 0;
    if (!shared_read_key_id(entry->key, &id)) {
        return;
    }
    struct folder *folder = find_folder(answers, id);
    if (entry->value == NULL) {
        g_hash_table_remove(folder->pages, entry->key);
        /* Whoever removed it may have died before it could forget it. */
        if (!answers->has_started) {
            mirror_discard(answers->mirror, entry);
        }
        return;
    }
    struct board_entry *page = g_new(struct board_entry, 1);
    *page = board_entry_copy(entry);
    g_hash_table_replace(folder->pages, (char *)page->key, page);
    struct snapshot *snapshot = album_find(&answers->control->album, id);
    if (snapshot != NULL) {
        merge(answers, snapshot, page);
    }
}

void answers_recall(struct answers *answers, struct snapshot *snapshot)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, find_folder(answers, snapshot->kept->id)->pages);
    for (void *page = NULL; g_hash_table_iter_next(&iterator, NULL, &page);) {
        merge(answers, snapshot, page);
    }
}

/* A later page may be of a snapshot in a later list. */
static void discard_pages(struct answers *answers, struct folder *folder, uint64_t revision)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, folder->pages);
    for (void *page = NULL; g_hash_table_iter_next(&iterator, NULL, &page);) {
        if (((struct board_entry *)page)->revision < revision) {
            mirror_discard(answers->mirror, page);
            g_hash_table_iter_remove(&iterator);
        }
    }
}

void answers_tidy(struct answers *answers, GHashTable *listed, uint64_t revision)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, answers->folders);
    for (void *value = NULL; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct folder *folder = value;
        if (g_hash_table_contains(listed, &folder->id)) {
            continue;
        }
        discard_pages(answers, folder, revision);
        if (g_hash_table_size(folder->pages) == 0) {
            g_hash_table_iter_remove(&iterator);
        }
    }
}

/* Telling. */

static void put_open_page(struct answers *answers, struct folder *folder)
{
    g_autofree char *key =
        g_strdup_printf("answers.%016" PRIx64 ".%016" PRIx64 ".%u", folder->id,
                        cluster_own_id(answers->control->options.store), folder->number);
    g_autoptr(GBytes) value = g_bytes_new(folder->open->data, folder->open->len);
    mirror_put(answers->mirror, key, value);
    folder->is_unwritten = false;
}

void answers_note(struct answers *answers, const struct snapshot *snapshot, snapshot_host *host)
{
    struct folder *folder = find_folder(answers, snapshot->kept->id);
    Tailrace__SharedAnswers more = TAILRACE__SHARED_ANSWERS__INIT;
    if (folder->open == NULL) {
        folder->open = g_byte_array_new();
        MESSAGE_SET(&more, version, SHARED_VERSION);
    }
    if (host != NULL) {
        more.n_hosts = 1;
        more.hosts = &host;
    } else {
        MESSAGE_SET(&more, webhook, snapshot->kept->webhook);
        more.webhook_error = snapshot->kept->webhook_error;
    }
    /* Joined, the two read as one. */
    message_append(folder->open, &more.base);
    folder->is_unwritten = true;
    if (folder->open->len >= PAGE_BYTES) {
        put_open_page(answers, folder);
        g_clear_pointer(&folder->open, g_byte_array_unref);
        folder->number++;
    }
}

void answers_prepare(struct answers *answers)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, answers->folders);
    for (void *folder = NULL; g_hash_table_iter_next(&iterator, NULL, &folder);) {
        if (((struct folder *)folder)->is_unwritten) {
            put_open_page(answers, folder);
        }
    }
}

bool answers_write(struct answers *answers, struct error *err)
{
    return mirror_flush(answers->mirror, err);
}

/* Starting and stopping. */

struct answers *answers_start(struct control *control, struct error *err)
{
    struct answers *answers = g_new(struct answers, 1);
    *answers = (struct answers){
        .control = control,
        .mirror = mirror_start(control->options.store, control->options.mailbox, "answers", see,
                               answers, err),
        .folders = g_hash_table_new_full(hash_int64, g_int64_equal, NULL, folder_free),
    };
    if (answers->mirror == NULL) {
        answers_free(answers);
        return NULL;
    }
    mirror_deliver(answers->mirror);
    answers->has_started = true;
    return answers;
}

void answers_stop(struct answers *answers)
{
    if (answers != NULL) {
        mirror_stop(answers->mirror);
    }
}

void answers_free(struct answers *answers)
{
    if (answers != NULL) {
        mirror_free(answers->mirror);
        g_hash_table_unref(answers->folders);
        g_free(answers);
    }
}
