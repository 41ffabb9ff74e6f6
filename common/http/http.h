/* HTTP, server-sent events and WebSockets on one port and one thread, which must never wait for
 * the disk or a query. Routes, handlers and mailbox tasks run on it, and only they may use a
 * connection. */
#ifndef COMMON_HTTP_HTTP_H
#define COMMON_HTTP_HTTP_H

#include "common/base/text.h"
#include "common/http/mailbox.h"
#include "common/http/options.h"
#include "common/http/role.h"

#include <stdint.h>

#define HTTP_SUBPROTOCOL "tailrace.v1"
#define HTTP_JSON "application/json"
#define HTTP_EVENT_STREAM "text/event-stream"
#define HTTP_ANY_PARAMETER "*"
/* Where a port with many routes lists them. A 404 points there. */
#define HTTP_INDEX_PATH "/api/v1"

/* One request, or one WebSocket. */
struct http_conn;

/* The ways in which a route may be asked. */
enum http_transport {
    HTTP_PLAIN = 1, /* GET and HEAD. */
    HTTP_WEBSOCKET = 2,
    HTTP_POST = 4, /* The handler is given the body. */
    HTTP_DELETE = 8,
};

enum http_refusal {
    HTTP_BAD_REQUEST = 400,
    HTTP_TOO_LARGE = 413,
    HTTP_UNSUPPORTED_TYPE = 415,
    HTTP_UNAVAILABLE = 503,
};

/* Routes may share a path if their methods differ. */
struct http_route {
    const char *path; /* Its last segment may be `{name}`, which is then a parameter. */
    const char *summary;
    unsigned transports;
    enum role role;
    /* Ends in NULL. Any other is refused, unless HTTP_ANY_PARAMETER is one. NULL reads none. */
    const char *const *parameters;
    /* Replies, or attaches a handler, or fails, and then the error is the reply. */
    bool (*open)(void *context, struct http_conn *conn, struct error *err);
    void *context;
};

struct http;

/* Checks the settings and reads their files. A wrong one is ERROR_INVALID. */
struct http *http_new(const struct http_options *options, struct error *err);
/* Before it starts: counts a name as its own in the header Host. */
void http_add_own_host(struct http *http, const char *name);
/* Listens, and starts the thread. Borrows the mailbox and the routes, of which the last has no
 * path. */
bool http_start(struct http *http, struct mailbox *mailbox, const struct http_route *routes,
                struct error *err);
/* Such as `https://0.0.0.0:7717`, once it has started. */
const char *http_url(const struct http *http);
/* For a client in the same process: a URL that reaches the port, and an ingest token, which is NULL
 * if none is needed. */
const char *http_own_url(const struct http *http);
const char *http_own_token(const struct http *http);
/* Reads the tokens and the certificate again, and logs the outcome. What cannot be read stays as it
 * was. Call it from the thread that will call http_stop(). */
void http_reload(struct http *http);
/* Stops listening, and gives what is under way up to 2 s to finish. Then it ends the thread, closes
 * what is left from the calling one, and frees it. Accepts NULL. */
void http_stop(struct http *http);

/* On the HTTP thread. */
void http_write_metrics(const struct http *http, GString *out);
/* See http_put_off(). */
void http_resume(struct http *http, uint64_t round);

/* While a route opens. */

/* Decoded, and borrowed until open() returns. NULL if it is absent or empty. */
const char *http_parameter(const struct http_conn *conn, const char *name);
const char *http_last_event_id(const struct http_conn *conn);
const char *http_content_type(const struct http_conn *conn);
const char *http_content_encoding(const struct http_conn *conn);
bool http_is_websocket(const struct http_conn *conn);
/* Whether the caller would also be let into a route with that role. */
bool http_has_role(const struct http_conn *conn, enum role role);
/* Whether the port has tokens at all. */
bool http_has_tokens(const struct http_conn *conn);
/* Has the reply set a cookie that stands for the caller's token, if the port has tokens. The route
 * must need one. Returns false if it has replied with a refusal instead. */
bool http_sign_in(struct http_conn *conn);
/* Has the reply clear that cookie, which no longer counts for http_has_role(). */
void http_sign_out(struct http_conn *conn);
/* For a GET that cannot be judged yet, a WebSocket's before its upgrade. Call it last, and return
 * its result. The route is opened anew for the request after http_resume() of this `round`, which
 * is above 0, or of a later one. It is refused if too many wait. */
bool http_put_off(struct http_conn *conn, uint64_t round, struct error *err);
/* The round that the request has waited for, or 0. */
uint64_t http_awaited_round(const struct http_conn *conn);

/* A piece of a WebSocket's message, or of a POST's body. */
struct http_fragment {
    const uint8_t *data;
    size_t size;
    size_t more_bytes;  /* Announced to follow. */
    bool is_open_ended; /* Yet more may follow those. */
    bool is_binary;
    bool is_last;
};

/* Only closed() is required, and it is the last call: the connection is then gone. */
struct http_handler {
    void (*closed)(void *state);
    /* After http_want_write(), once all that was sent has left for the kernel. */
    void (*writable)(void *state);
    /* Required for a POST. A body that is cut, malformed or silent for 60 s has no last fragment:
     * closed() comes instead. The route may reply before the last. */
    void (*received)(void *state, const struct http_fragment *fragment);
    void (*ponged)(void *state);
    /* The server is stopping. One that would go on for ever should finish what it has, and close.
     */
    void (*stopping)(void *state);
    /* Every `tick_seconds`, on streams and WebSockets. */
    void (*tick)(void *state);
    int tick_seconds;
};

void http_attach(struct http_conn *conn, const struct http_handler *handler, void *state);

/* For the reply or stream that begins next, unless that is an error. Neither holds a newline. */
void http_add_header(struct http_conn *conn, const char *name, const char *value);

/* Whole replies, at once or later. They detach the handler, without calling it. */

/* Takes the body. */
void http_reply(struct http_conn *conn, const char *content_type, GString *body);
void http_reply_error(struct http_conn *conn, const struct error *err);
/* For a protocol whose refusals have a form of their own. Takes the body. */
void http_reply_status(struct http_conn *conn, enum http_refusal status, const char *content_type,
                       GString *body);
/* For a route with large replies: fails if so many more bytes, and those of all the replies that
 * their clients have yet to take, are too many. */
bool http_check_room(const struct http_conn *conn, size_t bytes, struct error *err);

/* Streams and WebSockets. */

/* Begins a plain request's reply, whose length is not known. Attach a handler first. Call it in
 * open(), or later from a mailbox task: until then an error can still be the reply. writable()
 * follows, or for HEAD closed(). The stream is closed if its client leaves or, unless it is an
 * HTTP_EVENT_STREAM, takes nothing for 60 s. */
void http_start_stream(struct http_conn *conn, const char *content_type);
/* Marks the stream as whole, after all that was sent, and closes it. Call it at any time, also
 * right after http_send(). It detaches the handler, without calling it. */
void http_finish_stream(struct http_conn *conn);
void http_want_write(struct http_conn *conn);
/* Whether a WebSocket or a stream is as writable() would find it. */
bool http_can_send(const struct http_conn *conn);
/* One message or chunk, at most once in each writable(), or for each yes of http_can_send(). */
void http_send(struct http_conn *conn, const void *data, size_t size, bool is_binary);
/* Closes soon. A WebSocket is told the code and as much of the reason as fits. A stream is cut, in
 * a way that its client notices, unless the code is CLOSE_GOING_AWAY. */
void http_close(struct http_conn *conn, unsigned code, const char *reason);
/* Stops or resumes reading from a WebSocket or a body. One more fragment may still come. */
void http_pause(struct http_conn *conn, bool is_paused);
/* A WebSocket is pinged at its first tick 8 s after the last pong or call of this, and dropped at
 * its first 22 s after that ping. So its handler must have a tick. */
void http_keep_alive(struct http_conn *conn);
const char *http_peer(const struct http_conn *conn);

/* WebSocket close codes. */
enum {
    CLOSE_GOING_AWAY = 1001,
    CLOSE_PROTOCOL = 1002,
    CLOSE_NOT_BINARY = 1003,
    CLOSE_BAD_DATA = 1007,
    CLOSE_POLICY = 1008,
    CLOSE_TOO_LARGE = 1009,
    CLOSE_SERVER_FAILED = 1011,
    CLOSE_TRY_LATER = 1013,
};

#endif
