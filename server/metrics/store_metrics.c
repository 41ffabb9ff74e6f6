#include "server/metrics/store_metrics.h"

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/metrics.h"
#include "server/rules/label_value.h"
#include "server/store/totals.h"

#include <math.h>

#define HOST_SHOWN_NS NS_PER_DAY

static void write_health(GString *out, const struct store_health *health)
{
    metrics_gauge(out, "tailrace_ready", "Whether the server can store events.",
                  health->trouble[0] == '\0');
    metrics_counter(out, "tailrace_stored_events_total", "Events made durable.",
                    (double)health->events);
    metrics_counter(out, "tailrace_stored_frames_total", "Frames made durable.",
                    (double)health->frames);
    metrics_counter(out, "tailrace_stored_bytes_total", "Written to the log, before sealing.",
                    (double)health->bytes);
    metrics_counter(out, "tailrace_lost_events_total", "Events that the stored loss events report.",
                    (double)health->lost);
    metrics_counter(out, "tailrace_store_write_failures_total",
                    "Writes or syncs of the log that failed.", (double)health->write_failures);
    metrics_gauge(out, "tailrace_store_bytes", "What counts towards --keep-size.",
                  (double)health->used_bytes);
    metrics_gauge(out, "tailrace_store_keep_bytes", "The server's --keep-size.",
                  (double)health->limits.keep_bytes);
    metrics_gauge(out, "tailrace_store_keep_seconds", "The server's --keep-for.",
                  clock_seconds(health->limits.keep_for_ns));
    metrics_gauge(out, "tailrace_store_free_bytes", "Free space on the store's file system.",
                  (double)health->free_bytes);
}

static void write_segments(GString *out, struct store *store)
{
    g_autoptr(GArray) segments = store_list_segments(store);
    struct store_totals totals = totals_add_up(store, segments);
    metrics_gauge(out, "tailrace_store_segments", "Segments in the store.", segments->len);
    metrics_gauge(out, "tailrace_store_events", "Events in the store.", (double)totals.events);
    if (totals.first_ns <= totals.last_ns) {
        metrics_gauge(out, "tailrace_store_oldest_timestamp_seconds",
                      "The earliest time of any stored event.", clock_seconds(totals.first_ns));
    }
    metrics_gauge(out, "tailrace_store_unsealed_segments", "Closed segments that are not sealed.",
                  (double)totals.unsealed_segments);
    metrics_gauge(out, "tailrace_store_unsealed_bytes", "The size of those that are not sealed.",
                  (double)totals.unsealed_bytes);
    metrics_gauge(out, "tailrace_store_damaged_segments", "Segments with known damage.",
                  (double)totals.damaged_segments);
    metrics_gauge(out, "tailrace_store_damaged_events", "Events that the damage cost.",
                  (double)totals.damaged_events);
    if (segments->len > 0) {
        metrics_gauge(out, "tailrace_store_since_timestamp_seconds",
                      "Since when the store has kept what arrived.",
                      clock_seconds(totals.since_ns));
    }
}

void store_metrics_write(GString *out, struct store *store)
{
    struct store_health health = store_health(store);
    write_health(out, &health);
    write_segments(out, store);
}

/* Hosts. */

static const struct {
    enum metric_type type;
    const char *name;
    const char *help;
} host_families[] = {
    {METRIC_GAUGE, "tailrace_host_connected", "Whether the host has a link."},
    {METRIC_GAUGE, "tailrace_host_last_seen_timestamp_seconds", "The host's last frame or pong."},
    {METRIC_COUNTER, "tailrace_host_events_total", "Events stored from the host."},
    {METRIC_COUNTER, "tailrace_host_lost_events_total", "Events that the host reported lost."},
    {METRIC_GAUGE, "tailrace_host_clock_offset_seconds",
     "How far the host's clock is ahead of the server's."},
};

struct shown_host {
    const char *label;
    double values[G_N_ELEMENTS(host_families)]; /* NaN is not known. */
};

static void write_host_family(GString *out, size_t family, const GArray *shown)
{
    const char *name = host_families[family].name;
    metrics_declare(out, host_families[family].type, name, host_families[family].help);
    for (size_t i = 0; i < shown->len; i++) {
        const struct shown_host *host = &g_array_index(shown, struct shown_host, i);
        if (isnan(host->values[family])) {
            continue;
        }
        g_string_append_c(g_string_append(out, name), '{');
        g_string_append(g_string_append(out, host->label), "} ");
        metrics_append_value(out, host->values[family]);
        g_string_append_c(out, '\n');
    }
}

void store_metrics_write_hosts(GString *out, struct store *store, GHashTable *connected,
                               int64_t now_ns)
{
    g_autoptr(GPtrArray) hosts = store_list_hosts(store);
    metrics_gauge(out, "tailrace_hosts_known", "Hosts that the server remembers.", hosts->len);
    metrics_gauge(out, "tailrace_hosts_connected", "Hosts that have a link.",
                  g_hash_table_size(connected));

    g_autoptr(GArray) shown = g_array_new(FALSE, FALSE, sizeof(struct shown_host));
    /* A name can be chosen to spell another's mended one, and a series must not come twice. */
    g_autoptr(GHashTable) labels = g_hash_table_new_full(hash_str, g_str_equal, g_free, NULL);
    g_autoptr(GString) label = g_string_new(NULL);
    for (size_t i = 0; i < hosts->len; i++) {
        const struct store_host *host = hosts->pdata[i];
        bool is_connected = g_hash_table_contains(connected, host->name);
        label_append(g_string_truncate(label, 0), "host", text_of(host->name));
        if ((is_connected || host->seen_ns > now_ns - HOST_SHOWN_NS) &&
            !g_hash_table_contains(labels, label->str)) {
            char *kept = g_strdup(label->str);
            g_hash_table_add(labels, kept);
            struct shown_host row = {kept,
                                     {is_connected, clock_seconds(host->seen_ns),
                                      (double)host->events, (double)host->lost,
                                      host->clock.is_known ? clock_seconds(host->clock.ns) : NAN}};
            g_array_append_val(shown, row);
        }
    }
    for (size_t family = 0; family < G_N_ELEMENTS(host_families); family++) {
        write_host_family(out, family, shown);
    }
}
