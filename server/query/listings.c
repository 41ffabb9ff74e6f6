#include "server/query/listings.h"

#include "common/base/json.h"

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
    const struct ingest *ingest = listings->ingest;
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
    json_bool(json, "connected", ingest_is_connected(ingest, host->name));
    json_time(json, "last_seen", host->seen_ns);
    json_int(json, "events", (int64_t)host->events);
    json_int(json, "lost", (int64_t)host->lost);
    if (host->clock.is_known) {
        json_int(json, "clock_offset", host->clock.ns);
        json_int(json, "clock_error", host->clock.error_ns);
    }
    int64_t lag_ns = 0;
    if (ingest_lag(ingest, host->name, &lag_ns)) {
        json_int(json, "lag", lag_ns);
    }
    control_write_reach(listings->control, host->name, json);
    rosters_write_json(ingest_rosters(ingest), host->name, json);
    json_close_object(json);
}

bool listings_open_hosts(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    const struct listings *listings = context;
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

static void write_segment(struct json *json, const struct store_segment *segment)
{
    static const char *const states[] = {
        [SEGMENT_ACTIVE] = "active", [SEGMENT_CLOSED] = "closed", [SEGMENT_MISSING] = "missing"};
    json_open_object(json, NULL);
    json_string(json, "name", segment->name);
    json_string(json, "state", states[segment->state]);
    json_bool(json, "sealed", segment->is_sealed);
    json_int(json, "position", (int64_t)segment->first);
    json_int(json, "bytes", (int64_t)segment->bytes);
    json_int(json, "events", (int64_t)(segment->end - segment->first - segment->missing));
    if (segment->first_ns > INT64_MIN) {
        json_time(json, "first_time", segment->first_ns);
    }
    json_time(json, "last_time", segment->last_ns);
    json_time(json, "last_arrival", segment->arrived_ns);
    if (segment->missing > 0 || segment->damaged_bytes > 0) {
        json_open_object(json, "damage");
        json_int(json, "lost", (int64_t)segment->missing);
        json_close_object(json);
    }
    json_close_object(json);
}

static void write_reach(struct json *json, const struct listings *listings, const GArray *segments)
{
    struct store_segment all = {.first_ns = INT64_MAX, .last_ns = INT64_MIN};
    uint64_t events = 0;
    for (size_t i = 0; i < segments->len; i++) {
        const struct store_segment *segment = &g_array_index(segments, struct store_segment, i);
        uint64_t readable = segment->end - segment->first - segment->missing;
        events += readable;
        all.bytes += segment->bytes;
        /* Damage at the start of the log leaves a segment without a first time. */
        if (readable > 0 && segment->first_ns > INT64_MIN) {
            all.first_ns = MIN(all.first_ns, segment->first_ns);
            all.last_ns = MAX(all.last_ns, segment->last_ns);
        }
    }
    struct store_limits limits = store_health(listings->store).limits;
    json_open_object(json, "reach");
    if (segments->len > 0) {
        const struct store_segment *oldest = &g_array_index(segments, struct store_segment, 0);
        json_time(json, "since", store_kept_since_ns(oldest, limits.roll_every_ns));
    }
    if (all.first_ns <= all.last_ns) {
        json_time(json, "first_time", all.first_ns);
        json_time(json, "last_time", all.last_ns);
    }
    json_int(json, "events", (int64_t)events);
    json_int(json, "removed", (int64_t)store_bounds(listings->store, 0).first);
    json_int(json, "bytes", (int64_t)all.bytes);
    json_int(json, "keep_size", (int64_t)limits.keep_bytes);
    json_int(json, "keep_for", limits.keep_for_ns);
    json_close_object(json);
}

bool listings_open_segments(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    const struct listings *listings = context;
    g_autoptr(GArray) segments = store_list_segments(listings->store);
    GString *body = g_string_new(NULL);
    struct json *json = begin_list(body, "segments");
    for (size_t i = 0; i < segments->len; i++) {
        write_segment(json, &g_array_index(segments, struct store_segment, i));
    }
    json_close_array(json);
    write_reach(json, listings, segments);
    return send_object(conn, json, body);
}
