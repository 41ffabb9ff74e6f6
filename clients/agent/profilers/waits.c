/* The C library's calls that may wait. All of them take up to six integers or pointers and return
 * one, so one wrapper serves. */
#include "clients/agent/profilers/blocked.h"
#include "clients/agent/real.h"
#include "clients/agent/sandbox.h"
#include "clients/agent/signals.h"
#include "clients/agent/switches.h"

typedef long any_call(long, long, long, long, long, long);

static long watch(long a, long b, long c, long d, long e, long f, any_call *call)
{
    uint64_t entered_ticks = blocked_enter();
    long result = call(a, b, c, d, e, f);
    blocked_leave(entered_ticks, (const void *)call);
    return result;
}

__attribute__((noinline)) static long pass_on(long a, long b, long c, long d, long e, long f,
                                              struct real *real)
{
    any_call *call = (any_call *)real_function(real);
    switches_glance();
    long result = blocked_is_watching() ? watch(a, b, c, d, e, f, call) : call(a, b, c, d, e, f);
    /* The wish may have changed while it slept. */
    switches_glance();
    return result;
}

#define WAIT_HEAD(name, version)                                                                   \
    REAL_DEFINE_VERSION(name, version);                                                            \
    EXPORT any_call wrap_##name __asm__(#name);                                                    \
    long wrap_##name(long a, long b, long c, long d, long e, long f)

#define WAIT_OF_VERSION(name, version)                                                             \
    WAIT_HEAD(name, version)                                                                       \
    {                                                                                              \
        return pass_on(a, b, c, d, e, f, &real_##name);                                            \
    }

#define WAIT(name) WAIT_OF_VERSION(name, NULL)

/* For a call that waits under the signal mask in its argument `mask`. */
#define WAIT_UNDER(name, mask)                                                                     \
    WAIT_HEAD(name, NULL)                                                                          \
    {                                                                                              \
        struct signals_wait wait;                                                                  \
        (mask) = (long)signals_begin_wait((const sigset_t *)(mask), &wait);                        \
        long result = pass_on(a, b, c, d, e, f, &real_##name);                                     \
        signals_end_wait(&wait);                                                                   \
        return result;                                                                             \
    }

/* x86-64 also has these for an older pthread_cond_t, which a plain lookup may find. */
#if defined(__x86_64__)
#define WAIT_ON_CONDITION(name) WAIT_OF_VERSION(name, "GLIBC_2.3.2")
#else
#define WAIT_ON_CONDITION(name) WAIT(name)
#endif

/* clang-format off */
/* Files. */
WAIT(read) WAIT(readv) WAIT(pread) WAIT(pread64) WAIT(preadv) WAIT(preadv64) WAIT(preadv2)
WAIT(preadv64v2) WAIT(__read_chk) WAIT(__pread_chk) WAIT(__pread64_chk) WAIT(write) WAIT(writev)
WAIT(pwrite) WAIT(pwrite64) WAIT(pwritev) WAIT(pwritev64) WAIT(pwritev2) WAIT(pwritev64v2)
WAIT(open) WAIT(open64) WAIT(openat) WAIT(openat64) WAIT(__open_2) WAIT(__open64_2) WAIT(close)
WAIT(fsync) WAIT(fdatasync) WAIT(sync) WAIT(syncfs) WAIT(sync_file_range) WAIT(msync) WAIT(flock)
WAIT(lockf) WAIT(lockf64) WAIT(fcntl) WAIT(fcntl64) WAIT(ioctl) WAIT(sendfile) WAIT(sendfile64)
WAIT(splice) WAIT(copy_file_range)

/* Streams. getc() and its like are too quick to be timed. */
WAIT(fopen) WAIT(fopen64) WAIT(fclose) WAIT(fflush) WAIT(fread) WAIT(fwrite) WAIT(fgets)
WAIT(getline) WAIT(getdelim) WAIT(__getdelim) WAIT(__fread_chk) WAIT(__fgets_chk) WAIT(__uflow)
WAIT(__underflow)
WAIT(__overflow) WAIT(fread_unlocked) WAIT(fwrite_unlocked) WAIT(fflush_unlocked)

/* Sockets. */
WAIT(accept) WAIT(accept4) WAIT(connect) WAIT(recv) WAIT(recvfrom) WAIT(recvmsg) WAIT(recvmmsg)
WAIT(__recv_chk) WAIT(__recvfrom_chk) WAIT(send) WAIT(sendto) WAIT(sendmsg) WAIT(sendmmsg)
WAIT(getaddrinfo) WAIT(getnameinfo) WAIT(gethostbyname) WAIT(poll) WAIT(__poll_chk) WAIT(select)
WAIT(epoll_wait)

/* Time and signals. */
WAIT(sleep) WAIT(usleep) WAIT(nanosleep) WAIT(clock_nanosleep) WAIT(thrd_sleep) WAIT(pause)
WAIT(sigwait) WAIT(sigwaitinfo) WAIT(sigtimedwait)

/* Processes. */
WAIT(wait) WAIT(waitpid) WAIT(wait3) WAIT(wait4) WAIT(waitid) WAIT(system) WAIT(pclose) WAIT(msgrcv)
WAIT(msgsnd) WAIT(semop) WAIT(semtimedop) WAIT(mq_receive) WAIT(mq_timedreceive)

/* Threads. */
WAIT(pthread_join) WAIT(pthread_timedjoin_np) WAIT(pthread_clockjoin_np)
WAIT(pthread_cond_clockwait) WAIT(pthread_barrier_wait) WAIT(sem_wait) WAIT(sem_timedwait)
WAIT(sem_clockwait) WAIT(thrd_join) WAIT(cnd_wait) WAIT(cnd_timedwait)
WAIT_ON_CONDITION(pthread_cond_wait) WAIT_ON_CONDITION(pthread_cond_timedwait)

WAIT_UNDER(sigsuspend, a) WAIT_UNDER(ppoll, d) WAIT_UNDER(__ppoll_chk, d) WAIT_UNDER(pselect, f)
WAIT_UNDER(epoll_pwait, e) WAIT_UNDER(epoll_pwait2, e)

/* The run times of C++ and Rust reach futexes through this. */
REAL_DEFINE(syscall);
EXPORT long wrap_syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");
/* clang-format on */

long wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    long (*call)(long, ...) = (long (*)(long, ...))real_function(&real_syscall);
    sandbox_notice_call(number, a, b, c);
    bool may_wait = number == SYS_futex || number == SYS_read || number == SYS_io_getevents ||
                    number == SYS_io_uring_enter;
    if (!may_wait) {
        return call(number, a, b, c, d, e, f);
    }
    switches_glance();
    bool is_watched = blocked_is_watching();
    uint64_t entered_ticks = is_watched ? blocked_enter() : 0;
    long result = call(number, a, b, c, d, e, f);
    if (is_watched) {
        blocked_leave(entered_ticks, (const void *)call);
    }
    switches_glance();
    return result;
}
