#include "collector/control/control_socket.h"

#include "collector/control/caller.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/timer.h"
#include "proto/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

/* At the limit, newcomers wait in the backlog until a caller has been quiet this long. That one is
 * closed, and its nanomsg connects again. Any sooner, idle callers would chase each other out, and
 * nanomsg 1.1.5 may never connect again if it is closed just after the greetings. */
#define QUIET_NS (1500 * NS_PER_MS)

enum {
    CALLERS_MIN = 8,
    CALLERS_MAX = 4096,
    SHARE_OF_FDS = 4, /* The pools may take half, and the spool needs some. */
    HELD_BYTES_MAX = 32 << 20,
    FAIR_BYTES = HELD_BYTES_MAX / CALLERS_MAX,
    STEPS_MAX = 64, /* Then the pools have their turn. */
};

struct control_socket {
    int listener;
    int timer_fd; /* For when a newcomer may have a place. */
    int epoll_fd;
    int dir_fd; /* Our own, since the directory may have been replaced when we close. */
    bool is_bound;
    GQueue callers; /* The longest quiet first. */
    guint callers_max;
    size_t held_bytes;
};

/* By its edges, so that a lack of descriptors makes no busy loop: the next caller tries again. */
static bool watch_listener(const struct control_socket *control, int operation)
{
    struct epoll_event event = {EPOLLIN | EPOLLET, {.ptr = NULL}};
    return epoll_ctl(control->epoll_fd, operation, control->listener, &event) == 0;
}

/* Like the listener, it has us try to accept. Setting it clears it, so it is never read. */
static bool open_timer(struct control_socket *control)
{
    struct epoll_event event = {EPOLLIN | EPOLLET, {.ptr = NULL}};
    control->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    return control->timer_fd >= 0 &&
           epoll_ctl(control->epoll_fd, EPOLL_CTL_ADD, control->timer_fd, &event) == 0;
}

static bool start_listening(struct control_socket *control, int dir_fd)
{
    control->dir_fd = openat(dir_fd, ".", O_PATH | O_CLOEXEC);
    control->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    control->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (control->dir_fd < 0 || control->epoll_fd < 0 || control->listener < 0 ||
        !open_timer(control)) {
        return false;
    }
    if (unlinkat(control->dir_fd, RUN_DIR_SOCKET, 0) != 0 && errno != ENOENT) {
        return false;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, RUN_DIR_SOCKET_PATH, control->dir_fd);
    control->is_bound = bind(control->listener, (struct sockaddr *)&address, sizeof address) == 0;
    /* Whoever may add a pool may emit, so the directory's mode alone decides. */
    return control->is_bound && listen(control->listener, SOMAXCONN) == 0 &&
           fchmodat(control->dir_fd, RUN_DIR_SOCKET, 0666, AT_SYMLINK_NOFOLLOW) == 0 &&
           watch_listener(control, EPOLL_CTL_ADD);
}

struct control_socket *control_socket_open(int dir_fd, struct error *err)
{
    struct control_socket *control = g_new0(struct control_socket, 1);
    control->timer_fd = -1;
    control->callers_max = CLAMP(file_descriptors_max() / SHARE_OF_FDS, CALLERS_MIN, CALLERS_MAX);
    if (!start_listening(control, dir_fd)) {
        error_set(err, ERROR_IO, "cannot listen on '%s' in the run directory: %s", RUN_DIR_SOCKET,
                  g_strerror(errno));
        control_socket_free(control);
        return NULL;
    }
    return control;
}

static void list_caller(struct control_socket *control, struct caller *caller)
{
    caller->active_ns = clock_steady_ns();
    g_queue_push_tail_link(&control->callers, &caller->place);
    control->held_bytes += caller->bytes->len;
}

static void unlist_caller(struct control_socket *control, struct caller *caller)
{
    g_queue_unlink(&control->callers, &caller->place);
    control->held_bytes -= caller->bytes->len;
}

static void drop_caller(struct control_socket *control, struct caller *caller)
{
    unlist_caller(control, caller);
    /* Closing would not do this while a child that has yet to exec has a copy. */
    (void)epoll_ctl(control->epoll_fd, EPOLL_CTL_DEL, caller->fd, NULL);
    caller_free(caller);
}

void control_socket_free(struct control_socket *control)
{
    if (control == NULL) {
        return;
    }
    if (control->is_bound) {
        (void)unlinkat(control->dir_fd, RUN_DIR_SOCKET, 0);
    }
    file_close(&control->listener);
    while (control->callers.length > 0) {
        drop_caller(control, g_queue_peek_head(&control->callers));
    }
    file_close(&control->timer_fd);
    file_close(&control->epoll_fd);
    file_close(&control->dir_fd);
    g_free(control);
}

int control_socket_fd(const struct control_socket *control)
{
    return control->epoll_fd;
}

static bool watch_caller(const struct control_socket *control, struct caller *caller, int operation)
{
    struct epoll_event event = {caller->is_sending ? EPOLLOUT : EPOLLIN, {.ptr = caller}};
    return epoll_ctl(control->epoll_fd, operation, caller->fd, &event) == 0;
}

/* If not, it sees to it that we try again. */
static bool may_close_quietest(struct control_socket *control)
{
    const struct caller *caller = g_queue_peek_head(&control->callers);
    int64_t quiet_at_ns = caller->active_ns + QUIET_NS;
    if (clock_steady_ns() < quiet_at_ns) {
        timer_set(control->timer_fd, quiet_at_ns);
        return false;
    }
    /* It only seems quiet if we have been busy, and it is about to be served. */
    struct pollfd wait = {caller->fd, caller->is_sending ? POLLOUT : POLLIN, 0};
    if (poll(&wait, 1, 0) == 1) {
        (void)watch_listener(control, EPOLL_CTL_MOD);
        return false;
    }
    return true;
}

static bool is_full(const struct control_socket *control)
{
    return control->callers.length >= control->callers_max;
}

static void accept_caller(struct control_socket *control)
{
    if (is_full(control) && !may_close_quietest(control)) {
        return;
    }
    int fd = accept4(control->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno != EAGAIN) {
            log_warn("cannot take a connection to the local socket: %s", g_strerror(errno));
        }
        return;
    }
    if (is_full(control)) {
        log_warn("the local socket is at its limit of %u connections; closing the quietest",
                 control->callers_max);
        drop_caller(control, g_queue_peek_head(&control->callers));
    }
    struct caller *caller = caller_new(fd);
    list_caller(control, caller);
    if (!watch_caller(control, caller, EPOLL_CTL_ADD)) {
        drop_caller(control, caller);
    }
    (void)watch_listener(control, EPOLL_CTL_MOD); /* It is ready again if more are waiting. */
}

/* Only a caller in the middle of a large message is closed, and its request is then repeated. */
static void limit_held_bytes(struct control_socket *control)
{
    GList *next = control->callers.head;
    while (control->held_bytes > HELD_BYTES_MAX && next != NULL) {
        struct caller *caller = next->data;
        next = next->next;
        if (caller->bytes->len > FAIR_BYTES) {
            log_warn("the local socket is past its limit of %dMiB for messages; closing the "
                     "quietest connection with a large one",
                     HELD_BYTES_MAX >> 20);
            drop_caller(control, caller);
        }
    }
}

/* Returns whether it answered a request, even to one that has left. */
static bool serve_caller(struct control_socket *control, struct caller *caller,
                         control_answer *answer, void *context)
{
    unlist_caller(control, caller);
    bool has_answered = false;
    bool is_there = caller_serve(caller, answer, context, &has_answered);
    list_caller(control, caller);
    if (!is_there || !watch_caller(control, caller, EPOLL_CTL_MOD)) {
        if (is_full(control)) {
            (void)watch_listener(control, EPOLL_CTL_MOD); /* A newcomer may have its place. */
        }
        drop_caller(control, caller);
    }
    return has_answered;
}

void control_socket_serve(struct control_socket *control, control_answer *answer, void *context)
{
    bool has_answered = false;
    struct epoll_event event;
    /* One at a time, since each may end another caller. epoll takes them in turn. */
    for (int steps = 0;
         !has_answered && steps < STEPS_MAX && epoll_wait(control->epoll_fd, &event, 1, 0) == 1;
         steps++) {
        if (event.data.ptr == NULL) {
            accept_caller(control);
        } else {
            has_answered = serve_caller(control, event.data.ptr, answer, context);
        }
        limit_held_bytes(control);
    }
}
