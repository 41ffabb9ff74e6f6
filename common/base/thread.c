#include "common/base/thread.h"

#include <glib.h>
#include <linux/sched.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* A third of the usual share of a core: enough to get on, too little to hold others up. */
    NICENESS = 5,
    /* Longer than the default. From Linux 6.12 on, a thread with a shorter slice takes the core as
     * soon as it wakes. */
    SLICE_NS = 10000000,
};

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context,
                  struct error *err)
{
    int cause = pthread_create(thread, NULL, run, context);
    if (cause != 0) {
        return error_set(err, ERROR_IO, "cannot start a thread: %s", g_strerror(cause));
    }
    (void)pthread_setname_np(*thread, name);
    return true;
}

void thread_give_way(void)
{
    /* The kernel's struct sched_attr, which glibc 2.36 lacks. On Linux each thread has its own. */
    struct {
        uint32_t size;
        uint32_t policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns;
        uint64_t unused[2];
    } settings = {
        .size = sizeof settings,
        .flags = SCHED_FLAG_KEEP_POLICY,
        .nice = getpriority(PRIO_PROCESS, (id_t)gettid()) + NICENESS,
        .slice_ns = SLICE_NS,
    };
    (void)syscall(SYS_sched_setattr, 0, &settings, 0);
}
