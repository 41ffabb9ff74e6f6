#include "server/control/witness.h"

#include "common/formats/event_json.h"
#include "proto/batch_builder.h"
#include "proto/orders.h"

enum {
    NAME_CHARACTERS_MAX = 255
};

static char *copy_cut(struct text text)
{
    g_autofree char *start =
        g_strndup(text.size > 0 ? text.data : "", MIN(text.size, WITNESS_JSON_BYTES_MAX));
    return g_utf8_substring(start, 0, MIN(g_utf8_strlen(start, -1), NAME_CHARACTERS_MAX));
}

/* NULL if it is too long. */
static char *render(struct batch *batch, uint32_t row)
{
    g_autoptr(GString) json = g_string_new(NULL);
    struct event_json *writer = event_json_new(false);
    event_json_begin(writer, batch);
    event_json_append(writer, row, json);
    event_json_free(writer);
    return json->len <= WITNESS_JSON_BYTES_MAX ? g_strdup(json->str) : NULL;
}

/* A few bytes of a batch can name one long string many times over. */
static char *render_bounded(struct event event)
{
    if (batch_event_bytes(&event) > WITNESS_JSON_BYTES_MAX) {
        return NULL;
    }
    struct batch_builder *builder = batch_builder_new();
    batch_builder_add(builder, &event);
    g_autoptr(GByteArray) encoded = g_byte_array_new();
    (void)batch_builder_finish(builder, encoded);
    batch_builder_free(builder);
    struct batch *batch = batch_new();
    struct error ignored;
    char *json =
        batch_decode(batch, encoded->data, encoded->len, &ignored) ? render(batch, 0) : NULL;
    batch_free(batch);
    return json;
}

struct witness *witness_new(struct batch *batch, uint32_t row)
{
    struct event event;
    batch_read_event(batch, row, &event);
    struct witness *witness = g_new(struct witness, 1);
    *witness = (struct witness){
        .json = render_bounded(event),
        .name = copy_cut(event.name),
        .host = copy_cut(event.process.host),
        .service = copy_cut(event.process.service),
        .has_pid = event.process.has_pid,
        .pid = event.process.pid,
        .time_ns = event.time_ns,
        .dur_ns = event.has_dur ? event.dur_ns : 0,
    };
    if (witness->json == NULL) {
        event.attr_count = event.frame_count = event.span_count = event.process.label_count = 0;
        witness->json = render_bounded(event);
    }
    return witness;
}

struct witness *witness_decode(ProtobufCBinaryData encoded, const char *host)
{
    struct batch *batch = batch_new();
    struct error ignored;
    struct witness *witness = NULL;
    if (encoded.len > 0 && encoded.len <= FIRING_EVENT_BYTES_MAX &&
        batch_decode(batch, encoded.data, encoded.len, &ignored) && batch->count == 1) {
        witness = witness_new(batch, 0);
    } else {
        witness = g_new(struct witness, 1);
        *witness =
            (struct witness){.name = g_strdup(""), .host = g_strdup(host), .service = g_strdup("")};
    }
    batch_free(batch);
    return witness;
}

struct witness *witness_copy(const struct witness *witness)
{
    struct witness *copy = g_memdup2(witness, sizeof *witness);
    copy->json = g_strdup(witness->json);
    copy->name = g_strdup(witness->name);
    copy->host = g_strdup(witness->host);
    copy->service = g_strdup(witness->service);
    return copy;
}

void witness_free(struct witness *witness)
{
    if (witness != NULL) {
        g_free(witness->json);
        g_free(witness->name);
        g_free(witness->host);
        g_free(witness->service);
        g_free(witness);
    }
}
