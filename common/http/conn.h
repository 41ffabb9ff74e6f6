/* What the files of this folder share. A request goes from http.c, which accepts its socket,
 * through lobby.c (its head), request.c (its route) and gate.c (who may ask) to the route; then
 * raw.c reads its body, and conn.c sends the answer. */
#ifndef COMMON_HTTP_CONN_H
#define COMMON_HTTP_CONN_H

#include "common/http/body.h"
#include "common/http/head.h"
#include "common/http/http.h"
#include "common/http/listener.h"
#include "common/http/site.h"
#include "common/http/tls.h"
#include "common/http/tokens.h"

#include <libwebsockets.h>
#include <pthread.h>

enum {
    RECEIVE_BYTES = 128 << 10,
    STALL_SECONDS = 60, /* For a client to send more of a body, or to take a piece of a reply. */
    STATUS_HEAD_TOO_LARGE = 431,
    STATUSES = 600,
};

/* A socket that waits for a request. */
struct visitor {
    GList place;
    int fd;                /* -1 once a connection, or the library, has taken it. */
    struct tunnel *tunnel; /* NULL without TLS. */
    struct head head;
    int64_t since_ns; /* It came, was answered, or began its next request. */
    bool is_idle;     /* It has been answered, and has not begun another request. */
    uint64_t round;   /* Of http_put_off(), or 0. */
};

struct lobby {
    int epoll_fd;
    bool is_ready;   /* That descriptor. */
    GQueue visitors; /* The oldest first. */
    struct task sweep;
    GQueue put_off; /* Visitors with a whole head. */
    uint64_t resumed_round;
    bool has_resumed; /* Some of them may be due. */
};

struct http {
    struct http_options options;
    struct listen_address address;
    char *url;
    char *own_url;
    char *own_token;
    struct site *site;
    bool takes_any_host;
    struct tokens *tokens;           /* NULL if none is needed. */
    struct certificate *certificate; /* NULL without TLS, as is the next. */
    struct tls *tls;
    bool has_reload_failed;

    const struct http_route *routes;
    struct mailbox *mailbox;
    struct lws_context *context;
    struct lws_vhost *vhost;
    int listen_fd;
    int epoll_fd; /* The listener, the mailbox, and connections that wait for their reply. */
    int dead_fd;  /* A socket that is connected to nothing. */
    int fd_limit;
    /* Of the sockets that anybody can hold: so many may be in the lobby, and so many stalled in
     * `answering`. */
    unsigned unproven_max;
    struct lobby lobby;
    struct visitor *parsed; /* Whose head the library is parsing. */
    GQueue conns;
    GSequence *ticks; /* Of those that have one, the next first. */
    lws_sorted_usec_list_t tick_timer;
    GQueue answering; /* Those with a whole reply, by when they last took a piece of it. */
    uint64_t answers[STATUSES];
    pthread_t thread;
    bool has_thread;
    int64_t hurried_ns;
    struct task accept; /* For connections that were left in the backlog. */
    struct task stop;
    bool is_stopping;
    bool has_stopped;
    int stop_turns_left;
    lws_sorted_usec_list_t stop_timer;
    GByteArray *outgoing; /* With the room that libwebsockets wants in front. */
    size_t unsent_bytes;
    uint8_t incoming[RECEIVE_BYTES];
};

enum conn_mode {
    CONN_WAITING, /* For the reply to begin. */
    CONN_REPLY,
    CONN_DRAINING, /* The reply has left, and the client may still be sending. */
    CONN_STREAM,
    CONN_FINISHING, /* A stream that lacks only its last chunk. */
    CONN_FINISHED,
    CONN_UPGRADING,
    CONN_WEBSOCKET,
};

enum ping_state {
    PING_NONE,
    PING_DUE,
    PING_SENT,
};

/* What a request says of a browser's sign-in. */
struct session {
    char *cookie_name;
    bool has_cookie;      /* Of that name, valid or not. */
    bool rests_on_cookie; /* It has that, and no Authorization. */
    bool is_own_page;     /* Nothing shows that another origin is behind it. */
    bool is_https;        /* As the browser sees it. */
};

struct http_conn {
    struct http *http;
    GList place;           /* In http->conns. */
    struct tunnel *tunnel; /* NULL without TLS. */
    struct lws *wsi;
    enum conn_mode mode;
    char peer[64];
    const struct http_handler *handler;
    void *state;
    GSequenceIter *tick_place; /* In http->ticks, or NULL. */
    int64_t tick_ns;
    int64_t kept_alive_ns;
    enum ping_state ping; /* Since then. */

    enum role role;
    char *token_digest;
    struct session session;
    bool
        is_from_script; /* Of a page, which would rather not have the browser ask for a password. */
    char *allowed_origin; /* Another site, whose page may read the answer. */

    GHashTable *parameters; /* Until the route has opened. */
    char *last_event_id;
    char *content_type;
    char *content_encoding;
    uint64_t round; /* That it is to wait for, or has waited for. */
    bool is_head;
    bool is_post;
    bool is_pprof;     /* The client looks like `go tool pprof`. */
    bool is_chunkable; /* HTTP/1.0 has no chunks. */
    bool is_last;      /* No request may follow on this socket. */
    bool is_watched;
    bool is_put_off;
    bool is_raw; /* All are, but for WebSockets and requests for one. */

    struct body upload;
    bool expects_continue; /* Until that is sent. */
    bool is_paused;
    lws_sorted_usec_list_t stall;

    GString *headers; /* The route's own. */
    GString *head;    /* Until it is sent. */
    GString *body;
    size_t body_sent;
    GList answering_place; /* Has data while it is in http->answering. */
    int64_t answered_ns;
    bool is_broken;
    unsigned close_code; /* Not 0 once it should close. */
    char close_reason[124];
};

/* http.c */

/* Keeps the thread from resting between its turns for a moment, since somebody waits for it. */
void http_hurry(struct http *http);
/* Closes the socket if too many are open. */
bool http_keep_socket(const struct http *http, int fd);
/* Sends a 503, if the socket takes it at once, to one that there is no room to keep any longer. */
void http_turn_away(int fd, unsigned limit, const char *of_what);
/* Opens the request of a tidy head, and takes the visitor's socket, unless the library cannot read
 * it. Not from one of the library's callbacks. */
void http_parse(struct http *http, struct visitor *visitor);

/* lobby.c */
void lobby_open(struct http *http);
void lobby_close(struct http *http);
/* Whether a new socket would push out only one that has had time for its request. */
bool lobby_has_room(const struct http *http);
/* Takes the socket, and the caller's hold on the tunnel. */
void lobby_admit(struct http *http, int fd, struct tunnel *tunnel, bool is_new);
/* Not from one of the library's callbacks. */
void lobby_serve(struct http *http);
/* Takes the socket of a connection that is put off. The caller has the library close the rest. */
void lobby_put_off(struct http_conn *conn, const struct head *head);
/* Opens again the requests that are due. Not from one of the library's callbacks. */
void lobby_resume(struct http *http);

/* settings.c */
bool settings_read(struct http *http, struct error *err);
void settings_free(struct http *http);

/* gate.c */

/* What a request's headers say of where it comes from. Absent ones are NULL. */
struct caller {
    const char *host;
    const char *origin;
    const char *fetch_site;
    const char *fetch_dest;
    const char *referer;
    const char *authorization;
    const char *cookies;
    const char *requested_with;
    bool is_options;
};

/* Replies if the request may not go on. */
bool gate_admit(struct http_conn *conn, const struct caller *caller, enum role role);
/* Replies with a 401 or a 403, and returns false. */
bool gate_refuse(struct http_conn *conn, unsigned status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Drops the connections whose token no longer serves, and returns how many. */
unsigned gate_drop_withdrawn(struct http *http);

/* session.c: fills conn->session, and finds the digest of the caller's token. */
void session_read(struct http_conn *conn, const struct caller *caller);

/* raw.c */

/* Takes the visitor's socket. NULL on failure. */
struct http_conn *raw_open(struct http *http, struct visitor *visitor);
/* Once a POST's route has attached its handler. */
void raw_begin_body(struct http_conn *conn);
void raw_read(struct http_conn *conn);
void raw_pause(struct http_conn *conn, bool is_paused);
/* Returns what a libwebsockets callback should. */
int raw_end_reply(struct http_conn *conn);

/* request.c: checks the request that `wsi` has parsed, and opens its route. Whatever is wrong
 * becomes the reply. */
void request_open(struct http_conn *conn, struct lws *wsi);

/* conn.c */
struct http_conn *conn_new(struct http *http, struct lws *wsi, struct tunnel *tunnel,
                           enum conn_mode mode);
/* Tells the handler. Accepts NULL. */
void conn_free(struct http_conn *conn);
/* The library closes it after this turn, so pointers to it stay good until then. */
void conn_drop(struct http_conn *conn);
/* Sets the epoll events that it waits for. */
bool conn_watch(struct http_conn *conn, uint32_t events);
void conn_unwatch(struct http_conn *conn);
/* Returns its socket under a new number, or -1. The library is left a dead one under the old, so
 * that it cannot shut this one down. */
int conn_take_socket(struct http_conn *conn);
void conn_stop_library_reads(struct http_conn *conn, bool is_stopped);
/* NULL for a status that is never sent. */
const char *conn_status_phrase(unsigned status);
void conn_refuse(struct http_conn *conn, unsigned status, const char *code, const char *message);
/* Returns what a libwebsockets callback should. It may free the connection. */
int conn_write(struct http_conn *conn);

/* ticks.c */

void conn_schedule_tick(struct http_conn *conn);
void conn_cancel_tick(struct http_conn *conn);

#endif
