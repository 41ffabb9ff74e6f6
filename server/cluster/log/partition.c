#include "server/cluster/log/follower.h"

#include "common/base/log.h"

#include <inttypes.h>

#define SILENCE_NS (20 * NS_PER_SECOND)

char *partition_stream_name(const char *cluster_name, size_t number)
{
    return g_strdup_printf("%s-%zu", cluster_name, number);
}

char *partition_subject(const char *cluster_name, size_t number)
{
    return g_strdup_printf("%s.log.%zu", cluster_name, number);
}

struct partition *partition_new(const struct partition_options *options)
{
    struct follower *follower = g_new0(struct follower, 1);
    struct partition *partition = &follower->partition;
    partition->number = options->number;
    partition->stream = partition_stream_name(options->cluster_name, options->number);
    partition->subject = partition_subject(options->cluster_name, options->number);
    partition->catalog = options->tail.catalog;
    partition->folder = g_strdup_printf("%016" PRIx64 "/%zu/",
                                        catalog_bounds(partition->catalog).id, options->number);
    follower->options = *options;
    follower->options.tail.folder = partition->folder;
    follower->must_reload = true;
    follower->tap = (struct tap){.jetstream = options->jetstream, .stream = partition->stream};
    follower->arena = arena_new(PACKET_ARENA_BYTES);
    bell_init(&follower->bell);
    g_mutex_init(&follower->tail_lock);
    g_mutex_init(&follower->lock);
    g_cond_init(&follower->advanced);
    tail_init(&follower->tail, &follower->options.tail);
    return partition;
}

void partition_free(struct partition *partition)
{
    struct follower *follower = (struct follower *)partition;
    if (follower == NULL) {
        return;
    }
    g_free(follower->leader);
    marks_free(follower->marks);
    tail_clear(&follower->tail);
    manifest_unref(follower->offered);
    arena_free(follower->arena);
    bell_clear(&follower->bell);
    g_mutex_clear(&follower->tail_lock);
    g_mutex_clear(&follower->lock);
    g_cond_clear(&follower->advanced);
    g_free(partition->stream);
    g_free(partition->subject);
    g_free(partition->folder);
    g_free(follower);
}

/* What others see of it. */

void follower_note_trouble(struct follower *follower, const struct error *err)
{
    g_mutex_lock(&follower->lock);
    follower->trouble = *err;
    g_mutex_unlock(&follower->lock);
}

void follower_note_stuck(struct follower *follower)
{
    if (follower->stuck_ns == 0) {
        follower->stuck_ns = clock_steady_ns();
    }
    error_set(&follower->trouble, ERROR_BUSY,
              "the stream '%s' has lost messages, or S3 their marks", follower->partition.stream);
}

/* With the lock. */
static void note_sound(struct follower *follower)
{
    follower->stuck_ns = 0;
    follower->must_start_over = false;
    follower->gap_end = 0;
    follower->trouble.code = ERROR_NONE;
}

void follower_show_progress(struct follower *follower)
{
    g_mutex_lock(&follower->lock);
    follower->partition.sequence = follower->tail.place.sequence;
    follower->fresh_ns = clock_steady_ns();
    follower->is_loaded = true;
    if (follower->goal != 0 && follower->partition.sequence >= follower->goal) {
        follower->partition.has_caught_up = true;
    }
    note_sound(follower);
    if (follower->lacks_marks) {
        follower_note_stuck(follower);
        follower->must_start_over = true;
    }
    g_cond_broadcast(&follower->advanced);
    g_mutex_unlock(&follower->lock);
}

/* With the lock. */
static bool explain(const struct follower *follower, struct error *err)
{
    const char *cause = follower->trouble.code != ERROR_NONE
                            ? follower->trouble.message
                            : "this server is behind the stream in NATS";
    return error_set(err, ERROR_BUSY, "partition %zu is out of reach: %s",
                     follower->partition.number, cause);
}

void partition_expect(struct partition *partition, uint64_t sequence)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->lock);
    follower->wanted = MAX(follower->wanted, sequence);
    g_mutex_unlock(&follower->lock);
}

/* With the lock. A former leader may hold messages that it never got committed, in place of others,
 * and may lead again. So what the running servers have read is sealed, before others read those. */
static void note_leader(struct follower *follower, const struct stream_state *state)
{
    if (g_strcmp0(follower->leader, state->leader) == 0) {
        return;
    }
    if (follower->leader != NULL) {
        follower->roll_sequence = state->last_sequence;
    }
    g_free(follower->leader);
    follower->leader = g_strdup(state->leader);
}

void follower_note_source(struct follower *follower)
{
    g_mutex_lock(&follower->lock);
    note_leader(follower, &follower->tap.source);
    g_mutex_unlock(&follower->lock);
}

void partition_note_state(struct partition *partition, uint64_t sequence,
                          const struct stream_state *state)
{
    struct follower *follower = (struct follower *)partition;
    if (state->err.code != ERROR_NONE) {
        follower_note_trouble(follower, &state->err);
        return;
    }
    partition->bytes_max = state->bytes_max > 0 ? (uint64_t)state->bytes_max : INT64_MAX;
    g_mutex_lock(&follower->lock);
    follower->wanted = state->last_sequence;
    follower->goal = follower->is_loaded ? state->last_sequence : 0;
    note_leader(follower, state);
    if (state->last_sequence < sequence) {
        follower_note_stuck(follower);
    } else if (follower->is_loaded && !follower->must_start_over &&
               partition->sequence >= state->last_sequence) {
        follower->fresh_ns = clock_steady_ns();
        partition->has_caught_up = true;
        note_sound(follower);
    }
    g_mutex_unlock(&follower->lock);
}

bool partition_await(struct partition *partition, uint64_t sequence, int64_t deadline_ns,
                     struct error *err)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->lock);
    bool has_reached = false;
    do {
        has_reached =
            follower->is_loaded && !follower->must_start_over && partition->sequence >= sequence;
    } while (!has_reached &&
             g_cond_wait_until(&follower->advanced, &follower->lock, deadline_ns / NS_PER_US));
    if (has_reached) {
        partition->has_caught_up = true;
    } else {
        explain(follower, err);
    }
    g_mutex_unlock(&follower->lock);
    return has_reached;
}

bool partition_is_in_touch(struct partition *partition, struct error *err)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->lock);
    bool is_in_touch = (follower->is_loaded && partition->has_caught_up &&
                        clock_steady_ns() - follower->fresh_ns < SILENCE_NS) ||
                       explain(follower, err);
    g_mutex_unlock(&follower->lock);
    return is_in_touch;
}

struct stuck partition_stuck(struct partition *partition)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->lock);
    struct stuck stuck = {follower->stuck_ns == 0 ? 0 : clock_steady_ns() - follower->stuck_ns + 1,
                          follower->must_start_over, follower->gap_end};
    g_mutex_unlock(&follower->lock);
    return stuck;
}

struct mark partition_mark(struct partition *partition, const struct stream_id *stream)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->tail_lock);
    const struct marks *marks = follower->tail.marks;
    struct mark mark = marks == NULL ? (struct mark){0} : marks_get(marks, stream);
    g_mutex_unlock(&follower->tail_lock);
    return mark;
}

bool partitions_find_stream(struct partition *const *partitions, size_t count,
                            const struct stream_id *stream, size_t *found)
{
    for (size_t i = 0; i < count; i++) {
        if (partition_mark(partitions[i], stream).sequence > 0) {
            *found = i;
            return true;
        }
    }
    return false;
}

void partition_add_hosts(struct partition *partition, struct hosts *hosts)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->lock);
    if (follower->marks != NULL) {
        hosts_add_all(hosts, marks_hosts(follower->marks));
    }
    g_mutex_unlock(&follower->lock);
}

/* Manifests. */

bool follower_settle_if_reached(struct follower *follower)
{
    struct tail *tail = &follower->tail;
    struct manifest *offered = follower->offered;
    bool is_due = offered != NULL && tail->manifest != NULL && !follower->must_reload;
    if (is_due && manifest_epoch(offered) != manifest_epoch(tail->manifest)) {
        follower->must_reload = true;
        is_due = false;
    }
    is_due = is_due && offered->says->sequence <= tail->place.sequence;
    if (is_due && !tail_agrees(tail, offered)) {
        log_warn(
            "another server has read other messages from the stream '%s'; going by its manifest",
            follower->partition.stream);
        follower->must_reload = true;
        is_due = false;
    }
    if (is_due) {
        tail_settle(tail, offered);
        g_clear_pointer(&follower->offered, manifest_unref);
    }
    if (tail->manifest != NULL) {
        follower->partition.held_bytes = tail->stream_bytes - tail->manifest->says->stream_bytes;
    }
    return is_due;
}

void follower_tell(const struct follower *follower, bool has_rolled)
{
    const struct partition_listener *listener = &follower->options.listener;
    listener->changed(listener->context, has_rolled);
}

void partition_offer_manifest(struct partition *partition, struct manifest *manifest)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->tail_lock);
    const struct manifest *newest =
        follower->offered != NULL ? follower->offered : follower->tail.manifest;
    if (newest == NULL || manifest->says->generation > newest->says->generation) {
        manifest_unref(follower->offered);
        follower->offered = manifest_ref(manifest);
    } else if (manifest->says->generation == newest->says->generation &&
               manifest->revision != newest->revision) {
        follower->must_reload = true; /* NATS has lost one, and another has its number. */
    }
    bool has_settled = follower_settle_if_reached(follower);
    g_mutex_unlock(&follower->tail_lock);
    if (has_settled) {
        follower_tell(follower, true);
    }
}

void partition_offer(struct partition *partition, const struct board_entry *entry)
{
    struct error err;
    struct manifest *manifest = manifest_decode(entry, partition->number, &err);
    if (manifest != NULL) {
        partition_offer_manifest(partition, manifest);
    } else {
        partition_reload(partition); /* That tells why. */
    }
    manifest_unref(manifest);
}

void partition_reload(struct partition *partition)
{
    ((struct follower *)partition)->must_reload = true;
}

struct manifest *partition_fetch_manifest(const struct partition *partition, struct error *err)
{
    struct manifest_key key = manifest_key(partition->number);
    struct board_entry entry;
    if (!board_get(((const struct follower *)partition)->options.board, key.text, &entry, err)) {
        return NULL;
    }
    struct manifest *manifest = manifest_decode(&entry, partition->number, err);
    g_bytes_unref(entry.value);
    return manifest;
}
