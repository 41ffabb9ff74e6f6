/* The store on a local directory: a queue and a thread around the writer, and a thread around the
 * sealer. */
#include "server/store/backend.h"

#include "common/base/clock.h"
#include "common/base/thread.h"
#include "server/store/importer.h"
#include "server/store/recover.h"
#include "server/store/sealer.h"

#include <semaphore.h>
#include <stdatomic.h>

/* The disk is looked at this often. That also bounds a sleep, whose deadline is by the wall clock,
 * which may be set meanwhile. */
#define CHECK_EVERY_NS (2 * NS_PER_SECOND)
#define STUCK_NS (30 * NS_PER_SECOND)

enum {
    /* The sealer lets frames gather for so long, and waits so long after a failure. */
    SEALER_PAUSE_US = 10 * 1000,
    SEALER_RETRY_US = 10 * 1000 * 1000,
};

struct local {
    struct store store; /* First, so that each converts to the other. */

    struct writer *writer;
    struct writer_door door;
    /* Of struct store_append. The local itself means stop, and `errands` that one waits there. */
    GAsyncQueue *queue;
    GAsyncQueue *errands;
    pthread_t writer_thread;
    bool is_writing;
    _Atomic int64_t checked_ns; /* By the steady clock. */

    pthread_t sealer_thread;
    bool is_sealing;
    GMutex lock; /* For what follows. */
    GCond woken;
    bool has_changed;
    bool is_stopping;
};

struct errand {
    writer_errand *run;
    void *argument;
    struct error *err;
    bool result;
    sem_t done;
};

/* The writer's thread. */

static void take_item(struct local *local, void *item, int64_t now_ns)
{
    if (item != local->errands) {
        writer_append(local->writer, item, now_ns);
        return;
    }
    struct errand *errand = g_async_queue_pop(local->errands);
    errand->result = errand->run(local->writer, errand->argument, now_ns, errand->err);
    sem_post(&errand->done);
}

/* Takes `item` and all that queued up behind it during the last sync, as one group. Returns false
 * if told to stop. */
static bool write_group(struct local *local, void *item)
{
    int64_t now_ns = clock_wall_ns();
    for (int more = g_async_queue_length(local->queue); item != local; more--) {
        take_item(local, item, now_ns);
        if (more <= 0) {
            break;
        }
        item = g_async_queue_pop(local->queue);
    }
    writer_commit(local->writer);
    return item != local;
}

static void tell_sealer(struct local *local, bool *news)
{
    g_mutex_lock(&local->lock);
    if (!*news) {
        g_cond_signal(&local->woken);
    }
    *news = true;
    g_mutex_unlock(&local->lock);
}

/* Returns how long it is until the next time. */
static int64_t check_disk_if_due(struct local *local, int64_t now_ns)
{
    if (now_ns - local->checked_ns >= CHECK_EVERY_NS) {
        local->checked_ns = now_ns;
        writer_check_disk(local->writer);
    }
    return local->checked_ns + CHECK_EVERY_NS - now_ns;
}

static void *run_writer(void *context)
{
    struct local *local = context;
    for (;;) {
        int64_t due_ns = writer_maintain(local->writer, clock_wall_ns());
        tell_sealer(local, &local->has_changed);
        int64_t check_ns = check_disk_if_due(local, clock_steady_ns());
        int64_t sleep_ns = due_ns - clock_wall_ns();
        sleep_ns = CLAMP(sleep_ns, 0, check_ns);
        void *item = g_async_queue_timeout_pop(local->queue, sleep_ns / NS_PER_US + 1);
        if (item != NULL && !write_group(local, item)) {
            return NULL;
        }
    }
}

static bool call_writer(void *context, writer_errand *run, void *argument, struct error *err)
{
    struct local *local = context;
    struct errand errand = {.run = run, .argument = argument, .err = err};
    sem_init(&errand.done, 0, 0);
    g_async_queue_push(local->errands, &errand);
    g_async_queue_push(local->queue, local->errands);
    while (sem_wait(&errand.done) != 0) {
    }
    sem_destroy(&errand.done);
    return errand.result;
}

/* The sealer's thread. */

/* Returns false if told to stop. */
static bool await_next_step(struct local *local, enum sealer_step last)
{
    int64_t due_us =
        g_get_monotonic_time() + (last == SEALER_FAILED ? SEALER_RETRY_US : SEALER_PAUSE_US);
    g_mutex_lock(&local->lock);
    while (last != SEALER_WORKED && !local->is_stopping &&
           g_cond_wait_until(&local->woken, &local->lock, due_us)) {
    }
    while (last == SEALER_IDLE && !local->is_stopping && !local->has_changed) {
        g_cond_wait(&local->woken, &local->lock);
    }
    local->has_changed = false;
    bool goes_on = !local->is_stopping;
    g_mutex_unlock(&local->lock);
    return goes_on;
}

static void *run_sealer(void *context)
{
    struct local *local = context;
    thread_give_way();
    struct sealer *sealer = sealer_new(local->store.disk, local->door);
    while (await_next_step(local, sealer_step(sealer))) {
    }
    sealer_free(sealer);
    return NULL;
}

/* The backend. */

static void close_local(struct store *store)
{
    struct local *local = (struct local *)store;
    if (local->is_sealing) {
        tell_sealer(local, &local->is_stopping);
        pthread_join(local->sealer_thread, NULL);
    }
    if (local->is_writing) {
        g_async_queue_push(local->queue, local);
        pthread_join(local->writer_thread, NULL);
    }
    writer_close(local->writer);
    g_async_queue_unref(local->queue);
    g_async_queue_unref(local->errands);
    g_mutex_clear(&local->lock);
    g_cond_clear(&local->woken);
    disk_free(store->disk);
    g_free(local);
}

static void append(struct store *store, struct store_append *append)
{
    g_async_queue_push(((struct local *)store)->queue, append);
}

static struct store_import *begin_import(struct store *store)
{
    struct local *local = (struct local *)store;
    return importer_new(store->disk, writer_import_target(&local->door));
}

static void note_host(struct store *store, const struct store_host *host)
{
    hosts_note(marks_hosts(store->disk->marks), host);
}

static GPtrArray *list_hosts(struct store *store)
{
    return hosts_list(marks_hosts(store->disk->marks));
}

static struct store_health read_health(struct store *store)
{
    struct local *local = (struct local *)store;
    struct store_health health = writer_health(local->writer);
    if (clock_steady_ns() - local->checked_ns > CHECK_EVERY_NS + STUCK_NS) {
        g_strlcpy(health.trouble, "a write has taken more than 30s", sizeof health.trouble);
    }
    return health;
}

struct store *store_open(const struct store_options *options, struct error *err)
{
    static const struct store_backend backend = {
        .close = close_local,
        .append = append,
        .begin_import = begin_import,
        .note_host = note_host,
        .list_hosts = list_hosts,
        .read_health = read_health,
    };
    if (!store_check_limits(&options->limits, err)) {
        return NULL;
    }
    struct disk *disk = disk_open(options->path, options->limits.keep_bytes, err);
    if (disk == NULL || !recover_disk(disk, err)) {
        disk_free(disk);
        return NULL;
    }
    struct local *local = g_new0(struct local, 1);
    local->store = (struct store){&backend, disk, 1, {disk->catalog}};
    local->writer = writer_new(disk, options);
    local->door = (struct writer_door){call_writer, local};
    local->queue = g_async_queue_new();
    local->errands = g_async_queue_new();
    g_mutex_init(&local->lock);
    g_cond_init(&local->woken);
    /* What expired while the server was down is gone before anyone can ask for it. */
    (void)writer_maintain(local->writer, clock_wall_ns());
    local->checked_ns = clock_steady_ns();
    writer_check_disk(local->writer);
    local->is_writing = thread_start(&local->writer_thread, "store", run_writer, local, err);
    local->is_sealing =
        local->is_writing && thread_start(&local->sealer_thread, "seal", run_sealer, local, err);
    if (!local->is_sealing) {
        close_local(&local->store);
        return NULL;
    }
    return &local->store;
}
