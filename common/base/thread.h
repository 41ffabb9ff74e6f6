#ifndef COMMON_BASE_THREAD_H
#define COMMON_BASE_THREAD_H

#include "common/base/error.h"

#include <pthread.h>

/* `name`, of up to 15 bytes, is what `top` and debuggers show. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context,
                  struct error *err);

enum {
    /* A third of the usual share of a core: enough to get on, too little to hold others up. */
    THREAD_BACKGROUND_NICENESS = 5
};

/* Makes the calling thread give way to others, as `nice` does for a process. */
void thread_be_nice(int increment);

#endif
