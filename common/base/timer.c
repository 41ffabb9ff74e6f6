#include "common/base/timer.h"

#include "common/base/clock.h"

#include <glib.h>
#include <sys/timerfd.h>

void timer_set(int timer_fd, int64_t due_ns)
{
    /* A setting of zero stops the timer. */
    int64_t now_ns = clock_steady_ns();
    int64_t left_ns = due_ns == TIMER_NEVER ? 0 : MAX(due_ns - now_ns, 1);
    struct itimerspec setting = {.it_value = {left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND}};
    (void)timerfd_settime(timer_fd, 0, &setting, NULL);
}
