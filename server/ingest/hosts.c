/* What is known of the hosts, through their links to this server and to others. */
#include "server/ingest/link.h"

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "proto/orders.h"

GHashTable *ingest_copy_connected(const struct ingest *ingest)
{
    GHashTable *copy = g_hash_table_new_full(hash_str, g_str_equal, g_free, NULL);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ingest->links_by_host);
    for (void *host = NULL; g_hash_table_iter_next(&iterator, &host, NULL);) {
        g_hash_table_add(copy, g_strdup(host));
    }
    census_add_connected(ingest->census, copy);
    return copy;
}

static void describe_links(const struct ingest *ingest, host_entry *entry)
{
    const GPtrArray *links = g_hash_table_lookup(ingest->links_by_host, entry->name);
    if (links != NULL) {
        const struct link *newest = links->pdata[links->len - 1];
        MESSAGE_SET(entry, is_connected, true);
        entry->has_lag_ns = lag_gauge_read(&newest->lag, &entry->lag_ns);
        control_describe_host(ingest->control, entry);
    }
}

void ingest_describe_own(void *context, host_entry *entry, GByteArray *room)
{
    const struct ingest *ingest = context;
    describe_links(ingest, entry);
    rosters_pack(ingest->rosters, entry->name, ENTRY_ROSTER_BYTES_MAX, room);
    entry->has_roster = room->len > 0;
    entry->roster = (ProtobufCBinaryData){room->len, room->data};
}

/* What the newest link says of a host, if it has one; without the roster. It borrows the name. */
static host_entry describe(const struct ingest *ingest, const char *host)
{
    host_entry own = TAILRACE__SHARED_HOST__INIT;
    own.name = (char *)host;
    describe_links(ingest, &own);
    const host_entry *other = own.is_connected ? census_find_newer(ingest->census, host)
                                               : census_find(ingest->census, host, 0);
    return other != NULL ? *other : own;
}

static void write_processes(const struct ingest *ingest, const char *host, struct json *json)
{
    json_open_array(json, "processes");
    uint64_t unlisted = rosters_write_json(ingest->rosters, host, json);
    const host_entry *other = NULL;
    for (size_t i = 0; (other = census_find(ingest->census, host, i)) != NULL; i++) {
        unlisted += rosters_write_packed(other->roster, json);
    }
    json_close_array(json);
    if (unlisted > 0) {
        json_int(json, "unlisted_processes", (int64_t)unlisted);
    }
}

static void write_host(struct json *json, const struct store_host *host,
                       const struct ingest *ingest)
{
    host_entry link = describe(ingest, host->name);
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
    write_processes(ingest, host->name, json);
    json_close_object(json);
}

bool ingest_open_hosts(void *context, struct http_conn *conn, struct error *err)
{
    const struct ingest *ingest = context;
    if (!barrier_pass_with_board(ingest->barrier, conn, err)) {
        return false;
    }
    g_autoptr(GPtrArray) hosts = store_list_hosts(ingest->store);
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_open_array(json, "hosts");
    for (size_t i = 0; i < hosts->len; i++) {
        write_host(json, hosts->pdata[i], ingest);
    }
    json_close_array(json);
    json_close_object(json);
    json_free(json);
    http_reply(conn, HTTP_JSON, g_string_append_c(body, '\n'));
    return true;
}
