/* Finds in /proc the process that a pool says it belongs to. Any thread may call these; a call
 * waits while another scans /proc. */
#ifndef COLLECTOR_SYMBOLS_PROCESS_FINDER_H
#define COLLECTOR_SYMBOLS_PROCESS_FINDER_H

#include "common/base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct process_claim {
    /* What the pool says. */
    int64_t pid;
    uint64_t pid_namespace;
    uint64_t mount_namespace;
    int64_t created_wall_ns;
    /* What we know. */
    uid_t owner; /* Of the pool's file. */
    gid_t group;
    int64_t listed_ns; /* On process_clock_ns(): after the pool was made. */
    bool was_alive;    /* The pool was still locked after that. */
};

struct process_finder;

struct process_finder *process_finder_new(void);
void process_finder_free(struct process_finder *finder);

/* Whether the pids in /proc are those that our system calls take. */
bool process_finder_has_our_pids(const struct process_finder *finder);

/* The clock on which processes start. */
int64_t process_clock_ns(void);

/* Opens the process's directory, for the caller to close. Returns -1 unless it is the one that had
 * the pid at `listed_ns`, and the owner is root or the user that it runs as. /proc is scanned only
 * for another pid namespace, and only if no scan has begun since `listed_ns`. */
int process_finder_open(struct process_finder *finder, const struct process_claim *claim,
                        struct error *err);

/* Opens, with O_PATH, the root of some process in the claimed mount namespace, or returns -1. */
int process_finder_open_shared_root(struct process_finder *finder,
                                    const struct process_claim *claim);

/* When the process started, on process_clock_ns(); INT64_MAX if it is gone. */
int64_t process_started_ns(int process_fd);

/* The numbers on a line of the process's `status`, such as "Groups". Returns how many it stored. */
size_t process_status_numbers(int process_fd, const char *key, uint64_t *numbers, size_t capacity);

#endif
