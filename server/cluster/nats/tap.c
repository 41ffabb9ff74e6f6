#include "server/cluster/nats/tap.h"

#include "common/base/bell.h"

#define SILENCE_NS (5 * NS_PER_SECOND / 2)

void tap_close(struct tap *tap)
{
    g_clear_pointer(&tap->message, natsMsg_Destroy);
    jetstream_unsubscribe(tap->jetstream, g_steal_pointer(&tap->subscription));
}

/* It starts with the last message that was read, to see that this is still the same. */
static bool start(struct tap *tap, struct tap_place place, struct error *err)
{
    if (!jetstream_ask_state(tap->jetstream, tap->stream, &tap->source, err)) {
        return false;
    }
    g_autofree char *subject = jetstream_add_consumer(
        tap->jetstream, tap->stream, tap->source.leader, MAX(place.sequence, 1), err);
    if (subject == NULL) {
        return false;
    }
    natsStatus status =
        natsConnection_SubscribeSync(&tap->subscription, tap->jetstream->connection, subject);
    if (status == NATS_OK) {
        /* Flow control is the limit: 32 MiB. */
        status = natsSubscription_SetPendingLimits(tap->subscription, -1, -1);
    }
    tap->delivered = 0;
    tap->heard_ns = clock_steady_ns();
    return status == NATS_OK || jetstream_fail(tap->jetstream, status, tap->stream, err);
}

/* For a message that has arrived: whether its node was the leader when it sent that. */
static bool is_from_leader(struct tap *tap, struct error *err)
{
    struct stream_state state;
    if (clock_steady_ns() < tap->source.leads_until_ns) {
        return true;
    }
    if (!jetstream_ask_state(tap->jetstream, tap->stream, &state, err)) {
        return false;
    }
    bool is_same = strcmp(state.leader, tap->source.leader) == 0;
    tap->source = state;
    return is_same || error_set(err, ERROR_BUSY, "the stream '%s' has a new leader", tap->stream);
}

static const char *header(natsMsg *message, const char *key)
{
    const char *value = NULL;
    return natsMsgHeader_Get(message, key, &value) == NATS_OK ? value : NULL;
}

static enum tap_result miss(const struct tap *tap, struct error *err)
{
    error_set(err, ERROR_BUSY, "NATS dropped messages of the stream '%s' on their way",
              tap->stream);
    return TAP_FAILED;
}

/* A heartbeat, or a request of flow control. */
static enum tap_result read_status(struct tap *tap, struct tap_place place,
                                   struct tap_reading *reading, struct error *err)
{
    const char *asker = natsMsg_GetReply(tap->message);
    if (asker == NULL) {
        asker = header(tap->message, "Nats-Consumer-Stalled");
    }
    if (asker != NULL) {
        (void)natsConnection_Publish(tap->jetstream->connection, asker, NULL, 0);
    }
    const char *delivered = header(tap->message, "Nats-Last-Consumer");
    const char *passed = header(tap->message, "Nats-Last-Stream");
    if (delivered == NULL || passed == NULL) {
        return TAP_QUIET;
    }
    if (g_ascii_strtoull(delivered, NULL, 10) != tap->delivered) {
        return miss(tap, err);
    }
    reading->place = (struct tap_place){g_ascii_strtoull(passed, NULL, 10), 0};
    bool is_news = reading->place.sequence > place.sequence;
    return !is_news || is_from_leader(tap, err) ? TAP_IDLE : TAP_FAILED;
}

static enum tap_result read_message(struct tap *tap, struct tap_place place,
                                    struct tap_reading *reading, struct error *err)
{
    const char *status = header(tap->message, "Status");
    if (natsMsg_GetDataLength(tap->message) == 0 && g_strcmp0(status, "100") == 0) {
        return read_status(tap, place, reading, err);
    }
    jsMsgMetaData *facts = NULL;
    if (natsMsg_GetMetaData(&facts, tap->message) != NATS_OK) {
        return miss(tap, err);
    }
    bool is_next = facts->Sequence.Consumer == ++tap->delivered;
    *reading = (struct tap_reading){{facts->Sequence.Stream, facts->Timestamp}, tap->message};
    jsMsgMetaData_Destroy(facts);
    if (!is_next) {
        return miss(tap, err);
    }
    if (!is_from_leader(tap, err)) {
        return TAP_FAILED;
    }
    if (reading->place.sequence > place.sequence) {
        return TAP_MESSAGE;
    }
    /* A new leader that is behind starts earlier than it was asked to. */
    bool is_other = reading->place.sequence == place.sequence && place.stored_ns != 0 &&
                    reading->place.stored_ns != place.stored_ns;
    return is_other ? TAP_REWOUND : TAP_QUIET;
}

static enum tap_result receive(struct tap *tap, struct tap_place place, struct tap_reading *reading,
                               struct error *err)
{
    int64_t wait_ms = MAX(next_second_ns() - clock_steady_ns(), 0) / NS_PER_MS + 1;
    natsStatus status = natsSubscription_NextMsg(&tap->message, tap->subscription, wait_ms);
    if (status == NATS_OK) {
        tap->heard_ns = clock_steady_ns();
        return read_message(tap, place, reading, err);
    }
    if (status == NATS_TIMEOUT && clock_steady_ns() - tap->heard_ns < SILENCE_NS) {
        return TAP_QUIET;
    }
    jetstream_fail(tap->jetstream, status, tap->stream, err);
    return TAP_FAILED;
}

enum tap_result tap_next(struct tap *tap, struct tap_place place, struct tap_reading *reading,
                         struct error *err)
{
    g_clear_pointer(&tap->message, natsMsg_Destroy);
    enum tap_result result = tap->subscription != NULL || start(tap, place, err)
                                 ? receive(tap, place, reading, err)
                                 : TAP_FAILED;
    if (result == TAP_FAILED || result == TAP_REWOUND) {
        tap_close(tap);
    }
    return result;
}
