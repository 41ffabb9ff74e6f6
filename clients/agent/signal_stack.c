#include "clients/agent/signal_stack.h"

#include "clients/agent/real.h"
#include "clients/agent/signals.h"
#include "clients/sdk/own_pool.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* Far more than the agent needs: the program's handlers with SA_ONSTACK run here too. */
    STACK_BYTES = 128 << 10,
    HANDLER_BYTES = 3 << 10, /* What the agent's handler needs, beside the kernel's frame. */
    SPARES = 4,
};

REAL_DEFINE(sigaltstack);

static __thread char *own_stack;

/* Mapping a stack is most of what the agent adds to a thread's start. */
static _Atomic(void *) spares[SPARES];

static size_t guard_bytes(void)
{
    return (size_t)getpagesize();
}

void *signal_stack_new(void)
{
    for (int i = 0; i < SPARES; i++) {
        void *spare = atomic_exchange(&spares[i], NULL);
        if (spare != NULL) {
            return spare;
        }
    }
    void *stack = own_map_sparse(guard_bytes() + STACK_BYTES,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1);
    if (stack != NULL) {
        (void)mprotect(stack, guard_bytes(), PROT_NONE);
    }
    return stack;
}

void signal_stack_free(void *stack)
{
    for (int i = 0; i < SPARES && stack != NULL; i++) {
        stack = atomic_exchange(&spares[i], stack);
    }
    if (stack != NULL) {
        (void)munmap(stack, guard_bytes() + STACK_BYTES);
    }
}

void *signal_stack_top(void *stack, size_t bytes)
{
    return (char *)stack + guard_bytes() + STACK_BYTES - bytes;
}

static stack_t ours(void)
{
    return (stack_t){.ss_sp = own_stack + guard_bytes(), .ss_size = STACK_BYTES};
}

static bool is_too_small(const stack_t *stack)
{
    return stack->ss_size < (size_t)sysconf(_SC_MINSIGSTKSZ) + HANDLER_BYTES;
}

void signal_stack_begin(void *stack)
{
    if (stack == NULL || signals_current() == 0) {
        signal_stack_free(stack);
        return;
    }
    own_stack = stack;
    stack_t fresh = ours();
    stack_t earlier;
    if (REAL(sigaltstack)(&fresh, &earlier) == 0 && !is_too_small(&earlier)) {
        (void)REAL(sigaltstack)(&earlier, NULL);
    }
}

void signal_stack_end(void)
{
    stack_t current;
    if (own_stack == NULL || REAL(sigaltstack)(NULL, &current) != 0) {
        return;
    }
    /* It cannot be given up by a thread that is ending inside a handler. */
    if (current.ss_sp != ours().ss_sp ||
        REAL(sigaltstack)(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0) {
        signal_stack_free(own_stack);
        own_stack = NULL;
    }
}

EXPORT int sigaltstack(const stack_t *ss, stack_t *oss)
{
    if (own_stack == NULL || ss == NULL) {
        return REAL(sigaltstack)(ss, oss);
    }
    bool is_fit = (ss->ss_flags & SS_DISABLE) == 0 && !is_too_small(ss);
    int result = REAL(sigaltstack)(ss, oss);
    if (result == 0 && !is_fit) {
        stack_t fresh = ours();
        (void)REAL(sigaltstack)(&fresh, NULL);
    }
    return result;
}
