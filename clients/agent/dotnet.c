#include "clients/agent/dotnet.h"

#include "clients/agent/exports.h"
#include "clients/agent/sandbox.h"
#include "clients/sdk/settings.h"
#include "proto/dotnet.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONFIG_SUFFIX ".runtimeconfig.json"

enum {
    TRACER_PATIENCE_MS = 3000,
    RETRY_MAX_MS = 1000,
    /* A runtime whose directory leaves no room for its socket's name listens under no name. */
    TMPDIR_BYTES_MAX = 56,
    CLOSED_DESCRIPTORS_MAX = 64,
    VARIABLES_MAX = 256,
};

static struct {
    const char *tracer;
    char *suspension; /* The variable's value, if it is ours and is on. */
    int place_fd;     /* The runtime's socket, or -1. */
    char *variables[VARIABLES_MAX];
} handover;

static bool is_dotnet_host(void)
{
    char path[PATH_MAX + sizeof CONFIG_SUFFIX];
    ssize_t size = readlink("/proc/self/exe", path, PATH_MAX);
    if (size <= 0) {
        return false;
    }
    path[size] = '\0';
    if (strcmp(basename(path), "dotnet") == 0) {
        return true;
    }
    /* A program's own host has that file beside it, unless it is one file with the runtime. */
    memcpy(path + size, CONFIG_SUFFIX, sizeof CONFIG_SUFFIX);
    return access(path, F_OK) == 0 || exports_find(_r_debug.r_map, "MetaDataGetDispenser") != NULL;
}

static bool will_listen(void)
{
    static const char *const switches[] = {"DOTNET_EnableDiagnostics", "COMPlus_EnableDiagnostics",
                                           "DOTNET_EnableDiagnostics_IPC",
                                           "COMPlus_EnableDiagnostics_IPC"};
    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++) {
        if (strtoul(settings_variable(switches[i], "1"), NULL, 16) == 0) {
            return false;
        }
    }
    const char *directory = settings_variable("TMPDIR", "/tmp");
    return strlen(directory) <= TMPDIR_BYTES_MAX && access(directory, W_OK | X_OK) == 0;
}

/* Only the tracer's own, so that it does not load the agent too. `run` has read the config file. */
static void keep_variables(void)
{
    static const char *const starts[] = {"TAILRACE_", "LD_LIBRARY_PATH="};
    size_t count = 0;
    for (char **variable = environ; *variable != NULL && count + 1 < VARIABLES_MAX; variable++) {
        for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
            if (settings_starts_with(*variable, starts[i]) &&
                !settings_starts_with(*variable, "TAILRACE_CONFIG=")) {
                handover.variables[count++] = *variable;
            }
        }
    }
}

/* It leaves a process of its own to do the work, and that closes `ready_fd` when it is ready. */
static pid_t spawn_tracer(int ready_fd)
{
    char pid[sizeof "-2147483648"];
    (void)snprintf(pid, sizeof pid, "%d", getpid());
    char *words[] = {"tailrace", "attach", "--starting", pid, NULL};
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    if (posix_spawn_file_actions_init(&actions) != 0) {
        return 0;
    }
    if (posix_spawn_file_actions_adddup2(&actions, ready_fd, STDOUT_FILENO) != 0 ||
        posix_spawn(&child, handover.tracer, &actions, NULL, words, handover.variables) != 0) {
        child = 0;
    }
    (void)posix_spawn_file_actions_destroy(&actions);
    return child;
}

/* Among our own descriptors, so that nothing depends on how the runtime names it. */
static bool find_socket(struct sockaddr_un *address)
{
    for (int fd = 0, closed = 0; closed < CLOSED_DESCRIPTORS_MAX; fd++) {
        *address = (struct sockaddr_un){0};
        int is_listening = 0;
        bool is_socket =
            getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address - 1}) == 0;
        closed = !is_socket && errno == EBADF ? closed + 1 : 0;
        if (is_socket && address->sun_family == AF_UNIX &&
            strstr(address->sun_path, "/" DOTNET_SOCKET_PREFIX) != NULL &&
            getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening,
                       &(socklen_t){sizeof is_listening}) == 0 &&
            is_listening != 0) {
            return true;
        }
    }
    return false;
}

/* With O_PATH, so that it can be reached even if it is deleted meanwhile. */
static bool hold_socket(void)
{
    struct sockaddr_un address;
    if (handover.place_fd < 0 && find_socket(&address)) {
        /* The runtime has its own copy by now. */
        memcpy(handover.suspension, DOTNET_SUSPEND_OFF, sizeof DOTNET_SUSPEND_OFF);
        handover.place_fd = open(address.sun_path, O_PATH | O_CLOEXEC);
    }
    return handover.place_fd >= 0;
}

static void await_tracer(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return;
    }
    pid_t child = spawn_tracer(ends[1]);
    (void)close(ends[1]);
    bool is_ready = false;
    for (int left_ms = TRACER_PATIENCE_MS; left_ms > 0 && !is_ready;) {
        int wait_ms = handover.suspension == NULL || hold_socket() ? left_ms : 1;
        is_ready = poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, wait_ms) > 0;
        left_ms -= wait_ms;
    }
    (void)close(ends[0]);
    if (child != 0) {
        (void)waitpid(child, NULL, is_ready ? 0 : WNOHANG);
    }
}

/* Returns whether the runtime has answered, if only that it lacks the command. */
static bool command_runtime(uint8_t command, void *payload, size_t bytes)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d",
                   handover.place_fd);
    struct dotnet_message head = {DOTNET_MESSAGE_MAGIC, (uint16_t)(sizeof head + bytes),
                                  DOTNET_COMMANDS_OF_PROCESS, command, 0};
    struct iovec parts[] = {{&head, sizeof head}, {payload, bytes}};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return false;
    }
    char reply[sizeof head + sizeof(uint32_t)];
    bool is_answered =
        connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) > 0 &&
        recv(fd, reply, sizeof reply, MSG_WAITALL) > 0;
    (void)close(fd);
    return is_answered;
}

/* Children get the runtime's copy of the environment, and one without the agent would wait for
 * ever. */
static bool resume_runtime(void)
{
    struct __attribute__((packed)) {
        uint32_t name_units;
        uint16_t name[sizeof DOTNET_SUSPEND_VARIABLE];
        uint32_t value_units;
        uint16_t value[sizeof DOTNET_SUSPEND_OFF];
    } variable = {sizeof DOTNET_SUSPEND_VARIABLE, u"" DOTNET_SUSPEND_VARIABLE,
                  sizeof DOTNET_SUSPEND_OFF, u"" DOTNET_SUSPEND_OFF};
    return hold_socket() &&
           command_runtime(DOTNET_COMMAND_SET_VARIABLE, &variable, sizeof variable) &&
           command_runtime(DOTNET_COMMAND_RESUME, NULL, 0);
}

/* It has the guard's mask, and so takes none of the program's signals. */
static void *escort_start_up(void *unused)
{
    (void)pthread_setname_np(pthread_self(), "tailrace");
    handover.place_fd = -1;
    await_tracer();
    for (int pause_ms = 1; handover.suspension != NULL && !resume_runtime();) {
        (void)poll(NULL, 0, pause_ms);
        pause_ms += pause_ms < RETRY_MAX_MS ? 1 + pause_ms / 4 : 0;
    }
    if (handover.place_fd >= 0) {
        (void)close(handover.place_fd);
    }
    return unused;
}

/* The value is changed in place, since the C library has yet to take over the environment. */
bool dotnet_hand_over(void)
{
    char *suspension = (char *)settings_variable(DOTNET_SUSPEND_VARIABLE, "");
    bool is_ours =
        strcmp(suspension, DOTNET_SUSPEND_OFF) == 0 || strcmp(suspension, DOTNET_SUSPEND_ON) == 0;
    if (is_ours) {
        memcpy(suspension, DOTNET_SUSPEND_OFF, sizeof DOTNET_SUSPEND_OFF);
    }
    handover.tracer = settings_variable(DOTNET_TRACER_VARIABLE, NULL);
    if (handover.tracer == NULL || sandbox_room() < SANDBOX_ASIDE || !is_dotnet_host() ||
        !will_listen() || access(handover.tracer, X_OK) != 0) {
        return false;
    }
    keep_variables();
    if (is_ours) {
        handover.suspension = memcpy(suspension, DOTNET_SUSPEND_ON, sizeof DOTNET_SUSPEND_ON);
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, escort_start_up, NULL) == 0) {
        return pthread_detach(thread) == 0;
    }
    if (is_ours) {
        memcpy(suspension, DOTNET_SUSPEND_OFF, sizeof DOTNET_SUSPEND_OFF);
    }
    return false;
}
