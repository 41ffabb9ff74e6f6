#include "server/control/routes.h"

#include "server/control/state.h"
#include "server/query/parameters.h"

enum {
    REQUESTS_MAX = 128,
    ID_DIGITS = 16,
};

struct request {
    struct control *control;
    struct http_conn *conn;
    struct errand errand;
    uint64_t id;
    char *where;
    int64_t before_ns;
    int64_t asked_ns;
    bool is_proposed;
    /* Once it is taken. */
    uint64_t revision;
    GString *answer;
};

static GString *render(const struct control *control, const struct snapshot *snapshot)
{
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    snapshot_write(snapshot, peers_moment(control, clock_wall_ns()), json);
    json_free(json);
    return g_string_append_c(body, '\n');
}

/* As barrier_pass(). */
static bool is_current(const struct control *control, struct http_conn *conn, struct error *err)
{
    return control->ledger == NULL ||
           (barrier_pass_with_board(control->options.barrier, conn, err) &&
            ledger_is_current(control->ledger, err));
}

bool snapshots_open_list(void *context, struct http_conn *conn, struct error *err)
{
    const struct control *control = context;
    const GPtrArray *list = control->album.list;
    size_t limit = ALBUM_SNAPSHOTS_MAX;
    if (!parameter_limit(conn, ALBUM_SNAPSHOTS_MAX, &limit, err) ||
        !is_current(control, conn, err) || !http_check_room(conn, 0, err)) {
        return false;
    }
    struct snapshot_moment moment = peers_moment(control, clock_wall_ns());
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_open_array(json, "snapshots");
    for (size_t i = 0; i < MIN(list->len, limit); i++) {
        snapshot_write(list->pdata[list->len - 1 - i], moment, json);
    }
    json_close_array(json);
    json_close_object(json);
    json_free(json);
    http_reply(conn, HTTP_JSON, g_string_append_c(body, '\n'));
    return true;
}

bool snapshots_open_one(void *context, struct http_conn *conn, struct error *err)
{
    const struct control *control = context;
    if (!is_current(control, conn, err)) {
        return false;
    }
    const char *typed = http_parameter(conn, "id");
    g_autofree char *digits = g_strstrip(g_strdup(typed != NULL ? typed : ""));
    bool is_id =
        strlen(digits) == ID_DIGITS && strspn(digits, "0123456789abcdefABCDEF") == ID_DIGITS;
    const struct snapshot *snapshot =
        is_id ? album_find(&control->album, g_ascii_strtoull(digits, NULL, 16)) : NULL;
    if (snapshot == NULL) {
        return error_set(err, ERROR_NOT_FOUND, "there is no snapshot '%.100s'%s", digits,
                         is_id ? "; only the newest are remembered" : "; an id is 16 hex digits");
    }
    if (!http_check_room(conn, 0, err)) {
        return false;
    }
    http_reply(conn, HTTP_JSON, render(control, snapshot));
    return true;
}

static void end_request(void *state)
{
    struct request *request = state;
    control_cancel(request->control, &request->errand);
    g_queue_remove(&request->control->requests, request);
    if (request->answer != NULL) {
        g_string_free(request->answer, TRUE);
    }
    g_free(request->where);
    g_free(request);
}

void snapshots_answer_requests(struct control *control)
{
    for (GList *link = control->requests.head; link != NULL;) {
        struct request *request = link->data;
        link = link->next;
        if (request->answer != NULL && request->revision <= control->keeper.tried_revision) {
            http_reply(request->conn, HTTP_JSON, g_steal_pointer(&request->answer));
            end_request(request);
        }
    }
}

static bool run_request(void *context)
{
    struct request *request = context;
    struct control *control = request->control;
    if (!take_request(control, request->id, request->where, request->before_ns,
                      request->asked_ns)) {
        request->is_proposed = true;
        return false;
    }
    const struct snapshot *snapshot = album_find(&control->album, request->id);
    request->revision = snapshot->kept->first_revision;
    request->answer = render(control, snapshot);
    snapshots_answer_requests(control);
    return true;
}

static bool fail_request(void *context, const struct error *failure)
{
    struct request *request = context;
    struct error err = *failure;
    error_prefix(&err, request->is_proposed ? "the snapshot is not confirmed, but may yet be taken"
                                            : "no snapshot is taken");
    http_reply_error(request->conn, &err);
    end_request(request);
    return true;
}

static bool take_settings(void *context, struct http_conn *conn, const struct json_node *object,
                          struct error *err)
{
    static const struct http_handler handler = {.closed = end_request};
    static const char *const names[] = {"where", "before", NULL};
    static const struct duration_bounds before = {BEFORE_DEFAULT_NS, NS_PER_MS, BEFORE_MAX_NS};
    struct control *control = context;
    const struct json_node *members[G_N_ELEMENTS(names)];
    g_autofree char *where = NULL;
    int64_t before_ns = 0;
    if (!json_body_members(object, names, members, err) ||
        !setting_where(members[0], &where, err) ||
        !setting_duration(members[1], "before", before, &before_ns, err)) {
        return false;
    }
    if (control->requests.length >= REQUESTS_MAX) {
        return error_set(err, ERROR_BUSY, "%d snapshots wait to be saved; try again shortly",
                         REQUESTS_MAX);
    }
    struct request *request = g_new(struct request, 1);
    *request = (struct request){
        .control = control,
        .conn = conn,
        .errand = {run_request, fail_request, .context = request},
        .id = take_new_id(control),
        .where = g_steal_pointer(&where),
        .before_ns = before_ns,
        .asked_ns = clock_wall_ns(),
    };
    g_queue_push_tail(&control->requests, request);
    http_attach(conn, &handler, request);
    control_run(control, &request->errand);
    return true;
}

bool snapshots_open_post(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    json_body_read_optional(conn, take_settings, context);
    return true;
}
