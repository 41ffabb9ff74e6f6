/* Puts the parts together, as a backend of the store. */
#include "common/base/log.h"
#include "common/base/thread.h"
#include "server/cluster/state.h"
#include "server/store/recover.h"

#define CATCH_UP_NS (6 * NS_PER_SECOND)
#define BRIEF_CATCH_UP_NS NS_PER_SECOND

enum {
    /* Retention removes whole segments, and a stream must have room while some are sealed. So each
     * is at most this share of either. */
    SEGMENTS_MIN = 8,
    CLUSTER_HOSTS_MAX = 262144,
    CLUSTER_HOSTS_BYTES_MAX = 128 << 20,
};

static struct cluster *cluster_of(struct store *store)
{
    return (struct cluster *)store;
}

/* The backend. */

static void append(struct store *store, struct store_append *append)
{
    publisher_append(cluster_of(store)->publisher, append);
}

static struct store_import *begin_import(struct store *store)
{
    return importer_new(store->disk, adoption_target(cluster_of(store)));
}

static void note_host(struct store *store, const struct store_host *host)
{
    hosts_note(cluster_of(store)->hosts, host);
}

static GPtrArray *list_hosts(struct store *store)
{
    struct cluster *cluster = cluster_of(store);
    struct hosts *all = hosts_new(CLUSTER_HOSTS_MAX, CLUSTER_HOSTS_BYTES_MAX);
    for (size_t i = 0; i < store->partitions; i++) {
        partition_add_hosts(cluster->partitions[i], all);
    }
    hosts_add_all(all, cluster->hosts);
    GPtrArray *list = hosts_list(all);
    hosts_free(all);
    return list;
}

static bool is_in_touch(struct store *store, struct error *err)
{
    return pulse_is_in_touch(cluster_of(store), err);
}

static bool catch_up(struct store *store, struct error *err)
{
    int64_t patience_ns = is_in_touch(store, err) ? CATCH_UP_NS : BRIEF_CATCH_UP_NS;
    return founding_is_owned(cluster_of(store), err) &&
           pulse_catch_up(cluster_of(store), patience_ns, err);
}

/* A full stream, or S3 being away, is no trouble: another server would do no better. */
static struct store_health read_health(struct store *store)
{
    struct cluster *cluster = cluster_of(store);
    struct lane_counts counts = publisher_counts(cluster->publisher);
    struct store_health health = {
        .limits = cluster->options.limits,
        .events = counts.events,
        .frames = counts.frames,
        .bytes = counts.bytes,
        .lost = counts.lost,
        .write_failures = counts.failures,
        .used_bytes = retention_used_bytes(cluster),
        .free_bytes = cluster->free_bytes,
    };
    struct error err;
    if (!is_in_touch(store, &err)) {
        g_strlcpy(health.trouble, err.message, sizeof health.trouble);
    }
    return health;
}

static void stop_threads(struct cluster *cluster)
{
    /* An archiver may be waiting for the publisher, which must hear from the partitions. */
    bell_stop(&cluster->archive_bell);
    bell_stop(&cluster->janitor_bell);
    bell_stop(&cluster->pulse_bell);
    if (cluster->bucket != NULL) {
        bucket_cancel(cluster->bucket);
    }
    for (size_t i = 0; i < cluster->thread_count; i++) {
        pthread_join(cluster->threads[i], NULL);
    }
    publisher_stop(cluster->publisher);
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        partition_ask_to_stop(cluster->partitions[i]);
    }
    jetstream_cancel(&cluster->jetstream);
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        partition_stop(cluster->partitions[i]);
    }
}

static void close_cluster(struct store *store)
{
    struct cluster *cluster = cluster_of(store);
    stop_threads(cluster);
    if (cluster->board != NULL) {
        board_unwatch(cluster->board, cluster);
    }
    leases_free(cluster->leases);
    board_close(cluster->board);
    publisher_free(cluster->publisher);
    for (size_t i = 0; i < store->partitions; i++) {
        partition_free(cluster->partitions[i]);
        catalog_free(store->catalogs[i]);
    }
    jetstream_close(&cluster->jetstream);
    cache_free(cluster->cache);
    bucket_free(cluster->bucket);
    disk_free(store->disk);
    janitor_clear(cluster);
    g_bytes_unref(cluster->charter);
    hosts_free(cluster->hosts);
    bell_clear(&cluster->pulse_bell);
    bell_clear(&cluster->archive_bell);
    bell_clear(&cluster->janitor_bell);
    g_mutex_clear(&cluster->retaining);
    g_mutex_clear(&cluster->doomed_lock);
    g_free(cluster);
}

/* What the parts tell each other. */

static bool read_remote(void *context, const char *key, uint64_t file_bytes, struct file_span part,
                        bool is_once, GByteArray *data, struct error *err)
{
    struct cluster *cluster = context;
    if (is_once ? bucket_get(cluster->bucket, key, part.offset, part.bytes, data, err)
                : cache_read(cluster->cache, key, file_bytes, part.offset, part.bytes, data, err)) {
        return true;
    }
    err->code = ERROR_BUSY;
    return error_prefix(err, "a segment is out of reach");
}

static void on_changed(void *context, bool has_rolled)
{
    struct cluster *cluster = context;
    if (has_rolled) {
        retention_apply(cluster);
        bell_ring(&cluster->archive_bell);
        bell_ring(&cluster->janitor_bell);
    }
    if (cluster->is_announcing) {
        cluster->options.grew(cluster->options.context);
    }
}

static void on_returned(void *context, size_t partition, uint64_t ticket,
                        const struct sequence_verdict *verdicts, size_t count)
{
    publisher_note_return(((struct cluster *)context)->publisher, partition, ticket, verdicts,
                          count);
}

static void on_manifest(void *context, const struct board_entry *entry)
{
    const struct cluster *cluster = context;
    uint64_t number = g_ascii_strtoull(entry->key + strlen(MANIFEST_KEY_START), NULL, 10);
    if (number < cluster->store.partitions) {
        partition_offer(cluster->partitions[number], entry);
    }
}

static void on_lease(void *context)
{
    bell_ring(&((struct cluster *)context)->archive_bell);
}

static bool catch_up_briefly(void *context, struct error *err)
{
    return pulse_catch_up(context, BRIEF_CATCH_UP_NS, err);
}

/* Opening. */

static bool open_disk(struct cluster *cluster, const struct cluster_options *options,
                      struct error *err)
{
    const char *path = cluster->options.path;
    cluster->store.disk = disk_open(path, cluster->options.limits.keep_bytes, err);
    if (cluster->store.disk == NULL) {
        return false;
    }
    recover_remove_drafts(cluster->store.disk);
    cluster->free_bytes = disk_free_bytes(cluster->store.disk);
    g_autofree char *cache_path = g_build_filename(path, CACHE_DIRECTORY, NULL);
    cluster->cache = cache_open(cache_path, options->cache_bytes, cluster->bucket, err);
    return cluster->cache != NULL;
}

/* The partitions share --roll-size, so that no more is unsealed than on a single server. */
static struct tail_options plan_tails(const struct cluster *cluster, const struct charter *charter)
{
    struct store_limits limits = cluster->options.limits;
    uint64_t roll_bytes_max = MIN(charter->stream_bytes / SEGMENTS_MIN, SEGMENT_BYTES_MAX / 2);
    limits.roll_bytes = MIN(limits.roll_bytes / charter->partitions, roll_bytes_max);
    limits.roll_bytes = MIN(limits.roll_bytes, limits.keep_bytes / SEGMENTS_MIN);
    limits.roll_bytes = MAX(limits.roll_bytes, STORE_ROLL_BYTES_MIN);
    limits.roll_every_ns = MIN(limits.roll_every_ns, limits.keep_for_ns / STORE_SEGMENTS_KEPT_MIN);
    limits.keep_bytes /= charter->partitions;
    return (struct tail_options){.disk = cluster->store.disk,
                                 .remote = &cluster->remote,
                                 .limits = limits,
                                 .roll_bytes_max = roll_bytes_max};
}

static bool start_partitions(struct cluster *cluster, const char *name,
                             const struct charter *charter, struct error *err)
{
    struct disk *disk = cluster->store.disk;
    /* It stays empty, and gives drafts the store's id. */
    disk->catalog = catalog_new(charter->store, 0, disk->files, disk->dictionaries);
    struct partition_options options = {.cluster_name = name,
                                        .server = cluster->server,
                                        .jetstream = &cluster->jetstream,
                                        .board = cluster->board,
                                        .bucket = cluster->bucket,
                                        .tail = plan_tails(cluster, charter),
                                        .listener = {on_changed, on_returned, cluster}};
    for (size_t i = 0; i < charter->partitions; i++) {
        options.number = i;
        options.tail.catalog =
            catalog_new(charter->store, partition_start(i), disk->files, disk->dictionaries);
        cluster->store.catalogs[i] = options.tail.catalog;
        cluster->partitions[i] = partition_new(&options);
        cluster->partitions[i]->bytes_max = charter->stream_bytes;
    }
    cluster->store.partitions = charter->partitions;
    struct publisher_options publisher = {
        .jetstream = &cluster->jetstream,
        .partitions = cluster->partitions,
        .partition_count = charter->partitions,
        .server = cluster->server,
        .packet_bytes = MIN(options.tail.limits.roll_bytes / 2, PACKET_BYTES_MAX),
        .is_disowned = &cluster->is_disowned,
        .catch_up = catch_up_briefly,
        .context = cluster,
    };
    cluster->publisher = publisher_start(&publisher, err);
    if (cluster->publisher == NULL) {
        return false;
    }
    board_watch(cluster->board, MANIFEST_KEY_START, on_manifest, cluster);
    for (size_t i = 0; i < charter->partitions; i++) {
        if (!partition_start_following(cluster->partitions[i], err)) {
            return false;
        }
    }
    return true;
}

static bool start_thread(struct cluster *cluster, const char *name, void *(*run)(void *context),
                         struct error *err)
{
    bool has_started =
        thread_start(&cluster->threads[cluster->thread_count], name, run, cluster, err);
    cluster->thread_count += has_started;
    return has_started;
}

static bool start_chores(struct cluster *cluster, struct error *err)
{
    size_t archivers = CLAMP(g_get_num_processors() / 2, 1, ARCHIVERS_MAX);
    for (size_t i = 0; i < archivers; i++) {
        if (!start_thread(cluster, "seal", archiver_run, err)) {
            return false;
        }
    }
    return start_thread(cluster, "janitor", janitor_run, err);
}

static bool start(struct cluster *cluster, const struct cluster_options *options, bool is_guest,
                  struct error *err)
{
    struct charter charter;
    cluster->bucket = bucket_new(options->s3_url, err);
    if (cluster->bucket == NULL || !open_disk(cluster, options, err) ||
        !founding_join(cluster, options, &charter, err)) {
        return false;
    }
    cluster->remote =
        (struct segment_remote){read_remote, cluster, bucket_location(cluster->bucket)};
    if (!is_guest) {
        cluster->leases =
            leases_new(cluster->board, cluster->server, charter.partitions, on_lease, cluster);
    }
    if (!start_partitions(cluster, options->name, &charter, err)) {
        return false;
    }
    if (!pulse_catch_up(cluster, CATCH_UP_NS, err)) {
        log_warn("the server is not ready yet: %s", err->message);
    }
    return start_thread(cluster, "pulse", pulse_run, err) &&
           (is_guest || start_chores(cluster, err));
}

struct cluster *cluster_start(const struct store_options *store,
                              const struct cluster_options *options, int64_t linger_ns,
                              bool is_guest, struct error *err)
{
    static const struct store_backend backend = {close_cluster, append,     begin_import,
                                                 note_host,     list_hosts, read_health,
                                                 catch_up,      is_in_touch};
    if (!store_check_limits(&store->limits, err)) {
        return NULL;
    }
    struct cluster *cluster = g_new0(struct cluster, 1);
    cluster->store.backend = &backend;
    cluster->options = *store;
    cluster->linger_ns = linger_ns;
    cluster->server = ((uint64_t)g_random_int() << 32 | g_random_int()) | 1;
    cluster->hosts = hosts_new(CLUSTER_HOSTS_MAX, CLUSTER_HOSTS_BYTES_MAX);
    bell_init(&cluster->pulse_bell);
    bell_init(&cluster->archive_bell);
    bell_init(&cluster->janitor_bell);
    g_mutex_init(&cluster->retaining);
    g_mutex_init(&cluster->doomed_lock);
    if (!start(cluster, options, is_guest, err)) {
        close_cluster(&cluster->store);
        return NULL;
    }
    return cluster;
}

struct store *cluster_open(const struct store_options *store, const struct cluster_options *options,
                           int64_t linger_ns, struct error *err)
{
    g_autofree char *segments = g_build_filename(store->path, SEGMENT_DIRECTORY, NULL);
    if (g_file_test(segments, G_FILE_TEST_IS_DIR)) {
        log_warn(
            "'%s' has a single server's data, which a cluster leaves alone; `tailrace migrate` "
            "brings it in",
            store->path);
    }
    g_autofree char *path = g_build_filename(store->path, CLUSTER_DIRECTORY, NULL);
    struct store_options own = *store;
    own.path = path;
    return (struct store *)cluster_start(&own, options, linger_ns, false, err);
}

void cluster_announce_growth(struct store *store)
{
    cluster_of(store)->is_announcing = true;
    on_changed(store, false);
}

struct board *cluster_board(struct store *store)
{
    return cluster_of(store)->board;
}

struct bucket *cluster_bucket(struct store *store)
{
    return cluster_of(store)->bucket;
}

uint64_t cluster_own_id(const struct store *store)
{
    return ((const struct cluster *)store)->server;
}

bool cluster_is_alive(struct store *store, uint64_t server)
{
    return leases_is_alive(cluster_of(store)->leases, server);
}

bool cluster_is_steward(struct store *store)
{
    return leases_is_steward(cluster_of(store)->leases);
}
