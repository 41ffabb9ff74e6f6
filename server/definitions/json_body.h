/* A request whose body is one small JSON object. */
#ifndef SERVER_DEFINITIONS_JSON_BODY_H
#define SERVER_DEFINITIONS_JSON_BODY_H

#include "common/formats/json_tree.h"
#include "common/http/http.h"

enum {
    JSON_BODY_BYTES_MAX = 64 << 10
};

/* As a route's open(). The object is borrowed for the call. */
typedef bool json_body_taker(void *context, struct http_conn *conn, const struct json_node *object,
                             struct error *err);

/* For a POST's open(). Reads the body, whatever its Content-Type, and calls `take` on the HTTP
 * thread. It refuses a body that is too long or no object. */
void json_body_read(struct http_conn *conn, json_body_taker *take, void *context);
/* The same, but an empty body stands for {}. */
void json_body_read_optional(struct http_conn *conn, json_body_taker *take, void *context);

/* One for any such body. */
struct json_tree *json_body_tree_new(void);

/* Finds the member for each of `names`, which ends in NULL. One that is absent or null is NULL. An
 * unknown or repeated one is refused. */
bool json_body_members(const struct json_node *object, const char *const *names,
                       const struct json_node **members, struct error *err);
/* Refuses a node that is not a string, or holds a NUL, and calls it `name`. */
bool json_body_check_string(const struct json_node *node, const char *name, struct error *err);

#endif
