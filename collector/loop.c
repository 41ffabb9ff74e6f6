#include "collector/loop.h"

#include "collector/drain/watch.h"
#include "collector/last_flush.h"
#include "collector/recordings/start_files.h"
#include "common/base/log.h"

#include <poll.h>
#include <sys/eventfd.h>

/* How often waiting pages are looked at while no names come, to see if their time is up. */
#define WAITING_RECHECK_NS (100 * NS_PER_MS)
/* How long a new program may go on with settings that were meant for others. */
#define GREET_SOON_NS (10 * NS_PER_MS)

enum {
    /* Each short process leaves some 100 KiB in the run directory until it is drained. */
    CREATIONS_PER_ROUND = 64,
};

static bool run_round(struct loop *loop, enum drain_scope scope)
{
    /* Until a first attempt has failed, there is no reason to think the server is away. */
    struct uplink_status link = uplink_status(loop->uplink);
    enum drain_patience patience =
        link.failure[0] == '\0' ? DRAIN_GIVE_UP_LATER : DRAIN_GIVE_UP_NOW;
    return drain_round(loop->drain, scope, patience, clock_steady_ns());
}

static void run_timed_round(struct loop *loop)
{
    if (run_dir_restore(loop->run_dir)) {
        struct error err;
        control_socket_free(loop->control);
        loop->control = control_socket_open(loop->run_dir->fd, &err);
        if (loop->control == NULL) {
            log_warn("%s", err.message);
        }
    }
    run_round(loop, DRAIN_ALL);
}

static void serve_names(struct loop *loop, bool have_come)
{
    int64_t now_ns = clock_steady_ns();
    if (loop->drain->waiting_pools > 0 && (have_come || now_ns >= loop->recheck_ns)) {
        loop->recheck_ns = now_ns + WAITING_RECHECK_NS;
        run_round(loop, DRAIN_WAITING);
    } else if (have_come) {
        drain_collect(loop->drain, now_ns);
    }
}

/* Brings the recordings and triggers up to the plan and the time. */
static void change_recordings(struct loop *loop)
{
    /* What has been written so far goes where the recordings of its time said. */
    run_round(loop, DRAIN_ALL);
    recordings_set_plan(loop->recordings, plan_message(loop->plan), clock_wall_ns());
    flight_set_plan(loop->flight, plan_message(loop->plan));
    start_files_publish(loop->run_dir->fd, loop->recordings);
    scout_set_reach(loop->scout, recordings_reach(loop->recordings));
    run_round(loop, DRAIN_ALL);
}

static void serve_orders(struct loop *loop)
{
    bool has_new_plan = false;
    for (Tailrace__Orders *orders; (orders = inbox_take(uplink_inbox(loop->uplink))) != NULL;) {
        if (orders->plan != NULL && plan_replace(loop->plan, orders->plan)) {
            has_new_plan = true;
        }
        flight_take_orders(loop->flight, orders);
        tailrace__orders__free_unpacked(orders, NULL);
    }
    if (has_new_plan) {
        change_recordings(loop);
    }
}

/* However rare the flushes are, a new program soon gets the settings that are meant for it. */
static void greet_new_pools(struct loop *loop)
{
    int64_t now_ns = clock_steady_ns();
    if (loop->run_dir->creations == 0) {
        loop->greet_ns = INT64_MAX;
    } else if (loop->greet_ns == INT64_MAX) {
        bool is_urgent = recordings_are_selective(loop->recordings);
        loop->greet_ns = now_ns + (is_urgent ? GREET_SOON_NS : NS_PER_SECOND);
    } else if (now_ns >= loop->greet_ns) {
        loop->greet_ns = INT64_MAX;
        run_round(loop, DRAIN_FILLING);
    }
}

enum {
    WAIT_STOP,
    WAIT_POOLS,
    WAIT_ROOM,
    WAIT_CONTROL,
    WAIT_NAMES,
    WAIT_ORDERS,
    WAIT_ACKS,
    WAITS,
};

/* Handles whatever comes before the deadline, and returns false when it is time to stop. */
static bool wait_and_serve(struct loop *loop, int64_t deadline_ns)
{
    struct flight_wait flight = flight_work(loop->flight);
    struct pollfd waits[WAITS] = {
        [WAIT_STOP] = {loop->stop_fd, POLLIN, 0},
        [WAIT_POOLS] = {loop->run_dir->watch_fd, POLLIN, 0},
        [WAIT_ROOM] = {spool_room_fd(loop->spool), POLLIN, 0},
        [WAIT_CONTROL] = {loop->control ? control_socket_fd(loop->control) : -1, POLLIN, 0},
        [WAIT_NAMES] = {symbols_fd(loop->symbols), POLLIN, 0},
        [WAIT_ORDERS] = {inbox_fd(uplink_inbox(loop->uplink)), POLLIN, 0},
        [WAIT_ACKS] = {flight.for_acks ? spool_ack_fd(loop->spool) : -1, POLLIN, 0},
    };
    monitor_end_work(loop->monitor);
    int64_t left_ns = MIN(deadline_ns, loop->greet_ns) - clock_steady_ns();
    left_ns = MIN(left_ns, recordings_next_end_ns(loop->recordings) - clock_wall_ns());
    if (loop->drain->waiting_pools > 0) {
        left_ns = MIN(left_ns, loop->recheck_ns - clock_steady_ns());
    }
    left_ns = CLAMP(flight.ns, 0, MAX(left_ns, 0));
    ppoll(waits, WAITS, &(struct timespec){left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND}, NULL);
    monitor_begin_work(loop->monitor, clock_steady_ns());

    eventfd_t count;
    if (waits[WAIT_ACKS].revents != 0) {
        (void)eventfd_read(waits[WAIT_ACKS].fd, &count);
    }
    bool has_room = waits[WAIT_ROOM].revents != 0 && eventfd_read(waits[WAIT_ROOM].fd, &count) == 0;
    bool is_filling = waits[WAIT_POOLS].revents != 0 && run_dir_read_watch(loop->run_dir);
    if (has_room || loop->run_dir->creations + loop->run_dir->additions >= CREATIONS_PER_ROUND) {
        run_round(loop, DRAIN_ALL);
    } else if (is_filling) {
        run_round(loop, DRAIN_FILLING);
    }
    if (waits[WAIT_ORDERS].revents != 0) {
        serve_orders(loop);
    }
    if (clock_wall_ns() >= recordings_next_end_ns(loop->recordings)) {
        change_recordings(loop);
    }
    greet_new_pools(loop);
    serve_names(loop, waits[WAIT_NAMES].revents != 0);
    if (waits[WAIT_CONTROL].revents != 0) {
        control_socket_serve(loop->control, requests_answer, &loop->requests);
    }
    return waits[WAIT_STOP].revents == 0;
}

/* A trigger sees an event only once it is drained. */
static int64_t round_every_ns(const struct loop *loop)
{
    int64_t every_ns = loop->flush_every_ns;
    return flight_has_triggers(loop->flight) ? MIN(every_ns, NS_PER_SECOND) : every_ns;
}

void *loop_run(void *argument)
{
    struct loop *loop = argument;
    int64_t tick_ns = clock_steady_ns();
    int64_t round_ns = tick_ns - round_every_ns(loop);
    loop->greet_ns = INT64_MAX;
    scout_set_reach(loop->scout, recordings_reach(loop->recordings));
    monitor_begin_work(loop->monitor, tick_ns);
    do {
        int64_t now_ns = clock_steady_ns();
        bool is_wanted = false;
        bool is_tick = now_ns >= tick_ns;
        if (is_tick) {
            tick_ns = now_ns + NS_PER_SECOND;
            is_wanted = watch_tick(loop->run_dir->pools);
            drain_tick(loop->drain, now_ns);
        }
        if (now_ns >= round_ns + round_every_ns(loop)) {
            /* Counted from the start of a round, so that no event waits longer than the interval.
             */
            round_ns = now_ns;
            run_timed_round(loop);
        } else if (is_wanted) {
            run_round(loop, DRAIN_WATCHED);
        }
        if (is_tick) {
            flight_tick(loop->flight);
        }
    } while (wait_and_serve(loop, MIN(round_ns + round_every_ns(loop), tick_ns)));
    last_flush(loop->drain, loop->flight, loop->uplink);
    return NULL;
}
