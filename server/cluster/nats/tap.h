/* Reads a stream in order, through a consumer of its own that it replaces whenever in doubt. One
 * thread at a time; it waits for the network.
 *
 * It reads only from the stream's leader. A node of nats-server 2.9.10 that has lost the lead keeps
 * the messages that it could not replicate, under sequences that others have given to other ones.
 */
#ifndef SERVER_CLUSTER_NATS_TAP_H
#define SERVER_CLUSTER_NATS_TAP_H

#include "server/cluster/nats/jetstream.h"

/* The last message that was read. */
struct tap_place {
    uint64_t sequence;
    int64_t stored_ns; /* JetStream's time for it. */
};

/* Set the first two, and zero the rest. */
struct tap {
    struct jetstream *jetstream;
    const char *stream;

    natsSubscription *subscription;
    struct stream_state source;
    uint64_t delivered;
    int64_t heard_ns;
    natsMsg *message;
};

enum tap_result {
    TAP_MESSAGE, /* The next one past the place. The stream may lack some before it. */
    TAP_IDLE,    /* The stream has none up to `reading->place`, which has only a sequence. */
    TAP_QUIET,   /* Nothing came for now. */
    TAP_REWOUND, /* The stream has other messages than those that were read up to the place. */
    TAP_FAILED,
};

/* Borrowed until the next call. */
struct tap_reading {
    struct tap_place place;
    natsMsg *message;
};

/* Waits for up to a second, or a few if it needs a new consumer. */
enum tap_result tap_next(struct tap *tap, struct tap_place place, struct tap_reading *reading,
                         struct error *err);
/* The next call makes a new consumer. */
void tap_close(struct tap *tap);

#endif
