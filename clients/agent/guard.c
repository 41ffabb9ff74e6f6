#include "clients/agent/guard.h"

#include "clients/agent/real.h"

#include <unistd.h>

enum {
    STACK_BYTES = 2304 /* What a sample needs. */
};

REAL_DEFINE(syscall);

__thread bool guard_is_held;

long guard_set_mask(int how, const void *mask, void *old_mask)
{
    return REAL(syscall)(SYS_rt_sigprocmask, how, mask, old_mask, sizeof(uint64_t));
}

static bool enter(struct guard *guard, bool blocks)
{
    if (guard_is_held) {
        return false;
    }
    guard->saved_errno = errno;
    guard->has_blocked =
        blocks && guard_set_mask(SIG_BLOCK, &(uint64_t){GUARD_SIGNALS}, &guard->mask) == 0;
    guard_is_held = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

bool guard_enter(struct guard *guard)
{
    /* If the stack is to overflow, then now: a program may recover from that by a jump. */
    (void)*((const volatile char *)__builtin_frame_address(0) - STACK_BYTES);
    return enter(guard, true);
}

bool guard_enter_in_handler(struct guard *guard)
{
    return enter(guard, false);
}

void guard_leave(const struct guard *guard)
{
    atomic_signal_fence(memory_order_seq_cst);
    guard_is_held = false;
    if (guard->has_blocked) {
        guard_set_mask(SIG_SETMASK, &guard->mask, NULL);
    }
    errno = guard->saved_errno;
}
