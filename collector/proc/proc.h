/* What /proc says about another process. It may end at any moment, and chooses much of the text. */
#ifndef COLLECTOR_PROC_PROC_H
#define COLLECTOR_PROC_PROC_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_path {
    char text[96];
};

/* Returned by value, so that `proc_path(pid, "maps").text` can be an argument. */
struct proc_path proc_path(pid_t pid, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The path that opens one of our own descriptors afresh. */
struct proc_path proc_path_of_fd(int fd);
/* The process's directory, for the caller to close; or -1. Unlike a pid, such a `process_fd` never
 * comes to stand for another process. */
int proc_open(pid_t pid);

/* The first MiB of a file, for the caller to free. NULL, with errno set, if it cannot be read. */
GString *proc_read(const char *path);
GString *proc_read_at(int dir_fd, const char *path);
/* The number that is word `index`, from 0, of words with a space between them; else 0. */
uint64_t proc_number(const char *words, int index);

/* With its NUL. */
enum {
    PROC_NAME_BYTES = 16
};

struct proc_stat {
    char name[PROC_NAME_BYTES];
    bool is_kernel_thread;
    bool is_zombie;        /* All its threads have ended. */
    bool is_exiting;       /* Its only thread is ending, or has ended. */
    bool has_lost_leader;  /* Its first thread has. */
    bool is_leader_ending; /* That one has ended, is ending, or has taken a fatal signal. */
    int exit_status;       /* Then, as wait() gives it; but 0 unless we may trace it. */
    uint64_t user_ns;
    uint64_t system_ns;
    int64_t started_ns;     /* On proc_clock_ns(). */
    uint64_t start_ticks;   /* The same as /proc has it. It tells processes with one pid apart. */
    uint64_t stack_address; /* Changes at an exec, unless addresses are not randomised. */
};

bool proc_stat(pid_t pid, struct proc_stat *stat);
bool proc_stat_at(int process_fd, struct proc_stat *stat);
/* Of the process that had the pid at `start_ticks`. */
bool proc_has_ended(pid_t pid, uint64_t start_ticks);

/* The clock on which processes start. */
int64_t proc_clock_ns(void);
/* INT64_MAX if it is gone. */
int64_t proc_started_ns(int process_fd);

/* The numbers on a line of a `status`, such as "Groups". Returns how many it stored. The first
 * takes the file's text, which may be NULL. */
size_t proc_status_parse(const GString *status, const char *key, uint64_t *numbers,
                         size_t capacity);
size_t proc_status_numbers(int process_fd, const char *key, uint64_t *numbers, size_t capacity);

/* The first of them, or 0. */
uint64_t proc_status(pid_t pid, const char *key);

/* Pid namespaces nest no deeper. */
enum {
    PROC_PID_LEVELS_MAX = 33
};

/* The id that a process or a thread knows itself by, in its own namespace; or 0. */
pid_t proc_inner_pid(pid_t pid);

/* Of pid_t: the numbered entries of /proc, or of a process's `task`. Empty if there is none. */
GArray *proc_list(const char *path);

/* The id under which the process's memory and files show: its pid, while its first thread lives. */
pid_t proc_live_thread(pid_t pid);
/* Leaves `name` as it is if the thread has ended. */
void proc_thread_name(pid_t pid, pid_t tid, char name[PROC_NAME_BYTES]);

/* The inode of one of its namespaces, such as "pid"; or 0. */
uint64_t proc_namespace(pid_t pid, const char *kind);

/* A variable's value in the text of `environ`, which may be NULL. NULL if it is unset or empty. */
const char *proc_variable(const GString *environment, const char *name);

/* The CPU time so far, or -1. A running thread's lags by up to a tick of the kernel. */
int64_t proc_cpu_ns(pid_t pid);
int64_t proc_thread_cpu_ns(pid_t pid, pid_t tid);

#endif
