#include "server/cluster/migration.h"

#include "common/base/log.h"
#include "server/cluster/log/value.h"
#include "server/cluster/state.h"
#include "server/store/draft.h"
#include "server/store/reader.h"
#include "server/store/recover.h"
#include "server/store/segment_ends.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#define SCRATCH_DIRECTORY "migrating"
#define PROGRESS_NS (10 * NS_PER_SECOND)
/* Nothing is removed here, and the marks have room for all that the directory has. */
#define NO_LIMIT_BYTES (UINT64_C(1) << 60)

enum {
    MARKS_ARENA_BYTES = 256 << 20,
    ENTRY_BYTES = 256 << 10,
    ENTRY_STREAMS = 4096,
    ROLL_BYTES = 128 << 20,
};

struct migration {
    struct disk *source;
    char *scratch_path;
    struct cluster *cluster;
};

struct migration *migration_open(const char *path, const struct cluster_options *options,
                                 struct error *err)
{
    g_autofree char *segments = g_build_filename(path, SEGMENT_DIRECTORY, NULL);
    if (!g_file_test(segments, G_FILE_TEST_IS_DIR)) {
        error_set(err, ERROR_NOT_FOUND,
                  "'%s' is not a single server's data directory: it has no folder '%s'", path,
                  SEGMENT_DIRECTORY);
        return NULL;
    }
    struct migration *migration = g_new0(struct migration, 1);
    migration->source = disk_open(path, NO_LIMIT_BYTES, err);
    if (migration->source != NULL && recover_disk(migration->source, err)) {
        migration->scratch_path = g_build_filename(path, SCRATCH_DIRECTORY, NULL);
        struct store_options guest = {
            .path = migration->scratch_path,
            .limits = {ROLL_BYTES, NS_PER_HOUR, NO_LIMIT_BYTES, INT64_MAX},
        };
        migration->cluster = cluster_start(&guest, options, 0, true, err);
    }
    if (migration->cluster == NULL || !store_catch_up(&migration->cluster->store, err)) {
        migration_close(migration);
        return NULL;
    }
    return migration;
}

void migration_close(struct migration *migration)
{
    if (migration == NULL) {
        return;
    }
    store_close((struct store *)migration->cluster);
    static const char *const folders[] = {CACHE_DIRECTORY, SEGMENT_DIRECTORY, ""};
    for (size_t i = 0; migration->scratch_path != NULL && i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *folder = g_build_filename(migration->scratch_path, folders[i], NULL);
        (void)rmdir(folder);
    }
    disk_free(migration->source);
    g_free(migration->scratch_path);
    g_free(migration);
}

struct store *migration_target(const struct migration *migration)
{
    return &migration->cluster->store;
}

enum part {
    PART_SEGMENT,
    PART_HOSTS,
};

/* The same at each run, so that the cluster takes each part once. */
static struct stream_id name_part(const struct migration *migration, enum part part,
                                  uint64_t number)
{
    const uint64_t words[] = {catalog_bounds(migration->source->catalog).id, part, number};
    XXH128_hash_t hash = XXH3_128bits(words, sizeof words);
    struct stream_id name;
    memcpy(name.bytes, &hash, sizeof name.bytes);
    return name;
}

/* Segments. */

struct copy {
    struct migration *migration;
    const struct store_segment *info;
    struct stream_id name;
    struct migration_counts *counts;
};

static bool add_file(struct copy *copy, int fd, const struct segment *segment, struct error *err)
{
    if (!adoption_add(copy->migration->cluster, fd, segment, &copy->name, err)) {
        return false;
    }
    copy->counts->segments++;
    copy->counts->bytes += segment->info.bytes;
    return true;
}

/* Sets `*is_copied` unless the file has no index of its own. */
static bool copy_sealed(struct copy *copy, bool *is_copied, struct error *err)
{
    const struct store_segment *info = copy->info;
    g_autofree char *path =
        g_build_filename(copy->migration->source->path, SEGMENT_DIRECTORY, info->name, NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return error_from_errno(err, "cannot open '%s'", path);
    }
    struct segment_ends ends;
    bool done = segment_read_ends(fd, path, info->first, info->bytes, &ends, err);
    *is_copied = done && ends.indexed != NULL && ends.indexed->info.end == info->end;
    if (*is_copied) {
        done = add_file(copy, fd, ends.indexed, err);
        copy->counts->events += done ? info->end - info->first : 0;
    }
    segment_free(ends.indexed);
    (void)close(fd);
    return done;
}

static bool allow_any_size(void *context G_GNUC_UNUSED, uint64_t bytes G_GNUC_UNUSED,
                           struct error *err G_GNUC_UNUSED)
{
    return true;
}

/* What cannot be read comes as a loss event, which is kept like any other. */
static bool fill_draft(struct copy *copy, struct store_reader *reader, struct draft *draft,
                       struct error *err)
{
    struct store_place place = {.position = copy->info->first};
    struct store_entry entry;
    enum store_read result;
    while ((result = store_read(reader, &place, copy->info->end, TIME_RANGE_ALL, &entry, err)) ==
           STORE_READ_ENTRY) {
        struct batch *batch = store_decode(reader, &entry, BATCH_PARTS_ALL, err);
        if (batch == NULL || !draft_add(draft, batch, entry.row, err)) {
            return false;
        }
        *(entry.is_hole ? &copy->counts->lost : &copy->counts->events) += entry.end - entry.first;
    }
    return result == STORE_READ_END;
}

static bool seal_and_copy(struct copy *copy, struct error *err)
{
    const struct disk *scratch = copy->migration->cluster->store.disk;
    struct store_reader *reader = reader_new(&copy->migration->source->catalog, 1);
    struct draft *draft = draft_new(scratch, &(struct draft_options){.make_room = allow_any_size});
    struct sealed_file sealed = {0};
    int fd = -1;
    bool done =
        fill_draft(copy, reader, draft, err) &&
        draft_finish(draft, NULL, copy->info->arrived_ns, copy->info->frames, &sealed, err) &&
        (fd = draft_open(scratch, &sealed, err)) >= 0 && add_file(copy, fd, sealed.segment, err);
    if (fd >= 0) {
        (void)close(fd);
    }
    segment_free(sealed.segment);
    draft_free(draft);
    store_reader_free(reader);
    return done;
}

static bool copy_segment(struct migration *migration, const struct store_segment *info,
                         struct migration_counts *counts, struct error *err)
{
    struct copy copy = {migration, info, name_part(migration, PART_SEGMENT, info->first), counts};
    struct partition *partition = migration->cluster->partitions[IMPORTS_PARTITION];
    if (partition_mark(partition, &copy.name).sequence > 0) {
        counts->known_segments++;
        return true;
    }
    bool is_copied = false;
    bool is_intact = info->is_sealed && info->missing == 0 && info->damaged_bytes == 0;
    return ((!is_intact || copy_sealed(&copy, &is_copied, err)) &&
            (is_copied || seal_and_copy(&copy, err))) ||
           error_prefix(err, "cannot copy the segment '%s'", info->name);
}

/* Marks. */

static bool send_marks(struct migration *migration, size_t partition, const Tailrace__Marks *marks,
                       struct stream_id *name, struct error *err)
{
    g_autoptr(GByteArray) packed = g_byte_array_new();
    message_append(packed, &marks->base);
    Tailrace__PacketEntry entry = TAILRACE__PACKET_ENTRY__INIT;
    entry.has_marks = true;
    entry.marks = (ProtobufCBinaryData){packed->len, packed->data};
    if (name != NULL) {
        entry.has_stream = true;
        entry.stream = (ProtobufCBinaryData){sizeof name->bytes, name->bytes};
    }
    return publisher_call(migration->cluster->publisher, partition, NULL, &entry, err);
}

/* A mark does not say whose it is, so it cannot go by its host. */
static size_t place_stream(const struct cluster *cluster, const Tailrace__Marks__Stream *stream)
{
    struct stream_id id;
    memcpy(id.bytes, stream->id.data, sizeof id.bytes);
    g_assert(cluster->store.partitions > 0);
    size_t partition = XXH3_64bits(id.bytes, sizeof id.bytes) % cluster->store.partitions;
    (void)partitions_find_stream(cluster->partitions, cluster->store.partitions, &id, &partition);
    return partition;
}

static bool send_streams(struct migration *migration, size_t partition, const GPtrArray *streams,
                         struct error *err)
{
    for (size_t first = 0; first < streams->len; first += ENTRY_STREAMS) {
        Tailrace__Marks marks = TAILRACE__MARKS__INIT;
        marks.streams = (Tailrace__Marks__Stream **)streams->pdata + first;
        marks.n_streams = MIN(streams->len - first, ENTRY_STREAMS);
        if (!send_marks(migration, partition, &marks, NULL, err)) {
            return false;
        }
    }
    return true;
}

static bool copy_streams(struct migration *migration, const Tailrace__Marks *all, struct error *err)
{
    const struct cluster *cluster = migration->cluster;
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        g_ptr_array_add(lists, g_ptr_array_new());
    }
    for (size_t i = 0; i < all->n_streams; i++) {
        g_ptr_array_add(lists->pdata[place_stream(cluster, all->streams[i])], all->streams[i]);
    }
    for (size_t i = 0; i < lists->len; i++) {
        if (!send_streams(migration, i, lists->pdata[i], err)) {
            return false;
        }
    }
    return true;
}

static bool copy_hosts(struct migration *migration, const Tailrace__Marks *all, struct error *err)
{
    for (size_t first = 0; first < all->n_hosts;) {
        Tailrace__Marks marks = TAILRACE__MARKS__INIT;
        marks.hosts = all->hosts + first;
        for (size_t bytes = 0; bytes < ENTRY_BYTES && first + marks.n_hosts < all->n_hosts;) {
            bytes += protobuf_c_message_get_packed_size(&marks.hosts[marks.n_hosts++]->base);
        }
        struct stream_id name = name_part(migration, PART_HOSTS, first);
        if (!send_marks(migration, IMPORTS_PARTITION, &marks, &name, err)) {
            return false;
        }
        first += marks.n_hosts;
    }
    return true;
}

static bool copy_marks(struct migration *migration, struct migration_counts *counts,
                       struct error *err)
{
    GByteArray *data = g_byte_array_new();
    marks_encode(migration->source->marks, RECORD_MARKS, 0, 0, data);
    g_autoptr(GBytes) value = g_byte_array_free_to_bytes(data);
    struct arena *arena = arena_new(MARKS_ARENA_BYTES);
    const Tailrace__Marks *all =
        value_decode(value, MARKS_FILE, RECORD_MARKS, &tailrace__marks__descriptor, arena, err);
    bool done = all != NULL && copy_streams(migration, all, err) && copy_hosts(migration, all, err);
    if (done) {
        counts->streams = all->n_streams;
        counts->hosts = all->n_hosts;
    }
    arena_free(arena);
    return done;
}

/* The marks come first, so that collectors can move to the cluster while the segments go. */
bool migration_copy_log(struct migration *migration, struct migration_counts *counts,
                        struct error *err)
{
    if (!copy_marks(migration, counts, err)) {
        return false;
    }
    g_autoptr(GArray) segments = catalog_list_segments(migration->source->catalog);
    int64_t told_ns = 0;
    for (size_t i = 0; i < segments->len; i++) {
        if (clock_steady_ns() - told_ns >= PROGRESS_NS) {
            told_ns = clock_steady_ns();
            log_info("copying segment %zu of %u; collectors may use the cluster from now on", i + 1,
                     segments->len);
        }
        if (!copy_segment(migration, &g_array_index(segments, struct store_segment, i), counts,
                          err)) {
            return false;
        }
    }
    return true;
}
