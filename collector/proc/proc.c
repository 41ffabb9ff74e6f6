#include "collector/proc/proc.h"

#include "common/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TEXT_BYTES_MAX = 1 << 20
};

enum {
    FLAG_EXITING = 0x4,
    FLAG_DUMPING_CORE = 0x200,
    FLAG_SIGNALLED = 0x400,
    FLAG_KERNEL_THREAD = 0x200000,
};

/* Fields of `stat`, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_FLAGS = 9,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_STACK = 28,
    STAT_EXIT_STATUS = 52,
};

struct proc_path proc_path(pid_t pid, const char *format, ...)
{
    struct proc_path path;
    int used = snprintf(path.text, sizeof path.text, "/proc/%d/", pid);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path.text + used, sizeof path.text - (size_t)used, format, arguments);
    va_end(arguments);
    return path;
}

struct proc_path proc_path_of_fd(int fd)
{
    struct proc_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int proc_open(pid_t pid)
{
    return open(proc_path(pid, ".").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

GString *proc_read_at(int dir_fd, const char *path)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return NULL;
    }
    GString *text = g_string_new(NULL);
    char piece[4096];
    ssize_t size = 0;
    while (text->len < TEXT_BYTES_MAX && (size = read(fd, piece, sizeof piece)) > 0) {
        g_string_append_len(text, piece, size);
    }
    int cause = errno;
    (void)close(fd);
    if (size < 0) {
        g_string_free(g_steal_pointer(&text), true);
    }
    errno = cause;
    return text;
}

GString *proc_read(const char *path)
{
    return proc_read_at(AT_FDCWD, path);
}

uint64_t proc_number(const char *words, int index)
{
    for (int i = 0; i < index && words != NULL; i++) {
        words = strchr(words, ' ');
        words = words == NULL ? NULL : words + 1;
    }
    return words == NULL ? 0 : g_ascii_strtoull(words, NULL, 10);
}

static bool read_stat(int dir_fd, const char *path, struct proc_stat *stat)
{
    g_autoptr(GString) text = proc_read_at(dir_fd, path);
    /* The name may hold blanks and parentheses. */
    char *name = text == NULL ? NULL : strchr(text->str, '(');
    char *name_end = name == NULL ? NULL : strrchr(name, ')');
    if (name_end == NULL || strlen(name_end) < strlen(") S ")) {
        return false;
    }
    uint64_t fields[STAT_EXIT_STATUS + 1] = {0};
    char *at = name_end + strlen(") S");
    for (int field = STAT_STATE + 1; field <= STAT_EXIT_STATUS; field++) {
        fields[field] = g_ascii_strtoull(at, &at, 10);
    }
    bool has_lost_leader = name_end[2] == 'Z' || name_end[2] == 'X';
    uint64_t tick_ns = (uint64_t)(NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    *stat = (struct proc_stat){
        .is_kernel_thread = (fields[STAT_FLAGS] & FLAG_KERNEL_THREAD) != 0,
        .is_zombie = has_lost_leader && fields[STAT_THREADS] <= 1,
        .is_exiting = (fields[STAT_FLAGS] & FLAG_EXITING) != 0 && fields[STAT_THREADS] <= 1,
        .has_lost_leader = has_lost_leader,
        .is_leader_ending =
            (fields[STAT_FLAGS] & (FLAG_EXITING | FLAG_DUMPING_CORE | FLAG_SIGNALLED)) != 0,
        .exit_status = (int)fields[STAT_EXIT_STATUS],
        .user_ns = fields[STAT_USER] * tick_ns,
        .system_ns = fields[STAT_SYSTEM] * tick_ns,
        .started_ns = (int64_t)(fields[STAT_START] * tick_ns),
        .start_ticks = fields[STAT_START],
        .stack_address = fields[STAT_STACK],
    };
    *name_end = '\0';
    g_strlcpy(stat->name, name + 1, sizeof stat->name);
    return true;
}

bool proc_stat(pid_t pid, struct proc_stat *stat)
{
    return read_stat(AT_FDCWD, proc_path(pid, "stat").text, stat);
}

bool proc_stat_at(int process_fd, struct proc_stat *stat)
{
    return read_stat(process_fd, "stat", stat);
}

bool proc_has_ended(pid_t pid, uint64_t start_ticks)
{
    struct proc_stat stat;
    return !proc_stat(pid, &stat) || stat.is_zombie || stat.start_ticks != start_ticks;
}

int64_t proc_clock_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}

int64_t proc_started_ns(int process_fd)
{
    struct proc_stat stat;
    return proc_stat_at(process_fd, &stat) ? stat.started_ns : INT64_MAX;
}

size_t proc_status_parse(const GString *status, const char *key, uint64_t *numbers, size_t capacity)
{
    g_autofree char *start = g_strdup_printf("\n%s:", key);
    char *at = status == NULL ? NULL : strstr(status->str, start);
    if (at == NULL) {
        return 0;
    }
    at += strlen(start);
    /* Only the sets of capabilities are in hex. */
    unsigned base = g_str_has_prefix(key, "Cap") ? 16 : 10;
    size_t count = 0;
    while (count < capacity && g_ascii_isxdigit(at[strspn(at, " \t")])) {
        numbers[count++] = g_ascii_strtoull(at, &at, base);
    }
    return count;
}

size_t proc_status_numbers(int process_fd, const char *key, uint64_t *numbers, size_t capacity)
{
    g_autoptr(GString) status = proc_read_at(process_fd, "status");
    return proc_status_parse(status, key, numbers, capacity);
}

uint64_t proc_status(pid_t pid, const char *key)
{
    g_autoptr(GString) status = proc_read(proc_path(pid, "status").text);
    uint64_t number = 0;
    (void)proc_status_parse(status, key, &number, 1);
    return number;
}

pid_t proc_inner_pid(pid_t pid)
{
    g_autoptr(GString) status = proc_read(proc_path(pid, "status").text);
    uint64_t pids[PROC_PID_LEVELS_MAX];
    size_t levels = proc_status_parse(status, "NSpid", pids, PROC_PID_LEVELS_MAX);
    return levels == 0 ? 0 : (pid_t)pids[levels - 1];
}

GArray *proc_list(const char *path)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;) {
        pid_t id = (pid_t)g_ascii_strtoll(name, NULL, 10);
        if (id > 0) {
            g_array_append_val(ids, id);
        }
    }
    return ids;
}

pid_t proc_live_thread(pid_t pid)
{
    struct proc_stat stat;
    if (!proc_stat(pid, &stat) || !stat.has_lost_leader) {
        return pid;
    }
    g_autoptr(GArray) tids = proc_list(proc_path(pid, "task").text);
    return tids->len > 1 ? g_array_index(tids, pid_t, 1) : pid;
}

void proc_thread_name(pid_t pid, pid_t tid, char name[PROC_NAME_BYTES])
{
    g_autoptr(GString) line = proc_read(proc_path(pid, "task/%d/comm", tid).text);
    if (line != NULL) {
        /* Without its newline. */
        g_strlcpy(name, line->str, MIN(line->len, PROC_NAME_BYTES));
    }
}

uint64_t proc_namespace(pid_t pid, const char *kind)
{
    struct stat status;
    return stat(proc_path(pid, "ns/%s", kind).text, &status) == 0 ? status.st_ino : 0;
}

const char *proc_variable(const GString *environment, const char *name)
{
    size_t size = strlen(name);
    for (size_t at = 0; environment != NULL && at < environment->len;) {
        const char *entry = environment->str + at;
        if (strncmp(entry, name, size) == 0 && entry[size] == '=') {
            return entry[size + 1] == '\0' ? NULL : entry + size + 1;
        }
        at += strlen(entry) + 1;
    }
    return NULL;
}

int64_t proc_cpu_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) {
        return -1;
    }
    return used.tv_sec * NS_PER_SECOND + used.tv_nsec;
}

int64_t proc_thread_cpu_ns(pid_t pid, pid_t tid)
{
    g_autoptr(GString) text = proc_read(proc_path(pid, "task/%d/schedstat", tid).text);
    return text == NULL ? -1 : g_ascii_strtoll(text->str, NULL, 10);
}
