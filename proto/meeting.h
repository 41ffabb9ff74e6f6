/* How an SDK meets the agent in its process, so that the two share one pool and samples name the
 * spans around them. An SDK may be linked statically and be of any release, so this is part of the
 * ABI: it may only grow at its end, and the two share nothing else but the pool's layout.
 *
 * The agent creates the pool. It leases pages and counts losses there, and leaves the sites, slots
 * and cells to the one SDK that it has lent the pool to. Both calls are async-signal-safe. */
#ifndef PROTO_MEETING_H
#define PROTO_MEETING_H

#include "proto/pool.h"

struct meeting_loan {
    struct pool_header *header;
    uint64_t id;
    uint32_t clock;
};

struct meeting {
    size_t size; /* sizeof(struct meeting), as the agent was compiled. */

    /* Gives the agent's pool the service and labels of `wanted`. Then lends it, if it is in
     * `run_dir` and has that `version` and `block_count`. An SDK is known by the address of its
     * `wanted`; any but the first is refused, and changes nothing. */
    bool (*borrow_pool)(const char *run_dir, const struct pool_identity *wanted,
                        struct meeting_loan *loan);

    /* Says where the calling thread's open spans are, and which pool has their sites' names. Both
     * stay mapped in this process. NULL withdraws them. */
    void (*show_slot)(const struct pool_header *pool, const struct pool_slot *slot);
};

/* The agent exports it. In a process without one, its address is NULL. */
extern const struct meeting tailrace_agent_meeting __attribute__((weak, visibility("default")));

#endif
