#include "common/base/metrics.h"

#include "server/control/state.h"

static void write_triggers(const struct control *control, GString *out)
{
    static const char *const results[FIRING_RESULTS] = {"accepted", "cooldown", "stale"};
    metrics_gauge(out, "tailrace_triggers", "Triggers that are defined.",
                  control->plan.triggers->len);
    const char *name = "tailrace_firings_total";
    metrics_declare(out, METRIC_COUNTER, name, "Matches of triggers that the server has judged.");
    for (size_t i = 0; i < FIRING_RESULTS; i++) {
        metrics_sample(out, name, METRICS_LABELS("result", results[i]),
                       (double)control->firings[i]);
    }
    name = "tailrace_webhooks_total";
    metrics_declare(out, METRIC_COUNTER, name, "Calls of webhooks that ended.");
    metrics_sample(out, name, METRICS_LABELS("result", "delivered"),
                   (double)control->delivered_webhooks);
    metrics_sample(out, name, METRICS_LABELS("result", "failed"), (double)control->failed_webhooks);
}

static void write_snapshots(const struct control *control, GString *out, int64_t now_ns)
{
    const char *name = "tailrace_snapshots_total";
    metrics_declare(out, METRIC_COUNTER, name, "Snapshots that were taken.");
    for (unsigned cause = 0; cause < SNAPSHOT_CAUSES; cause++) {
        metrics_sample(out, name, METRICS_LABELS("cause", snapshot_cause_name(cause)),
                       (double)control->snapshots[cause]);
    }
    unsigned counts[SNAPSHOT_STATES] = {0};
    for (size_t i = 0; i < control->album.list->len; i++) {
        counts[snapshot_state(control->album.list->pdata[i], peers_moment(control, now_ns))]++;
    }
    name = "tailrace_listed_snapshots";
    metrics_declare(out, METRIC_GAUGE, name, "Snapshots that are remembered.");
    for (enum snapshot_state state = 0; state < SNAPSHOT_STATES; state++) {
        metrics_sample(out, name, METRICS_LABELS("state", snapshot_state_name(state)),
                       counts[state]);
    }
    metrics_counter(out, "tailrace_snapshots_save_failures_total",
                    "Failures to save the list of snapshots, or a trigger's mark.",
                    (double)control->keeper.failures);
}

void control_write_metrics(const struct control *control, GString *out)
{
    int64_t now_ns = clock_wall_ns();
    g_autoptr(GPtrArray) list = definitions_list(control->recordings.definitions);
    unsigned recordings = 0;
    for (size_t i = 0; i < list->len; i++) {
        recordings += !definition_has_ended(list->pdata[i], now_ns);
    }
    metrics_gauge(out, "tailrace_recordings", "Recordings that are in force.", recordings);
    write_triggers(control, out);
    write_snapshots(control, out, now_ns);
}
