/* Pyroscope's two protocols. The newer is a call of Connect, whose form of refusal both have. */
#include "server/push/routes.h"

#include "common/base/json.h"
#include "common/formats/pyroscope/reader.h"

#include <inttypes.h>

#define PROTOBUF "application/proto"

struct request {
    bool is_json;
    struct pyroscope_request parameters; /* Of /ingest. */
};

static void release(void *context)
{
    struct pyroscope_request *parameters = &((struct request *)context)->parameters;
    g_free(parameters->name);
    g_free(parameters->from);
    g_free(parameters->until);
    g_free(parameters->format);
    g_free(parameters->sample_rate);
    g_free(parameters->units);
    g_free(parameters->content_type);
    g_free(context);
}

static void accept_request(void *context, struct http_conn *conn, uint64_t skipped,
                           const char *remarks)
{
    const struct request *request = context;
    GString *body = g_string_new(request->is_json ? "{" : NULL);
    if (request->is_json && remarks != NULL) {
        g_string_append_printf(body, "\"skipped\":%" PRIu64 ",\"warnings\":[", skipped);
        json_append_string(body, text_of(remarks));
        g_string_append_c(body, ']');
    }
    g_string_append(body, request->is_json ? "}\n" : "");
    http_reply(conn, request->is_json ? HTTP_JSON : PROTOBUF, body);
}

static void refuse_request(void *context G_GNUC_UNUSED, struct http_conn *conn,
                           enum http_refusal status, const char *message)
{
    const char *code = status == HTTP_UNAVAILABLE ? "\"unavailable\"" : "\"invalid_argument\"";
    push_refuse_in_json(conn, status, code, message);
}

static bool read_ingest(void *context, struct text body, int64_t now_ns,
                        const struct event_sink *sink, struct error *err)
{
    return pyroscope_read_ingest(&((struct request *)context)->parameters, body, now_ns, sink, err);
}

bool pyroscope_open_ingest(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    static const struct push_kind kind = {PUSH_PYROSCOPE, read_ingest, accept_request,
                                          refuse_request, release};
    struct request *request = g_new(struct request, 1);
    request->is_json = true;
    request->parameters = (struct pyroscope_request){
        .name = g_strdup(http_parameter(conn, "name")),
        .from = g_strdup(http_parameter(conn, "from")),
        .until = g_strdup(http_parameter(conn, "until")),
        .format = g_strdup(http_parameter(conn, "format")),
        .sample_rate = g_strdup(http_parameter(conn, "sampleRate")),
        .units = g_strdup(http_parameter(conn, "units")),
        .content_type = g_strdup(http_content_type(conn)),
    };
    push_open(context, &kind, request, conn, NULL);
    return true;
}

static bool read_push(void *context, struct text body, int64_t now_ns,
                      const struct event_sink *sink, struct error *err)
{
    return pyroscope_read_push(body, ((struct request *)context)->is_json, now_ns, sink, err);
}

bool pyroscope_open_push(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    static const struct push_kind kind = {PUSH_PYROSCOPE, read_push, accept_request, refuse_request,
                                          release};
    enum push_encoding encoding = push_encoding_of(conn);
    struct request *request = g_new0(struct request, 1);
    request->is_json = encoding == PUSH_JSON;
    push_open(context, &kind, request, conn,
              encoding == PUSH_OTHER ? "Content-Type must be " PROTOBUF " or " HTTP_JSON
                                       "; gRPC is not served"
                                     : NULL);
    return true;
}
