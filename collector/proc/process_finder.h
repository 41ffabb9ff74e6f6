/* Finds in /proc the process that a pool says it belongs to. Any thread may call these; a call
 * waits while another scans /proc. */
#ifndef COLLECTOR_PROC_PROCESS_FINDER_H
#define COLLECTOR_PROC_PROCESS_FINDER_H

#include "collector/proc/proc.h"
#include "common/base/error.h"

struct process_claim {
    /* What the pool says. */
    int64_t pid;
    uint64_t pid_namespace;
    uint64_t mount_namespace;
    int64_t created_wall_ns;
    /* What we know. */
    uid_t owner; /* Of the pool's file. */
    gid_t group;
    int64_t listed_ns; /* On proc_clock_ns(): after the pool was made. */
    bool was_alive;    /* The pool was still locked after that. */
};

struct process_finder;

struct process_finder *process_finder_new(void);
void process_finder_free(struct process_finder *finder);

/* Whether the pids in /proc are those that our system calls take. */
bool process_finder_has_our_pids(const struct process_finder *finder);

/* Opens the process's directory, for the caller to close. Returns -1 unless it is the one that had
 * the pid at `listed_ns`, and the owner is root or the user that it runs as. /proc is scanned only
 * for another pid namespace, and only if no scan has begun since `listed_ns`. */
int process_finder_open(struct process_finder *finder, const struct process_claim *claim,
                        struct error *err);

/* Opens, with O_PATH, the root of some process in the claimed mount namespace, or returns -1. */
int process_finder_open_shared_root(struct process_finder *finder,
                                    const struct process_claim *claim);

#endif
