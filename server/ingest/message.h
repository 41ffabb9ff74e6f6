/* The messages of the link (proto/link.proto): checks an Up, apart from its order, and encodes a
 * Down. No I/O. */
#ifndef SERVER_INGEST_MESSAGE_H
#define SERVER_INGEST_MESSAGE_H

#include "proto/clock_offset.h"
#include "proto/frame.h"
#include "proto/link.pb-c.h"
#include "proto/message.h"

enum {
    UP_BYTES_MAX = 1 << 20,
    UP_ARENA_BYTES = 4 << 20,
};

/* Why a link is closed. */
struct up_fault {
    unsigned close_code;
    struct error err;
    bool is_refusal; /* The frame `name` came as it was sent, and will never be taken. */
    struct frame_name name;
};

/* Its parts point into the message's bytes or the arena. Any may be absent. */
struct up {
    const Tailrace__Hello *hello;
    const Tailrace__ClockReading *clock;
    const Tailrace__Roster *roster;
    const Tailrace__Notices *notices;

    bool has_skip;
    struct frame_name skip_to;
    const char *skip_cause;

    const uint8_t *frame;
    size_t frame_bytes;
    bool is_frame_in_place; /* In the message's bytes. */
    struct frame_name frame_name;
    uint64_t frame_lost;
};

/* Resets `arena`, and decodes into `batch`. */
bool up_parse(const uint8_t *data, size_t size, struct arena *arena, struct batch *batch,
              struct up *up, struct up_fault *fault);

struct ack {
    struct stream_id stream;
    uint64_t sequence;
};

struct down {
    bool welcomes;
    GArray *acks;             /* Of struct ack. */
    struct up_fault *refused; /* May be NULL. */
    uint64_t clock_probe;     /* 0 for none. */
    struct clock_offset clock;
};

void down_encode(GByteArray *out, const struct down *parts);

#endif
