/* The store on a local directory: a queue and a thread around the writer. */
#include "server/store/store.h"

#include "common/base/clock.h"
#include "common/base/units.h"
#include "server/store/reader.h"
#include "server/store/recover.h"
#include "server/store/writer.h"

#include <pthread.h>

/* Deadlines are by the wall clock, which may be set while the thread sleeps. */
#define SLEEP_NS_MAX (60 * NS_PER_SECOND)

enum {
    ROLL_BYTES_MIN = 1 << 10,
    KEEP_BYTES_MIN = 64 << 10,
};

struct store {
    struct disk *disk;
    struct writer *writer;
    GAsyncQueue *queue; /* Of struct store_append. The store itself means stop. */
    pthread_t thread;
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

/* Takes `item` and all that queued up behind it during the last sync, as one group. Returns false
 * if told to stop. */
static bool write_group(struct store *store, void *item)
{
    int64_t now_ns = clock_wall_ns();
    for (int more = g_async_queue_length(store->queue); item != store; more--) {
        writer_append(store->writer, item, now_ns);
        if (more <= 0) {
            break;
        }
        item = g_async_queue_pop(store->queue);
    }
    writer_commit(store->writer);
    return item != store;
}

static void *run(void *context)
{
    struct store *store = context;
    pthread_setname_np(pthread_self(), "store");
    for (;;) {
        int64_t due_ns = writer_maintain(store->writer, clock_wall_ns());
        int64_t sleep_ns = due_ns - clock_wall_ns();
        sleep_ns = CLAMP(sleep_ns, 0, SLEEP_NS_MAX);
        void *item = g_async_queue_timeout_pop(store->queue, sleep_ns / NS_PER_US + 1);
        if (item != NULL && !write_group(store, item)) {
            return NULL;
        }
    }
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
    /* What expired while the server was down is gone before anyone can ask for it. */
    (void)writer_maintain(store->writer, clock_wall_ns());
    int cause = pthread_create(&store->thread, NULL, run, store);
    if (cause != 0) {
        error_set(err, ERROR_IO, "cannot start a thread: %s", g_strerror(cause));
        writer_free(store->writer);
        g_async_queue_unref(store->queue);
        disk_free(disk);
        g_free(store);
        return NULL;
    }
    return store;
}

void store_close(struct store *store)
{
    if (store == NULL) {
        return;
    }
    g_async_queue_push(store->queue, store);
    pthread_join(store->thread, NULL);
    writer_close(store->writer);
    g_async_queue_unref(store->queue);
    disk_free(store->disk);
    g_free(store);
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

struct store_bounds store_bounds(struct store *store)
{
    return catalog_bounds(store->disk->catalog);
}

GArray *store_list_segments(struct store *store)
{
    return catalog_list_segments(store->disk->catalog);
}

GArray *store_list_extents(struct store *store, struct time_range range, uint64_t end)
{
    return catalog_list_extents(store->disk->catalog, range, end);
}

struct store_reader *store_reader_new(struct store *store)
{
    return reader_new(store->disk);
}
