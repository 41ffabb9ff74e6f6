#include "clients/agent/signals.h"

#include "clients/agent/agent.h"
#include "clients/agent/guard.h"
#include "clients/agent/real.h"

#include <unistd.h>

#define SAMPLER_BIT (UINT64_C(1) << (SAMPLER_SIGNAL - 1))

REAL_DEFINE(sigaction);
REAL_DEFINE(signal);
REAL_DEFINE(__sysv_signal);
REAL_DEFINE(sigprocmask);
REAL_DEFINE(pthread_sigmask);

static _Atomic(signals_handler *) sampler; /* NULL while the signal is the program's alone. */

/* The program's action. A new one goes in the next place, so that no handler reads half of one. */
static struct sigaction actions[4];
static _Atomic(struct sigaction *) action = actions;
static atomic_uint action_count;

static __thread bool seems_blocked;

static bool has_handler(const struct sigaction *theirs)
{
    return theirs->sa_handler != SIG_DFL && theirs->sa_handler != SIG_IGN;
}

static void keep_action(const struct sigaction *theirs)
{
    struct sigaction *place = &actions[(atomic_fetch_add(&action_count, 1) + 1) % 4];
    *place = *theirs;
    atomic_store(&action, place);
}

/* Blocks the signal after all, and sends it again: to wait here, or for a thread that wants it. */
static void defer(const siginfo_t *info, ucontext_t *context)
{
    int saved_errno = errno;
    sigaddset(&context->uc_sigmask, SAMPLER_SIGNAL);
    if (info->si_code == SI_TKILL) {
        (void)tgkill(getpid(), gettid(), SAMPLER_SIGNAL);
    } else {
        (void)kill(getpid(), SAMPLER_SIGNAL);
    }
    errno = saved_errno;
}

/* Does what the kernel would have. */
static void deliver(siginfo_t *info, ucontext_t *context)
{
    struct sigaction theirs = *atomic_load(&action);
    if (!has_handler(&theirs)) {
        return;
    }
    if ((theirs.sa_flags & SA_RESETHAND) != 0) {
        keep_action(&(struct sigaction){.sa_handler = SIG_DFL});
    }
    uint64_t mask = *(const uint64_t *)&context->uc_sigmask | *(const uint64_t *)&theirs.sa_mask;
    mask |= (theirs.sa_flags & SA_NODEFER) != 0 ? 0 : SAMPLER_BIT;
    guard_set_mask(SIG_SETMASK, &mask, NULL);
    if ((theirs.sa_flags & SA_SIGINFO) != 0) {
        theirs.sa_sigaction(SAMPLER_SIGNAL, info, context);
    } else {
        theirs.sa_handler(SAMPLER_SIGNAL);
    }
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    signals_handler *handler = atomic_load(&sampler);
    if (handler != NULL && handler(info, context)) {
        return;
    }
    /* If the interrupted mask has it, this came through the mask of a call such as sigsuspend(). */
    if (seems_blocked && !sigismember(&((ucontext_t *)context)->uc_sigmask, SAMPLER_SIGNAL)) {
        defer(info, context);
    } else {
        deliver(info, context);
    }
}

/* Our own signals arrive only between system calls, so SA_RESTART is the program's to choose. */
static int install(const struct sigaction *theirs)
{
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    ours.sa_flags |= has_handler(theirs) ? theirs->sa_flags & SA_RESTART : SA_RESTART;
    *(uint64_t *)&ours.sa_mask = GUARD_SIGNALS;
    keep_action(theirs);
    return REAL(sigaction)(SAMPLER_SIGNAL, &ours, NULL);
}

bool signals_start(signals_handler *handler)
{
    struct sigaction theirs;
    if (REAL(sigaction)(SAMPLER_SIGNAL, NULL, &theirs) != 0 || install(&theirs) != 0) {
        return false;
    }
    atomic_store(&sampler, handler);
    return true;
}

void signals_stop(void)
{
    if (atomic_exchange(&sampler, NULL) != NULL) {
        (void)REAL(sigaction)(SAMPLER_SIGNAL, atomic_load(&action), NULL);
    }
}

static bool is_shared(void)
{
    return atomic_load_explicit(&sampler, memory_order_relaxed) != NULL;
}

bool signals_is_blocked(void)
{
    return seems_blocked;
}

void signals_open_thread(bool is_blocked)
{
    uint64_t mask = 0;
    if (is_shared() && guard_set_mask(SIG_BLOCK, NULL, &mask) == 0) {
        seems_blocked = is_blocked || (mask & SAMPLER_BIT) != 0;
    }
    if ((mask & SAMPLER_BIT) != 0) {
        guard_set_mask(SIG_UNBLOCK, &(uint64_t){SAMPLER_BIT}, NULL);
    }
}

const sigset_t *signals_mask_for_wait(const sigset_t *mask, sigset_t *room)
{
    if (mask == NULL || !is_shared() || has_handler(atomic_load(&action))) {
        return mask;
    }
    *room = *mask;
    sigaddset(room, SAMPLER_SIGNAL);
    return room;
}

/* A child of vfork has actions of its own, but would write to its parent's memory. */
static bool keeps_action_of(int number)
{
    return number == SAMPLER_SIGNAL && is_shared() && getpid() == agent.pid;
}

EXPORT int sigaction(int sig, const struct sigaction *act, struct sigaction *oact)
{
    if (!keeps_action_of(sig)) {
        return REAL(sigaction)(sig, act, oact);
    }
    struct sigaction earlier = *atomic_load(&action);
    if (act != NULL && install(act) != 0) {
        return -1;
    }
    if (oact != NULL) {
        *oact = earlier;
    }
    return 0;
}

static sighandler_t set_handler(sighandler_t handler, int flags)
{
    struct sigaction earlier;
    int result = sigaction(SAMPLER_SIGNAL,
                           &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, &earlier);
    return result == 0 ? earlier.sa_handler : SIG_ERR;
}

EXPORT sighandler_t signal(int sig, sighandler_t handler)
{
    return keeps_action_of(sig) ? set_handler(handler, SA_RESTART) : REAL(signal)(sig, handler);
}

/* What signal() means in strict ISO C. */
EXPORT sighandler_t __sysv_signal(int sig, sighandler_t handler)
{
    return keeps_action_of(sig) ? set_handler(handler, SA_RESETHAND | SA_NODEFER)
                                : REAL(__sysv_signal)(sig, handler);
}

static int change_mask(__typeof__(&sigprocmask) real, int how, const sigset_t *set, sigset_t *old)
{
    if (!is_shared()) {
        return real(how, set, old);
    }
    bool seemed_blocked = seems_blocked;
    sigset_t open;
    if (set != NULL) {
        bool is_named = sigismember(set, SAMPLER_SIGNAL);
        if (how == SIG_SETMASK || (is_named && (how == SIG_BLOCK || how == SIG_UNBLOCK))) {
            seems_blocked = is_named && how != SIG_UNBLOCK;
        }
        if (how != SIG_UNBLOCK) {
            open = *set;
            sigdelset(&open, SAMPLER_SIGNAL);
            set = &open;
        }
    }
    int result = real(how, set, old);
    if (result == 0 && old != NULL && seemed_blocked) {
        sigaddset(old, SAMPLER_SIGNAL);
    }
    return result;
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *oset)
{
    return change_mask(REAL(sigprocmask), how, set, oset);
}

EXPORT int pthread_sigmask(int how, const sigset_t *newmask, sigset_t *oldmask)
{
    return change_mask(REAL(pthread_sigmask), how, newmask, oldmask);
}
