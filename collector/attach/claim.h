/* Keeps one process from being sampled twice into one run directory. */
#ifndef COLLECTOR_ATTACH_CLAIM_H
#define COLLECTOR_ATTACH_CLAIM_H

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

/* A bit for each profiler that the agent inside the process runs, or is about to. */
uint32_t claim_of_agent(int dir_fd, pid_t pid);

#endif
