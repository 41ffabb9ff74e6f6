#include "server/cluster/log/follower.h"

#include "common/base/log.h"
#include "common/base/thread.h"
#include "server/cluster/log/value.h"

#include <inttypes.h>

#define RETRY_NS (250 * NS_PER_MS)
#define RELOAD_RETRY_NS NS_PER_SECOND
#define DISK_RETRY_NS (5 * NS_PER_SECOND)
#define STALL_NS (2 * NS_PER_SECOND)

enum {
    MARKS_BYTES_MAX = 64 << 20,
    MARKS_ARENA_BYTES = 256 << 20,
    TRIAL_BYTES = 2 << 20,
};

static struct marks *fetch_marks(const struct follower *follower, const char *key,
                                 struct error *err)
{
    GByteArray *data = g_byte_array_new();
    bool is_fetched = bucket_get_all(follower->options.bucket, key, MARKS_BYTES_MAX, data, err);
    g_autoptr(GBytes) value = g_byte_array_free_to_bytes(data);
    struct arena *arena = arena_new(MARKS_ARENA_BYTES);
    const Tailrace__Marks *saved =
        is_fetched
            ? value_decode(value, key, RECORD_MARKS, &tailrace__marks__descriptor, arena, err)
            : NULL;
    struct marks *marks = saved == NULL ? NULL : tail_marks_new();
    if (marks != NULL) {
        marks_load(marks, saved, true);
    }
    arena_free(arena);
    return marks;
}

static bool are_lost(const struct error *err)
{
    return err->code == ERROR_NOT_FOUND || err->code == ERROR_IO;
}

/* Those of the latest generation, or none. A manifest that NATS has lost may have left them. */
static struct marks *salvage_marks(const struct follower *follower, struct error *err)
{
    const char *folder = follower->partition.folder;
    g_autoptr(GPtrArray) keys = bucket_list(follower->options.bucket, folder, err);
    if (keys == NULL) {
        return NULL;
    }
    const char *latest = NULL;
    uint64_t latest_generation = 0;
    for (size_t i = 0; i < keys->len; i++) {
        const char *key = keys->pdata[i];
        uint64_t generation =
            g_str_has_prefix(key, folder) ? g_ascii_strtoull(key + strlen(folder), NULL, 10) : 0;
        if (g_str_has_suffix(key, MARKS_SUFFIX) && generation > latest_generation) {
            latest = key;
            latest_generation = generation;
        }
    }
    struct marks *marks = latest == NULL ? NULL : fetch_marks(follower, latest, err);
    return marks == NULL && (latest == NULL || are_lost(err)) ? tail_marks_new() : marks;
}

static struct marks *load_marks(struct follower *follower, const char *name, struct error *err)
{
    g_autofree char *key = g_strconcat(follower->partition.folder, name, NULL);
    struct marks *marks = name == NULL ? tail_marks_new() : fetch_marks(follower, key, err);
    follower->lacks_marks = marks == NULL && are_lost(err);
    if (!follower->lacks_marks) {
        return marks;
    }
    log_warn("the marks of partition %zu are lost: %s", follower->partition.number, err->message);
    return salvage_marks(follower, err);
}

static bool restart(struct follower *follower, struct manifest *manifest, struct error *err)
{
    struct marks *marks = load_marks(follower, manifest->says->marks, err);
    if (marks == NULL) {
        return false;
    }
    tap_close(&follower->tap);
    g_mutex_lock(&follower->tail_lock);
    tail_restart(&follower->tail, manifest, marks);
    if (follower->offered != NULL &&
        follower->offered->says->generation <= manifest->says->generation) {
        g_clear_pointer(&follower->offered, manifest_unref);
    }
    follower->must_reload = false;
    follower->has_disk_failed = false;
    (void)follower_settle_if_reached(follower);
    g_mutex_lock(&follower->lock);
    struct marks *former = follower->marks;
    follower->marks = marks;
    follower->wanted = 0;
    g_mutex_unlock(&follower->lock);
    follower_show_progress(follower);
    g_mutex_unlock(&follower->tail_lock);
    marks_free(former);
    follower_tell(follower, true);
    /* Its own packets may have been among those that it has passed over. */
    const struct partition_listener *listener = &follower->options.listener;
    listener->returned(listener->context, follower->partition.number, 0, NULL, 0);
    return true;
}

/* The thread. Each step returns how long to wait before the next. */

static int64_t fail(struct follower *follower, const struct error *err, int64_t pause_ns)
{
    /* Stopping makes every request fail. */
    if (bell_is_running(&follower->bell)) {
        log_warn("partition %zu cannot be followed for now: %s", follower->partition.number,
                 err->message);
    }
    follower_note_trouble(follower, err);
    tap_close(&follower->tap);
    return pause_ns;
}

static void unload(struct follower *follower)
{
    g_mutex_lock(&follower->lock);
    follower->is_loaded = false;
    follower->goal = 0;
    g_mutex_unlock(&follower->lock);
}

/* Its own files may be what fills the disk. */
static void shed_tail(struct follower *follower)
{
    g_mutex_lock(&follower->tail_lock);
    tail_restart(&follower->tail, follower->tail.manifest, NULL);
    g_mutex_unlock(&follower->tail_lock);
}

static int64_t reload(struct follower *follower)
{
    unload(follower);
    struct error err;
    if (follower->has_disk_failed &&
        !disk_try_writing(follower->options.tail.disk, TRIAL_BYTES, &err)) {
        shed_tail(follower);
        return fail(follower, &err, DISK_RETRY_NS);
    }
    struct manifest *manifest = partition_fetch_manifest(&follower->partition, &err);
    bool done = manifest != NULL && restart(follower, manifest, &err);
    manifest_unref(manifest);
    return done ? 0 : fail(follower, &err, RELOAD_RETRY_NS);
}

static int64_t get_stuck(struct follower *follower, bool must_start_over, uint64_t gap_end)
{
    g_mutex_lock(&follower->lock);
    follower_note_stuck(follower);
    follower->must_start_over = must_start_over;
    follower->gap_end = gap_end;
    struct error err = follower->trouble;
    g_mutex_unlock(&follower->lock);
    return fail(follower, &err, RELOAD_RETRY_NS);
}

/* The next packets are gone, up to that sequence. Usually they have been sealed. */
static int64_t cross_gap(struct follower *follower, uint64_t gap_end)
{
    struct error err;
    struct manifest *manifest = partition_fetch_manifest(&follower->partition, &err);
    int64_t pause_ns = 0;
    if (manifest != NULL && manifest->says->sequence <= follower->tail.place.sequence) {
        pause_ns = get_stuck(follower, false, gap_end);
    } else if (manifest == NULL || !restart(follower, manifest, &err)) {
        pause_ns = fail(follower, &err, RELOAD_RETRY_NS);
    }
    manifest_unref(manifest);
    return pause_ns;
}

static int64_t take_message(struct follower *follower, const struct tap_reading *reading)
{
    size_t bytes = natsMsg_GetDataLength(reading->message);
    struct packet packet = {0};
    struct error err;
    bool is_packet = packet_decode((const uint8_t *)natsMsg_GetData(reading->message), bytes,
                                   follower->arena, &packet, &err);
    if (!is_packet) {
        error_prefix(&err, "message %" PRIu64 " of the stream '%s'", reading->place.sequence,
                     follower->partition.stream);
        if (err.code == ERROR_UNSUPPORTED) {
            return fail(follower, &err, RELOAD_RETRY_NS);
        }
        log_warn("passing over %s", err.message);
    }
    g_autofree struct sequence_verdict *verdicts = g_new(struct sequence_verdict, packet.count);
    g_mutex_lock(&follower->tail_lock);
    uint64_t rolled_bytes = follower->tail.rolled_bytes;
    enum tail_take result = tail_take(&follower->tail, reading->place, bytes,
                                      is_packet ? &packet : NULL, verdicts, &err);
    if (result == TAIL_FAILED) {
        follower->must_reload = true;
        follower->tail.marks = NULL; /* They are ahead of the frames. */
        g_mutex_unlock(&follower->tail_lock);
        unload(follower);
        follower->has_disk_failed = true;
        follower->partition.has_caught_up = false;
        return fail(follower, &err, DISK_RETRY_NS);
    }
    bool has_rolled =
        follower_settle_if_reached(follower) || follower->tail.rolled_bytes != rolled_bytes;
    follower_show_progress(follower);
    g_mutex_unlock(&follower->tail_lock);
    follower->moved_ns = clock_steady_ns();
    follower_tell(follower, has_rolled);
    if (is_packet && packet.head->server == follower->options.server) {
        const struct partition_listener *listener = &follower->options.listener;
        listener->returned(listener->context, follower->partition.number, packet.head->ticket,
                           result == TAIL_TAKEN ? verdicts : NULL, packet.count);
    }
    return 0;
}

static int64_t rest(struct follower *follower)
{
    g_mutex_lock(&follower->lock);
    bool is_behind = follower->wanted > follower->partition.sequence;
    g_mutex_unlock(&follower->lock);
    int64_t now_ns = clock_steady_ns();
    if (!is_behind) {
        follower->moved_ns = now_ns;
    } else if (now_ns - follower->moved_ns > STALL_NS) {
        /* A replica that is cut off from the others has heartbeats, but no news. */
        tap_close(&follower->tap);
        follower->moved_ns = now_ns;
    }
    return 0;
}

static void roll_if_idle(struct follower *follower)
{
    g_mutex_lock(&follower->tail_lock);
    uint64_t rolled_bytes = follower->tail.rolled_bytes;
    tail_roll_if_due(&follower->tail, clock_wall_ns());
    bool has_rolled = follower->tail.rolled_bytes != rolled_bytes;
    g_mutex_unlock(&follower->tail_lock);
    if (has_rolled) {
        follower_tell(follower, true);
    }
}

static void roll_if_asked(struct follower *follower)
{
    struct tail *tail = &follower->tail;
    uint64_t sequence = follower->roll_sequence;
    if (sequence == 0 || tail->place.sequence < sequence ||
        !atomic_compare_exchange_strong(&follower->roll_sequence, &sequence, 0)) {
        return;
    }
    partition_roll(&follower->partition);
    follower_tell(follower, true);
}

/* Another server has got further than this one can. */
static bool is_overtaken(struct follower *follower)
{
    if (partition_stuck(&follower->partition).for_ns == 0) {
        return false;
    }
    g_mutex_lock(&follower->tail_lock);
    bool has_offer = follower->offered != NULL;
    g_mutex_unlock(&follower->tail_lock);
    return has_offer;
}

static int64_t step(struct follower *follower)
{
    if (follower->must_reload || is_overtaken(follower)) {
        follower->must_reload = true;
        return reload(follower);
    }
    if (follower->lacks_marks) {
        return get_stuck(follower, true, 0);
    }
    roll_if_asked(follower);
    /* Only this thread moves the tail's place. */
    struct tap_place place = follower->tail.place;
    struct tap_reading reading = {0};
    struct error err;
    switch (tap_next(&follower->tap, place, &reading, &err)) {
    case TAP_MESSAGE:
        follower_note_source(follower);
        return reading.place.sequence == place.sequence + 1
                   ? take_message(follower, &reading)
                   : cross_gap(follower, reading.place.sequence - 1);
    case TAP_IDLE:
        if (reading.place.sequence > place.sequence) {
            return cross_gap(follower, reading.place.sequence);
        }
        roll_if_idle(follower);
        return rest(follower);
    case TAP_QUIET:
        return rest(follower);
    case TAP_REWOUND:
        return get_stuck(follower, true, 0);
    default:
        return fail(follower, &err, RETRY_NS);
    }
}

static void *follow(void *context)
{
    struct follower *follower = context;
    for (int64_t pause_ns = 0;
         bell_wait(&follower->bell, pause_ns > 0 ? clock_steady_ns() + pause_ns : 0);) {
        pause_ns = step(follower);
    }
    tap_close(&follower->tap);
    return NULL;
}

bool partition_start_following(struct partition *partition, struct error *err)
{
    struct follower *follower = (struct follower *)partition;
    follower->is_running = thread_start(&follower->thread, "follow", follow, follower, err);
    return follower->is_running;
}

void partition_ask_to_stop(struct partition *partition)
{
    bell_stop(&((struct follower *)partition)->bell);
}

void partition_stop(struct partition *partition)
{
    struct follower *follower = (struct follower *)partition;
    if (follower->is_running) {
        pthread_join(follower->thread, NULL);
    }
    follower->is_running = false;
}
