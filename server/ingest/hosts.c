/* What is known of a host while it is connected, to this server or to another. */
#include "server/ingest/link.h"

GHashTable *ingest_copy_connected(const struct ingest *ingest)
{
    GHashTable *copy = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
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

host_entry ingest_describe(const struct ingest *ingest, const char *host)
{
    host_entry own = TAILRACE__SHARED_HOST__INIT;
    own.name = (char *)host;
    describe_links(ingest, &own);
    const host_entry *other = own.is_connected ? census_find_newer(ingest->census, host)
                                               : census_find(ingest->census, host, 0);
    return other != NULL ? *other : own;
}

void ingest_write_processes(const struct ingest *ingest, const char *host, struct json *json)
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
