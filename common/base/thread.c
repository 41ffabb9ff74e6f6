#include "common/base/thread.h"

#include <glib.h>
#include <sys/resource.h>
#include <unistd.h>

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

void thread_be_nice(int increment)
{
    /* On Linux, each thread has a priority of its own. */
    id_t self = (id_t)gettid();
    (void)setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + increment);
}
