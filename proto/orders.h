/* The limits of orders.proto, which keep each message under the link's 1 MiB, and its ids. */
#ifndef PROTO_ORDERS_H
#define PROTO_ORDERS_H

#include "common/base/json.h"
#include "proto/orders.pb-c.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    PLAN_RECORDINGS_MAX = 64,
    PLAN_TRIGGERS_MAX = 64,
    PLAN_WHERE_BYTES_MAX = 2048,
    PLAN_WHEN_BYTES_MAX = 4096,
    PLAN_PROVIDERS_BYTES_MAX = 2048,

    ORDERS_SNAPSHOTS_MAX = 64,
    NOTICES_FIRINGS_MAX = 64,
    NOTICES_PARTS_MAX = 256,
    FIRING_EVENT_BYTES_MAX = 4096,
};

/* Tailrace's own marks about snapshots. No trigger matches them. */
#define MARK_TRIGGER "trigger"
#define MARK_SNAPSHOT "snapshot"
#define MARK_SPAN_OPEN "span.open"

struct snapshot_id_text {
    char text[17];
};

static inline struct snapshot_id_text snapshot_id_text(uint64_t id)
{
    struct snapshot_id_text out;
    (void)snprintf(out.text, sizeof out.text, "%016" PRIx64, id);
    return out;
}

/* Writes the member `flight`. `now_ns` is on the host's clock. */
void orders_write_reach(struct json *json, const Tailrace__Reach *reach, int64_t now_ns);

#endif
