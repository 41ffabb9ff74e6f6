#include "collector/flight/firing.h"

#include "proto/batch_builder.h"
#include "proto/message.h"

enum {
    KEPT_FRAMES = 8
};

static bool encode_within_limit(const struct event *event, GByteArray *out)
{
    struct batch_builder *builder = batch_builder_new();
    batch_builder_add(builder, event);
    batch_builder_finish(builder, g_byte_array_set_size(out, 0));
    batch_builder_free(builder);
    return out->len <= FIRING_EVENT_BYTES_MAX;
}

/* Leaves out more and more of it until it fits. */
static bool encode_event(struct event event, GByteArray *out)
{
    if (encode_within_limit(&event, out)) {
        return true;
    }
    event.frame_count = MIN(event.frame_count, KEPT_FRAMES);
    if (encode_within_limit(&event, out)) {
        return true;
    }
    event.frame_count = 0;
    event.span_count = 0;
    event.attr_count = 0;
    event.process.label_count = 0;
    return encode_within_limit(&event, out);
}

Tailrace__Firing *firing_new(const Tailrace__Trigger *trigger, const struct event *event,
                             struct window window, int64_t now_ns)
{
    Tailrace__Firing firing = TAILRACE__FIRING__INIT;
    MESSAGE_SET(&firing, snapshot, ((uint64_t)g_random_int() << 32 | g_random_int()) | 1);
    MESSAGE_SET(&firing, fired_ns, now_ns);
    MESSAGE_SET(&firing, from_ns, window.from_ns);
    MESSAGE_SET(&firing, to_ns, window.to_ns);
    if (trigger != NULL) {
        firing.trigger = trigger->name;
        firing.where = trigger->where;
        MESSAGE_SET(&firing, trigger_id, trigger->id);
    }
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    firing.has_event = encode_event(*event, bytes);
    firing.event = (ProtobufCBinaryData){bytes->len, bytes->data};
    return firing_copy(&firing);
}

Tailrace__Firing *firing_copy(const Tailrace__Firing *firing)
{
    return message_copy(&firing->base);
}

void firing_free(Tailrace__Firing *firing)
{
    tailrace__firing__free_unpacked(firing, NULL);
}
