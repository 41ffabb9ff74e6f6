#include "collector/dotnet/rundowns.h"

#include "common/base/clock.h"

#define PAUSE_FIRST_NS NS_PER_SECOND
#define PAUSE_MAX_NS (600 * NS_PER_SECOND)

enum {
    /* A pause is at least so many times as long as the rundown before it. */
    PAUSE_PER_WORK = 20
};

bool rundowns_are_due(const struct rundowns *rundowns, bool is_needed, int64_t now_ns)
{
    return !rundowns->naming.is_listing && (is_needed || !rundowns->naming.is_complete) &&
           now_ns >= rundowns->allowed_ns;
}

void rundowns_begin(struct rundowns *rundowns, int64_t now_ns)
{
    rundowns->naming.is_listing = true;
    rundowns->is_stale = false;
    rundowns->begun_ns = now_ns;
    rundowns->count++;
}

void rundowns_end(struct rundowns *rundowns, bool is_whole, int64_t now_ns)
{
    rundowns->naming.is_listing = false;
    if (is_whole) {
        rundowns->naming.is_complete = !rundowns->is_stale;
        rundowns->naming.listed_ns = rundowns->begun_ns;
    }
    rundowns->pause_ns = CLAMP(2 * rundowns->pause_ns, PAUSE_FIRST_NS, PAUSE_MAX_NS);
    int64_t earned_ns = MIN(PAUSE_PER_WORK * (now_ns - rundowns->begun_ns), PAUSE_MAX_NS);
    rundowns->allowed_ns = now_ns + MAX(rundowns->pause_ns, earned_ns);
}

void rundowns_forget(struct rundowns *rundowns)
{
    rundowns->naming.is_complete = false;
    rundowns->is_stale = true;
    rundowns->pause_ns = 0;
    rundowns->allowed_ns = 0;
}
