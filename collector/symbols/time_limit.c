#include "collector/symbols/time_limit.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    AGAIN_NS = 1000000
};

/* From the linker. */
extern const char code_start[] __asm__("__executable_start");
extern const char code_end[] __asm__("etext");

static _Thread_local sigjmp_buf *volatile way_out;

static bool is_in_own_code(const ucontext_t *context)
{
#if defined(__x86_64__)
    uintptr_t address = context->uc_mcontext.gregs[REG_RIP];
#else
    uintptr_t address = context->uc_mcontext.pc;
#endif
    return address >= (uintptr_t)code_start && address < (uintptr_t)code_end;
}

/* The C library may hold a lock, as in malloc(). Then the timer's next signal will do. */
static void abandon(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    if (way_out != NULL && is_in_own_code(context)) {
        siglongjmp(*way_out, 1);
    }
}

static void install_handler(void)
{
    struct sigaction action = {.sa_sigaction = abandon, .sa_flags = SA_SIGINFO | SA_RESTART};
    (void)sigaction(SIGVTALRM, &action, NULL);
}

static bool call_until_signalled(void (*function)(void *), void *context)
{
    sigjmp_buf here;
    if (sigsetjmp(here, 0) != 0) {
        way_out = NULL;
        return false;
    }
    way_out = &here;
    function(context);
    way_out = NULL;
    return true;
}

enum time_limit_outcome time_limit_call(void (*function)(void *), void *context, int64_t cpu_ns)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, install_handler);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};
    event._sigev_un._tid = gettid();
    timer_t timer;
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0) {
        return TIME_LIMIT_NO_TIMER;
    }
    sigset_t ours;
    sigset_t before;
    sigemptyset(&ours);
    sigaddset(&ours, SIGVTALRM);
    (void)pthread_sigmask(SIG_UNBLOCK, &ours, &before);
    struct itimerspec times = {.it_value.tv_nsec = cpu_ns, .it_interval.tv_nsec = AGAIN_NS};
    (void)timer_settime(timer, 0, &times, NULL);
    bool has_returned = call_until_signalled(function, context);
    (void)timer_delete(timer);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_returned ? TIME_LIMIT_KEPT : TIME_LIMIT_PASSED;
}
