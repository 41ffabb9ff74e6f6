/* Keeps one process from being sampled twice into one run directory. */
#ifndef COLLECTOR_WRITER_CLAIM_H
#define COLLECTOR_WRITER_CLAIM_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CLAIM_AGENT_FILE "/libtailrace-agent.so"

/* A claim is a lock on one byte of the directory, so it needs no file and ends with its holder.
 * `dir_fd` is open for reading, and is one for each claimant. Returns the claim, or 0 if another
 * has it. */
int64_t claim_take(int dir_fd, pid_t pid);
/* Accepts 0. */
void claim_release(int dir_fd, int64_t claim);

/* Where the agent inside a process reports. */
struct agent_pool {
    char name[32]; /* Empty if it has none yet. */
    uint64_t own_pid;
};

/* A bit for each profiler that the agent inside the process runs, or is about to. Fills `pool`. */
uint32_t claim_of_agent(int dir_fd, pid_t pid, struct agent_pool *pool);
/* Whether an agent has started in it, and not handed it over to a tracer. */
bool claim_has_agents_pool(pid_t pid);
/* The same as claim_of_agent() at less cost, once its pool is known. A recording may change the
 * answer at any time. */
uint32_t claim_of_pool(int dir_fd, const struct agent_pool *pool);

#endif
