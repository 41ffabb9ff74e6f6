#include "collector/dotnet/diagnostics.h"

#include "collector/proc/maps.h"
#include "collector/proc/root.h"
#include "common/base/file.h"
#include "common/formats/nettrace/cursor.h"
#include "proto/dotnet.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define ERROR_UNKNOWN_COMMAND UINT32_C(0x80131385)

bool diagnostics_has_runtime(pid_t pid)
{
    /* A program in a single file has the runtime inside, and shows by where it keeps its code. */
    return maps_have_file(pid, "/libcoreclr.so") || maps_have_file(pid, "/memfd:doublemapper");
}

/* For g_free(): the path in the process's own root. NULL if it has ended. */
static char *socket_path(pid_t pid)
{
    struct proc_stat stat;
    if (!proc_stat(pid, &stat) || stat.is_zombie) {
        return NULL;
    }
    g_autoptr(GString) environment = proc_read(proc_path(pid, "environ").text);
    const char *directory = proc_variable(environment, "TMPDIR");
    g_autofree char *name = g_strdup_printf(DOTNET_SOCKET_PREFIX "%d-%" PRIu64 "-socket",
                                            proc_inner_pid(pid), stat.start_ticks);
    return g_build_filename(directory != NULL ? directory : "/tmp", name, NULL);
}

static bool refuse_user(pid_t pid, struct error *err)
{
    return error_set(err, ERROR_IO,
                     "the diagnostics socket of process %d takes its own user, or root with "
                     "CAP_DAC_OVERRIDE and CAP_SYS_PTRACE",
                     pid);
}

/* With O_PATH. The process chooses the path, so links must not lead out of its root. */
static int locate_socket(pid_t pid, struct error *err)
{
    g_autofree char *path = socket_path(pid);
    const char *start = path == NULL || *path == '/' ? "root" : "cwd";
    struct root root = {.user = geteuid()};
    root.fd = open(proc_path(pid, "%s", start).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root.fd < 0 && errno == EACCES) {
        refuse_user(pid, err);
        return -1;
    }
    int fd = root.fd < 0 || path == NULL ? -1 : root_open_place(&root, path);
    file_close(&root.fd);
    if (path == NULL) {
        error_set(err, ERROR_NOT_FOUND, "process %d has ended", pid);
    } else if (fd < 0) {
        error_set(err, ERROR_NOT_FOUND,
                  "process %d has no diagnostics socket at '%.200s': DOTNET_EnableDiagnostics is "
                  "0, it could not write there, or the socket was deleted",
                  pid, path);
    }
    return fd;
}

/* Through the descriptor, which also keeps the address short. */
static struct sockaddr_un address_of(int place_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path, proc_path_of_fd(place_fd).text, sizeof address.sun_path);
    return address;
}

bool diagnostics_is_open(pid_t pid, struct error *err)
{
    int place_fd = locate_socket(pid, err);
    bool is_open = place_fd >= 0 &&
                   (faccessat(AT_FDCWD, proc_path_of_fd(place_fd).text, W_OK, AT_EACCESS) == 0 ||
                    refuse_user(pid, err));
    file_close(&place_fd);
    return is_open;
}

static bool connect_to(int fd, pid_t pid, struct error *err)
{
    int place_fd = locate_socket(pid, err);
    if (place_fd < 0) {
        return false;
    }
    struct sockaddr_un address = address_of(place_fd);
    int cause = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? 0 : errno;
    file_close(&place_fd);
    if (cause != 0) {
        return cause == EACCES
                   ? refuse_user(pid, err)
                   : error_set(err, cause == ECONNREFUSED ? ERROR_NOT_FOUND : ERROR_IO,
                               "cannot connect to the diagnostics socket of process %d: %s", pid,
                               g_strerror(cause));
    }
    /* Anybody may have put a socket, or a link to one, under that name. */
    struct ucred peer = {0};
    (void)getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid == pid ||
           error_set(err, ERROR_IO, "the diagnostics socket of process %d is another's", pid);
}

static bool send_command(int fd, enum diagnostics_command command, const GByteArray *payload,
                         struct error *err)
{
    if (payload->len > UINT16_MAX - sizeof(struct dotnet_message)) {
        return error_set(err, ERROR_LIMIT,
                         "the providers do not fit the runtime's limit of 64 KiB");
    }
    struct dotnet_message head = {DOTNET_MESSAGE_MAGIC, sizeof head + payload->len,
                                  DOTNET_COMMANDS_OF_EVENTPIPE, command, 0};
    struct iovec parts[] = {{&head, sizeof head}, {payload->data, payload->len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)};
    return sendmsg(fd, &message, MSG_NOSIGNAL) == head.bytes ||
           error_from_errno(err, "cannot write to a diagnostics socket");
}

int diagnostics_send(pid_t pid, enum diagnostics_command command, const GByteArray *payload,
                     struct error *err)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        error_from_errno(err, "cannot open a socket");
    } else if (!connect_to(fd, pid, err) || !send_command(fd, command, payload, err)) {
        file_close(&fd);
    }
    return fd;
}

enum diagnostics_reply diagnostics_read_reply(GString *received, uint64_t *session,
                                              struct error *err)
{
    struct dotnet_message head;
    if (received->len < sizeof head) {
        return DIAGNOSTICS_PENDING;
    }
    memcpy(&head, received->str, sizeof head);
    if (memcmp(head.magic, DOTNET_MESSAGE_MAGIC, sizeof head.magic) != 0 ||
        head.bytes < sizeof head) {
        error_set(err, ERROR_INVALID, "the answer on its diagnostics socket is not .NET's");
        return DIAGNOSTICS_FAILED;
    }
    if (received->len < head.bytes) {
        return DIAGNOSTICS_PENDING;
    }
    struct byte_cursor payload = {.rest = {received->str + sizeof head, head.bytes - sizeof head}};
    bool is_done = head.command == DOTNET_REPLY_OK;
    uint64_t answer = cursor_number(&payload, is_done ? 8 : 4);
    g_string_erase(received, 0, head.bytes);
    if (is_done) {
        *session = answer;
        return DIAGNOSTICS_DONE;
    }
    error_set(err, ERROR_IO, "the runtime refused to trace, with the error 0x%08" PRIx64 "%s",
              answer,
              answer == ERROR_UNKNOWN_COMMAND ? "; it is older than .NET Core 3.1"
                                              : "; it may have all the 64 sessions that it allows");
    return answer == ERROR_UNKNOWN_COMMAND ? DIAGNOSTICS_UNKNOWN_COMMAND : DIAGNOSTICS_FAILED;
}
