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
REAL_DEFINE(signalfd);
REAL_DEFINE(sigprocmask);
REAL_DEFINE(pthread_sigmask);

/* The program's action for a signal. A new one goes in the next place, so that no handler reads
 * half of one. */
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

/* A run time with signal stacks of its own, such as Go's, unblocks signals by raw system calls. So
 * what it blocks is really blocked. */
static uint64_t open_bit(void)
{
    int number = signals_current();
    const struct sigaction *theirs = action_for(number);
    bool is_raw = has_handler(theirs) && (theirs->sa_flags & SA_ONSTACK) != 0;
    return number == 0 || is_raw ? 0 : bit_of(number);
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
        if (number == FIRST_SIGNAL && signals_current() == SECOND_SIGNAL &&
            guard_enter_in_handler(&guard)) {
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
    keep_action(number, theirs);
    if (signals_current() == 0 && !has_handler(theirs)) {
        return REAL(sigaction)(number, theirs, NULL);
    }
    bool is_theirs = has_handler(theirs) && (number == FIRST_SIGNAL || signals_current() == 0);
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    ours.sa_flags |= has_handler(theirs) ? theirs->sa_flags & SA_RESTART : SA_RESTART;
    ours.sa_flags |= is_theirs ? theirs->sa_flags & SA_ONSTACK : SA_ONSTACK;
    *bits_of(&ours.sa_mask) = GUARD_SIGNALS;
    return REAL(sigaction)(number, &ours, NULL);
}

static bool take_up(int number)
{
    struct sigaction theirs;
    if (REAL(sigaction)(number, NULL, &theirs) != 0) {
        return false;
    }
    atomic_store(&current, number);
    return install(number, &theirs) == 0;
}

bool signals_start(const struct sampler *sampler)
{
    the_sampler = sampler;
    return take_up(FIRST_SIGNAL) &&
           (!has_handler(action_for(FIRST_SIGNAL)) || take_up(SECOND_SIGNAL));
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

/* Other threads' samples keep coming. They are ignored by default, or else still have to be told
 * from the program's own signals. */
static void give_back(int number)
{
    if (action_for(number) != NULL) {
        (void)install(number, action_for(number));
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

const sigset_t *signals_begin_wait(const sigset_t *mask, struct signals_wait *wait)
{
    wait->seeming_blocked = seeming_blocked;
    if (mask == NULL || open_bit() == 0) {
        return mask;
    }
    seeming_blocked = 0;
    sigemptyset(&wait->mask);
    *bits_of(&wait->mask) =
        *bits_of(mask) | (has_handler(action_for(signals_current())) ? 0 : open_bit());
    return &wait->mask;
}

void signals_end_wait(const struct signals_wait *wait)
{
    seeming_blocked = wait->seeming_blocked;
}

/* A sample must not come on top of a handler whose signal stack has room for that alone. */
static int set_other_action(int number, const struct sigaction *action, struct sigaction *earlier)
{
    static _Atomic uint64_t added_bits[NSIG];
    const uint64_t both = bit_of(FIRST_SIGNAL) | bit_of(SECOND_SIGNAL);
    struct sigaction masked;
    uint64_t added = 0;
    if (signals_current() != 0 && has_handler(action) && (action->sa_flags & SA_ONSTACK) != 0) {
        masked = *action;
        added = both & ~*bits_of(&masked.sa_mask);
        *bits_of(&masked.sa_mask) |= added;
        action = &masked;
    }
    int result = REAL(sigaction)(number, action, earlier);
    if (result == 0 && earlier != NULL) {
        *bits_of(&earlier->sa_mask) &= ~atomic_load(&added_bits[number]);
    }
    if (result == 0 && action != NULL) {
        atomic_store(&added_bits[number], added);
    }
    return result;
}

/* A child of vfork has actions of its own, but would write to its parent's memory. */
bool signals_keeps_action_of(int number)
{
    return action_for(number) != NULL && getpid() == agent.pid;
}

EXPORT int sigaction(int sig, const struct sigaction *act, struct sigaction *oact)
{
    if (!signals_keeps_action_of(sig)) {
        return set_other_action(sig, act, oact);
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
