#include "server/shared/mirror.h"

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "server/cluster/cluster.h"
#include "server/shared/litter.h"

#define LITTER_KEPT_NS NS_PER_MINUTE
#define SWEEP_EVERY_NS (2 * NS_PER_SECOND)

enum {
    LITTER_MAX = 65536,
    SWEPT_AT_ONCE = 32, /* So that other jobs need not wait long. */
};

struct note {
    struct board_entry entry; /* It owns the key and the value. */
    int64_t queued_ns;
};

/* A queue in which a key's newest note replaces the one before. */
struct notes {
    GQueue queue;
    GHashTable *links; /* By key. */
};

struct mirror {
    struct store *store;
    struct mailbox *mailbox;
    void (*see)(void *context, const struct board_entry *entry);
    void *context;
    struct workers *workers; /* NULL once it has stopped. */
    struct task deliver;

    GMutex lock; /* For these two. */
    struct notes incoming;
    struct notes outgoing;

    struct notes litter;
    struct task sweep;
    struct job sweeping;
    struct note *swept[SWEPT_AT_ONCE]; /* The job's. */
    size_t swept_count;
};

static struct note *note_new(const struct board_entry *entry)
{
    struct note *note = g_new(struct note, 1);
    *note = (struct note){board_entry_copy(entry), clock_steady_ns()};
    return note;
}

static void note_free(void *item)
{
    struct note *note = item;
    board_entry_clear(&note->entry);
    g_free(note);
}

static void notes_remove(struct notes *notes, const char *key)
{
    GList *link = g_hash_table_lookup(notes->links, key);
    if (link != NULL) {
        g_hash_table_remove(notes->links, key);
        note_free(link->data);
        g_queue_delete_link(&notes->queue, link);
    }
}

static void notes_push(struct notes *notes, const struct board_entry *entry)
{
    struct note *note = note_new(entry);
    notes_remove(notes, entry->key);
    g_queue_push_tail(&notes->queue, note);
    g_hash_table_insert(notes->links, (char *)note->entry.key, notes->queue.tail);
}

/* NULL if there is none. */
static struct note *notes_pop(struct notes *notes)
{
    struct note *note = g_queue_pop_head(&notes->queue);
    if (note != NULL) {
        g_hash_table_remove(notes->links, note->entry.key);
    }
    return note;
}

static void notes_clear(struct notes *notes)
{
    g_hash_table_unref(notes->links);
    g_queue_clear_full(&notes->queue, note_free);
}

static struct note *pop_locked(struct mirror *mirror, struct notes *notes)
{
    g_mutex_lock(&mirror->lock);
    struct note *note = notes_pop(notes);
    g_mutex_unlock(&mirror->lock);
    return note;
}

/* Reading. */

static void on_written(void *context, const struct board_entry *entry)
{
    struct mirror *mirror = context;
    g_mutex_lock(&mirror->lock);
    notes_push(&mirror->incoming, entry);
    g_mutex_unlock(&mirror->lock);
    mailbox_post(mirror->mailbox, &mirror->deliver);
}

static void deliver(void *context)
{
    struct mirror *mirror = context;
    /* Only those here now: each later one has posted the task again. */
    g_mutex_lock(&mirror->lock);
    size_t count = mirror->workers != NULL ? mirror->incoming.queue.length : 0;
    g_mutex_unlock(&mirror->lock);
    for (size_t i = 0; i < count; i++) {
        struct note *note = pop_locked(mirror, &mirror->incoming);
        notes_remove(&mirror->litter, note->entry.key);
        mirror->see(mirror->context, &note->entry);
        note_free(note);
    }
}

void mirror_deliver(struct mirror *mirror)
{
    deliver(mirror);
}

/* Writing. */

void mirror_put(struct mirror *mirror, const char *key, GBytes *value)
{
    g_mutex_lock(&mirror->lock);
    notes_push(&mirror->outgoing, &(struct board_entry){key, value, BOARD_ANY_REVISION});
    g_mutex_unlock(&mirror->lock);
}

static void put_back(struct mirror *mirror, struct note *note)
{
    struct notes *outgoing = &mirror->outgoing;
    g_mutex_lock(&mirror->lock);
    if (g_hash_table_contains(outgoing->links, note->entry.key)) {
        note_free(note);
    } else {
        g_queue_push_head(&outgoing->queue, note);
        g_hash_table_insert(outgoing->links, (char *)note->entry.key, outgoing->queue.head);
    }
    g_mutex_unlock(&mirror->lock);
}

bool mirror_flush(struct mirror *mirror, struct error *err)
{
    struct board *board = cluster_board(mirror->store);
    for (struct note *note; (note = pop_locked(mirror, &mirror->outgoing)) != NULL;) {
        struct board_entry entry = note->entry;
        if (!board_is_in_touch(board, err) || board_put(board, &entry, err) != BOARD_WRITTEN) {
            put_back(mirror, note);
            return false;
        }
        note_free(note);
    }
    return true;
}

void mirror_submit(struct mirror *mirror, struct job *job)
{
    if (mirror->workers != NULL) {
        workers_submit(mirror->workers, job);
    }
}

/* Sweeping. */

static void clear_swept(void *context, struct bench *bench G_GNUC_UNUSED)
{
    const struct mirror *mirror = context;
    struct board_entry entries[SWEPT_AT_ONCE];
    for (size_t i = 0; i < mirror->swept_count; i++) {
        entries[i] = mirror->swept[i]->entry;
    }
    litter_clear(cluster_board(mirror->store), entries, mirror->swept_count);
}

static void sweep(void *context)
{
    struct mirror *mirror = context;
    if (mirror->workers == NULL || mirror->swept_count > 0) {
        return;
    }
    GQueue *queue = &mirror->litter.queue;
    struct error ignored;
    if (cluster_is_steward(mirror->store) &&
        board_is_in_touch(cluster_board(mirror->store), &ignored)) {
        while (queue->length > 0 && mirror->swept_count < SWEPT_AT_ONCE) {
            mirror->swept[mirror->swept_count++] = notes_pop(&mirror->litter);
        }
    }
    int64_t now_ns = clock_steady_ns();
    while (queue->length > 0 &&
           now_ns - ((struct note *)queue->head->data)->queued_ns > LITTER_KEPT_NS) {
        note_free(notes_pop(&mirror->litter));
    }
    if (mirror->swept_count > 0) {
        workers_submit(mirror->workers, &mirror->sweeping);
    } else if (queue->length > 0) {
        mailbox_post_at(mirror->mailbox, &mirror->sweep, now_ns + SWEEP_EVERY_NS);
    }
}

static void on_swept(void *context)
{
    struct mirror *mirror = context;
    while (mirror->swept_count > 0) {
        note_free(mirror->swept[--mirror->swept_count]);
    }
    sweep(mirror);
}

void mirror_discard(struct mirror *mirror, const struct board_entry *entry)
{
    if (mirror->workers != NULL && mirror->litter.queue.length < LITTER_MAX) {
        notes_push(&mirror->litter, entry);
        mailbox_post(mirror->mailbox, &mirror->sweep);
    }
}

/* Starting and stopping. */

struct mirror *mirror_start(struct store *store, struct mailbox *mailbox, const char *word,
                            void (*see)(void *context, const struct board_entry *entry),
                            void *context, struct error *err)
{
    struct workers *workers =
        workers_start((struct workers_options){.name = word, .count = 1}, store, mailbox, err);
    if (workers == NULL) {
        return NULL;
    }
    struct mirror *mirror = g_new(struct mirror, 1);
    *mirror = (struct mirror){
        .store = store,
        .mailbox = mailbox,
        .see = see,
        .context = context,
        .workers = workers,
        .deliver = {.run = deliver, .context = mirror},
        .incoming.links = g_hash_table_new(hash_str, g_str_equal),
        .outgoing.links = g_hash_table_new(hash_str, g_str_equal),
        .litter.links = g_hash_table_new(hash_str, g_str_equal),
        .sweep = {.run = sweep, .context = mirror},
        .sweeping = {clear_swept, {.run = on_swept, .context = mirror}},
    };
    g_mutex_init(&mirror->lock);
    g_autofree char *start = g_strconcat(word, ".", NULL);
    board_watch(cluster_board(store), start, on_written, mirror);
    return mirror;
}

void mirror_stop(struct mirror *mirror)
{
    if (mirror != NULL) {
        board_unwatch(cluster_board(mirror->store), mirror);
        mailbox_cancel(mirror->mailbox, &mirror->sweep);
        workers_stop(g_steal_pointer(&mirror->workers));
    }
}

void mirror_free(struct mirror *mirror)
{
    if (mirror != NULL) {
        notes_clear(&mirror->incoming);
        notes_clear(&mirror->outgoing);
        notes_clear(&mirror->litter);
        g_mutex_clear(&mirror->lock);
        g_free(mirror);
    }
}
