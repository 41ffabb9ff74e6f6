#include "server/query/segments.h"

#include "common/base/json.h"
#include "server/store/totals.h"

static void write_segment(struct json *json, const struct store_segment *segment,
                          const struct store *store)
{
    static const char *const states[] = {
        [SEGMENT_ACTIVE] = "active", [SEGMENT_CLOSED] = "closed", [SEGMENT_MISSING] = "missing"};
    json_open_object(json, NULL);
    json_string(json, "name", segment->name);
    json_string(json, "state", states[segment->state]);
    json_bool(json, "sealed", segment->is_sealed);
    size_t partition = partition_of(segment->first, store_partitions(store));
    if (store_is_shared(store)) {
        json_int(json, "partition", (int64_t)partition);
    }
    json_int(json, "position", (int64_t)(segment->first - partition_start(partition)));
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

static uint64_t count_removed(struct store *store)
{
    struct store_positions firsts = store_firsts(store);
    uint64_t removed = 0;
    for (size_t i = 0; i < firsts.count; i++) {
        removed += firsts.at[i] - partition_start(i);
    }
    return removed;
}

static void write_reach(struct json *json, struct store *store, const GArray *segments)
{
    struct store_totals all = totals_add_up(store, segments);
    struct store_limits limits = store_health(store).limits;
    json_open_object(json, "reach");
    if (segments->len > 0) {
        json_time(json, "since", all.since_ns);
    }
    if (all.first_ns <= all.last_ns) {
        json_time(json, "first_time", all.first_ns);
        json_time(json, "last_time", all.last_ns);
    }
    json_int(json, "events", (int64_t)all.events);
    json_int(json, "removed", (int64_t)count_removed(store));
    json_int(json, "bytes", (int64_t)all.bytes);
    json_int(json, "keep_size", (int64_t)limits.keep_bytes);
    json_int(json, "keep_for", limits.keep_for_ns);
    json_close_object(json);
}

bool segments_open(void *context, struct http_conn *conn, struct error *err)
{
    struct barrier *barrier = context;
    if (!barrier_pass(barrier, conn, err)) {
        return false;
    }
    g_autoptr(GArray) segments = store_list_segments(barrier->store);
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_open_array(json, "segments");
    for (size_t i = 0; i < segments->len; i++) {
        write_segment(json, &g_array_index(segments, struct store_segment, i), barrier->store);
    }
    json_close_array(json);
    write_reach(json, barrier->store, segments);
    json_close_object(json);
    json_free(json);
    http_reply(conn, HTTP_JSON, g_string_append_c(body, '\n'));
    return true;
}
