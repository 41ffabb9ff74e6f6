#include "server/cluster/partition.h"

#include "common/base/log.h"
#include "common/base/thread.h"
#include "server/cluster/bell.h"
#include "server/cluster/value.h"

#include <inttypes.h>

#define RETRY_NS (250 * NS_PER_MS)
#define RELOAD_RETRY_NS NS_PER_SECOND
#define STALL_NS (2 * NS_PER_SECOND)
#define SILENCE_NS (20 * NS_PER_SECOND)

enum {
    MARKS_BYTES_MAX = 64 << 20,
    MARKS_ARENA_BYTES = 256 << 20,
};

struct follower {
    struct partition partition; /* First, so that each converts to the other. */
    struct partition_options options;
    pthread_t thread;
    bool is_running;
    struct bell bell;
    atomic_bool must_reload;

    /* The thread's. */
    struct tap tap;
    struct arena *arena;
    int64_t moved_ns; /* When it last read a packet, or made a new consumer for lack of one. */

    GMutex tail_lock; /* For these two. It is taken before the next lock. */
    struct tail tail;
    struct manifest *offered; /* One that the tail has not reached yet, or NULL. */

    GMutex lock; /* For what follows, and for replacing the tail's marks. It is held briefly. */
    GCond advanced;
    struct marks *marks;
    bool is_loaded;
    uint64_t wanted;
    int64_t fresh_ns; /* When it was last known to be up to date, or to be getting there. */
    int64_t stuck_ns;
    bool is_rewound;
    struct error trouble;
};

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

void partition_free(struct partition *partition)
{
    struct follower *follower = (struct follower *)partition;
    if (follower == NULL) {
        return;
    }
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

static void note_trouble(struct follower *follower, const struct error *err)
{
    g_mutex_lock(&follower->lock);
    follower->trouble = *err;
    g_mutex_unlock(&follower->lock);
}

/* With the lock. */
static void note_stuck(struct follower *follower)
{
    if (follower->stuck_ns == 0) {
        follower->stuck_ns = clock_steady_ns();
    }
    error_set(&follower->trouble, ERROR_BUSY, "the stream '%s' has lost messages",
              follower->partition.stream);
}

/* With the lock. */
static void note_sound(struct follower *follower)
{
    follower->stuck_ns = 0;
    follower->is_rewound = false;
    follower->trouble.code = ERROR_NONE;
}

/* With the tail's lock. */
static void show_progress(struct follower *follower)
{
    g_mutex_lock(&follower->lock);
    follower->partition.sequence = follower->tail.place.sequence;
    follower->fresh_ns = clock_steady_ns();
    follower->is_loaded = true;
    note_sound(follower);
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

void partition_note_state(struct partition *partition, uint64_t sequence,
                          const struct stream_state *state)
{
    struct follower *follower = (struct follower *)partition;
    if (state->err.code != ERROR_NONE) {
        note_trouble(follower, &state->err);
        return;
    }
    partition->bytes_max = state->bytes_max > 0 ? (uint64_t)state->bytes_max : INT64_MAX;
    g_mutex_lock(&follower->lock);
    follower->wanted = state->last_sequence;
    if (state->last_sequence < sequence) {
        note_stuck(follower);
    } else if (follower->is_loaded && !follower->is_rewound &&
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
            follower->is_loaded && !follower->is_rewound && partition->sequence >= sequence;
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

int64_t partition_stuck_ns(struct partition *partition, bool *is_rewound)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->lock);
    int64_t stuck_ns = follower->stuck_ns == 0 ? 0 : clock_steady_ns() - follower->stuck_ns;
    *is_rewound = follower->is_rewound;
    g_mutex_unlock(&follower->lock);
    return stuck_ns;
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

/* With the tail's lock. Returns whether there was one to take. */
static bool settle_if_reached(struct follower *follower)
{
    struct tail *tail = &follower->tail;
    struct manifest *offered = follower->offered;
    bool is_due = offered != NULL && tail->manifest != NULL && !follower->must_reload;
    if (is_due && manifest_epoch(offered) != manifest_epoch(tail->manifest)) {
        follower->must_reload = true;
        is_due = false;
    }
    is_due = is_due && offered->says->sequence <= tail->place.sequence;
    if (is_due) {
        tail_settle(tail, offered);
        g_clear_pointer(&follower->offered, manifest_unref);
    }
    if (tail->manifest != NULL) {
        follower->partition.held_bytes = tail->stream_bytes - tail->manifest->says->stream_bytes;
    }
    return is_due;
}

static void tell(const struct follower *follower, bool has_rolled)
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
    bool has_settled = settle_if_reached(follower);
    g_mutex_unlock(&follower->tail_lock);
    if (has_settled) {
        tell(follower, true);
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

static struct marks *fetch_marks(const struct follower *follower, const char *name,
                                 struct error *err)
{
    if (name == NULL) {
        return tail_marks_new();
    }
    g_autofree char *key = g_strconcat(follower->partition.folder, name, NULL);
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

static bool restart(struct follower *follower, struct manifest *manifest, struct error *err)
{
    struct marks *marks = fetch_marks(follower, manifest->says->marks, err);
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
    (void)settle_if_reached(follower);
    g_mutex_lock(&follower->lock);
    struct marks *former = follower->marks;
    follower->marks = marks;
    follower->wanted = 0;
    g_mutex_unlock(&follower->lock);
    show_progress(follower);
    g_mutex_unlock(&follower->tail_lock);
    marks_free(former);
    tell(follower, true);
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
    note_trouble(follower, err);
    tap_close(&follower->tap);
    return pause_ns;
}

static int64_t reload(struct follower *follower)
{
    g_mutex_lock(&follower->lock);
    follower->is_loaded = false;
    g_mutex_unlock(&follower->lock);
    struct error err;
    struct manifest *manifest = partition_fetch_manifest(&follower->partition, &err);
    bool done = manifest != NULL && restart(follower, manifest, &err);
    manifest_unref(manifest);
    return done ? 0 : fail(follower, &err, RELOAD_RETRY_NS);
}

static int64_t get_stuck(struct follower *follower, bool is_rewound)
{
    g_mutex_lock(&follower->lock);
    note_stuck(follower);
    follower->is_rewound = is_rewound;
    struct error err = follower->trouble;
    g_mutex_unlock(&follower->lock);
    return fail(follower, &err, RELOAD_RETRY_NS);
}

/* The next packets are gone. Usually they have been sealed. If not, another replica may have them.
 */
static int64_t cross_gap(struct follower *follower)
{
    struct error err;
    struct manifest *manifest = partition_fetch_manifest(&follower->partition, &err);
    int64_t pause_ns = 0;
    if (manifest != NULL && manifest->says->sequence <= follower->tail.place.sequence) {
        pause_ns = get_stuck(follower, false);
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
        return fail(follower, &err, 5 * RELOAD_RETRY_NS);
    }
    bool has_rolled = settle_if_reached(follower) || follower->tail.rolled_bytes != rolled_bytes;
    show_progress(follower);
    g_mutex_unlock(&follower->tail_lock);
    follower->moved_ns = clock_steady_ns();
    tell(follower, has_rolled);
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
        tell(follower, true);
    }
}

static int64_t step(struct follower *follower)
{
    if (follower->must_reload) {
        return reload(follower);
    }
    /* Only this thread moves the tail's place. */
    struct tap_place place = follower->tail.place;
    struct tap_reading reading = {0};
    struct error err;
    switch (tap_next(&follower->tap, place, &reading, &err)) {
    case TAP_MESSAGE:
        return reading.place.sequence == place.sequence + 1 ? take_message(follower, &reading)
                                                            : cross_gap(follower);
    case TAP_IDLE:
        if (reading.place.sequence > place.sequence) {
            return cross_gap(follower);
        }
        roll_if_idle(follower);
        return rest(follower);
    case TAP_QUIET:
        return rest(follower);
    case TAP_REWOUND:
        return get_stuck(follower, true);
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

/* Sealing. */

static void free_adopted(void *item)
{
    protobuf_c_message_free_unpacked(&((struct adopted *)item)->listed->base, NULL);
    g_free(item);
}

static void fill_backlog(const struct tail *tail, struct backlog *backlog)
{
    *backlog = (struct backlog){
        .manifest = manifest_ref(tail->manifest),
        .cut = tail->cut,
        .segments = g_array_new(FALSE, FALSE, sizeof(struct store_segment)),
        .adopted = g_ptr_array_new_with_free_func(free_adopted),
    };
    if (tail->cut.marks != NULL) {
        g_bytes_ref(tail->cut.marks);
    } else {
        backlog->cut.end = tail->manifest->end;
    }
    g_autoptr(GArray) all = catalog_list_segments(tail->options.catalog);
    backlog->first = backlog->cut.end;
    for (size_t i = 0; i < all->len; i++) {
        const struct store_segment *segment = &g_array_index(all, struct store_segment, i);
        backlog->first = MIN(backlog->first, segment->first);
        if (segment->first >= tail->manifest->end && segment->end <= backlog->cut.end) {
            g_array_append_vals(backlog->segments, segment, 1);
        }
    }
    for (size_t i = 0; i < tail->adopted->len; i++) {
        struct adopted copy = g_array_index(tail->adopted, struct adopted, i);
        copy.listed = message_copy(&copy.listed->base);
        g_ptr_array_add(backlog->adopted, g_memdup2(&copy, sizeof copy));
    }
}

bool partition_take_backlog(struct partition *partition, bool rolls, struct backlog *backlog)
{
    struct follower *follower = (struct follower *)partition;
    g_mutex_lock(&follower->tail_lock);
    bool is_ready = !follower->must_reload && follower->offered == NULL;
    if (is_ready && rolls) {
        tail_roll(&follower->tail);
    }
    if (is_ready) {
        fill_backlog(&follower->tail, backlog);
    }
    g_mutex_unlock(&follower->tail_lock);
    return is_ready;
}

void backlog_clear(struct backlog *backlog)
{
    manifest_unref(backlog->manifest);
    g_bytes_unref(backlog->cut.marks);
    g_array_unref(backlog->segments);
    g_ptr_array_unref(backlog->adopted);
}
