#include "clients/sdk/lane.h"

#include "clients/sdk/mix.h"
#include "clients/sdk/process.h"
#include "clients/sdk/spans.h"
#include "proto/meeting.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    LANES_PER_THREAD = 4,
    KERNEL_NAME_BYTES = 16,
    FIRST_NAME_TRUST_BYTES = 16,
    NAME_TRUST_TICKS = 1 << 21, /* About a millisecond on x86-64. */
};

static struct lane no_lane;

__thread _Atomic(struct lane *) lane_of_thread = &no_lane;

static uint64_t pool_pages(const struct own_pool *pool)
{
    return pool->block_count * POOL_PAGES_PER_BLOCK;
}

static int lane_number(const struct lane *lane)
{
    return (int)(lane - process_get()->state.lanes);
}

uint64_t lane_random_id(struct lane *lane)
{
    uint64_t bits = mix_next(&lane->random);
    return bits == 0 ? 1 : bits;
}

static struct pool_record *thread_record(const struct lane *lane)
{
    return (struct pool_record *)lane->slot->thread;
}

static struct slice thread_name(const struct lane *lane)
{
    return fields_find(thread_record(lane), POOL_FIELD_NAME);
}

static void set_name(struct lane *lane, struct slice name)
{
    struct pool_record *record = thread_record(lane);
    fields_start(record, POOL_THREAD, (uint32_t)gettid());
    fields_append(record, POOL_FIELD_NAME, slice_of(NULL),
                  slice_cut(name, POOL_THREAD_NAME_BYTES_MAX));
    lane->author = atomic_fetch_add(&process_get()->state.serial, 1) + 1;
    /* The page needs a new thread record first. */
    lane->page_limit = 0;
}

static void read_kernel_name(struct lane *lane)
{
    char text[KERNEL_NAME_BYTES] = {0};
    if (!lane->has_given_name && prctl(PR_GET_NAME, text) == 0 &&
        !slice_equal(slice_of(text), thread_name(lane))) {
        set_name(lane, slice_of(text));
    }
}

/* A thread is often named by its creator just after it has started. Asking at every event would
 * cost too much, so the lane asks at growing distances, and in the end only at a new page, if some
 * time has passed. */
static void follow_kernel_name(struct lane *lane)
{
    uint64_t ticks = pool_ticks(lane->pool->clock);
    if (lane->name_trust_bytes < POOL_PAGE_BYTES) {
        lane->name_trust_bytes *= 2;
    } else if (ticks - lane->name_checked_ticks < NAME_TRUST_TICKS) {
        return;
    }
    lane->name_checked_ticks = ticks;
    read_kernel_name(lane);
}

/* A private slot does all but tell the collector which spans were open at a crash. */
static bool give_slot(struct lane *lane, int number)
{
    if (number < POOL_SLOTS) {
        char *slot = (char *)lane->pool->header + POOL_SLOTS_AT + (size_t)number * POOL_SLOT_BYTES;
        if (own_pool_reserve(slot, POOL_PAGE_BYTES)) {
            own_pool_announce(&lane->pool->header->slot_count, number + 1);
            lane->slot = (struct pool_slot *)slot;
            lane->stack_limit = POOL_PAGE_BYTES;
            return true;
        }
    }
    lane->slot = own_memory(POOL_SLOT_BYTES);
    lane->stack_limit = POOL_SLOT_BYTES;
    return lane->slot != NULL;
}

/* Returns it busy. A nested lane takes its name from the `outer` one. */
static struct lane *claim_lane(const struct lane *outer, enum pool_loss *cause)
{
    struct own_pool *pool = process_attach();
    if (pool == NULL) {
        *cause = POOL_LOSS_NO_POOL;
        return NULL;
    }
    *cause = POOL_LOSS_TOO_MANY_THREADS;
    struct process_state *state = &process_get()->state;
    int number = bitmap_take(state->lanes_taken, LANES);
    if (number < 0) {
        return NULL;
    }
    struct lane *lane = &state->lanes[number];
    lane->pool = pool;
    if (lane->slot == NULL && !give_slot(lane, number)) {
        bitmap_release(state->lanes_taken, number);
        return NULL;
    }
    lane->stack_used = sizeof(struct pool_slot);
    lane->keeps_page = (uint64_t)number < pool_pages(pool) / 2;
    lane->name_trust_bytes = FIRST_NAME_TRUST_BYTES / 2;
    lane->has_given_name = outer != NULL && outer->has_given_name;
    set_name(lane, lane->has_given_name ? thread_name(outer) : slice_of(NULL));
    read_kernel_name(lane);
    lane->random = pool->seed + lane->author;
    lane->random = lane_random_id(lane);
    atomic_store(&lane->nested, &no_lane);
    lane_set_busy(lane);
    process_watch_thread();
    return lane;
}

static void free_lane(struct lane *lane)
{
    /* The first lanes pass their page on, or a run of short threads would use a page each. */
    int number = lane_number(lane);
    if ((uint64_t)number >= pool_pages(lane->pool) / 16) {
        pen_close(&lane->pen);
    }
    atomic_store(&lane->owner, 0);
    bitmap_release(process_get()->state.lanes_taken, number);
}

static void show_to_agent(const struct pool_header *pool, const struct pool_slot *slot)
{
    if (&tailrace_agent_meeting != NULL) {
        tailrace_agent_meeting.show_slot(pool, slot);
    }
}

/* Finds the thread's outermost lane that is not busy. */
struct lane *lane_find(enum pool_loss *cause)
{
    if (cause != NULL) {
        *cause = POOL_LOSS_REENTRY;
    }
    if (process_is_off()) {
        return NULL;
    }
    int saved_errno = errno;
    _Atomic(struct lane *) *link = &lane_of_thread;
    const struct lane *outer = NULL;
    struct lane *entered = NULL;
    for (int depth = 0; entered == NULL && depth < LANES_PER_THREAD;) {
        struct lane *lane = atomic_load_explicit(link, memory_order_relaxed);
        uintptr_t owner = atomic_load_explicit(&lane->owner, memory_order_relaxed);
        if (owner == lane_token()) {
            lane_set_busy(lane);
            entered = lane;
        } else if (owner == lane_token() + 1) {
            outer = lane;
            link = &lane->nested;
            depth++;
        } else {
            /* A link from before a fork could point at the very lane that is about to be claimed.
             */
            bool is_unlinked = atomic_compare_exchange_strong(link, &lane, &no_lane);
            if (!is_unlinked) {
                continue;
            }
            entered = cause == NULL ? NULL : claim_lane(outer, cause);
            if (entered == NULL) {
                break;
            }
            lane = &no_lane;
            if (!atomic_compare_exchange_strong(link, &lane, entered)) {
                /* A signal handler got there first. */
                free_lane(entered);
                entered = NULL;
            } else if (outer == NULL) {
                show_to_agent(entered->pool->header, entered->slot);
            }
        }
    }
    errno = saved_errno;
    return entered;
}

static struct pen *borrow_pen(struct lane *lane)
{
    struct shared_pen *pens = process_get()->state.shared_pens;
    for (uint64_t i = 0; i < SHARED_PENS && i < pool_pages(lane->pool) / 8; i++) {
        if (!atomic_load(&pens[i].is_taken) && !atomic_exchange(&pens[i].is_taken, true)) {
            lane->borrowed = &pens[i];
            return &pens[i].pen;
        }
    }
    return NULL;
}

struct pen *lane_find_pen(struct lane *lane, size_t record_bytes)
{
    int saved_errno = errno;
    follow_kernel_name(lane);
    struct pen *pen = lane->keeps_page ? &lane->pen : borrow_pen(lane);
    enum pool_loss cause = POOL_LOSS_TOO_MANY_THREADS;
    lane->page_limit = 0;
    if (pen == NULL ||
        !pen_make_room(pen, lane->pool, lane->author, thread_record(lane), record_bytes, &cause)) {
        own_pool_count_loss(lane->pool, cause, 1);
        pen = NULL;
    } else if (lane->keeps_page) {
        lane->page_limit = fields_least(pen_used(pen) + lane->name_trust_bytes, POOL_PAGE_BYTES);
    }
    errno = saved_errno;
    return pen;
}

void lane_release_thread(void)
{
    show_to_agent(NULL, NULL);
    struct lane *lane = atomic_exchange(&lane_of_thread, &no_lane);
    /* A lane is still busy if its thread jumped out of a signal handler, or was cancelled in it. */
    while ((atomic_load(&lane->owner) & ~(uintptr_t)1) == lane_token()) {
        struct lane *nested = atomic_load(&lane->nested);
        lane_return_pen(lane);
        spans_abandon_down_to(lane, 0);
        free_lane(lane);
        lane = nested;
    }
}

void tailrace_thread_name(const char *name)
{
    enum pool_loss cause = POOL_LOSS_NO_POOL;
    struct lane *lane = lane_enter(&cause);
    if (lane == NULL) {
        return;
    }
    struct slice given = slice_cut(slice_of(name), POOL_THREAD_NAME_BYTES_MAX);
    lane->has_given_name = given.size > 0;
    if (!slice_equal(given, thread_name(lane))) {
        set_name(lane, given);
    }
    read_kernel_name(lane);
    lane_leave(lane);
}
