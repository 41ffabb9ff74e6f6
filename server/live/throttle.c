#include "server/live/throttle.h"

#include "common/base/clock.h"

#include <glib.h>

/* Under a second, so that hosts which flush together, a little early, still begin a round. */
#define ROUND_NS (900 * NS_PER_MS)
#define TELL_EVERY_NS (100 * NS_PER_MS)
#define DITHER_RANGE 4294967296.0
/* The golden ratio falls in step with no order in which hosts take turns. */
#define DITHER_STEP UINT32_C(0x9e3779b9)

struct throttle throttle_start(uint32_t rate, int64_t now_ns)
{
    return (struct throttle){
        .rate = rate,
        .tokens = (double)rate * THROTTLE_BURST_SECONDS,
        .refilled_ns = now_ns,
        .round_ns = now_ns,
        .share = 1,
        .may_tell_ns = now_ns,
    };
}

static void start_round(struct throttle *throttle, int64_t now_ns)
{
    double earned = throttle->rate * clock_seconds(now_ns - throttle->round_ns);
    double wanted = (double)(throttle->round_sent + throttle->round_skipped);
    throttle->share = throttle->round_skipped > 0 ? MIN(earned / wanted, 1) : 1;
    throttle->round_ns = now_ns;
    throttle->round_sent = 0;
    throttle->round_skipped = 0;
}

void throttle_refill(struct throttle *throttle, int64_t now_ns)
{
    double earned = throttle->rate * clock_seconds(now_ns - throttle->refilled_ns);
    double most = (double)throttle->rate * THROTTLE_BURST_SECONDS;
    throttle->tokens = MIN(throttle->tokens + earned, most);
    throttle->refilled_ns = now_ns;
    if (now_ns - throttle->round_ns >= ROUND_NS) {
        start_round(throttle, now_ns);
    }
}

/* How many of `count` ordinary events may go, once the urgent ones have left `tokens`. */
static uint32_t allow_ordinary(const struct throttle *throttle, double tokens, uint32_t count)
{
    if (throttle->share >= 1 && count <= tokens) {
        return count;
    }
    /* Some are kept for urgent events in batches to come. */
    double usable = tokens - MAX(throttle->rate / 10.0, 1);
    double fair = throttle->share * count + throttle->dither / DITHER_RANGE;
    /* No other batch needs what passes a second's worth, so thinning ends soon after a flood. */
    double spare = usable - throttle->rate;
    double allowed = MIN(MAX(fair, spare), usable);
    return (uint32_t)CLAMP(allowed, 0, count);
}

/* Says yes to `wanted` of `count` calls, at even steps. */
struct comb {
    uint32_t wanted;
    uint32_t count;
    uint32_t phase; /* Below `count`. */
};

static struct comb comb_start(uint32_t wanted, uint32_t count, uint32_t dither)
{
    return (struct comb){wanted, count, (uint32_t)(((uint64_t)count * dither) >> 32)};
}

static bool comb_next(struct comb *comb)
{
    comb->phase += comb->wanted;
    if (comb->phase < comb->count) {
        return false;
    }
    comb->phase -= comb->count;
    return true;
}

uint32_t throttle_pick(struct throttle *throttle, const bool *is_urgent, uint32_t count,
                       uint32_t *picks)
{
    throttle->dither += DITHER_STEP;
    uint32_t urgent_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        urgent_count += is_urgent[i];
    }
    uint32_t ordinary_count = count - urgent_count;
    uint32_t urgent_wanted = (uint32_t)MIN(throttle->tokens, urgent_count);
    uint32_t ordinary_wanted =
        allow_ordinary(throttle, throttle->tokens - urgent_wanted, ordinary_count);

    struct comb urgent = comb_start(urgent_wanted, urgent_count, throttle->dither);
    struct comb ordinary = comb_start(ordinary_wanted, ordinary_count, throttle->dither);
    uint32_t picked = 0;
    for (uint32_t i = 0; picked < urgent_wanted + ordinary_wanted; i++) {
        if (is_urgent[i] ? comb_next(&urgent) : comb_next(&ordinary)) {
            picks[picked++] = i;
        }
    }
    return picked;
}

void throttle_spend(struct throttle *throttle, uint32_t sent, uint32_t skipped)
{
    throttle->tokens -= sent;
    throttle->round_sent += sent;
    throttle->round_skipped += skipped;
    throttle->untold += skipped;
}

bool throttle_claim_message(struct throttle *throttle, int64_t now_ns)
{
    if (throttle->untold == 0 || now_ns < throttle->may_tell_ns) {
        return false;
    }
    throttle->may_tell_ns = now_ns + TELL_EVERY_NS;
    return true;
}
