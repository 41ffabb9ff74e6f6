#include "collector/attach/weights.h"

#include "common/base/clock.h"

#include <glib.h>

/* A running thread's clock lags by up to a tick, of at most this. */
#define TICK_NS (10 * NS_PER_MS)

/* What samples of `due_ns` must weigh beyond that to catch up with the clock. Falling behind is
 * believed only past the clock's lag, so that steady work has steady weights. */
static int64_t arrears_ns(const struct account *account, int64_t due_ns)
{
    int64_t behind_ns = account->cpu_ns - account->charged_ns - due_ns;
    return behind_ns >= 0 ? behind_ns : MIN(behind_ns + TICK_NS, 0);
}

int64_t weights_share(struct account *thread, struct account *process, int64_t count,
                      int64_t process_count, int64_t interval_ns)
{
    int64_t weight_ns = thread->weight_ns > 0 ? thread->weight_ns : interval_ns;
    if (process->cpu_ns >= 0) {
        int64_t spare_ns = MAX(arrears_ns(process, process_count * interval_ns), 0);
        /* A thread that has ended speaks for those that were too brief to be sampled. */
        int64_t extra_ns = thread->cpu_ns < 0
                               ? spare_ns / process_count * count
                               : MIN(arrears_ns(thread, count * interval_ns), spare_ns);
        weight_ns = MAX(interval_ns + extra_ns / count, interval_ns / 2);
    }
    thread->weight_ns = weight_ns;
    thread->charged_ns += weight_ns * count;
    process->charged_ns += weight_ns * count;
    return weight_ns;
}

int64_t weights_share_evenly(struct account *process, int64_t count, int64_t interval_ns)
{
    if (process->weight_ns == 0 || process->cpu_ns < 0) {
        process->charged_ns = process->cpu_ns - count * interval_ns;
    }
    int64_t extra_ns = arrears_ns(process, count * interval_ns);
    process->weight_ns = MAX(interval_ns + extra_ns / count, interval_ns / 2);
    process->charged_ns += process->weight_ns * count;
    return process->weight_ns;
}

int64_t weights_take_rest(struct account *process, int64_t interval_ns)
{
    int64_t rest_ns = process->cpu_ns - process->charged_ns;
    if (process->cpu_ns < 0 || rest_ns < 2 * interval_ns + TICK_NS) {
        return 0;
    }
    process->charged_ns += rest_ns;
    return rest_ns;
}
