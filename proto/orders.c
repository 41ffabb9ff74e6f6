#include "proto/orders.h"

#include "proto/pool.h"

void orders_write_reach(struct json *json, const Tailrace__Reach *reach, int64_t now_ns)
{
    int64_t blocks = (int64_t)MIN(reach->blocks, INT64_MAX / POOL_BLOCK_BYTES);
    int64_t since_ns = MAX(reach->since_ns, 0);
    json_open_object(json, "flight");
    json_int(json, "blocks", blocks);
    json_int(json, "bytes", blocks * POOL_BLOCK_BYTES);
    json_int(json, "used_bytes", (int64_t)MIN(reach->used_bytes, INT64_MAX));
    json_int(json, "events", (int64_t)MIN(reach->events, INT64_MAX));
    json_time(json, "since", since_ns);
    json_int(json, "reach", now_ns > since_ns ? now_ns - since_ns : 0);
    json_close_object(json);
}
