#include "collector/attach/weights.h"

#include "common/base/clock.h"

#include <glib.h>
#include <stdbool.h>

/* A running thread's clock lags by up to a tick, of at most this. */
#define TICK_NS (10 * NS_PER_MS)

enum {
    /* A thread's sample may weigh the interval and this part of it more, for the timer's drift. */
    DRIFT_PARTS = 32,
    /* By chance, hardly ever does a process run for this many intervals with no sample. */
    GAP_INTERVALS = 16,
};

static bool is_worth_a_sample(int64_t rest_ns, int64_t interval_ns)
{
    return rest_ns >= 2 * interval_ns + TICK_NS;
}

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
        int64_t extra_ns =
            thread->cpu_ns < 0 ? 0 : MIN(arrears_ns(thread, count * interval_ns), spare_ns);
        weight_ns =
            interval_ns + CLAMP(extra_ns / count, -interval_ns / 2, interval_ns / DRIFT_PARTS);
    }
    thread->weight_ns = weight_ns;
    thread->charged_ns += weight_ns * count;
    process->charged_ns += weight_ns * count;
    return weight_ns;
}

int64_t weights_take_gap(struct account *process, int64_t count, int64_t interval_ns)
{
    int64_t gap_ns = arrears_ns(process, count * interval_ns);
    if (process->weight_ns == 0 || process->cpu_ns < 0 ||
        gap_ns < (count + GAP_INTERVALS) * interval_ns + TICK_NS) {
        return 0;
    }
    process->charged_ns += gap_ns;
    return gap_ns;
}

int64_t weights_share_evenly(struct account *process, int64_t count, int64_t interval_ns)
{
    if (process->weight_ns == 0 && process->cpu_ns >= 0) {
        process->charged_ns = process->cpu_ns - count * interval_ns;
    }
    int64_t extra_ns = process->cpu_ns < 0 ? 0 : arrears_ns(process, count * interval_ns);
    process->weight_ns = MAX(interval_ns + extra_ns / count, interval_ns / 2);
    process->charged_ns += process->weight_ns * count;
    return process->weight_ns;
}

int64_t weights_take_unseen(struct account *thread, struct account *process, int64_t process_count,
                            int64_t interval_ns)
{
    int64_t rest_ns = MIN(arrears_ns(thread, 0), arrears_ns(process, process_count * interval_ns));
    if (thread->cpu_ns < 0 || process->cpu_ns < 0 || !is_worth_a_sample(rest_ns, interval_ns)) {
        return 0;
    }
    /* Any more than that has gone into the process's rest. */
    thread->charged_ns = thread->cpu_ns;
    process->charged_ns += rest_ns;
    return rest_ns;
}

int64_t weights_take_rest(struct account *process, int64_t interval_ns)
{
    int64_t rest_ns = process->cpu_ns - process->charged_ns;
    if (process->cpu_ns < 0 || !is_worth_a_sample(rest_ns, interval_ns)) {
        return 0;
    }
    process->charged_ns += rest_ns;
    return rest_ns;
}
