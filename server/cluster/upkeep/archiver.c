/* Uploads, commits the manifest, and then trims the stream. proto/cluster.proto says why that is
 * safe for any server at any time. */
#include "common/base/log.h"
#include "common/base/thread.h"
#include "proto/message.h"
#include "server/cluster/log/value.h"
#include "server/cluster/upkeep/upload.h"

#define RETRY_NS (2 * NS_PER_SECOND)
/* For so long, a stream that does not go on may only have a new leader that is behind. */
#define SALVAGE_NS (3 * NS_PER_SECOND)
/* Until then, another server may turn out to have read the packets that it has lost. */
#define REPAIR_NS (20 * NS_PER_SECOND)
#define STREAM_LOST_CAUSE "stream_lost"

/* A manifest in the making. */
struct commit {
    struct cluster *cluster;
    struct partition *partition;
    struct backlog backlog;
    Tailrace__Manifest says;
    GPtrArray *listed;   /* Borrowed from the backlog or the next. */
    GPtrArray *uploaded; /* Owned. */
    GPtrArray *dropped;  /* Names, borrowed. */
    char *marks_name;
};

static void list_sealed(struct commit *commit)
{
    const Tailrace__Manifest *former = commit->backlog.manifest->says;
    uint64_t position = former->first;
    for (size_t i = 0; i < former->n_segments; i++) {
        Tailrace__ManifestSegment *listed = former->segments[i];
        if (position < commit->backlog.first) {
            g_ptr_array_add(commit->dropped, listed->name);
        } else {
            g_ptr_array_add(commit->listed, listed);
        }
        position += listed->events;
    }
    for (size_t i = 0; i < commit->backlog.adopted->len; i++) {
        const struct adopted *adopted = commit->backlog.adopted->pdata[i];
        if (adopted->first < commit->backlog.first) {
            g_ptr_array_add(commit->dropped, adopted->listed->name);
        }
    }
}

static Tailrace__ManifestSegment *find_adopted(const struct backlog *backlog, uint64_t first)
{
    for (size_t i = 0; i < backlog->adopted->len; i++) {
        const struct adopted *adopted = backlog->adopted->pdata[i];
        if (adopted->first == first) {
            return adopted->listed;
        }
    }
    return NULL;
}

static bool list_new(struct commit *commit, struct error *err)
{
    const GArray *segments = commit->backlog.segments;
    for (size_t i = 0; i < segments->len; i++) {
        const struct store_segment *source = &g_array_index(segments, struct store_segment, i);
        Tailrace__ManifestSegment *listed = find_adopted(&commit->backlog, source->first);
        if (listed == NULL) {
            listed = upload_segment(commit->cluster, commit->partition, source,
                                    commit->says.generation, err);
            if (listed == NULL) {
                return false;
            }
            g_ptr_array_add(commit->uploaded, listed);
        }
        g_ptr_array_add(commit->listed, listed);
    }
    return true;
}

static void drop_excess(struct commit *commit)
{
    if (commit->listed->len <= MANIFEST_SEGMENTS_MAX) {
        return;
    }
    guint excess = commit->listed->len - MANIFEST_SEGMENTS_MAX;
    for (size_t i = 0; i < excess; i++) {
        const Tailrace__ManifestSegment *listed = commit->listed->pdata[i];
        commit->says.first += listed->events;
        g_ptr_array_add(commit->dropped, listed->name);
    }
    g_ptr_array_remove_range(commit->listed, 0, excess);
    log_warn("partition %zu has %d segments, which is the limit, so retention removes its oldest",
             commit->partition->number, MANIFEST_SEGMENTS_MAX);
}

static bool upload_marks(struct commit *commit, struct error *err)
{
    const struct cut *cut = &commit->backlog.cut;
    if (cut->marks == NULL) {
        return true;
    }
    if (commit->says.marks != NULL) {
        g_ptr_array_add(commit->dropped, commit->says.marks);
    }
    commit->marks_name = object_name_new(commit->says.generation, MARKS_SUFFIX);
    commit->says.marks = commit->marks_name;
    commit->says.sequence = cut->place.sequence;
    commit->says.stored_ns = cut->place.stored_ns;
    commit->says.stream_bytes = cut->stream_bytes;
    g_autofree char *key = g_strconcat(commit->partition->folder, commit->marks_name, NULL);
    return bucket_put(commit->cluster->bucket, key, g_bytes_get_data(cut->marks, NULL),
                      g_bytes_get_size(cut->marks), err);
}

/* After a conflict. Usually another server has written one, or this one has and did not hear of it.
 * But if NATS has lost the newest, what this server knows takes its place. */
static enum board_write settle_conflict(const struct commit *commit, struct board_entry *entry,
                                        struct error *err)
{
    struct manifest *found = partition_fetch_manifest(commit->partition, err);
    if (found == NULL) {
        return BOARD_FAILED;
    }
    enum board_write result = BOARD_CONFLICT;
    if (found->says->generation < commit->backlog.manifest->says->generation) {
        log_warn("NATS has lost the newest '%s'; writing it again", entry->key);
        entry->revision = found->revision;
        result = founding_check(commit->cluster, err)
                     ? board_put(commit->cluster->board, entry, err)
                     : BOARD_FAILED;
    } else {
        partition_offer_manifest(commit->partition, found);
    }
    manifest_unref(found);
    return result;
}

static bool write_manifest(struct commit *commit, struct error *err)
{
    commit->says.segments = (Tailrace__ManifestSegment **)commit->listed->pdata;
    commit->says.n_segments = commit->listed->len;
    struct manifest_key key = manifest_key(commit->partition->number);
    g_autoptr(GBytes) value = value_encode(RECORD_MANIFEST, &commit->says.base);
    struct board_entry entry = {key.text, value, commit->backlog.manifest->revision};
    enum board_write result = board_put(commit->cluster->board, &entry, err);
    if (result == BOARD_CONFLICT) {
        result = settle_conflict(commit, &entry, err);
    }
    if (result == BOARD_CONFLICT) {
        return error_set(err, ERROR_NOT_FOUND, "another server has sealed it");
    }
    if (result == BOARD_FAILED) {
        return false;
    }
    partition_offer(commit->partition, &entry);
    for (size_t i = 0; i < commit->dropped->len; i++) {
        janitor_doom(commit->cluster, commit->partition, commit->dropped->pdata[i]);
    }
    commit->cluster->sealed_segments += commit->uploaded->len;
    return true;
}

/* `restart`, unless NULL, is the place in a stream that has lost packets from which to read on. */
static bool commit_backlog(struct cluster *cluster, struct partition *partition,
                           const struct backlog *backlog, const struct tap_place *restart,
                           struct error *err)
{
    struct commit commit = {
        .cluster = cluster,
        .partition = partition,
        .backlog = *backlog,
        .says = *backlog->manifest->says,
        .listed = g_ptr_array_new(),
        .uploaded = g_ptr_array_new_with_free_func(message_free),
        .dropped = g_ptr_array_new(),
    };
    commit.says.generation = restart == NULL
                                 ? commit.says.generation + 1
                                 : (manifest_epoch(backlog->manifest) + 1) << MANIFEST_EPOCH_SHIFT;
    commit.says.first = backlog->first;
    list_sealed(&commit);
    bool done = list_new(&commit, err) && upload_marks(&commit, err);
    if (done && restart != NULL) {
        commit.says.sequence = restart->sequence;
        commit.says.stored_ns = restart->stored_ns;
    }
    if (done) {
        drop_excess(&commit);
        done = write_manifest(&commit, err);
    }
    /* A sweep can tell strays only by a later manifest. */
    struct duty *duty = &cluster->duties[partition->number];
    if (!done || duty->has_strays) {
        duty->owes_sweep = done || err->code == ERROR_NOT_FOUND;
    }
    duty->has_strays = !done;
    g_ptr_array_unref(commit.listed);
    g_ptr_array_unref(commit.uploaded);
    g_ptr_array_unref(commit.dropped);
    g_free(commit.marks_name);
    return done;
}

static bool trim(struct cluster *cluster, struct partition *partition,
                 const struct manifest *manifest, struct error *err)
{
    struct duty *duty = &cluster->duties[partition->number];
    uint64_t sequence = manifest->says->sequence;
    struct stream_state state;
    if (duty->trimmed == sequence) {
        return true;
    }
    if (!jetstream_ask_state(&cluster->jetstream, partition->stream, &state, err)) {
        return false;
    }
    /* A stream that was made anew, or has lost its end, has other packets under those sequences. */
    int64_t stored_ns = manifest->says->stored_ns;
    bool is_same =
        state.last_sequence >= sequence && (stored_ns == 0 || state.first_ns <= stored_ns);
    if (is_same && !jetstream_delete(&cluster->jetstream, partition->stream,
                                     MAX(state.first_sequence, 1), sequence, err)) {
        return false;
    }
    duty->trimmed = sequence;
    return true;
}

/* Has every server go on with whatever the stream has, after a loss event. */
static bool begin_epoch(struct cluster *cluster, struct partition *partition, struct stuck stuck,
                        struct error *err)
{
    struct stream_state state;
    if (!jetstream_ask_state(&cluster->jetstream, partition->stream, &state, err)) {
        return false;
    }
    uint64_t read = partition->sequence;
    bool is_other = stuck.must_start_over || state.last_sequence < read;
    struct tap_place restart = {.sequence =
                                    is_other ? MAX(state.first_sequence, 1) - 1 : stuck.gap_end};
    if (!is_other && restart.sequence <= read) {
        return true;
    }
    int64_t packets = restart.sequence > read ? (int64_t)(restart.sequence - read) : 1;
    struct event loss = event_loss_of_at_least(STREAM_LOST_CAUSE, packets, clock_wall_ns());
    struct backlog backlog;
    bool done = partition_roll_after(partition, &loss, err) &&
                (partition_take_backlog(partition, &backlog) ||
                 error_set(err, ERROR_NOT_FOUND, "another server has sealed it"));
    if (done) {
        done = commit_backlog(cluster, partition, &backlog, &restart, err);
        backlog_clear(&backlog);
    }
    partition_reload(partition);
    if (done) {
        log_warn("the stream '%s' has lost messages; going on without them", partition->stream);
    }
    return done;
}

/* Any server first seals what it has read, which may be the last copy. */
static bool repair(struct cluster *cluster, struct partition *partition, struct stuck stuck,
                   struct error *err)
{
    struct backlog backlog;
    if (stuck.for_ns < SALVAGE_NS) {
        return true;
    }
    partition_roll(partition);
    if (!partition_take_backlog(partition, &backlog)) {
        return true;
    }
    bool has_own = backlog.cut.marks != NULL;
    bool done = !has_own || commit_backlog(cluster, partition, &backlog, NULL, err);
    backlog_clear(&backlog);
    if (has_own || stuck.for_ns < REPAIR_NS || !leases_holds(cluster->leases, partition->number)) {
        return done;
    }
    return begin_epoch(cluster, partition, stuck, err);
}

static bool tend(struct cluster *cluster, struct partition *partition, bool *has_worked,
                 struct error *err)
{
    struct stuck stuck = partition_stuck(partition);
    if (stuck.for_ns > 0) {
        return repair(cluster, partition, stuck, err);
    }
    struct backlog backlog;
    if (!leases_holds(cluster->leases, partition->number) || !partition->has_caught_up ||
        !partition_take_backlog(partition, &backlog)) {
        return true;
    }
    bool is_due = backlog.cut.marks != NULL || backlog.first > backlog.manifest->says->first;
    bool done = trim(cluster, partition, backlog.manifest, err) &&
                (!is_due || commit_backlog(cluster, partition, &backlog, NULL, err));
    backlog_clear(&backlog);
    if (done && is_due) {
        *has_worked = true;
        cluster->failed_ns = 0;
    }
    return done;
}

static void tend_if_due(struct cluster *cluster, size_t number, bool *has_worked)
{
    struct duty *duty = &cluster->duties[number];
    if (cluster->is_disowned || atomic_exchange(&duty->is_taken, true)) {
        return;
    }
    struct error err;
    if (clock_steady_ns() >= duty->retry_ns &&
        !tend(cluster, cluster->partitions[number], has_worked, &err) &&
        err.code != ERROR_NOT_FOUND && bell_is_running(&cluster->archive_bell)) {
        log_warn("partition %zu is not sealed for now: %s", number, err.message);
        cluster->failed_ns = clock_steady_ns();
        cluster->seal_failures++;
        duty->retry_ns = clock_steady_ns() + RETRY_NS;
    }
    duty->is_taken = false;
}

void *archiver_run(void *context)
{
    struct cluster *cluster = context;
    thread_give_way();
    for (bool has_worked = false; bell_wait(&cluster->archive_bell, has_worked ? 0 : INT64_MAX);) {
        has_worked = false;
        for (size_t i = 0; i < cluster->store.partitions; i++) {
            tend_if_due(cluster, i, &has_worked);
        }
    }
    return NULL;
}
