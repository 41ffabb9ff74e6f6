/* A lane is what a thread records with: a pen, and a slot for its open spans.
 *
 * A thread marks its lane busy for the length of each call. A signal handler that finds it so uses
 * a nested lane, with a pen and a slot of its own, and disturbs nothing.
 *
 * Only the lanes with low numbers keep a page between events, so that parked threads can pin no
 * more than half of the pool. The others borrow a shared pen for each record. */
#ifndef CLIENTS_SDK_LANE_H
#define CLIENTS_SDK_LANE_H

#include "clients/sdk/fields.h"
#include "clients/sdk/pen.h"

enum {
    LANES = 32768,
    SHARED_PENS = 64,
};

struct shared_pen {
    _Alignas(64) atomic_bool is_taken;
    struct pen pen;
};

struct lane {
    /* lane_token() of its thread; plus one while it is busy. A thread checks this at every event,
     * since after a fork its lane is zeroed and may go to another. */
    _Alignas(128) _Atomic uintptr_t owner;
    struct pool_slot *slot;
    uint32_t stack_used; /* The offset in the slot for the next span. */
    /* How far the fast paths may fill the page and the slot. 0 sends every event the slow way. */
    uint32_t fast_page_limit;
    uint32_t fast_stack_limit;
    uint32_t stack_limit; /* How much of the slot is reserved. */
    struct pen pen;

    struct own_pool *pool;
    _Atomic(struct lane *) nested;
    struct shared_pen *borrowed;
    uint64_t author; /* New for each thread and each of its names. */
    uint64_t random;
    uint32_t name_trust_bytes; /* How much it writes before it looks at its name again. */
    uint32_t page_limit;       /* How far it may fill its page before that; 0 without a page. */
    uint64_t name_checked_ticks;
    bool has_given_name;
    bool keeps_page;
};

/* Never NULL, but it may not be this thread's; see `owner`. */
extern __thread _Atomic(struct lane *) lane_of_thread __attribute__((tls_model("initial-exec")));

static inline uintptr_t lane_token(void)
{
    return (uintptr_t)&lane_of_thread;
}

static inline void lane_set_busy(struct lane *lane)
{
    atomic_store_explicit(&lane->owner, lane_token() + 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline void lane_set_idle(struct lane *lane)
{
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&lane->owner, lane_token(), memory_order_relaxed);
}

/* The fast way in. On success the caller ends with lane_set_idle(). */
static inline bool lane_try_enter(struct lane **entered)
{
    struct lane *lane = atomic_load_explicit(&lane_of_thread, memory_order_relaxed);
    if (__builtin_expect(atomic_load_explicit(&lane->owner, memory_order_relaxed) != lane_token(),
                         0)) {
        return false;
    }
    lane_set_busy(lane);
    *entered = lane;
    return true;
}

/* The general way in, after lane_try_enter() has failed; it also creates the pool and the lane. On
 * success the caller ends with lane_leave(). On failure, unless the SDK is off, `*cause` says why.
 * With no `cause` it creates nothing. */
struct lane *lane_find(enum pool_loss *cause);

static inline struct lane *lane_enter(enum pool_loss *cause)
{
    struct lane *lane;
    return lane_try_enter(&lane) ? lane : lane_find(cause);
}

static inline struct lane *lane_enter_existing(void)
{
    return lane_enter(NULL);
}

static inline struct pool_record *lane_span_at(const struct lane *lane, uint32_t offset)
{
    return (struct pool_record *)((char *)lane->slot + offset);
}

/* The innermost open span, or NULL. */
static inline struct pool_record *lane_top_span(const struct lane *lane)
{
    uint32_t top = atomic_load_explicit(&lane->slot->top, memory_order_relaxed);
    return top == 0 ? NULL : lane_span_at(lane, top);
}

struct pen *lane_find_pen(struct lane *lane, size_t record_bytes);

/* Returns a pen with room for the record, or NULL after counting the loss. */
static inline struct pen *lane_take_pen(struct lane *lane, size_t record_bytes)
{
    if (__builtin_expect(pen_used(&lane->pen) + record_bytes <= lane->page_limit, 1)) {
        return &lane->pen;
    }
    return lane_find_pen(lane, record_bytes);
}

/* Call after either result. lane_leave() does too. */
static inline void lane_return_pen(struct lane *lane)
{
    if (lane->borrowed != NULL) {
        atomic_store(&lane->borrowed->is_taken, false);
        lane->borrowed = NULL;
    }
}

static inline void lane_leave(struct lane *lane)
{
    lane_return_pen(lane);
    /* The fast paths read the CPU's counter and write no ids. */
    bool is_plain =
        lane->pool->clock == POOL_CLOCK_COUNTER && !fields_is_traced(lane_top_span(lane));
    lane->fast_stack_limit = is_plain ? lane->stack_limit : 0;
    lane->fast_page_limit = is_plain ? lane->page_limit : 0;
    lane_set_idle(lane);
}

/* Never 0. */
uint64_t lane_random_id(struct lane *lane);

/* Ends the calling thread's open spans as unfinished, and frees its lanes. */
void lane_release_thread(void);

#endif
