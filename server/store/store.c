/* The store on a local directory: a queue and a thread around the writer, and a thread around the
 * sealer. */
#include "server/store/store.h"

#include "common/base/clock.h"
#include "common/base/thread.h"
#include "common/base/units.h"
#include "server/store/importer.h"
#include "server/store/reader.h"
#include "server/store/recover.h"
#include "server/store/sealer.h"
#include "server/store/view.h"

#include <semaphore.h>
#include <stdatomic.h>

/* The disk is looked at this often. That also bounds a sleep, whose deadline is by the wall clock,
 * which may be set meanwhile. */
#define CHECK_EVERY_NS (2 * NS_PER_SECOND)
#define STUCK_NS (30 * NS_PER_SECOND)

enum {
    ROLL_BYTES_MIN = 1 << 10,
    KEEP_BYTES_MIN = 64 << 10,
    /* The sealer lets frames gather for so long, and waits so long after a failure. */
    SEALER_PAUSE_US = 10 * 1000,
    SEALER_RETRY_US = 10 * 1000 * 1000,
};

struct store {
    struct disk *disk;

    struct writer *writer;
    /* Of struct store_append. The store itself means stop, and `errands` that one waits there. */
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

static bool check_limits(const struct store_limits *limits, struct error *err)
{
    if (limits->roll_bytes < ROLL_BYTES_MIN) {
        return error_set(err, ERROR_INVALID, "--roll-size is %s; it must be at least 1KiB",
                         units_format_size(limits->roll_bytes).text);
    }
    if (limits->keep_bytes < KEEP_BYTES_MIN) {
        return error_set(err, ERROR_INVALID, "--keep-size is %s; it must be at least 64KiB",
                         units_format_size(limits->keep_bytes).text);
    }
    if (limits->roll_every_ns <= 0) {
        return error_set(err, ERROR_INVALID, "--roll-every must be longer than 0");
    }
    if (limits->keep_for_ns <= 0) {
        return error_set(err, ERROR_INVALID, "--keep-for must be longer than 0");
    }
    return true;
}

/* The writer's thread. */

static void take_item(struct store *store, void *item, int64_t now_ns)
{
    if (item != store->errands) {
        writer_append(store->writer, item, now_ns);
        return;
    }
    struct errand *errand = g_async_queue_pop(store->errands);
    errand->result = errand->run(store->writer, errand->argument, now_ns, errand->err);
    sem_post(&errand->done);
}

/* Takes `item` and all that queued up behind it during the last sync, as one group. Returns false
 * if told to stop. */
static bool write_group(struct store *store, void *item)
{
    int64_t now_ns = clock_wall_ns();
    for (int more = g_async_queue_length(store->queue); item != store; more--) {
        take_item(store, item, now_ns);
        if (more <= 0) {
            break;
        }
        item = g_async_queue_pop(store->queue);
    }
    writer_commit(store->writer);
    return item != store;
}

static void tell_sealer(struct store *store, bool *news)
{
    g_mutex_lock(&store->lock);
    if (!*news) {
        g_cond_signal(&store->woken);
    }
    *news = true;
    g_mutex_unlock(&store->lock);
}

/* Returns how long it is until the next time. */
static int64_t check_disk_if_due(struct store *store, int64_t now_ns)
{
    if (now_ns - store->checked_ns >= CHECK_EVERY_NS) {
        store->checked_ns = now_ns;
        writer_check_disk(store->writer);
    }
    return store->checked_ns + CHECK_EVERY_NS - now_ns;
}

static void *run_writer(void *context)
{
    struct store *store = context;
    for (;;) {
        int64_t due_ns = writer_maintain(store->writer, clock_wall_ns());
        tell_sealer(store, &store->has_changed);
        int64_t check_ns = check_disk_if_due(store, clock_steady_ns());
        int64_t sleep_ns = due_ns - clock_wall_ns();
        sleep_ns = CLAMP(sleep_ns, 0, check_ns);
        void *item = g_async_queue_timeout_pop(store->queue, sleep_ns / NS_PER_US + 1);
        if (item != NULL && !write_group(store, item)) {
            return NULL;
        }
    }
}

static bool call_writer(void *context, writer_errand *run, void *argument, struct error *err)
{
    struct store *store = context;
    struct errand errand = {.run = run, .argument = argument, .err = err};
    sem_init(&errand.done, 0, 0);
    g_async_queue_push(store->errands, &errand);
    g_async_queue_push(store->queue, store->errands);
    while (sem_wait(&errand.done) != 0) {
    }
    sem_destroy(&errand.done);
    return errand.result;
}

/* The sealer's thread. */

/* Returns false if told to stop. */
static bool await_next_step(struct store *store, enum sealer_step last)
{
    int64_t due_us =
        g_get_monotonic_time() + (last == SEALER_FAILED ? SEALER_RETRY_US : SEALER_PAUSE_US);
    g_mutex_lock(&store->lock);
    while (last != SEALER_WORKED && !store->is_stopping &&
           g_cond_wait_until(&store->woken, &store->lock, due_us)) {
    }
    while (last == SEALER_IDLE && !store->is_stopping && !store->has_changed) {
        g_cond_wait(&store->woken, &store->lock);
    }
    store->has_changed = false;
    bool goes_on = !store->is_stopping;
    g_mutex_unlock(&store->lock);
    return goes_on;
}

static void *run_sealer(void *context)
{
    struct store *store = context;
    thread_give_way();
    struct sealer *sealer = sealer_new(store->disk, (struct writer_door){call_writer, store});
    while (await_next_step(store, sealer_step(sealer))) {
    }
    sealer_free(sealer);
    return NULL;
}

struct store *store_open(const struct store_options *options, struct error *err)
{
    if (!check_limits(&options->limits, err)) {
        return NULL;
    }
    struct disk *disk = disk_open(options->path, options->limits.keep_bytes, err);
    if (disk == NULL || !recover_disk(disk, err)) {
        disk_free(disk);
        return NULL;
    }
    struct store *store = g_new0(struct store, 1);
    store->disk = disk;
    store->writer = writer_new(disk, options);
    store->queue = g_async_queue_new();
    store->errands = g_async_queue_new();
    g_mutex_init(&store->lock);
    g_cond_init(&store->woken);
    /* What expired while the server was down is gone before anyone can ask for it. */
    (void)writer_maintain(store->writer, clock_wall_ns());
    store->checked_ns = clock_steady_ns();
    writer_check_disk(store->writer);
    store->is_writing = thread_start(&store->writer_thread, "store", run_writer, store, err);
    store->is_sealing =
        store->is_writing && thread_start(&store->sealer_thread, "seal", run_sealer, store, err);
    if (!store->is_sealing) {
        store_close(store);
        return NULL;
    }
    return store;
}

void store_close(struct store *store)
{
    if (store == NULL) {
        return;
    }
    if (store->is_sealing) {
        tell_sealer(store, &store->is_stopping);
        pthread_join(store->sealer_thread, NULL);
    }
    if (store->is_writing) {
        g_async_queue_push(store->queue, store);
        pthread_join(store->writer_thread, NULL);
    }
    writer_close(store->writer);
    g_async_queue_unref(store->queue);
    g_async_queue_unref(store->errands);
    g_mutex_clear(&store->lock);
    g_cond_clear(&store->woken);
    disk_free(store->disk);
    g_free(store);
}

struct store_import *store_import_new(struct store *store)
{
    return importer_new(store->disk, (struct writer_door){call_writer, store});
}

void store_append(struct store *store, struct store_append *append)
{
    g_async_queue_push(store->queue, append);
}

void store_note_host(struct store *store, const struct store_host *host)
{
    hosts_note(marks_hosts(store->disk->marks), host);
}

static int compare_hosts(const void *a, const void *b)
{
    return strcmp((*(struct store_host *const *)a)->name, (*(struct store_host *const *)b)->name);
}

GPtrArray *store_list_hosts(struct store *store)
{
    GPtrArray *hosts = hosts_list(marks_hosts(store->disk->marks));
    g_ptr_array_sort(hosts, compare_hosts);
    return hosts;
}

struct disk *store_disk(struct store *store)
{
    return store->disk;
}

struct store_health store_health(struct store *store)
{
    struct store_health health = writer_health(store->writer);
    if (clock_steady_ns() - store->checked_ns > CHECK_EVERY_NS + STUCK_NS) {
        g_strlcpy(health.trouble, "a write has taken more than 30s", sizeof health.trouble);
    }
    return health;
}

struct store_bounds store_bounds(struct store *store)
{
    return catalog_bounds(store->disk->catalog);
}

GArray *store_list_segments(struct store *store)
{
    return catalog_list_segments(store->disk->catalog);
}

struct store_view *store_view_new(struct store *store, struct time_range range, uint64_t end)
{
    return view_new(store->disk->catalog, range, end);
}

struct store_reader *store_reader_new(struct store *store)
{
    return reader_new(store->disk);
}
