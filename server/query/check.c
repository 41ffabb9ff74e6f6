/* GET /api/v1/filter. A wrong filter is its answer, not its failure. */
#include "common/base/clock.h"
#include "common/base/json.h"
#include "server/query/routes.h"

bool check_open(void *context G_GNUC_UNUSED, struct http_conn *conn,
                struct error *err G_GNUC_UNUSED)
{
    size_t column = 0;
    struct error fault;
    struct filter *filter =
        filter_parse(http_parameter(conn, "q"), clock_wall_ns(), &column, &fault);
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_bool(json, "valid", filter != NULL);
    if (filter == NULL) {
        json_int(json, "column", (int64_t)column);
        json_string(json, "message", fault.message);
    }
    json_close_object(json);
    json_free(json);
    filter_free(filter);
    http_reply(conn, HTTP_JSON, g_string_append_c(body, '\n'));
    return true;
}
