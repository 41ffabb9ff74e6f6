#include "collector/attach/proc.h"

#include "collector/profilers/proc_text.h"
#include "common/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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

GString *proc_read(const char *path)
{
    GString *text = g_string_new(NULL);
    if (!proc_text_read(AT_FDCWD, path, text)) {
        int cause = errno;
        g_string_free(text, TRUE);
        errno = cause;
        return NULL;
    }
    return text;
}

bool proc_stat(pid_t pid, struct proc_stat *stat)
{
    g_autoptr(GString) text = proc_read(proc_path(pid, "stat").text);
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
    *stat = (struct proc_stat){
        .is_kernel_thread = (fields[STAT_FLAGS] & FLAG_KERNEL_THREAD) != 0,
        .is_zombie = has_lost_leader && fields[STAT_THREADS] <= 1,
        .is_exiting = (fields[STAT_FLAGS] & FLAG_EXITING) != 0 && fields[STAT_THREADS] <= 1,
        .has_lost_leader = has_lost_leader,
        .is_leader_ending =
            (fields[STAT_FLAGS] & (FLAG_EXITING | FLAG_DUMPING_CORE | FLAG_SIGNALLED)) != 0,
        .exit_status = (int)fields[STAT_EXIT_STATUS],
        .start_ticks = fields[STAT_START],
        .stack_address = fields[STAT_STACK],
    };
    *name_end = '\0';
    g_strlcpy(stat->name, name + 1, sizeof stat->name);
    return true;
}

uint64_t proc_status(pid_t pid, const char *key, int index, unsigned base)
{
    g_autoptr(GString) text = proc_read(proc_path(pid, "status").text);
    g_autofree char *start = g_strdup_printf("\n%s:", key);
    char *at = text == NULL ? NULL : strstr(text->str, start);
    if (at == NULL) {
        return 0;
    }
    at += strlen(start);
    uint64_t number = 0;
    for (int i = 0; i <= index && *at == '\t'; i++) {
        number = g_ascii_strtoull(at + 1, &at, base);
    }
    return number;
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
