/* GET, POST and DELETE-by-name for one kind of definitions. They run on the HTTP thread, and a
 * worker makes the changes. */
#ifndef SERVER_DEFINITIONS_ROUTES_H
#define SERVER_DEFINITIONS_ROUTES_H

#include "common/base/json.h"
#include "common/http/http.h"
#include "server/definitions/definitions.h"
#include "server/workers/barrier.h"
#include "server/workers/handoff.h"

/* The routes' context. */
struct definition_routes {
    struct definitions *definitions;
    struct handoffs changes; /* To just one worker. At most 128; more are refused as busy. */
    struct barrier *barrier;
    /* Adds members to the list's object. May be NULL. */
    void (*write_more)(void *context, struct json *json);
    void *more_context;
};

bool definition_routes_open_list(void *context, struct http_conn *conn, struct error *err);
bool definition_routes_open_post(void *context, struct http_conn *conn, struct error *err);
/* Its path ends in {name}. */
bool definition_routes_open_delete(void *context, struct http_conn *conn, struct error *err);

#endif
