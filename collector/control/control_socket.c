#include "collector/control/control_socket.h"

#include "proto/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>
#include <sys/stat.h>
#include <unistd.h>

struct control_socket {
    int socket;
    int ready_fd;
    int dir_fd; /* Our own, since nanomsg deletes the socket by this number when it closes. */
};

static bool bind_socket(struct control_socket *control)
{
    g_autofree char *address = g_strdup_printf(RUN_DIR_SOCKET_ADDRESS, control->dir_fd);
    size_t size = sizeof control->ready_fd;
    (void)unlinkat(control->dir_fd, RUN_DIR_SOCKET, 0);
    /* Whoever may add a pool may emit, so the directory's mode alone decides. */
    return nn_bind(control->socket, address) >= 0 &&
           fchmodat(control->dir_fd, RUN_DIR_SOCKET, 0666, AT_SYMLINK_NOFOLLOW) == 0 &&
           nn_getsockopt(control->socket, NN_SOL_SOCKET, NN_RCVFD, &control->ready_fd, &size) == 0;
}

struct control_socket *control_socket_open(int dir_fd, struct error *err)
{
    struct control_socket *control = g_new(struct control_socket, 1);
    control->dir_fd = openat(dir_fd, ".", O_PATH | O_CLOEXEC);
    control->socket = control->dir_fd < 0 ? -1 : nn_socket(AF_SP, NN_REP);
    if (control->socket < 0 || !bind_socket(control)) {
        error_set(err, ERROR_IO, "cannot listen on '%s' in the run directory: %s", RUN_DIR_SOCKET,
                  nn_strerror(errno));
        control_socket_free(control);
        return NULL;
    }
    return control;
}

void control_socket_free(struct control_socket *control)
{
    if (control == NULL) {
        return;
    }
    if (control->socket >= 0) {
        (void)nn_close(control->socket);
        (void)unlinkat(control->dir_fd, RUN_DIR_SOCKET, 0);
    }
    if (control->dir_fd >= 0) {
        (void)close(control->dir_fd);
    }
    g_free(control);
}

int control_socket_fd(const struct control_socket *control)
{
    return control->ready_fd;
}

void control_socket_serve(struct control_socket *control, control_answer *answer, void *context)
{
    void *request = NULL;
    int size = nn_recv(control->socket, &request, NN_MSG, NN_DONTWAIT);
    if (size < 0) {
        return;
    }
    g_autoptr(GByteArray) reply = g_byte_array_new();
    answer(context, request, (size_t)size, reply);
    nn_freemsg(request);
    /* A client that has left gets no answer, and that is all. */
    (void)nn_send(control->socket, reply->data, reply->len, NN_DONTWAIT);
}
