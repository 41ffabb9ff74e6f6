#ifndef COMMON_BASE_THREAD_H
#define COMMON_BASE_THREAD_H

#include "common/base/error.h"

#include <pthread.h>

/* `name`, of up to 15 bytes, is what `top` and debuggers show. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context,
                  struct error *err);

/* Makes the calling thread give way to the others, for long work that nobody's ack waits for. */
void thread_give_way(void);

#endif
