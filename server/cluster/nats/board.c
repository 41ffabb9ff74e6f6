/* The store is laid out as NATS's own tools expect. It is reached through its stream, since the
 * library's calls for it read from any replica, and do not tell a conflict from a failure. */
#include "server/cluster/nats/board.h"

#include "common/base/bell.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "server/cluster/nats/tap.h"

#define OPERATION_HEADER "KV-Operation"
#define RETRY_NS (250 * NS_PER_MS)
#define PATIENCE_NS (5 * NS_PER_SECOND)
#define STALL_NS (2 * NS_PER_SECOND)
/* Every server writes each second, so no news for so long is bad news. */
#define SILENCE_NS (15 * NS_PER_SECOND)

enum {
    TRIES_MAX = 8
};

struct watch {
    char *start;
    void (*see)(void *context, const struct board_entry *entry);
    void *context;
};

struct board {
    struct jetstream *jetstream;
    char *stream;
    char *subject_start;
    struct bell bell;
    pthread_t thread;
    bool is_running;

    GMutex lock; /* For what follows, and held while watchers are called. */
    GCond advanced;
    GHashTable *entries; /* By key; those that have a value, or were removed before it opened. */
    bool is_open;
    GArray *watches;
    struct tap_place place;
    uint64_t wanted; /* A revision that is known to exist. */
    int64_t advanced_ns;
    struct error trouble;
    bool is_rewound; /* A write has got a revision that it had seen already. */
};

struct board_entry board_entry_copy(const struct board_entry *entry)
{
    GBytes *value = entry->value != NULL ? g_bytes_ref(entry->value) : NULL;
    return (struct board_entry){g_strdup(entry->key), value, entry->revision};
}

void board_entry_clear(struct board_entry *entry)
{
    g_free((char *)entry->key);
    g_bytes_unref(entry->value);
}

void board_entry_free(void *entry)
{
    board_entry_clear(entry);
    g_free(entry);
}

static GBytes *value_of(natsMsg *message)
{
    const char *operation = NULL;
    if (natsMsgHeader_Get(message, OPERATION_HEADER, &operation) == NATS_OK) {
        return NULL;
    }
    return g_bytes_new(natsMsg_GetData(message), natsMsg_GetDataLength(message));
}

/* Following. These have the lock. */

static void advance(struct board *board, struct tap_place place)
{
    board->place = place;
    board->advanced_ns = clock_steady_ns();
    board->trouble.code = ERROR_NONE;
    g_cond_broadcast(&board->advanced);
}

static void take(struct board *board, const struct tap_reading *reading)
{
    const char *subject = natsMsg_GetSubject(reading->message);
    if (!g_str_has_prefix(subject, board->subject_start)) {
        return;
    }
    struct board_entry *entry = g_new(struct board_entry, 1);
    *entry = (struct board_entry){g_strdup(subject + strlen(board->subject_start)),
                                  value_of(reading->message), reading->place.sequence};
    for (size_t i = 0; i < board->watches->len; i++) {
        const struct watch *watch = &g_array_index(board->watches, struct watch, i);
        if (g_str_has_prefix(entry->key, watch->start)) {
            watch->see(watch->context, entry);
        }
    }
    if (entry->value != NULL || !board->is_open) {
        g_hash_table_replace(board->entries, (char *)entry->key, entry);
    } else {
        g_hash_table_remove(board->entries, entry->key);
        board_entry_free(entry);
    }
}

static void forget_all(struct board *board)
{
    log_warn("the stream '%s' has lost its newest messages; reading it again", board->stream);
    g_hash_table_remove_all(board->entries);
    board->place = (struct tap_place){0};
    board->wanted = 0;
    board->is_rewound = false;
}

static void *follow(void *context)
{
    struct board *board = context;
    struct tap tap = {.jetstream = board->jetstream, .stream = board->stream};
    int64_t tapped_ns = clock_steady_ns();
    enum tap_result result = TAP_QUIET;
    while (bell_wait(&board->bell, result == TAP_FAILED ? clock_steady_ns() + RETRY_NS : 0)) {
        struct tap_reading reading = {0};
        struct error err;
        result = tap_next(&tap, board->place, &reading, &err);
        g_mutex_lock(&board->lock);
        bool is_rewound = board->is_rewound || result == TAP_REWOUND;
        if (is_rewound) {
            forget_all(board);
        } else if (result == TAP_MESSAGE) {
            take(board, &reading);
            advance(board, reading.place);
        } else if (result == TAP_IDLE && reading.place.sequence > board->place.sequence) {
            advance(board, reading.place);
        } else if (result == TAP_FAILED) {
            board->trouble = err;
        }
        /* A replica that is cut off from the others has heartbeats, but no news. */
        bool is_stalled = board->wanted > board->place.sequence &&
                          clock_steady_ns() - MAX(board->advanced_ns, tapped_ns) > STALL_NS;
        g_mutex_unlock(&board->lock);
        if (is_stalled || is_rewound) {
            tap_close(&tap);
            tapped_ns = clock_steady_ns();
        }
    }
    tap_close(&tap);
    return NULL;
}

static bool find_stream(struct board *board, uint64_t replicas, struct error *err)
{
    struct stream_state state;
    if (jetstream_ask_state(board->jetstream, board->stream, &state, err)) {
        return true;
    }
    if (state.err.code != ERROR_NOT_FOUND) {
        return false;
    }
    g_autofree char *subject = g_strconcat(board->subject_start, ">", NULL);
    struct stream_settings settings = {board->stream, subject, replicas, -1, true};
    return jetstream_add_stream(board->jetstream, &settings, err);
}

static void clear_watch(void *watch)
{
    g_free(((struct watch *)watch)->start);
}

struct board *board_open(struct jetstream *jetstream, const char *name, uint64_t replicas,
                         struct error *err)
{
    struct board *board = g_new(struct board, 1);
    *board = (struct board){
        .jetstream = jetstream,
        .stream = g_strconcat("KV_", name, NULL),
        .subject_start = g_strconcat("$KV.", name, ".", NULL),
        .entries = g_hash_table_new_full(hash_str, g_str_equal, NULL, board_entry_free),
        .watches = g_array_new(FALSE, FALSE, sizeof(struct watch)),
        .advanced_ns = clock_steady_ns(),
    };
    g_array_set_clear_func(board->watches, clear_watch);
    bell_init(&board->bell);
    g_mutex_init(&board->lock);
    g_cond_init(&board->advanced);
    board->is_running = find_stream(board, replicas, err) &&
                        thread_start(&board->thread, "board", follow, board, err);
    if (!board->is_running || !board_catch_up(board, err)) {
        board_close(board);
        return NULL;
    }
    g_mutex_lock(&board->lock);
    board->is_open = true;
    g_mutex_unlock(&board->lock);
    return board;
}

void board_close(struct board *board)
{
    if (board == NULL) {
        return;
    }
    bell_stop(&board->bell);
    if (board->is_running) {
        pthread_join(board->thread, NULL);
    }
    bell_clear(&board->bell);
    g_mutex_clear(&board->lock);
    g_cond_clear(&board->advanced);
    g_hash_table_unref(board->entries);
    g_array_unref(board->watches);
    g_free(board->subject_start);
    g_free(board->stream);
    g_free(board);
}

/* Watching. */

static int compare_revisions(const void *a, const void *b)
{
    uint64_t left = ((const struct board_entry *)a)->revision;
    uint64_t right = ((const struct board_entry *)b)->revision;
    return (left > right) - (left < right);
}

void board_watch(struct board *board, const char *start,
                 void (*see)(void *context, const struct board_entry *entry), void *context)
{
    g_mutex_lock(&board->lock);
    g_array_append_vals(board->watches, &(struct watch){g_strdup(start), see, context}, 1);
    g_autoptr(GList) entries =
        g_list_sort(g_hash_table_get_values(board->entries), compare_revisions);
    for (const GList *link = entries; link != NULL; link = link->next) {
        const struct board_entry *entry = link->data;
        if (g_str_has_prefix(entry->key, start)) {
            see(context, entry);
        }
    }
    g_mutex_unlock(&board->lock);
}

void board_unwatch(struct board *board, void *context)
{
    g_mutex_lock(&board->lock);
    for (size_t i = board->watches->len; i-- > 0;) {
        if (g_array_index(board->watches, struct watch, i).context == context) {
            g_array_remove_index(board->watches, i);
        }
    }
    g_mutex_unlock(&board->lock);
}

static bool is_behind(const struct board *board, struct error *err)
{
    if (board->trouble.code != ERROR_NONE) {
        *err = board->trouble;
        return false;
    }
    return error_set(err, ERROR_BUSY, "NATS sends no news of the stream '%s'", board->stream);
}

static bool find_last_revision(struct board *board, int64_t deadline_ns, uint64_t *revision,
                               struct error *err)
{
    for (;;) {
        int64_t retry_ns = clock_steady_ns() + RETRY_NS;
        struct stream_state state;
        if (jetstream_ask_state(board->jetstream, board->stream, &state, err)) {
            *revision = state.last_sequence;
            return true;
        }
        if (clock_steady_ns() + RETRY_NS > deadline_ns || !bell_wait(&board->bell, retry_ns)) {
            return false;
        }
    }
}

bool board_catch_up(struct board *board, struct error *err)
{
    int64_t deadline_ns = clock_steady_ns() + PATIENCE_NS;
    uint64_t revision = 0;
    if (!find_last_revision(board, deadline_ns, &revision, err)) {
        return false;
    }
    g_mutex_lock(&board->lock);
    board->wanted = MAX(board->wanted, revision);
    while (board->place.sequence < revision &&
           g_cond_wait_until(&board->advanced, &board->lock, deadline_ns / NS_PER_US)) {
    }
    bool has_caught_up = board->place.sequence >= revision || is_behind(board, err);
    g_mutex_unlock(&board->lock);
    return has_caught_up;
}

bool board_is_in_touch(struct board *board, struct error *err)
{
    g_mutex_lock(&board->lock);
    bool is_in_touch = clock_steady_ns() - board->advanced_ns < SILENCE_NS || is_behind(board, err);
    g_mutex_unlock(&board->lock);
    return is_in_touch;
}

/* Reading and writing. */

bool board_get(struct board *board, const char *key, struct board_entry *entry, struct error *err)
{
    *entry = (struct board_entry){.key = key};
    g_autofree char *subject = g_strconcat(board->subject_start, key, NULL);
    natsMsg *message = NULL;
    jsErrCode code = 0;
    natsStatus status =
        js_GetLastMsg(&message, board->jetstream->js, board->stream, subject, NULL, &code);
    if (status != NATS_OK) {
        return code == JSNoMessageFoundErr ||
               jetstream_fail(board->jetstream, status, board->stream, err);
    }
    entry->value = value_of(message);
    entry->revision = natsMsg_GetSequence(message);
    natsMsg_Destroy(message);
    return true;
}

static natsStatus publish(struct board *board, const struct board_entry *entry, jsPubAck **ack,
                          jsErrCode *code)
{
    g_autofree char *subject = g_strconcat(board->subject_start, entry->key, NULL);
    size_t size = 0;
    const char *data = entry->value == NULL ? NULL : g_bytes_get_data(entry->value, &size);
    natsMsg *message = NULL;
    natsStatus status = natsMsg_Create(&message, subject, NULL, data, (int)size);
    if (status == NATS_OK && entry->value == NULL) {
        status = natsMsgHeader_Set(message, OPERATION_HEADER, "DEL");
    }
    if (status == NATS_OK) {
        /* With replicas, nats-server 2.9.10 checks a revision only before it proposes the write, so
         * two that are under way at once both pass. A repeated id it refuses as it applies them. */
        g_autofree char *id = g_strdup_printf("after-%" G_GUINT64_FORMAT, entry->revision);
        jsPubOptions options = {.MsgId = entry->revision != 0 ? id : NULL,
                                .ExpectLastSubjectSeq = entry->revision,
                                .ExpectNoMessage = entry->revision == 0};
        status = js_PublishMsg(ack, board->jetstream->js, message, &options, code);
    }
    natsMsg_Destroy(message);
    return status;
}

static enum board_write swap(struct board *board, struct board_entry *entry, struct error *err)
{
    g_mutex_lock(&board->lock);
    uint64_t seen = board->place.sequence;
    g_mutex_unlock(&board->lock);
    jsPubAck *ack = NULL;
    jsErrCode code = 0;
    natsStatus status = publish(board, entry, &ack, &code);
    if (status != NATS_OK) {
        jetstream_fail(board->jetstream, status, board->stream, err);
        return code == JSStreamWrongLastSequenceErr ? BOARD_CONFLICT : BOARD_FAILED;
    }
    bool is_second = ack->Duplicate;
    uint64_t revision = ack->Sequence;
    jsPubAck_Destroy(ack);
    if (is_second) {
        error_set(err, ERROR_BUSY, "another write to '%s' in NATS came first", entry->key);
        return BOARD_CONFLICT;
    }
    entry->revision = revision;
    g_mutex_lock(&board->lock);
    board->wanted = MAX(board->wanted, entry->revision);
    board->is_rewound |= revision <= MIN(seen, board->place.sequence);
    g_mutex_unlock(&board->lock);
    return BOARD_WRITTEN;
}

/* 0 if it is not known. */
static uint64_t seen_revision(struct board *board, const char *key)
{
    g_mutex_lock(&board->lock);
    const struct board_entry *seen = g_hash_table_lookup(board->entries, key);
    uint64_t revision = seen == NULL ? 0 : seen->revision;
    g_mutex_unlock(&board->lock);
    return revision;
}

/* Even this is a compare-and-swap. A restarting nats-server 2.9.10 applies its last writes again,
 * one for each conflict before them, and only a condition keeps that replica like the others. */
static enum board_write overwrite(struct board *board, struct board_entry *entry, struct error *err)
{
    struct board_entry attempt = {entry->key, entry->value, seen_revision(board, entry->key)};
    for (int tries = 0; tries < TRIES_MAX; tries++) {
        if (tries > 0 || attempt.revision == 0) {
            struct board_entry last;
            if (!board_get(board, entry->key, &last, err)) {
                break;
            }
            g_bytes_unref(last.value);
            attempt.revision = last.revision;
        }
        enum board_write result = swap(board, &attempt, err);
        if (result != BOARD_CONFLICT) {
            entry->revision = result == BOARD_WRITTEN ? attempt.revision : entry->revision;
            return result;
        }
    }
    return BOARD_FAILED;
}

enum board_write board_put(struct board *board, struct board_entry *entry, struct error *err)
{
    if (entry->value != NULL && g_bytes_get_size(entry->value) > BOARD_VALUE_BYTES_MAX) {
        error_set(err, ERROR_LIMIT, "'%s' would take more than %d bytes in NATS", entry->key,
                  BOARD_VALUE_BYTES_MAX);
        return BOARD_FAILED;
    }
    return entry->revision == BOARD_ANY_REVISION ? overwrite(board, entry, err)
                                                 : swap(board, entry, err);
}

bool board_forget(struct board *board, uint64_t revision, struct error *err)
{
    return jetstream_delete(board->jetstream, board->stream, revision, revision, err);
}
