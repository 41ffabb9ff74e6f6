#include "collector/uplink/link.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/units.h"
#include "proto/link.pb-c.h"
#include "proto/message.h"

#include <math.h>

enum {
    UNPACKED_BYTES_MAX = 4 << 20
};

struct link link_begin(struct spool *spool, const struct host *host, struct inbox *inbox)
{
    spool_rewind(spool);
    return (struct link){.spool = spool, .host = host, .inbox = inbox};
}

static void append_hello(const struct host *host, GByteArray *out)
{
    guint count = host->labels->len;
    g_autofree Tailrace__Label *labels = g_new(Tailrace__Label, count);
    g_autofree Tailrace__Label **pointers = g_new(Tailrace__Label *, count);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
    for (guint i = 0; i < count; i++) {
        struct event_label label = g_array_index(host->labels, struct event_label, i);
        tailrace__label__init(&labels[i]);
        labels[i].key = g_string_chunk_insert_len(strings, label.key.data, (gssize)label.key.size);
        labels[i].value =
            g_string_chunk_insert_len(strings, label.value.data, (gssize)label.value.size);
        pointers[i] = &labels[i];
    }
    Tailrace__Hello hello = TAILRACE__HELLO__INIT;
    hello.host = (char *)host->name;
    hello.n_labels = count;
    hello.labels = pointers;
    hello.version = (char *)TAILRACE_VERSION;
    MESSAGE_SET(&hello, takes_orders, true);
    Tailrace__Up up = TAILRACE__UP__INIT;
    up.hello = &hello;
    message_append(out, &up.base);
}

static void append_item(struct spool_item *item, GByteArray *out)
{
    Tailrace__Up up = TAILRACE__UP__INIT;
    Tailrace__Skip skip = TAILRACE__SKIP__INIT;
    if (item->frame != NULL) {
        up.has_frame = true;
        up.frame = (ProtobufCBinaryData){item->frame_bytes, (uint8_t *)item->frame};
    } else {
        skip.has_stream = true;
        skip.stream = (ProtobufCBinaryData){STREAM_ID_BYTES, item->place.stream.bytes};
        MESSAGE_SET(&skip, next_sequence, item->place.sequence);
        MESSAGE_SET(&skip, next_tally, item->place.tally);
        skip.cause = (char *)item->cause;
        up.skip = &skip;
    }
    message_append(out, &up.base);
}

static void append_reading(const struct link *link, int64_t now_ns, GByteArray *out)
{
    Tailrace__ClockReading reading = TAILRACE__CLOCK_READING__INIT;
    MESSAGE_SET(&reading, probe, link->probe);
    MESSAGE_SET(&reading, wall_ns, link->probed_wall_ns);
    MESSAGE_SET(&reading, held_ns, (uint64_t)(now_ns - link->probed_ns));
    Tailrace__Up up = TAILRACE__UP__INIT;
    up.clock = &reading;
    message_append(out, &up.base);
}

bool link_next(struct link *link, int64_t now_ns, GByteArray *out)
{
    if (!link->has_greeted) {
        append_hello(link->host, out);
        link->has_greeted = true;
        return true;
    }
    if (link->probe != 0) {
        append_reading(link, now_ns, out);
        link->probe = 0;
        return true;
    }
    struct spool_item item;
    if (!link->is_welcome || !spool_next(link->spool, &item)) {
        return false;
    }
    append_item(&item, out);
    return true;
}

static bool is_far_off(struct clock_offset clock)
{
    return fabs((double)clock.ns) - (double)clock.error_ns >= NS_PER_SECOND;
}

static void take_offset(struct link *link, const Tailrace__ClockOffset *offset)
{
    bool was_far_off = is_far_off(link->clock);
    link->clock = (struct clock_offset){.is_known = true,
                                        .ns = MAX(offset->ns, -INT64_MAX),
                                        .error_ns = (int64_t)MIN(offset->error_ns, INT64_MAX)};
    if (is_far_off(link->clock) && !was_far_off) {
        log_warn("this host's clock is %s %s the server's, and so are its events' times",
                 units_format_duration(ABS(link->clock.ns)).text,
                 link->clock.ns > 0 ? "ahead of" : "behind");
    }
}

static Tailrace__Orders *new_empty_plan(void)
{
    Tailrace__Orders *orders = g_new(Tailrace__Orders, 1);
    tailrace__orders__init(orders);
    orders->plan = g_new(Tailrace__Plan, 1);
    tailrace__plan__init(orders->plan);
    return orders;
}

static const char *take_down(struct link *link, const Tailrace__Down *down, int64_t now_ns,
                             int64_t wall_ns)
{
    link->is_welcome = link->is_welcome || down->welcome != NULL;
    if (down->clock_probe != 0) {
        link->probe = down->clock_probe;
        link->probed_ns = now_ns;
        link->probed_wall_ns = wall_ns;
    }
    if (down->clock_offset != NULL) {
        take_offset(link, down->clock_offset);
    }
    for (size_t i = 0; i < down->n_acks; i++) {
        const Tailrace__Ack *ack = down->acks[i];
        if (ack->stream.len == STREAM_ID_BYTES &&
            spool_acknowledge(link->spool, (const void *)ack->stream.data, ack->sequence)) {
            link->has_progressed = true;
        }
    }
    const Tailrace__Refusal *refusal = down->refusal;
    if (refusal != NULL && refusal->stream.len == STREAM_ID_BYTES) {
        log_warn("the server refused a frame, whose events count as lost: %s",
                 refusal->reason != NULL ? refusal->reason : "it gave no reason");
        spool_refuse(link->spool, (const void *)refusal->stream.data, refusal->sequence);
        link->has_progressed = true;
    }
    Tailrace__Orders *orders = down->orders != NULL ? message_copy(&down->orders->base) : NULL;
    if (down->welcome != NULL && !down->welcome->gives_orders && orders == NULL) {
        orders = new_empty_plan();
    }
    bool has_room = orders == NULL || inbox_put(link->inbox, orders);
    return has_room ? NULL : "it sent orders faster than they could be followed";
}

const char *link_receive(struct link *link, const uint8_t *data, size_t size, int64_t now_ns,
                         int64_t wall_ns)
{
    struct arena *arena = arena_new(UNPACKED_BYTES_MAX);
    const Tailrace__Down *down = message_unpack(arena, &tailrace__down__descriptor, data, size);
    const char *fault = down != NULL ? take_down(link, down, now_ns, wall_ns)
                                     : "it sent a message that is malformed, or over 4MiB decoded";
    arena_free(arena);
    return fault;
}
