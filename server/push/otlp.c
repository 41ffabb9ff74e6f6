/* OTLP/HTTP. An answer is in the encoding of its request. */
#include "server/push/routes.h"

#include "common/base/json.h"
#include "common/formats/otlp/reader.h"
#include "proto/otlp.pb-c.h"

#include <inttypes.h>

#define PROTOBUF "application/x-protobuf"

/* gRPC's. */
enum {
    CODE_INVALID_ARGUMENT = 3,
    CODE_UNAVAILABLE = 14,
};

struct request {
    enum otlp_signal signal;
    bool is_json;
};

static bool read_body(void *context, struct text body, int64_t now_ns,
                      const struct event_sink *sink, struct error *err)
{
    const struct request *request = context;
    struct source source = source_of(body);
    return request->is_json
               ? otlp_read_json(&source, &(struct read_options){.at_ns = now_ns}, sink, err)
               : otlp_read_protobuf(request->signal, body, now_ns, sink, err);
}

static GString *pack(const ProtobufCMessage *message)
{
    GString *body =
        g_string_set_size(g_string_new(NULL), protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, (uint8_t *)body->str);
    return body;
}

static void accept_request(void *context, struct http_conn *conn, uint64_t skipped,
                           const char *remarks)
{
    static const char *const keys[] = {[OTLP_TRACES] = "rejectedSpans",
                                       [OTLP_LOGS] = "rejectedLogRecords",
                                       [OTLP_METRICS] = "rejectedDataPoints"};
    const struct request *request = context;
    if (request->is_json) {
        GString *body = g_string_new("{");
        if (remarks != NULL) {
            g_string_append_printf(body,
                                   "\"partialSuccess\":{\"%s\":\"%" PRIu64 "\",\"errorMessage\":",
                                   keys[request->signal], skipped);
            json_append_string(body, text_of(remarks));
            g_string_append_c(body, '}');
        }
        http_reply(conn, HTTP_JSON, g_string_append(body, "}\n"));
        return;
    }
    Tailrace__Otlp__Answer__Part part = TAILRACE__OTLP__ANSWER__PART__INIT;
    MESSAGE_SET(&part, rejected, skipped);
    part.error_message = (char *)remarks;
    Tailrace__Otlp__Answer answer = TAILRACE__OTLP__ANSWER__INIT;
    answer.partial_success = remarks != NULL ? &part : NULL;
    http_reply(conn, PROTOBUF, pack(&answer.base));
}

static void refuse_request(void *context, struct http_conn *conn, enum http_refusal status,
                           const char *message)
{
    const struct request *request = context;
    int code = status == HTTP_UNAVAILABLE ? CODE_UNAVAILABLE : CODE_INVALID_ARGUMENT;
    if (request->is_json) {
        g_autofree char *digits = g_strdup_printf("%d", code);
        push_refuse_in_json(conn, status, digits, message);
        return;
    }
    Tailrace__Otlp__Refusal refusal = TAILRACE__OTLP__REFUSAL__INIT;
    MESSAGE_SET(&refusal, code, code);
    refusal.message = (char *)message;
    http_reply_status(conn, status, PROTOBUF, pack(&refusal.base));
}

static bool open_signal(struct pushes *pushes, struct http_conn *conn, enum otlp_signal signal)
{
    static const struct push_kind kinds[] = {
        [OTLP_TRACES] = {PUSH_OTLP_TRACES, read_body, accept_request, refuse_request, g_free},
        [OTLP_LOGS] = {PUSH_OTLP_LOGS, read_body, accept_request, refuse_request, g_free},
        [OTLP_METRICS] = {PUSH_OTLP_METRICS, read_body, accept_request, refuse_request, g_free},
    };
    enum push_encoding encoding = push_encoding_of(conn);
    struct request *request = g_new(struct request, 1);
    *request = (struct request){signal, encoding != PUSH_PROTOBUF};
    push_open(pushes, &kinds[signal], request, conn,
              encoding == PUSH_OTHER ? "Content-Type must be " PROTOBUF " or " HTTP_JSON : NULL);
    return true;
}

bool otlp_open_traces(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    return open_signal(context, conn, OTLP_TRACES);
}

bool otlp_open_logs(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    return open_signal(context, conn, OTLP_LOGS);
}

bool otlp_open_metrics(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    return open_signal(context, conn, OTLP_METRICS);
}
