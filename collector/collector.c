#include "collector/collector.h"

#include "collector/attach/attacher.h"
#include "collector/last_flush.h"
#include "collector/loop.h"
#include "collector/monitor/port.h"
#include "collector/state_file.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/base/units.h"
#include "proto/labels.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FLUSH_EVERY_MIN_NS (10 * NS_PER_MS)
#define FLUSH_EVERY_MAX_NS (3600 * NS_PER_SECOND)

enum {
    HOST_BYTES_MAX = 255,
    LABELS_BYTES_MAX = 4096,
};

struct collector {
    struct collector_options options;
    GArray *labels;
    struct host host;
    struct recordings *recordings;
    struct plan *plan;
    int state_fd;
    int stop_fd;
    int perf_fd;
    struct symbols *symbols;
    struct run_dir *run_dir;
    struct timebase *timebase;
    struct spool *spool;
    struct memo *memo;
    struct outbox *outbox;
    struct drain *drain;
    struct uplink *uplink;
    struct ring *ring;
    struct flight *flight;
    struct monitor *monitor;
    struct port *port;         /* May be NULL. */
    struct attacher *attacher; /* May be NULL. */
    struct scout *scout;
    struct loop loop;
    pthread_t thread;
    bool has_thread;
};

static bool is_short_text(const char *text, size_t limit)
{
    return text == NULL || (strlen(text) <= limit && text_is_utf8(text_of(text)));
}

static bool read_settings(struct collector *collector, struct error *err)
{
    const struct collector_options *options = &collector->options;
    if (options->host[0] == '\0' || !is_short_text(options->host, HOST_BYTES_MAX)) {
        return error_set(err, ERROR_INVALID, "--host must be 1 to %d bytes of UTF-8",
                         HOST_BYTES_MAX);
    }
    if (!is_short_text(options->labels, LABELS_BYTES_MAX)) {
        return error_set(err, ERROR_INVALID, "--labels must be at most %d bytes of UTF-8",
                         LABELS_BYTES_MAX);
    }
    if (!labels_parse(options->labels, collector->labels, err)) {
        return error_prefix(err, "--labels");
    }
    if (options->flush_every_ns < FLUSH_EVERY_MIN_NS ||
        options->flush_every_ns > FLUSH_EVERY_MAX_NS) {
        return error_set(err, ERROR_INVALID, "--flush-every is %s; it must be from 10ms to 1h",
                         units_format_duration(options->flush_every_ns).text);
    }
    if (options->spool_bytes < SPOOL_BYTES_MIN) {
        return error_set(err, ERROR_INVALID, "--spool-size is %s; it must be at least %s",
                         units_format_size(options->spool_bytes).text,
                         units_format_size(SPOOL_BYTES_MIN).text);
    }
    collector->ring = ring_new(options->flight_bytes, clock_wall_ns(), err);
    if (collector->ring == NULL) {
        return false;
    }
    if (options->metrics.listen != NULL) {
        collector->port = port_new(&options->metrics, err);
        if (collector->port == NULL) {
            return false;
        }
    }
    collector->host = (struct host){options->host, collector->labels};
    if (options->attach != NULL) {
        collector->attacher = attacher_new(options->attach, options->sample_every_ns,
                                           options->run_dir, &collector->host, err);
        if (collector->attacher == NULL) {
            return false;
        }
    }
    collector->uplink = uplink_new(options->url, &options->credentials, err);
    if (collector->uplink == NULL) {
        return false;
    }
    struct standing standing = {options->categories, options->profile, options->mode,
                                options->sample_every_ns, options->providers};
    collector->recordings = recordings_new(&standing, &collector->host, err);
    return collector->recordings != NULL;
}

static bool open_state(struct collector *collector, struct error *err)
{
    const struct collector_options *options = &collector->options;
    collector->state_fd = file_open_directory(options->state_dir, err);
    if (collector->state_fd < 0 ||
        !file_lock_directory(collector->state_fd, options->state_dir, "collector", err) ||
        !state_file_check_versions(collector->state_fd, options->state_dir, err)) {
        return false;
    }
    file_warn_if_shared(collector->state_fd, options->state_dir, "collector");
    collector->plan = plan_open(collector->state_fd, err);
    if (collector->plan == NULL) {
        return false;
    }
    recordings_set_plan(collector->recordings, plan_message(collector->plan), clock_wall_ns());
    collector->run_dir = run_dir_open(options->run_dir, collector->recordings, err);
    if (collector->run_dir == NULL) {
        return false;
    }
    g_autofree char *spool_dir = g_build_filename(options->state_dir, "spool", NULL);
    collector->spool = spool_open(spool_dir, options->spool_bytes, err);
    if (collector->spool == NULL) {
        return false;
    }
    collector->memo = memo_open(collector->state_fd, err);
    if (collector->memo == NULL) {
        return false;
    }
    collector->symbols = symbols_new(err);
    if (collector->symbols == NULL) {
        return false;
    }
    collector->timebase = timebase_open(collector->state_fd);
    collector->outbox = outbox_new(collector->spool, collector->memo, collector->timebase);
    collector->drain =
        drain_new(collector->run_dir, collector->outbox, collector->symbols, &collector->host);
    return true;
}

static bool start_flight(struct collector *collector, struct error *err)
{
    struct flight_options options = {
        .ring = collector->ring,
        .drain = collector->drain,
        .uplink = collector->uplink,
        .state_fd = collector->state_fd,
        .crash_snapshot_ns = collector->options.crash_snapshot_ns,
    };
    collector->flight = flight_new(&options, err);
    if (collector->flight == NULL) {
        return false;
    }
    flight_set_plan(collector->flight, plan_message(collector->plan));
    collector->monitor = monitor_new(collector->drain, collector->flight, collector->uplink);
    return true;
}

static bool start_port(struct collector *collector, struct error *err)
{
    if (collector->port == NULL) {
        return true;
    }
    if (!port_start(collector->port, collector->monitor, err)) {
        return false;
    }
    log_info("the collector's metrics are at %s/metrics", http_url(port_http(collector->port)));
    return true;
}

static struct loop make_loop(struct collector *collector)
{
    struct requests requests = {
        .url = collector->options.url,
        .categories = collector->options.categories,
        .host = &collector->host,
        .drain = collector->drain,
        .outbox = collector->outbox,
        .uplink = collector->uplink,
        .plan = collector->plan,
        .flight = collector->flight,
    };
    return (struct loop){
        .flush_every_ns = collector->options.flush_every_ns,
        .stop_fd = collector->stop_fd,
        .recordings = collector->recordings,
        .plan = collector->plan,
        .run_dir = collector->run_dir,
        .symbols = collector->symbols,
        .spool = collector->spool,
        .drain = collector->drain,
        .flight = collector->flight,
        .uplink = collector->uplink,
        .monitor = collector->monitor,
        .scout = collector->scout,
        .requests = requests,
    };
}

static bool start_scout(struct collector *collector, struct error *err)
{
    bool attaches = collector->attacher != NULL && attacher_is_wanted(collector->attacher);
    struct scout_options options = {
        .run_dir = collector->options.run_dir,
        .host = &collector->host,
        .attach = attaches ? collector->options.attach : NULL,
        .interval_ns = collector->options.sample_every_ns,
    };
    collector->scout = scout_start(&options, err);
    return collector->scout != NULL;
}

static bool start_threads(struct collector *collector, struct error *err)
{
    collector->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (collector->stop_fd < 0) {
        return error_from_errno(err, "cannot start the collector");
    }
    collector->loop = make_loop(collector);
    collector->loop.control = control_socket_open(collector->run_dir->fd, err);
    if (collector->loop.control == NULL ||
        !uplink_start(collector->uplink, collector->spool, &collector->host, err)) {
        return false;
    }
    collector->has_thread =
        thread_start(&collector->thread, "drain", loop_run, &collector->loop, err);
    return collector->has_thread &&
           (collector->attacher == NULL || attacher_start(collector->attacher, err));
}

/* While no perf event exists on a machine, opening one takes 10 to 30 ms, which every profiled
 * program would add to its start. A seccomp filter may kill for the attempt. Returns -1 for none.
 */
static int hold_perf_event(void)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof event,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
    return prctl(PR_GET_SECCOMP) != 0
               ? -1
               : (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

struct collector *collector_start(const struct collector_options *options, struct error *err)
{
    struct collector *collector = g_new0(struct collector, 1);
    collector->options = *options;
    collector->labels = g_array_new(false, false, sizeof(struct event_label));
    collector->state_fd = -1;
    collector->stop_fd = -1;
    collector->perf_fd = hold_perf_event();
    if (!read_settings(collector, err) || !open_state(collector, err) ||
        !start_flight(collector, err) || !start_port(collector, err) ||
        !start_scout(collector, err) || !start_threads(collector, err)) {
        collector_stop(collector);
        return NULL;
    }
    log_info("collecting from %s as host %s", options->run_dir, options->host);
    return collector;
}

void collector_write_metrics(struct collector *collector, GString *out)
{
    monitor_write_metrics(collector->monitor, out);
}

void collector_reload(struct collector *collector)
{
    if (collector->port != NULL) {
        http_reload(port_http(collector->port));
    }
    uplink_hurry(collector->uplink);
}

void collector_stop(struct collector *collector)
{
    if (collector == NULL) {
        return;
    }
    attacher_free(collector->attacher);
    scout_stop(collector->scout);
    if (collector->has_thread) {
        atomic_store(&collector->drain->harvest.deadline_ns, clock_steady_ns() + LAST_FLUSH_NS);
        monitor_set_stopping(collector->monitor);
        (void)eventfd_write(collector->stop_fd, 1);
        pthread_join(collector->thread, NULL);
    }
    scout_free(collector->scout);
    port_free(collector->port);
    monitor_free(collector->monitor);
    control_socket_free(collector->loop.control);
    flight_free(collector->flight);
    ring_free(collector->ring);
    uplink_free(collector->uplink);
    drain_free(collector->drain);
    outbox_free(collector->outbox);
    timebase_free(collector->timebase);
    memo_free(collector->memo);
    spool_free(collector->spool);
    run_dir_free(collector->run_dir);
    recordings_free(collector->recordings);
    plan_free(collector->plan);
    symbols_free(collector->symbols);
    file_close(&collector->perf_fd);
    file_close(&collector->stop_fd);
    file_close(&collector->state_fd);
    g_array_unref(collector->labels);
    g_free(collector);
}
