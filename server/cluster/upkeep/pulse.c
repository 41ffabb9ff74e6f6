#include "common/base/log.h"
#include "server/cluster/nats/connection.h"
#include "server/cluster/state.h"

#define RETRY_NS (250 * NS_PER_MS)
/* A server whose sealing has failed leaves it to others for so long. */
#define UNFIT_NS (30 * NS_PER_SECOND)
/* Longer than an election takes. */
#define DESERTED_NS (12 * NS_PER_SECOND)
#define STUCK_NS (3 * NS_PER_SECOND)

enum {
    BEATS_PER_LOOK = 3
};

_Static_assert((int)STORE_PARTITIONS_MAX <= JETSTREAM_ASKED_MAX, "all are asked at once");

/* Asks the leaders of those that are not known yet. Returns the first failure, or NULL. */
static const struct error *look(struct cluster *cluster, struct stream_state *states,
                                int64_t wait_ms)
{
    const char *streams[STORE_PARTITIONS_MAX];
    uint64_t sequences[STORE_PARTITIONS_MAX];
    size_t numbers[STORE_PARTITIONS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        if (states[i].err.code != ERROR_NONE) {
            streams[count] = cluster->partitions[i]->stream;
            sequences[count] = cluster->partitions[i]->sequence;
            numbers[count++] = i;
        }
    }
    g_autofree struct stream_state *answers = g_new(struct stream_state, count);
    jetstream_ask_states(&cluster->jetstream, streams, count, wait_ms, answers);
    const struct error *failure = NULL;
    for (size_t i = count; i-- > 0;) {
        struct stream_state *state = &states[numbers[i]];
        *state = answers[i];
        partition_note_state(cluster->partitions[numbers[i]], sequences[i], state);
        if (state->err.code == ERROR_NONE && state->last_sequence < sequences[i]) {
            error_set(&state->err, ERROR_BUSY, "the stream '%s' has lost messages", streams[i]);
        }
        if (state->err.code != ERROR_NONE) {
            error_prefix(&state->err, "partition %zu is out of reach", numbers[i]);
            failure = &state->err;
        }
    }
    return failure;
}

static void forget_states(struct stream_state *states)
{
    for (size_t i = 0; i < STORE_PARTITIONS_MAX; i++) {
        states[i].err.code = ERROR_BUSY;
    }
}

bool pulse_catch_up(struct cluster *cluster, int64_t patience_ns, struct error *err)
{
    int64_t deadline_ns = clock_steady_ns() + patience_ns;
    struct stream_state states[STORE_PARTITIONS_MAX];
    forget_states(states);
    for (;;) {
        int64_t retry_ns = clock_steady_ns() + RETRY_NS;
        const struct error *failure =
            look(cluster, states, MIN(patience_ns / NS_PER_MS, JETSTREAM_WAIT_MS));
        if (failure == NULL) {
            break;
        }
        if (clock_steady_ns() + RETRY_NS > deadline_ns) {
            return error_set(err, ERROR_BUSY, "%s", failure->message);
        }
        g_usleep(MAX(retry_ns - clock_steady_ns(), 0) / NS_PER_US);
    }
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        if (!partition_await(cluster->partitions[i], states[i].last_sequence, deadline_ns, err)) {
            return false;
        }
    }
    return true;
}

bool pulse_is_in_touch(struct cluster *cluster, struct error *err)
{
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        if (!partition_is_in_touch(cluster->partitions[i], err)) {
            return false;
        }
    }
    return founding_is_owned(cluster, err);
}

static bool can_seal(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        if (partition_stuck(cluster->partitions[i]).for_ns > STUCK_NS) {
            return false;
        }
    }
    int64_t failed_ns = cluster->failed_ns;
    struct error ignored;
    return (failed_ns == 0 || clock_steady_ns() - failed_ns > UNFIT_NS) &&
           pulse_is_in_touch(cluster, &ignored) && board_is_in_touch(cluster->board, &ignored);
}

/* The holder of a stream that somebody has deleted makes it again, and then repairs it. */
static void look_after_streams(struct cluster *cluster)
{
    struct stream_state states[STORE_PARTITIONS_MAX];
    forget_states(states);
    (void)look(cluster, states, JETSTREAM_WAIT_MS);
    for (size_t i = 0; cluster->leases != NULL && i < cluster->store.partitions; i++) {
        const struct partition *partition = cluster->partitions[i];
        struct stream_settings settings = {partition->stream, partition->subject, cluster->replicas,
                                           (int64_t)partition->bytes_max, false};
        struct error err;
        if (states[i].err.code == ERROR_NOT_FOUND && leases_holds(cluster->leases, i)) {
            bool is_made = jetstream_add_stream(&cluster->jetstream, &settings, &err);
            log_warn("the stream '%s' is gone: %s", partition->stream,
                     is_made ? "made it again" : err.message);
        }
    }
}

static void reload_if_wiped(struct cluster *cluster)
{
    if (segment_files_lost_a_copy(cluster->store.disk->files)) {
        log_warn("files in '%s' are gone; reading the streams again", cluster->store.disk->path);
        for (size_t i = 0; i < cluster->store.partitions; i++) {
            partition_reload(cluster->partitions[i]);
        }
    }
}

/* A node of NATS that is cut off from the others still answers pings, and so keeps its clients. */
static void renew(struct cluster *cluster, int64_t *failing_ns)
{
    struct error err;
    if (leases_renew(cluster->leases, can_seal(cluster), &err)) {
        *failing_ns = 0;
        return;
    }
    log_warn("cannot renew the leases for now: %s", err.message);
    if (*failing_ns == 0) {
        *failing_ns = clock_steady_ns();
    } else if (clock_steady_ns() - *failing_ns > DESERTED_NS) {
        connection_drop(cluster->jetstream.connection);
        *failing_ns = clock_steady_ns();
    }
}

void *pulse_run(void *context)
{
    struct cluster *cluster = context;
    int64_t failing_ns = 0;
    for (uint64_t beat = 1; bell_wait(&cluster->pulse_bell, beat == 1 ? 0 : next_second_ns());
         beat++) {
        if (cluster->leases != NULL && !cluster->is_disowned) {
            renew(cluster, &failing_ns);
        }
        if (beat % BEATS_PER_LOOK == 0) {
            look_after_streams(cluster);
            struct error ignored;
            (void)founding_check(cluster, &ignored);
        }
        reload_if_wiped(cluster);
        cluster->free_bytes = disk_free_bytes(cluster->store.disk);
        retention_apply(cluster);
        bell_ring(&cluster->archive_bell);
    }
    if (cluster->leases != NULL) {
        leases_leave(cluster->leases);
    }
    return NULL;
}
