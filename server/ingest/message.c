#include "server/ingest/message.h"

#include "common/http/http.h"
#include "proto/orders.h"
#include "proto/profilers.h"
#include "server/ingest/repeats.h"

#include <inttypes.h>

enum {
    FRAME_FIELD_TAG = 2 << 3 | 2,
    LENGTH_BYTES_MAX = 3,
    NAME_BYTES_MAX = 255,
    LABELS_BYTES_MAX = 64 << 10,
};

/* Nearly every message is just a frame, which protobuf-c would copy. */
static bool find_lone_frame(const uint8_t *data, size_t size, struct up *up)
{
    if (size == 0 || data[0] != FRAME_FIELD_TAG) {
        return false;
    }
    size_t length = 0;
    for (size_t at = 1; at < size && at <= LENGTH_BYTES_MAX; at++) {
        length |= (size_t)(data[at] & 0x7f) << (7 * (at - 1));
        if (data[at] < 0x80) {
            up->is_frame_in_place = length == size - at - 1;
            up->frame = up->is_frame_in_place ? data + at + 1 : NULL;
            up->frame_bytes = length;
            break;
        }
    }
    return up->is_frame_in_place;
}

static bool check_name(const char *what, const char *name, struct error *err)
{
    return text_of(name).size <= NAME_BYTES_MAX ||
           error_set(err, ERROR_LIMIT, "%s is past the limit of %d bytes", what, NAME_BYTES_MAX);
}

static bool check_hello(const Tailrace__Hello *hello, struct error *err)
{
    if (protobuf_c_message_get_packed_size(&hello->base) > LABELS_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "Hello is past the limit of 64KiB; send fewer labels");
    }
    return check_name("the host's name", hello->host, err) &&
           check_name("the collector's version", hello->version, err);
}

static bool check_roster(const Tailrace__Roster *roster, struct error *err)
{
    return (roster->n_processes <= ROSTER_PROCESSES_MAX &&
            protobuf_c_message_get_packed_size(&roster->base) <= ROSTER_BYTES_MAX) ||
           error_set(err, ERROR_LIMIT, "the Roster is past the limit of %d processes or %dKiB",
                     ROSTER_PROCESSES_MAX, ROSTER_BYTES_MAX >> 10);
}

static bool check_notices(const Tailrace__Notices *notices, struct error *err)
{
    return (notices->n_firings <= NOTICES_FIRINGS_MAX && notices->n_parts <= NOTICES_PARTS_MAX) ||
           error_set(err, ERROR_LIMIT, "the Notices are past the limit of %d firings or %d parts",
                     NOTICES_FIRINGS_MAX, NOTICES_PARTS_MAX);
}

static bool take_skip(const Tailrace__Skip *skip, struct up *up, struct error *err)
{
    if (skip->stream.len != STREAM_ID_BYTES || skip->next_sequence == 0) {
        return error_set(err, ERROR_INVALID,
                         "a Skip needs a stream id of %d bytes and a sequence from 1",
                         STREAM_ID_BYTES);
    }
    up->has_skip = true;
    memcpy(up->skip_to.stream.bytes, skip->stream.data, STREAM_ID_BYTES);
    up->skip_to.sequence = skip->next_sequence;
    up->skip_to.tally = skip->next_tally;
    up->skip_cause = text_of(skip->cause).size > 0 ? skip->cause : NULL;
    return check_name("a Skip's cause", skip->cause, err);
}

static bool unpack(const uint8_t *data, size_t size, struct arena *arena, struct up *up,
                   struct error *err)
{
    arena_reset(arena);
    const Tailrace__Up *message = message_unpack(arena, &tailrace__up__descriptor, data, size);
    if (arena_has_run_out(arena)) {
        return error_set(err, ERROR_LIMIT, "decoded, the message is past the limit of %dMiB",
                         UP_ARENA_BYTES >> 20);
    }
    if (message == NULL) {
        return error_set(err, ERROR_INVALID, "the message is not a tailrace.Up");
    }
    if (message->has_frame) {
        up->frame = message->frame.len > 0 ? message->frame.data : data;
        up->frame_bytes = message->frame.len;
    }
    up->hello = message->hello;
    up->clock = message->clock;
    up->roster = message->roster;
    up->notices = message->notices;
    return (message->hello == NULL || check_hello(message->hello, err)) &&
           (message->roster == NULL || check_roster(message->roster, err)) &&
           (message->notices == NULL || check_notices(message->notices, err)) &&
           (message->skip == NULL || take_skip(message->skip, up, err));
}

static bool check_frame(struct up *up, struct batch *batch, struct up_fault *fault)
{
    struct frame_header header = {0};
    if (!frame_check(up->frame, up->frame_bytes, &header, &fault->err)) {
        /* A newer version is no refusal, which would have the collector discard the frame. */
        return fault->err.code == ERROR_UNSUPPORTED &&
               error_prefix(&fault->err, "upgrade the server");
    }
    if (!frame_decode(up->frame, up->frame_bytes, batch, &fault->err) ||
        !repeats_check(batch, &fault->err)) {
        fault->is_refusal = true;
        fault->name = header.name;
        return error_prefix(&fault->err, "refused frame %" PRIu64, header.name.sequence);
    }
    if (header.name.sequence == 0) {
        return error_set(&fault->err, ERROR_INVALID, "frame has sequence 0; they start at 1");
    }
    up->frame_name = header.name;
    up->frame_lost = batch->summary.lost;
    return true;
}

bool up_parse(const uint8_t *data, size_t size, struct arena *arena, struct batch *batch,
              struct up *up, struct up_fault *fault)
{
    *up = (struct up){0};
    fault->is_refusal = false;
    if ((find_lone_frame(data, size, up) || unpack(data, size, arena, up, &fault->err)) &&
        (up->frame == NULL || check_frame(up, batch, fault))) {
        return true;
    }
    fault->close_code = fault->err.code == ERROR_LIMIT ? CLOSE_TOO_LARGE : CLOSE_BAD_DATA;
    return false;
}

static ProtobufCBinaryData stream_bytes(struct stream_id *stream)
{
    return (ProtobufCBinaryData){sizeof stream->bytes, stream->bytes};
}

void down_encode(GByteArray *out, const struct down *parts)
{
    Tailrace__Down down = TAILRACE__DOWN__INIT;
    Tailrace__Welcome welcome = TAILRACE__WELCOME__INIT;
    welcome.version = TAILRACE_VERSION;
    MESSAGE_SET(&welcome, gives_orders, true);
    down.welcome = parts->welcomes ? &welcome : NULL;

    Tailrace__ClockOffset offset = TAILRACE__CLOCK_OFFSET__INIT;
    MESSAGE_SET(&offset, ns, parts->clock.ns);
    MESSAGE_SET(&offset, error_ns, (uint64_t)parts->clock.error_ns);
    down.clock_offset = parts->clock.is_known ? &offset : NULL;
    down.has_clock_probe = parts->clock_probe != 0;
    down.clock_probe = parts->clock_probe;

    g_autofree Tailrace__Ack *acks = g_new(Tailrace__Ack, parts->acks->len);
    down.n_acks = parts->acks->len;
    down.acks = g_new(Tailrace__Ack *, down.n_acks);
    for (size_t i = 0; i < down.n_acks; i++) {
        struct ack *ack = &g_array_index(parts->acks, struct ack, i);
        tailrace__ack__init(&acks[i]);
        acks[i].has_stream = acks[i].has_sequence = true;
        acks[i].stream = stream_bytes(&ack->stream);
        acks[i].sequence = ack->sequence;
        down.acks[i] = &acks[i];
    }

    Tailrace__Refusal refusal = TAILRACE__REFUSAL__INIT;
    struct up_fault *refused = parts->refused;
    if (refused != NULL) {
        refusal.has_stream = refusal.has_sequence = true;
        refusal.stream = stream_bytes(&refused->name.stream);
        refusal.sequence = refused->name.sequence;
        refusal.reason = refused->err.message;
        down.refusal = &refusal;
    }
    message_append(out, &down.base);
    g_free(down.acks);
}
