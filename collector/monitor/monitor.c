#include "collector/monitor/monitor.h"

#include "collector/monitor/roster.h"
#include "common/base/clock.h"
#include "common/base/metrics.h"

#include <inttypes.h>
#include <pthread.h>

#define STUCK_AFTER_NS (30 * NS_PER_SECOND)
#define PREFIX "tailrace_collector_"

struct figures {
    uint64_t events;
    uint64_t frames;
    double lost[LOSS_CAUSES];
    unsigned processes;
    uint64_t pool_bytes;
    bool is_spool_full;
    struct drain_report round;
    struct spool_status spool;
    struct profiler_totals profiled;
    struct flight_status flight;
};

struct monitor {
    struct drain *drain;
    const struct flight *flight;
    struct spool *spool;
    struct uplink *uplink;
    _Atomic int64_t busy_since_ns; /* 0 while the drain thread waits. */
    atomic_bool is_stopping;
    double gathered_lost[LOSS_CAUSES];
    double surplus_lost; /* Shown, but for now not among the gathered. */
    struct roster roster;

    pthread_mutex_t lock; /* Held only to copy the figures. */
    struct figures figures;
};

struct monitor *monitor_new(struct drain *drain, const struct flight *flight, struct uplink *uplink)
{
    struct monitor *monitor = g_new0(struct monitor, 1);
    monitor->drain = drain;
    monitor->spool = drain->harvest.outbox->spool;
    monitor->flight = flight;
    monitor->uplink = uplink;
    monitor->figures.flight = flight_status(flight);
    monitor->figures.spool = spool_status(monitor->spool);
    pthread_mutex_init(&monitor->lock, NULL);
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    g_free(monitor);
}

void monitor_begin_work(struct monitor *monitor, int64_t now_ns)
{
    atomic_store(&monitor->busy_since_ns, now_ns);
}

/* A full spool holds back the reports of losses, and that is when an alert is wanted most. */
static void add_unreported_losses(const struct drain *drain, struct figures *figures)
{
    figures->lost[POOL_LOSS_SPOOL_FULL] += (double)memo_arrears_due(drain->harvest.outbox->memo);
    const GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len; i++) {
        const struct pool_file *pool = pools->pdata[i];
        for (int counter = 0; pool->header != NULL && counter < POOL_LOSSES; counter++) {
            figures->lost[loss_of_pool_counter(counter)] +=
                (double)pool_file_unreported(pool, counter);
        }
    }
}

static struct figures gather(const struct monitor *monitor)
{
    const struct drain *drain = monitor->drain;
    const struct outbox *outbox = drain->harvest.outbox;
    struct figures figures = {
        .events = outbox->events,
        .frames = outbox->frames,
        .processes = run_dir_programs(drain->run_dir),
        .is_spool_full = drain->stalled_since_ns != 0,
        .round = drain->last_round,
        .spool = spool_status(monitor->spool),
        .profiled = outbox->profiled,
        .flight = flight_status(monitor->flight),
    };
    memcpy(figures.lost, outbox->lost, sizeof figures.lost);
    if (figures.is_spool_full) {
        add_unreported_losses(drain, &figures);
    }
    const GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len; i++) {
        const struct pool_file *pool = pools->pdata[i];
        if (pool->header != NULL) {
            figures.pool_bytes += pool->identity.block_count * POOL_BLOCK_BYTES;
        }
    }
    return figures;
}

/* A loss that was shown while unreported may then be reported under another cause. A counter must
 * not fall, so the loss stays where it was shown, and is left out where it turns up. */
static void count_each_loss_once(struct monitor *monitor, double *lost)
{
    for (int cause = 0; cause < LOSS_CAUSES; cause++) {
        monitor->surplus_lost += MAX(monitor->gathered_lost[cause] - lost[cause], 0);
    }
    for (int cause = 0; cause < LOSS_CAUSES; cause++) {
        double rise = MAX(lost[cause] - monitor->gathered_lost[cause], 0);
        double shown_before = MIN(rise, monitor->surplus_lost);
        monitor->surplus_lost -= shown_before;
        monitor->gathered_lost[cause] = lost[cause];
        lost[cause] = monitor->figures.lost[cause] + rise - shown_before;
    }
}

void monitor_end_work(struct monitor *monitor)
{
    struct figures figures = gather(monitor);
    count_each_loss_once(monitor, figures.lost);
    pthread_mutex_lock(&monitor->lock);
    monitor->figures = figures;
    pthread_mutex_unlock(&monitor->lock);
    GBytes *roster =
        roster_update(&monitor->roster, monitor->drain->run_dir->pools, clock_steady_ns());
    if (roster != NULL) {
        uplink_set_roster(monitor->uplink, roster);
    }
    atomic_store(&monitor->busy_since_ns, 0);
}

void monitor_set_stopping(struct monitor *monitor)
{
    atomic_store(&monitor->is_stopping, true);
}

static struct figures read_figures(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
    struct figures figures = monitor->figures;
    pthread_mutex_unlock(&monitor->lock);
    return figures;
}

bool monitor_check_alive(struct monitor *monitor, int64_t now_ns, struct error *err)
{
    int64_t since_ns = atomic_load(&monitor->busy_since_ns);
    if (since_ns != 0 && now_ns - since_ns > STUCK_AFTER_NS) {
        return error_set(err, ERROR_BUSY,
                         "a drain has been stuck for %" PRId64 "s; check the disk of --state",
                         (now_ns - since_ns) / NS_PER_SECOND);
    }
    return true;
}

bool monitor_check_ready(struct monitor *monitor, int64_t now_ns, struct error *err)
{
    if (atomic_load(&monitor->is_stopping)) {
        return error_set(err, ERROR_BUSY, "the collector is stopping");
    }
    if (read_figures(monitor).round.ended_wall_ns == 0) {
        return error_set(err, ERROR_BUSY, "the collector has not finished its first drain");
    }
    return monitor_check_alive(monitor, now_ns, err);
}

static void write_draining(const struct figures *figures, GString *out)
{
    metrics_counter(out, PREFIX "events_total", "Events put in the spool.",
                    (double)figures->events);
    metrics_counter(out, PREFIX "frames_total", "Frames put in the spool.",
                    (double)figures->frames);
    metrics_declare(out, METRIC_COUNTER, PREFIX "lost_events_total", "Events lost, by cause.");
    for (int cause = 0; cause < LOSS_CAUSES; cause++) {
        metrics_sample(out, PREFIX "lost_events_total", METRICS_LABELS("cause", loss_name(cause)),
                       figures->lost[cause]);
    }
    metrics_gauge(out, PREFIX "last_drain_timestamp_seconds",
                  "When the last drain ended; 0 before the first.",
                  clock_seconds(figures->round.ended_wall_ns));
    metrics_gauge(out, PREFIX "last_drain_duration_seconds", "How long the last drain took.",
                  clock_seconds(figures->round.duration_ns));
    metrics_counter(out, PREFIX "drain_seconds_total", "Time spent draining.",
                    clock_seconds(figures->round.total_ns));
}

static void write_pools(const struct figures *figures, GString *out)
{
    metrics_gauge(out, PREFIX "processes", "Running programs that have a pool.",
                  figures->processes);
    metrics_gauge(out, PREFIX "pool_limit_bytes", "The sum of the pools' sizes.",
                  (double)figures->pool_bytes);
    metrics_gauge(out, PREFIX "pool_used_bytes", "Pages in use in all pools at their last drain.",
                  (double)figures->round.used_bytes);
    metrics_gauge(out, PREFIX "fullest_pool_ratio",
                  "How full the fullest pool was at its last drain, from 0 to 1.",
                  figures->round.fullest_ratio);
}

static void write_by_profiler(GString *out, const char *name, const char *help,
                              const double *totals)
{
    metrics_declare(out, METRIC_COUNTER, name, help);
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        metrics_sample(out, name, METRICS_LABELS("profiler", pool_profiler_name(profiler)),
                       totals[profiler]);
    }
}

static void write_spool(const struct figures *figures, GString *out)
{
    const struct spool_status *spool = &figures->spool;
    int64_t age_ns = spool->waiting_frames == 0 ? 0 : clock_wall_ns() - spool->oldest_wall_ns;
    metrics_gauge(out, PREFIX "spool_bytes", "The size of the spool.", (double)spool->bytes);
    metrics_gauge(out, PREFIX "spool_limit_bytes", "The setting --spool-size.",
                  (double)spool->limit_bytes);
    metrics_gauge(out, PREFIX "spool_frames", "Frames that the server has yet to acknowledge.",
                  (double)spool->waiting_frames);
    metrics_gauge(out, PREFIX "spool_oldest_age_seconds",
                  "How long the oldest of those frames has waited; 0 if there is none.",
                  clock_seconds(MAX(age_ns, 0)));
    metrics_gauge(out, PREFIX "spool_full", "1 while the spool, or its disk, refuses events.",
                  figures->is_spool_full);
}

static void write_flight(const struct flight_status *flight, GString *out)
{
    const Tailrace__Reach *reach = &flight->reach;
    metrics_gauge(out, PREFIX "flight_limit_bytes", "The size of the flight ring.",
                  (double)(reach->blocks * POOL_BLOCK_BYTES));
    metrics_gauge(out, PREFIX "flight_used_bytes", "How much of it holds events.",
                  (double)reach->used_bytes);
    metrics_gauge(out, PREFIX "flight_events", "Events in the flight ring.", (double)reach->events);
    metrics_gauge(out, PREFIX "flight_reach_seconds", "How far back the flight ring reaches.",
                  clock_seconds(MAX(clock_wall_ns() - reach->since_ns, 0)));
    metrics_gauge(out, PREFIX "pending_snapshots", "Snapshots that are not yet all in the spool.",
                  flight->snapshots);
    metrics_counter(out, PREFIX "firings_total", "Times that a trigger or a crash fired here.",
                    (double)flight->firings);
}

void monitor_write_metrics(struct monitor *monitor, GString *out)
{
    struct figures figures = read_figures(monitor);
    /* Acknowledgements come between drains. While a frame is being written, the posted one does. */
    (void)spool_try_status(monitor->spool, &figures.spool);

    metrics_declare(out, METRIC_GAUGE, PREFIX "build_info", "The collector's version and host.");
    metrics_sample(out, PREFIX "build_info",
                   METRICS_LABELS("version", TAILRACE_VERSION, "host", monitor->drain->host->name),
                   1);
    write_draining(&figures, out);
    write_pools(&figures, out);
    write_by_profiler(out, PREFIX "samples_total", "Samples that the profilers have taken.",
                      figures.profiled.samples);
    write_by_profiler(out, PREFIX "failed_walks_total",
                      "Samples whose stack ends before its thread's entry.",
                      figures.profiled.failed_walks);
    write_spool(&figures, out);
    write_flight(&figures.flight, out);
    metrics_gauge(out, PREFIX "link_up", "1 while the server has accepted the link.",
                  uplink_status(monitor->uplink).is_up);
}
