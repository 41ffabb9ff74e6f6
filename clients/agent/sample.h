/* Writing samples. One is drafted at a desk, which has the room that a small stack lacks and a pen
 * in the pool. A thread holds a desk only for the length of one sample, under the guard. */
#ifndef CLIENTS_AGENT_SAMPLE_H
#define CLIENTS_AGENT_SAMPLE_H

#include "clients/agent/guard.h"
#include "clients/sdk/fields.h"
#include "clients/sdk/pen.h"
#include "proto/pool_profile.h"

/* The attribute of a sample whose stack was taken after the time that it stands for. */
#define SAMPLE_LATE_KEY "tailrace.late_stack"

/* Where a sample was taken. */
struct origin {
    const ucontext_t *context; /* What a signal interrupted; NULL for the caller's own stack. */
    const void *leaf;          /* A function to put on top of that; or NULL. */
    const tailrace_attr *attrs;
    size_t attr_count;
    const char *cxx_type; /* The attribute `type`, mangled; or NULL. */
};

/* What it counts. */
struct weight {
    enum pool_profiler profiler;
    int64_t value;
    bool is_thinned;
    uint64_t wait_ticks;  /* 0 unless it is a wait, */
    uint64_t start_ticks; /* which began then. */
};

/* A sample but for its weight: a thread record, and a record with the stack, spans and attributes.
 */
struct draft {
    _Alignas(8) unsigned char thread[POOL_THREAD_RECORD_BYTES_MAX];
    _Alignas(8) unsigned char record[POOL_RECORD_BYTES_MAX];
};

struct desk {
    _Alignas(POOL_PAGE_BYTES) struct draft draft;
    struct pen *pen;
    struct own_pool *pool;
};

bool sample_start(void);

/* NULL after counting the loss. */
struct desk *sample_take_desk(void);
void sample_return_desk(struct desk *desk);

void sample_draft(struct desk *desk, const struct origin *origin);
void sample_copy_draft(struct draft *to, const struct draft *from);
/* Fails after counting the loss. */
bool sample_publish(struct desk *desk, const struct draft *draft, const struct weight *weight);

/* All of the above. It enters the guard unless the caller has. */
void sample_record(const struct origin *origin, const struct weight *weight);

#endif
