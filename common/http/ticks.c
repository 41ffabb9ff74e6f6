/* The handlers' ticks, and the pings of WebSockets. The library keeps its timers in one sorted
 * list, in which setting one for each of thousands of connections would take most of the thread's
 * time. */
#include "common/base/clock.h"
#include "common/http/conn.h"

/* Ticks that fall within so long share a turn. */
#define GRAIN_NS (10 * NS_PER_MS)
#define PING_AFTER_NS (8 * NS_PER_SECOND)
#define DROP_AFTER_NS (30 * NS_PER_SECOND)

static int compare_ticks(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
    int64_t left = ((const struct http_conn *)a)->tick_ns;
    int64_t right = ((const struct http_conn *)b)->tick_ns;
    return (left > right) - (left < right);
}

/* NULL if there is none. */
static struct http_conn *find_next(const struct http *http)
{
    GSequenceIter *first = g_sequence_get_begin_iter(http->ticks);
    return g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
}

static void run_ticks(lws_sorted_usec_list_t *timer);

static void await_next(struct http *http)
{
    const struct http_conn *next = find_next(http);
    if (next != NULL) {
        int64_t wait_ns = MAX(next->tick_ns - clock_steady_ns(), 0) + GRAIN_NS;
        lws_sul_schedule(http->context, 0, &http->tick_timer, run_ticks, wait_ns / NS_PER_US);
    }
}

static void enter(struct http_conn *conn, int64_t now_ns)
{
    conn_cancel_tick(conn);
    conn->tick_ns = now_ns + conn->handler->tick_seconds * NS_PER_SECOND;
    conn->tick_place = g_sequence_insert_sorted(conn->http->ticks, conn, compare_ticks, NULL);
}

void http_keep_alive(struct http_conn *conn)
{
    conn->kept_alive_ns = clock_steady_ns();
    conn->ping = PING_NONE;
}

static void check_alive(struct http_conn *conn, int64_t now_ns)
{
    int64_t silent_ns = now_ns - conn->kept_alive_ns;
    if (silent_ns >= PING_AFTER_NS && conn->ping == PING_NONE) {
        /* If it is this process that was paused, the peer still gets its time to answer. */
        conn->kept_alive_ns = now_ns - PING_AFTER_NS;
        conn->ping = PING_DUE;
        http_want_write(conn);
    } else if (silent_ns >= DROP_AFTER_NS) {
        conn_drop(conn);
    }
}

static void run_ticks(lws_sorted_usec_list_t *timer)
{
    struct http *http = lws_container_of(timer, struct http, tick_timer);
    int64_t now_ns = clock_steady_ns();
    for (struct http_conn *conn; (conn = find_next(http)) != NULL && conn->tick_ns <= now_ns;) {
        if (conn->handler == NULL || conn->handler->tick == NULL) {
            conn_cancel_tick(conn);
        } else {
            enter(conn, now_ns);
            conn->handler->tick(conn->state);
            if (conn->mode == CONN_WEBSOCKET) {
                check_alive(conn, now_ns);
            }
        }
    }
    await_next(http);
}

void conn_schedule_tick(struct http_conn *conn)
{
    if (conn->handler->tick != NULL) {
        enter(conn, clock_steady_ns());
        await_next(conn->http);
    }
}

void conn_cancel_tick(struct http_conn *conn)
{
    g_clear_pointer(&conn->tick_place, g_sequence_remove);
}
