#include "common/base/log.h"
#include "common/base/units.h"
#include "server/cluster/log/value.h"
#include "server/cluster/state.h"

#define CLUSTER_KEY "cluster"
/* NATS and S3 may be starting too. */
#define PATIENCE_NS (30 * NS_PER_SECOND)

enum {
    RETRY_US = 250 * 1000,
    VALUE_ARENA_BYTES = 64 << 10,
};

static bool add_stream(struct cluster *cluster, const struct cluster_options *options,
                       size_t number, uint64_t bytes, struct error *err)
{
    g_autofree char *name = partition_stream_name(options->name, number);
    g_autofree char *subject = partition_subject(options->name, number);
    struct stream_settings settings = {name, subject, options->replicas, (int64_t)bytes, false};
    return jetstream_add_stream(&cluster->jetstream, &settings, err);
}

static bool check_size(const struct cluster_options *options, size_t partitions, struct error *err)
{
    return options->stream_bytes / partitions >= CLUSTER_STREAM_BYTES_MIN ||
           error_set(err, ERROR_INVALID,
                     "--stream-size is %s; it must be at least 4MiB for each of %zu partitions",
                     units_format_size(options->stream_bytes).text, partitions);
}

/* They are not deleted, since another server may be founding the cluster on them. */
static bool tell_of_leftovers(const struct cluster_options *options, size_t count,
                              struct error *err)
{
    if (count > 0 && err->code == ERROR_INVALID) {
        struct error cause = *err;
        error_set(err, cause.code,
                  "%s; the streams up to '%s-%zu' stay as they were made, so delete those before "
                  "trying other settings",
                  cause.message, options->name, count - 1);
    }
    return false;
}

/* The streams come first, so that wrong settings found no cluster. */
static bool found(struct cluster *cluster, const struct cluster_options *options,
                  struct board_entry *entry, struct error *err)
{
    if (!check_size(options, options->partitions, err) || !bucket_check(cluster->bucket, err)) {
        return false;
    }
    for (size_t i = 0; i < options->partitions; i++) {
        if (!add_stream(cluster, options, i, options->stream_bytes / options->partitions, err)) {
            return tell_of_leftovers(options, i, err);
        }
    }
    /* Servers often start together, and a write that loses a race costs NATS more than a read. */
    if (!board_get(cluster->board, CLUSTER_KEY, entry, err) || entry->value != NULL) {
        return entry->value != NULL;
    }
    Tailrace__Cluster says = TAILRACE__CLUSTER__INIT;
    says.store = (uint64_t)g_random_int() << 32 | g_random_int();
    says.partitions = options->partitions;
    MESSAGE_SET(&says, replicas, options->replicas);
    says.location = (char *)bucket_location(cluster->bucket);
    entry->value = value_encode(RECORD_CLUSTER, &says.base);
    if (board_put(cluster->board, entry, err) != BOARD_WRITTEN) {
        return false;
    }
    log_info("founded the cluster '%s'", options->name);
    return true;
}

static bool read_charter(struct cluster *cluster, const struct cluster_options *options,
                         GBytes *value, struct charter *charter, struct error *err)
{
    struct arena *arena = arena_new(VALUE_ARENA_BYTES);
    const Tailrace__Cluster *says = value_decode(value, CLUSTER_KEY, RECORD_CLUSTER,
                                                 &tailrace__cluster__descriptor, arena, err);
    bool is_sound = says != NULL;
    if (is_sound && (says->partitions == 0 || says->partitions > STORE_PARTITIONS_MAX)) {
        is_sound = error_set(err, ERROR_UNSUPPORTED,
                             "the cluster has %u partitions; upgrade Tailrace", says->partitions);
    }
    if (is_sound && strcmp(says->location, bucket_location(cluster->bucket)) != 0) {
        is_sound = error_set(err, ERROR_INVALID,
                             "the cluster '%s' keeps its segments in '%s', not '%s'; correct --s3, "
                             "or start another with --cluster",
                             options->name, says->location, bucket_location(cluster->bucket));
    }
    if (is_sound) {
        *charter = (struct charter){.store = says->store, .partitions = says->partitions};
        cluster->replicas = says->has_replicas ? says->replicas : options->replicas;
    }
    arena_free(arena);
    return is_sound;
}

/* A server can take frames while S3 is away, but not with settings that will never work. */
static bool check_bucket(struct cluster *cluster, struct error *err)
{
    bool is_usable = bucket_check(cluster->bucket, err);
    if (is_usable || err->code == ERROR_INVALID) {
        return is_usable;
    }
    log_warn("%s", err->message);
    return true;
}

static void measure_streams(struct cluster *cluster, const struct cluster_options *options,
                            struct charter *charter)
{
    g_assert(charter->partitions > 0);
    g_auto(GStrv) names = g_new0(char *, charter->partitions + 1);
    for (size_t i = 0; i < charter->partitions; i++) {
        names[i] = partition_stream_name(options->name, i);
    }
    g_autofree struct stream_state *states = g_new(struct stream_state, charter->partitions);
    jetstream_ask_states(&cluster->jetstream, (const char *const *)names, charter->partitions,
                         JETSTREAM_WAIT_MS, states);
    uint64_t own_bytes = options->stream_bytes / charter->partitions;
    charter->stream_bytes = MAX(own_bytes, CLUSTER_STREAM_BYTES_MIN);
    for (size_t i = 0; i < charter->partitions; i++) {
        if (states[i].err.code == ERROR_NONE && states[i].bytes_max >= CLUSTER_STREAM_BYTES_MIN) {
            charter->stream_bytes = (uint64_t)states[i].bytes_max;
        }
    }
    if (charter->partitions != options->partitions || charter->stream_bytes != own_bytes) {
        log_info("the cluster was founded with --partitions %zu and --stream-size %s, which count",
                 charter->partitions,
                 units_format_size(charter->stream_bytes * charter->partitions).text);
    }
}

static bool try_joining(struct cluster *cluster, const struct cluster_options *options,
                        struct charter *charter, struct error *err)
{
    if (cluster->jetstream.js == NULL &&
        !jetstream_open(&cluster->jetstream, &options->nats, err)) {
        jetstream_close(&cluster->jetstream);
        return false;
    }
    if (cluster->board == NULL) {
        cluster->board = board_open(&cluster->jetstream, options->name, options->replicas, err);
    }
    struct board_entry entry = {0};
    if (cluster->board == NULL || !board_get(cluster->board, CLUSTER_KEY, &entry, err)) {
        return false;
    }
    bool is_new = entry.value == NULL;
    bool is_there = !is_new || found(cluster, options, &entry, err);
    g_autoptr(GBytes) value = entry.value;
    if (!is_there || !read_charter(cluster, options, value, charter, err) ||
        (!is_new && !check_bucket(cluster, err))) {
        return false;
    }
    measure_streams(cluster, options, charter);
    cluster->charter = g_bytes_ref(value);
    return true;
}

bool founding_join(struct cluster *cluster, const struct cluster_options *options,
                   struct charter *charter, struct error *err)
{
    int64_t deadline_ns = clock_steady_ns() + PATIENCE_NS;
    for (bool has_told = false; !try_joining(cluster, options, charter, err); has_told = true) {
        bool is_stopped = options->is_stop_asked != NULL && options->is_stop_asked();
        if (err->code != ERROR_BUSY || is_stopped || clock_steady_ns() > deadline_ns) {
            return error_prefix(err, "cannot join the cluster '%s'", options->name);
        }
        if (!has_told) {
            log_info("waiting up to 30s to join the cluster: %s", err->message);
        }
        g_usleep(RETRY_US);
    }
    return true;
}

bool founding_is_owned(const struct cluster *cluster, struct error *err)
{
    return !cluster->is_disowned ||
           error_set(
               err, ERROR_BUSY,
               "NATS has lost this server's cluster, and another has its name; restart the server");
}

bool founding_check(struct cluster *cluster, struct error *err)
{
    struct board_entry entry;
    if (!board_get(cluster->board, CLUSTER_KEY, &entry, err)) {
        return false;
    }
    if (entry.value == NULL) {
        log_warn("NATS has lost the key '" CLUSTER_KEY "'; writing it again");
        entry.value = cluster->charter;
        return board_put(cluster->board, &entry, err) == BOARD_WRITTEN;
    }
    if (!g_bytes_equal(entry.value, cluster->charter)) {
        cluster->is_disowned = true;
    }
    g_bytes_unref(entry.value);
    return founding_is_owned(cluster, err);
}
