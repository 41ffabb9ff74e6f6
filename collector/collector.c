#include "collector/collector.h"

#include "collector/attach/attacher.h"
#include "collector/control/control_socket.h"
#include "collector/control/requests.h"
#include "collector/last_flush.h"
#include "collector/monitor/port.h"
#include "collector/profilers/watch.h"
#include "collector/recordings/start_files.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/base/units.h"
#include "proto/labels.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FLUSH_EVERY_MIN_NS (10 * NS_PER_MS)
#define FLUSH_EVERY_MAX_NS (3600 * NS_PER_SECOND)
/* How often waiting pages are looked at while no names come, to see if their time is up. */
#define WAITING_RECHECK_NS (100 * NS_PER_MS)
/* How long a new program may go on with settings that were meant for others. */
#define GREET_SOON_NS (10 * NS_PER_MS)

enum {
    HOST_BYTES_MAX = 255,
    LABELS_BYTES_MAX = 4096,
    /* Each short process leaves some 100 KiB in the run directory until it is drained. */
    CREATIONS_PER_ROUND = 64,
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
    struct control_socket *control;
    struct monitor *monitor;
    struct port *port;         /* May be NULL. */
    struct attacher *attacher; /* May be NULL. */
    struct requests requests;
    int64_t recheck_ns; /* When waiting pages are next looked at. */
    int64_t greet_ns;   /* When new pools are; or INT64_MAX. */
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
                                options->sample_every_ns};
    collector->recordings = recordings_new(&standing, &collector->host, err);
    return collector->recordings != NULL;
}

static bool run_round(struct collector *collector, enum drain_scope scope)
{
    /* Until a first attempt has failed, there is no reason to think the server is away. */
    struct uplink_status link = uplink_status(collector->uplink);
    enum drain_patience patience =
        link.failure[0] == '\0' ? DRAIN_GIVE_UP_LATER : DRAIN_GIVE_UP_NOW;
    return drain_round(collector->drain, scope, patience, clock_steady_ns());
}

static void run_timed_round(struct collector *collector)
{
    if (run_dir_restore(collector->run_dir)) {
        struct error err;
        control_socket_free(collector->control);
        collector->control = control_socket_open(collector->run_dir->fd, &err);
        if (collector->control == NULL) {
            log_warn("%s", err.message);
        }
    }
    run_round(collector, DRAIN_ALL);
}

static void serve_names(struct collector *collector, bool have_come)
{
    int64_t now_ns = clock_steady_ns();
    if (collector->drain->waiting_pools > 0 && (have_come || now_ns >= collector->recheck_ns)) {
        collector->recheck_ns = now_ns + WAITING_RECHECK_NS;
        run_round(collector, DRAIN_WAITING);
    } else if (have_come) {
        drain_collect(collector->drain, now_ns);
    }
}

/* Brings the recordings up to the plan and the time. */
static void change_recordings(struct collector *collector)
{
    /* What has been written so far goes where the recordings of its time said. */
    run_round(collector, DRAIN_ALL);
    recordings_set_plan(collector->recordings, plan_message(collector->plan), clock_wall_ns());
    start_files_publish(collector->run_dir->fd, collector->recordings);
    run_round(collector, DRAIN_ALL);
}

static void serve_orders(struct collector *collector)
{
    bool has_new_plan = false;
    for (Tailrace__Orders *orders;
         (orders = inbox_take(uplink_inbox(collector->uplink))) != NULL;) {
        if (orders->plan != NULL && plan_replace(collector->plan, orders->plan)) {
            has_new_plan = true;
        }
        tailrace__orders__free_unpacked(orders, NULL);
    }
    if (has_new_plan) {
        change_recordings(collector);
    }
}

/* However rare the flushes are, a new program soon gets the settings that are meant for it. */
static void greet_new_pools(struct collector *collector)
{
    int64_t now_ns = clock_steady_ns();
    if (collector->run_dir->creations == 0) {
        collector->greet_ns = INT64_MAX;
    } else if (collector->greet_ns == INT64_MAX) {
        bool is_urgent = recordings_are_selective(collector->recordings);
        collector->greet_ns = now_ns + (is_urgent ? GREET_SOON_NS : NS_PER_SECOND);
    } else if (now_ns >= collector->greet_ns) {
        collector->greet_ns = INT64_MAX;
        run_round(collector, DRAIN_FILLING);
    }
}

enum {
    WAIT_STOP,
    WAIT_POOLS,
    WAIT_ROOM,
    WAIT_CONTROL,
    WAIT_NAMES,
    WAIT_ORDERS,
    WAITS,
};

/* Handles whatever comes before the deadline, and returns false when it is time to stop. */
static bool wait_and_serve(struct collector *collector, int64_t deadline_ns)
{
    struct pollfd waits[WAITS] = {
        [WAIT_STOP] = {collector->stop_fd, POLLIN, 0},
        [WAIT_POOLS] = {collector->run_dir->watch_fd, POLLIN, 0},
        [WAIT_ROOM] = {spool_room_fd(collector->spool), POLLIN, 0},
        [WAIT_CONTROL] = {collector->control ? control_socket_fd(collector->control) : -1, POLLIN,
                          0},
        [WAIT_NAMES] = {symbols_fd(collector->symbols), POLLIN, 0},
        [WAIT_ORDERS] = {inbox_fd(uplink_inbox(collector->uplink)), POLLIN, 0},
    };
    monitor_end_work(collector->monitor);
    int64_t left_ns = MIN(deadline_ns, collector->greet_ns) - clock_steady_ns();
    left_ns = MIN(left_ns, recordings_next_end_ns(collector->recordings) - clock_wall_ns());
    if (collector->drain->waiting_pools > 0) {
        left_ns = MIN(left_ns, collector->recheck_ns - clock_steady_ns());
    }
    left_ns = MAX(left_ns, 0);
    ppoll(waits, WAITS, &(struct timespec){left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND}, NULL);
    monitor_begin_work(collector->monitor, clock_steady_ns());

    eventfd_t count;
    bool has_room = waits[WAIT_ROOM].revents != 0 && eventfd_read(waits[WAIT_ROOM].fd, &count) == 0;
    bool is_filling = waits[WAIT_POOLS].revents != 0 && run_dir_read_watch(collector->run_dir);
    if (has_room ||
        collector->run_dir->creations + collector->run_dir->additions >= CREATIONS_PER_ROUND) {
        run_round(collector, DRAIN_ALL);
    } else if (is_filling) {
        run_round(collector, DRAIN_FILLING);
    }
    if (waits[WAIT_ORDERS].revents != 0) {
        serve_orders(collector);
    }
    if (clock_wall_ns() >= recordings_next_end_ns(collector->recordings)) {
        change_recordings(collector);
    }
    greet_new_pools(collector);
    serve_names(collector, waits[WAIT_NAMES].revents != 0);
    if (waits[WAIT_CONTROL].revents != 0) {
        control_socket_serve(collector->control, requests_answer, &collector->requests);
    }
    return waits[WAIT_STOP].revents == 0;
}

static void *drain_until_stopped(void *argument)
{
    struct collector *collector = argument;
    int64_t interval_ns = collector->options.flush_every_ns;
    int64_t due_ns = clock_steady_ns();
    int64_t tick_ns = due_ns;
    monitor_begin_work(collector->monitor, due_ns);
    do {
        int64_t now_ns = clock_steady_ns();
        bool is_wanted = false;
        if (now_ns >= tick_ns) {
            tick_ns = now_ns + NS_PER_SECOND;
            is_wanted = watch_tick(collector->run_dir->pools);
            drain_tick(collector->drain, now_ns);
        }
        if (now_ns >= due_ns) {
            /* Counted from the start of a round, so that no event waits longer than the interval.
             */
            due_ns = now_ns + interval_ns;
            run_timed_round(collector);
        } else if (is_wanted) {
            run_round(collector, DRAIN_WATCHED);
        }
    } while (wait_and_serve(collector, MIN(due_ns, tick_ns)));
    last_flush(collector->drain, collector->uplink);
    return NULL;
}

static bool open_state(struct collector *collector, struct error *err)
{
    const struct collector_options *options = &collector->options;
    collector->state_fd = file_open_directory(options->state_dir, err);
    if (collector->state_fd < 0 ||
        !file_lock_directory(collector->state_fd, options->state_dir, "collector", err)) {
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
    collector->monitor = monitor_new(collector->drain, collector->uplink);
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

static bool start_threads(struct collector *collector, struct error *err)
{
    collector->requests = (struct requests){
        .options = &collector->options,
        .host = &collector->host,
        .drain = collector->drain,
        .outbox = collector->outbox,
        .uplink = collector->uplink,
        .plan = collector->plan,
    };

    collector->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (collector->stop_fd < 0) {
        return error_from_errno(err, "cannot start the collector");
    }
    collector->control = control_socket_open(collector->run_dir->fd, err);
    if (collector->control == NULL ||
        !uplink_start(collector->uplink, collector->spool, &collector->host, err)) {
        return false;
    }
    collector->has_thread =
        thread_start(&collector->thread, "drain", drain_until_stopped, collector, err);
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
    collector->greet_ns = INT64_MAX;
    collector->perf_fd = hold_perf_event();
    if (!read_settings(collector, err) || !open_state(collector, err) ||
        !start_port(collector, err) || !start_threads(collector, err)) {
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
    if (collector->has_thread) {
        atomic_store(&collector->drain->harvest.deadline_ns, clock_steady_ns() + LAST_FLUSH_NS);
        monitor_set_stopping(collector->monitor);
        (void)eventfd_write(collector->stop_fd, 1);
        pthread_join(collector->thread, NULL);
    }
    port_free(collector->port);
    monitor_free(collector->monitor);
    control_socket_free(collector->control);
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
    if (collector->perf_fd >= 0) {
        (void)close(collector->perf_fd);
    }
    if (collector->stop_fd >= 0) {
        (void)close(collector->stop_fd);
    }
    if (collector->state_fd >= 0) {
        (void)close(collector->state_fd);
    }
    g_array_unref(collector->labels);
    g_free(collector);
}
