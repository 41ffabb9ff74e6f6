/* What /proc says about another process. It may end at any moment, and chooses much of the text. */
#ifndef COLLECTOR_ATTACH_PROC_H
#define COLLECTOR_ATTACH_PROC_H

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

/* The first MiB of a file, for the caller to free. NULL, with errno set, if it cannot be read. */
GString *proc_read(const char *path);

struct proc_stat {
    char name[16];
    bool is_kernel_thread;
    bool is_zombie;         /* All its threads have ended. */
    bool is_exiting;        /* Its only thread is ending, or has ended. */
    bool has_lost_leader;   /* Its first thread has. */
    bool is_leader_ending;  /* That one has ended, is ending, or has taken a fatal signal. */
    int exit_status;        /* Then, as wait() gives it; but 0 unless we may trace it. */
    uint64_t start_ticks;   /* Tells processes with one pid apart. */
    uint64_t stack_address; /* Changes at an exec, unless addresses are not randomised. */
};

bool proc_stat(pid_t pid, struct proc_stat *stat);

/* Of the numbers on a line of its `status`, such as "Uid", the one at `index` or, if there are
 * fewer, the last. Without that line, 0. */
uint64_t proc_status(pid_t pid, const char *key, int index, unsigned base);

/* Of pid_t: the numbered entries of /proc, or of a process's `task`. Empty if there is none. */
GArray *proc_list(const char *path);

/* The id under which the process's memory and files show: its pid, while its first thread lives. */
pid_t proc_live_thread(pid_t pid);

/* The inode of one of its namespaces, such as "pid"; or 0. */
uint64_t proc_namespace(pid_t pid, const char *kind);

/* A variable's value in the text of `environ`, which may be NULL. NULL if it is unset or empty. */
const char *proc_variable(const GString *environment, const char *name);

/* The CPU time so far, or -1. A running thread's lags by up to a tick of the kernel. */
int64_t proc_cpu_ns(pid_t pid);
int64_t proc_thread_cpu_ns(pid_t pid, pid_t tid);

#endif
