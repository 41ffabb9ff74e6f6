/* What the files of this folder share. */
#ifndef SERVER_HTTP_CONN_H
#define SERVER_HTTP_CONN_H

#include "server/http/http.h"

#include <libwebsockets.h>
#include <pthread.h>

struct http {
    const struct http_route *routes;
    struct mailbox *mailbox;
    struct lws_context *context;
    struct lws_vhost *vhost;
    int listen_fd;
    int epoll_fd; /* The listener, the mailbox, and connections that wait for their reply. */
    int fd_limit;
    pthread_t thread;
    struct task stop;
    bool is_stopping;
    GByteArray *outgoing; /* With the room that libwebsockets wants in front. */
    size_t unsent_bytes;
};

enum conn_mode {
    CONN_WAITING, /* For the reply to begin. */
    CONN_REPLY,
    CONN_STREAM,
    CONN_FINISHING, /* A stream that lacks only its last chunk. */
    CONN_FINISHED,
    CONN_UPGRADING,
    CONN_WEBSOCKET,
};

struct http_conn {
    struct http *http;
    struct lws *wsi;
    enum conn_mode mode;
    char peer[64];
    const struct http_handler *handler;
    void *state;

    GHashTable *parameters; /* Until the route has opened. */
    char *last_event_id;
    bool is_head;
    bool is_chunkable; /* HTTP/1.0 has no chunks. */
    bool is_last;      /* No request may follow on this socket. */
    bool is_watched;

    GString *headers; /* The route's own. */
    GString *head;    /* Until it is sent. */
    GString *body;
    size_t body_sent;
    bool is_broken;
    unsigned close_code; /* Not 0 once it should close. */
    char close_reason[124];
};

/* http.c: moves a stream to a raw socket. The connection closes soon if that fails. */
void http_adopt_stream(struct http_conn *conn);

/* request.c: checks the request and opens its route. Whatever is wrong becomes the reply. */
void request_open(struct http_conn *conn);

/* conn.c */
struct http_conn *conn_new(struct http *http, struct lws *wsi, enum conn_mode mode);
/* Tells the handler. Accepts NULL. */
void conn_free(struct http_conn *conn);
void conn_unwatch(struct http_conn *conn);
void conn_refuse(struct http_conn *conn, unsigned status, const char *code, const char *message);
/* Returns what a libwebsockets callback should. It may free the connection. */
int conn_write(struct http_conn *conn);

#endif
