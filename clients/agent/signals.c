#include "clients/agent/signals.h"

#include "clients/agent/agent.h"
#include "clients/agent/guard.h"
#include "clients/agent/real.h"

#include <sys/signalfd.h>
#include <unistd.h>

enum {
    FIRST_SIGNAL = SIGURG,
    SECOND_SIGNAL = SIGWINCH,
    PLACES = 4,
};

REAL_DEFINE(sigaction);
REAL_DEFINE(signal);
REAL_DEFINE(__sysv_signal);
REAL_DEFINE(signalfd);
REAL_DEFINE(sigprocmask);
REAL_DEFINE(pthread_sigmask);

/* The program's action for a signal. A new one goes in the next place, so that no handler reads half
 * of one. */
static struct kept_action {
    _Atomic(struct sigaction *) latest; /* NULL unless our handler stands in for it. */
    atomic_uint count;
    struct sigaction places[PLACES];
} kept_actions[2];

static const struct sampler *the_sampler;
static atomic_int current; /* 0 while the sampler is not running. */

static __thread uint64_t seeming_blocked;

static uint64_t bit_of(int number)
{
    return UINT64_C(1) << (number - 1);
}

/* The kernel's part of a set. */
static uint64_t *bits_of(const sigset_t *set)
{
    return (uint64_t *)set;
}

/* NULL unless our handler stands in for it. */
static const struct sigaction *action_for(int number)
{
    bool may_be_shared = number == FIRST_SIGNAL || number == SECOND_SIGNAL;
    return may_be_shared ? atomic_load(&kept_actions[number == SECOND_SIGNAL].latest) : NULL;
}

static void keep_action(int number, const struct sigaction *theirs)
{
    struct kept_action *kept = &kept_actions[number == SECOND_SIGNAL];
    struct sigaction *place = &kept->places[atomic_fetch_add(&kept->count, 1) % PLACES];
    *place = *theirs;
    atomic_store(&kept->latest, place);
}

static bool has_handler(const struct sigaction *theirs)
{
    return theirs != NULL && theirs->sa_handler != SIG_DFL && theirs->sa_handler != SIG_IGN;
}

int signals_current(void)
{
    return atomic_load(&current);
}

/* A program that handles the signal may unblock it by a raw system call, as Go does, so what that one
 * blocks is really blocked. */
static uint64_t open_bit(void)
{
    int number = signals_current();
    return number == 0 || has_handler(action_for(number)) ? 0 : bit_of(number);
}

/* Divides all that the thread has blocked into what it really has, and what it is only told. */
static void divide_mask(uint64_t *mask)
{
    uint64_t blocked = *mask | seeming_blocked;
    seeming_blocked = blocked & open_bit();
    *mask = blocked & ~seeming_blocked;
}

/* Blocks the signal after all, and sends it again: to wait here, or for a thread that wants it. */
static void defer(const siginfo_t *info, ucontext_t *context)
{
    int saved_errno = errno;
    sigaddset(&context->uc_sigmask, info->si_signo);
    if (info->si_code == SI_TKILL) {
        (void)tgkill(getpid(), gettid(), info->si_signo);
    } else {
        (void)kill(getpid(), info->si_signo);
    }
    errno = saved_errno;
}

/* Does what the kernel would have. */
static void deliver(int number, siginfo_t *info, ucontext_t *context)
{
    const struct sigaction *theirs = action_for(number);
    if (!has_handler(theirs)) {
        return;
    }
    if ((theirs->sa_flags & SA_RESETHAND) != 0) {
        keep_action(number, &(struct sigaction){.sa_handler = SIG_DFL});
    }
    uint64_t mask = *bits_of(&context->uc_sigmask) | *bits_of(&theirs->sa_mask);
    mask |= (theirs->sa_flags & SA_NODEFER) != 0 ? 0 : bit_of(number);
    guard_set_mask(SIG_SETMASK, &mask, NULL);
    if ((theirs->sa_flags & SA_SIGINFO) != 0) {
        theirs->sa_sigaction(number, info, context);
    } else {
        theirs->sa_handler(number);
    }
}

static void on_signal(int number, siginfo_t *info, void *argument)
{
    ucontext_t *context = argument;
    struct guard guard;
    if (the_sampler->handle(info, context)) {
        if (number != signals_current() && guard_enter_in_handler(&guard)) {
            the_sampler->follow();
            divide_mask(bits_of(&context->uc_sigmask));
            guard_leave(&guard);
        }
        return;
    }
    /* If the interrupted mask has it, it came through the mask of a call such as sigsuspend(). */
    if ((seeming_blocked & ~*bits_of(&context->uc_sigmask) & bit_of(number)) != 0) {
        defer(info, context);
    } else {
        deliver(number, info, context);
    }
}

/* Our own signals arrive only between system calls, so SA_RESTART is the program's to choose. */
static int install(int number, const struct sigaction *theirs)
{
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    ours.sa_flags |= has_handler(theirs) ? theirs->sa_flags & SA_RESTART : SA_RESTART;
    *bits_of(&ours.sa_mask) = GUARD_SIGNALS;
    keep_action(number, theirs);
    return REAL(sigaction)(number, &ours, NULL);
}

static bool take_up(int number)
{
    struct sigaction theirs;
    if (REAL(sigaction)(number, NULL, &theirs) != 0 || install(number, &theirs) != 0) {
        return false;
    }
    atomic_store(&current, number);
    return true;
}

bool signals_start(const struct sampler *sampler)
{
    the_sampler = sampler;
    return take_up(FIRST_SIGNAL) && (!has_handler(action_for(FIRST_SIGNAL)) || take_up(SECOND_SIGNAL));
}

/* The other threads follow at their next sample. */
static void move_on(void)
{
    static atomic_bool has_moved;
    struct guard guard;
    if (signals_current() != FIRST_SIGNAL || getpid() != agent.pid || !guard_enter(&guard)) {
        return;
    }
    if (!atomic_exchange(&has_moved, true) && take_up(SECOND_SIGNAL)) {
        the_sampler->follow();
        divide_mask(&guard.mask);
    }
    guard_leave(&guard);
}

static void give_back(int number)
{
    const struct sigaction *theirs = atomic_exchange(&kept_actions[number == SECOND_SIGNAL].latest, NULL);
    if (theirs != NULL) {
        (void)REAL(sigaction)(number, theirs, NULL);
    }
}

void signals_stop(void)
{
    atomic_store(&current, 0);
    give_back(FIRST_SIGNAL);
    give_back(SECOND_SIGNAL);
}

uint64_t signals_seeming_blocked(void)
{
    return seeming_blocked;
}

void signals_open_thread(uint64_t inherited)
{
    uint64_t mask = 0;
    if (signals_current() != 0 && guard_set_mask(SIG_BLOCK, NULL, &mask) == 0) {
        seeming_blocked |= inherited;
        divide_mask(&mask);
        guard_set_mask(SIG_SETMASK, &mask, NULL);
    }
}

const sigset_t *signals_mask_for_wait(const sigset_t *mask, sigset_t *room)
{
    if (mask == NULL || open_bit() == 0) {
        return mask;
    }
    sigemptyset(room);
    *bits_of(room) = *bits_of(mask) | open_bit();
    return room;
}

/* A child of vfork has actions of its own, but would write to its parent's memory. */
static bool keeps_action_of(int number)
{
    return action_for(number) != NULL && getpid() == agent.pid;
}

EXPORT int sigaction(int sig, const struct sigaction *act, struct sigaction *oact)
{
    if (!keeps_action_of(sig)) {
        return REAL(sigaction)(sig, act, oact);
    }
    struct sigaction earlier = *action_for(sig);
    if (act != NULL && install(sig, act) != 0) {
        return -1;
    }
    if (has_handler(act)) {
        move_on();
    }
    if (oact != NULL) {
        *oact = earlier;
    }
    return 0;
}

static sighandler_t set_handler(int number, sighandler_t handler, int flags)
{
    struct sigaction earlier;
    int result = sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, &earlier);
    return result == 0 ? earlier.sa_handler : SIG_ERR;
}

EXPORT sighandler_t signal(int sig, sighandler_t handler)
{
    return keeps_action_of(sig) ? set_handler(sig, handler, SA_RESTART) : REAL(signal)(sig, handler);
}

/* What signal() means in strict ISO C. */
EXPORT sighandler_t __sysv_signal(int sig, sighandler_t handler)
{
    return keeps_action_of(sig) ? set_handler(sig, handler, SA_RESETHAND | SA_NODEFER) : REAL(__sysv_signal)(sig, handler);
}

EXPORT int signalfd(int fd, const sigset_t *mask, int flags)
{
    /* One that takes every signal has no use for this one in particular. */
    if (sigismember(mask, FIRST_SIGNAL) && !sigismember(mask, SECOND_SIGNAL)) {
        move_on();
    }
    return REAL(signalfd)(fd, mask, flags);
}

static int change_mask(__typeof__(&sigprocmask) real, int how, const sigset_t *set, sigset_t *old)
{
    uint64_t seemed_blocked = seeming_blocked;
    sigset_t opened;
    if (set != NULL && how == SIG_UNBLOCK) {
        seeming_blocked &= ~*bits_of(set);
    } else if (set != NULL && (how == SIG_BLOCK || how == SIG_SETMASK)) {
        seeming_blocked = how == SIG_BLOCK ? seemed_blocked : 0;
        sigemptyset(&opened);
        *bits_of(&opened) = *bits_of(set);
        divide_mask(bits_of(&opened));
        set = &opened;
    }
    int result = real(how, set, old);
    if (result == 0 && old != NULL) {
        *bits_of(old) |= seemed_blocked;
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
