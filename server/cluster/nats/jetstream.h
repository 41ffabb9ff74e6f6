/* The requests that a cluster makes of JetStream. Any thread; each waits for the network, for some
 * seconds at most. A failure that may pass is ERROR_BUSY. */
#ifndef SERVER_CLUSTER_NATS_JETSTREAM_H
#define SERVER_CLUSTER_NATS_JETSTREAM_H

#include "server/cluster/nats/connection.h"

#include <glib.h>

enum {
    JETSTREAM_WAIT_MS = 2000, /* For one answer. */
    JETSTREAM_ASKED_MAX = 64,
};

struct jetstream {
    natsConnection *connection;
    jsCtx *js;
    GMutex lock;    /* For the next. */
    GQueue retired; /* Subscriptions that have ended and are not yet freed, oldest first. */
};

/* After a failure it is still to be closed. */
bool jetstream_open(struct jetstream *jetstream, const struct nats_options *options,
                    struct error *err);
/* Makes all that waits for NATS, now or later, fail at once. */
void jetstream_cancel(struct jetstream *jetstream);
void jetstream_close(struct jetstream *jetstream);

/* In place of natsSubscription_Destroy(). Accepts NULL. */
void jetstream_unsubscribe(struct jetstream *jetstream, natsSubscription *subscription);

/* For a call of libnats that has just failed on this thread. Returns false. */
bool jetstream_fail(const struct jetstream *jetstream, natsStatus status, const char *stream,
                    struct error *err);

struct stream_settings {
    const char *name;
    const char *subject;
    uint64_t replicas;
    int64_t bytes_max;    /* -1 is no limit. */
    bool keeps_last_only; /* Of each subject. */
};

/* Makes the stream unless it is there with the same settings. */
bool jetstream_add_stream(struct jetstream *jetstream, const struct stream_settings *settings,
                          struct error *err);

/* What a stream's leader says. */
struct stream_state {
    uint64_t first_sequence;
    int64_t first_ns; /* JetStream's time for that message, or 0. */
    uint64_t last_sequence;
    int64_t bytes_max;
    char leader[256];       /* The node's name. Empty if the stream has no other replica. */
    int64_t leads_until_ns; /* No other can be elected before then, by the steady clock. */
    struct error err;       /* Unless its code is ERROR_NONE, the rest is not known. */
};

/* Asks for all at once, up to JETSTREAM_ASKED_MAX. A stream that is not there is ERROR_NOT_FOUND.
 */
void jetstream_ask_states(struct jetstream *jetstream, const char *const *streams, size_t count,
                          int64_t wait_ms, struct stream_state *states);
/* The same for one. Its failure is also `err`, as ERROR_BUSY. */
bool jetstream_ask_state(struct jetstream *jetstream, const char *stream,
                         struct stream_state *state, struct error *err);

/* Makes a consumer that pushes the stream from `first` on, with heartbeats and flow control, once
 * there is a subscription to its subject. It is on the node `leader`, unless that is empty. Returns
 * the subject, which the caller frees. */
char *jetstream_add_consumer(struct jetstream *jetstream, const char *stream, const char *leader,
                             uint64_t first, struct error *err);

/* Deletes the messages from `first` to `last`, which must not be past the stream's last.
 *
 * One purge would be quicker. But nats-server 2.9.10, when it restarts, replays any purge as one of
 * all that the stream held at the time, so a stream must never be purged. */
bool jetstream_delete(struct jetstream *jetstream, const char *stream, uint64_t first,
                      uint64_t last, struct error *err);

/* Reads JetStream's answer to a message that was published: the sequence that it got. */
bool jetstream_read_ack(natsMsg *ack, uint64_t *sequence, struct error *err);

#endif
