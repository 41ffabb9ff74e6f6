#include "clients/cli/client/control.h"

#include "clients/cli/output/output.h"
#include "common/base/clock.h"
#include "common/base/units.h"
#include "proto/message.h"
#include "proto/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define DRAIN_WAIT_NS (2 * NS_PER_SECOND)
#define OVERDUE_NS NS_PER_SECOND
/* A reply after this long ends a connection, since others may wait for its place. */
#define TURN_NS (100 * NS_PER_MS)

enum {
    RECEIVE_SLICE_MS = 50,
    REPLY_BYTES_MAX = 64 << 20,
};

struct control {
    const char *run_dir;
    int dir_fd;
    int socket; /* Or -1. */
    int64_t opened_ns;
    char *address;
    bool has_answered;
    GByteArray *request;
    int64_t sent_ns;
    int64_t repeat_ns;
    struct arena *arena;
};

static bool explain_absence(const char *run_dir, int cause, struct error *err)
{
    if (cause == ENOENT || cause == ECONNREFUSED) {
        return error_set(err, ERROR_NOT_FOUND,
                         "no collector is running in '%s'; start one with 'tailrace up' or "
                         "'tailrace collector', or check --run-dir",
                         run_dir);
    }
    return error_set(err, ERROR_IO, "cannot reach the collector in '%s': %s", run_dir,
                     g_strerror(cause));
}

static bool try_connecting(const char *run_dir, int dir_fd, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, RUN_DIR_SOCKET_PATH, dir_fd);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return error_from_errno(err, "cannot open a socket");
    }
    int cause = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? 0 : errno;
    (void)close(fd);
    return cause == 0 || cause == EAGAIN || explain_absence(run_dir, cause, err);
}

/* nanomsg retries a failed connection for ever and keeps the reason to itself. */
static bool is_listening(const struct control *control, struct error *err)
{
    return nn_get_statistic(control->socket, NN_STAT_CURRENT_CONNECTIONS) > 0 ||
           try_connecting(control->run_dir, control->dir_fd, err);
}

bool control_is_listening(const char *run_dir, struct error *err)
{
    int dir_fd = open(run_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) {
        return explain_absence(run_dir, errno, err);
    }
    bool is_there = try_connecting(run_dir, dir_fd, err);
    (void)close(dir_fd);
    return is_there;
}

bool control_is_foreign(const char *run_dir, uid_t *owner)
{
    g_autofree char *path = g_build_filename(run_dir, RUN_DIR_SOCKET, NULL);
    struct stat status;
    if (lstat(path, &status) != 0 || status.st_uid == 0 || status.st_uid == geteuid()) {
        return false;
    }
    *owner = status.st_uid;
    return true;
}

static bool fail_in_nanomsg(struct error *err)
{
    return error_set(err, ERROR_IO, "cannot talk to the collector: %s", nn_strerror(nn_errno()));
}

static bool set_option(const struct control *control, int option, int value)
{
    return nn_setsockopt(control->socket, NN_SOL_SOCKET, option, &value, sizeof value) == 0;
}

struct control *control_open(const char *run_dir, struct error *err)
{
    int dir_fd = open(run_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) {
        explain_absence(run_dir, errno, err);
        return NULL;
    }
    struct control *control = g_new0(struct control, 1);
    control->run_dir = run_dir;
    control->dir_fd = dir_fd;
    control->address = g_strdup_printf("ipc://" RUN_DIR_SOCKET_PATH, dir_fd);
    control->arena = arena_new(REPLY_BYTES_MAX);
    control->request = g_byte_array_sized_new(1);
    control->socket = -1;
    return control;
}

void control_hang_up(struct control *control)
{
    if (control->socket >= 0) {
        (void)nn_close(control->socket);
        control->socket = -1;
    }
}

void control_close(struct control *control)
{
    if (control == NULL) {
        return;
    }
    control_hang_up(control);
    g_byte_array_unref(control->request);
    (void)close(control->dir_fd);
    arena_free(control->arena);
    g_free(control->address);
    g_free(control);
}

static bool send_request(const struct control *control, struct error *err)
{
    return nn_send(control->socket, control->request->data, control->request->len, 0) >= 0 ||
           fail_in_nanomsg(err);
}

/* nanomsg 1.1.5 may miss that its peer closed just after the greetings, and then waits for ever.
 * Only a new socket helps. Each wait is twice the last, since a repeat loses its place in the
 * backlog, and a slow drain must get its chance to end. */
static bool send_on_new_socket(struct control *control, struct error *err)
{
    control_hang_up(control);
    int64_t now_ns = clock_steady_ns();
    control->repeat_ns = now_ns + OVERDUE_NS + (now_ns - control->sent_ns);
    control->opened_ns = now_ns;
    control->socket = nn_socket(AF_SP, NN_REQ);
    if (control->socket < 0 || !set_option(control, NN_RCVTIMEO, RECEIVE_SLICE_MS) ||
        !set_option(control, NN_RCVMAXSIZE, REPLY_BYTES_MAX) ||
        nn_connect(control->socket, control->address) < 0) {
        return fail_in_nanomsg(err);
    }
    return send_request(control, err);
}

bool control_send(struct control *control, const Tailrace__Request *request, struct error *err)
{
    message_append(g_byte_array_set_size(control->request, 0), &request->base);
    control->sent_ns = clock_steady_ns();
    if (control->socket < 0) {
        return send_on_new_socket(control, err);
    }
    control->repeat_ns = control->sent_ns + OVERDUE_NS;
    return send_request(control, err);
}

static const Tailrace__Reply *unpack(struct control *control, void *bytes, size_t size,
                                     struct error *err)
{
    arena_reset(control->arena);
    const Tailrace__Reply *reply =
        message_unpack(control->arena, &tailrace__reply__descriptor, bytes, size);
    (void)nn_freemsg(bytes);
    if (clock_steady_ns() - control->opened_ns > TURN_NS) {
        control_hang_up(control);
    }
    control->has_answered = true;
    if (reply == NULL) {
        error_set(err, ERROR_IO, "cannot read the reply of the collector in '%s'",
                  control->run_dir);
    }
    return reply;
}

static void explain_silence(const struct control *control, struct error *err)
{
    int64_t waited_ns = clock_steady_ns() - control->sent_ns;
    waited_ns -= waited_ns > NS_PER_SECOND ? waited_ns % NS_PER_SECOND : 0;
    if (is_listening(control, err)) {
        error_set(err, ERROR_BUSY,
                  "the collector in '%s' did not answer within %s; it may be stopped or stuck",
                  control->run_dir, units_format_duration(waited_ns).text);
    } else {
        error_set(err, ERROR_BUSY, "the collector in '%s' has exited", control->run_dir);
    }
}

const Tailrace__Reply *control_receive(struct control *control, int64_t wait_ns, struct error *err)
{
    int64_t start_ns = clock_steady_ns();
    do {
        void *bytes = NULL;
        int size = nn_recv(control->socket, &bytes, NN_MSG, 0);
        if (size >= 0) {
            return unpack(control, bytes, (size_t)size, err);
        }
        if (nn_errno() != ETIMEDOUT && nn_errno() != EAGAIN && nn_errno() != EINTR) {
            fail_in_nanomsg(err);
            return NULL;
        }
        if (!control->has_answered && !is_listening(control, err)) {
            return NULL;
        }
        if (clock_steady_ns() >= control->repeat_ns && !send_on_new_socket(control, err)) {
            return NULL;
        }
    } while (clock_steady_ns() - start_ns < wait_ns);
    explain_silence(control, err);
    return NULL;
}

const Tailrace__Reply *control_call(struct control *control, const Tailrace__Request *request,
                                    int64_t wait_ns, struct error *err)
{
    return control_send(control, request, err) ? control_receive(control, wait_ns, err) : NULL;
}

void control_hasten(const char *run_dir)
{
    struct error err;
    struct control *control = control_open(run_dir, &err);
    Tailrace__Request request = TAILRACE__REQUEST__INIT;
    request.has_drain = true;
    request.drain = true;
    if (control == NULL || control_call(control, &request, DRAIN_WAIT_NS, &err) == NULL) {
        output_note("the last samples wait in the run directory: %s", err.message);
    }
    control_close(control);
}
