#include "server/query/listings.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "proto/orders.h"

/* Opens {"name":[ */
static struct json *begin_list(GString *body, const char *name)
{
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_open_array(json, name);
    return json;
}

static bool send_object(struct http_conn *conn, struct json *json, GString *body)
{
    json_close_object(json);
    json_free(json);
    http_reply(conn, HTTP_JSON, g_string_append_c(body, '\n'));
    return true;
}

static void write_host(struct json *json, const struct store_host *host,
                       const struct listings *listings)
{
    host_entry link = ingest_describe(listings->ingest, host->name);
    json_open_object(json, NULL);
    json_string(json, "host", host->name);
    json_open_object(json, "labels");
    for (char **label = host->labels; *label != NULL; label += 2) {
        json_string(json, label[0], label[1]);
    }
    json_close_object(json);
    if (host->version != NULL) {
        json_string(json, "version", host->version);
    }
    json_bool(json, "connected", link.is_connected);
    json_time(json, "last_seen", host->seen_ns);
    json_int(json, "events", (int64_t)host->events);
    json_int(json, "lost", (int64_t)host->lost);
    if (host->clock.is_known) {
        json_int(json, "clock_offset", host->clock.ns);
        json_int(json, "clock_error", host->clock.error_ns);
    }
    if (link.has_lag_ns) {
        json_int(json, "lag", link.lag_ns);
    }
    if (link.reach != NULL) {
        orders_write_reach(json, link.reach, clock_wall_ns());
    }
    ingest_write_processes(listings->ingest, host->name, json);
    json_close_object(json);
}

bool listings_open_hosts(void *context, struct http_conn *conn, struct error *err)
{
    const struct listings *listings = context;
    if (!barrier_pass_with_board(listings->barrier, conn, err)) {
        return false;
    }
    g_autoptr(GPtrArray) hosts = store_list_hosts(listings->store);
    GString *body = g_string_new(NULL);
    struct json *json = begin_list(body, "hosts");
    for (size_t i = 0; i < hosts->len; i++) {
        const struct store_host *host = hosts->pdata[i];
        write_host(json, host, listings);
    }
    json_close_array(json);
    return send_object(conn, json, body);
}
