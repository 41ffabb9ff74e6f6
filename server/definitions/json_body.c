#include "server/definitions/json_body.h"

enum {
    NODES_MAX = 4096
};

struct reading {
    struct http_conn *conn;
    json_body_taker *take;
    void *context;
    GString *body;
    bool is_optional;
};

struct json_tree *json_body_tree_new(void)
{
    return json_tree_new(NODES_MAX);
}

static const struct json_node *parse(struct json_tree *tree, const struct reading *reading,
                                     struct error *err)
{
    struct text body = text_without_bom((struct text){reading->body->str, reading->body->len});
    if (strspn(body.data, " \t\r\n") == body.size) {
        if (reading->is_optional) {
            return json_tree_read(tree, text_of("{}"), err);
        }
        error_set(err, ERROR_INVALID, "the body is empty; it must be a JSON object");
        return NULL;
    }
    const struct json_node *root = json_tree_read(tree, body, err);
    if (root == NULL) {
        error_prefix(err, "the body");
    } else if (root->type != JSON_OBJECT) {
        error_set(err, ERROR_INVALID, "the body must be a JSON object");
        return NULL;
    }
    return root;
}

static void reading_free(void *state)
{
    struct reading *reading = state;
    g_string_free(reading->body, TRUE);
    g_free(reading);
}

static void finish(const struct reading *reading)
{
    struct json_tree *tree = json_body_tree_new();
    struct error err;
    const struct json_node *object = parse(tree, reading, &err);
    if (object == NULL || !reading->take(reading->context, reading->conn, object, &err)) {
        http_reply_error(reading->conn, &err);
    }
    json_tree_free(tree);
}

static void on_received(void *state, const struct http_fragment *fragment)
{
    struct reading *reading = state;
    if (fragment->more_bytes > JSON_BODY_BYTES_MAX ||
        reading->body->len + fragment->size + fragment->more_bytes > JSON_BODY_BYTES_MAX) {
        struct error err;
        error_set(&err, ERROR_LIMIT, "the body is past the limit of 64KiB");
        http_reply_error(reading->conn, &err);
        reading_free(reading);
        return;
    }
    g_string_append_len(reading->body, (const char *)fragment->data, (gssize)fragment->size);
    if (fragment->is_last) {
        finish(reading);
        reading_free(reading);
    }
}

static void begin(struct http_conn *conn, json_body_taker *take, void *context, bool is_optional)
{
    static const struct http_handler handler = {.closed = reading_free, .received = on_received};
    struct reading *reading = g_new(struct reading, 1);
    *reading = (struct reading){conn, take, context, g_string_new(NULL), is_optional};
    http_attach(conn, &handler, reading);
}

void json_body_read(struct http_conn *conn, json_body_taker *take, void *context)
{
    begin(conn, take, context, false);
}

void json_body_read_optional(struct http_conn *conn, json_body_taker *take, void *context)
{
    begin(conn, take, context, true);
}

/* That of the NULL, if it is not there. */
static size_t find_name(const char *const *names, struct text name)
{
    size_t index = 0;
    while (names[index] != NULL && !text_equal(text_of(names[index]), name)) {
        index++;
    }
    return index;
}

bool json_body_members(const struct json_node *object, const char *const *names,
                       const struct json_node **members, struct error *err)
{
    for (size_t i = 0; names[i] != NULL; i++) {
        members[i] = NULL;
    }
    for (const struct json_node *node = NULL; (node = json_node_next(object, node)) != NULL;) {
        size_t index = find_name(names, node->key);
        if (names[index] == NULL) {
            g_autofree char *known = g_strjoinv(", ", (char **)names);
            return error_set(err, ERROR_INVALID, "unknown member '%.100s'; there are %s",
                             node->key.data, known);
        }
        if (members[index] != NULL) {
            return error_set(err, ERROR_INVALID, "the member '%s' is given twice", names[index]);
        }
        members[index] = node->type == JSON_NULL ? NULL : node;
    }
    return true;
}

bool json_body_check_string(const struct json_node *node, const char *name, struct error *err)
{
    if (node->type != JSON_STRING) {
        return error_set(err, ERROR_INVALID, "%s must be a string", name);
    }
    return strlen(node->text.data) == node->text.size ||
           error_set(err, ERROR_INVALID, "%s must not hold a NUL", name);
}
