/* What fills a flight ring, and what fires triggers. */
#include "tests/system/programs/scenario.h"

enum {
    NOISE_BYTES = 1280
};

static void fill_with_noise(char *text, uint64_t *state)
{
    for (size_t i = 0; i < NOISE_BYTES; i++) {
        *state = *state * 6364136223846793005U + 1442695040888963407U;
        text[i] = (char)('?' + (*state >> 58));
    }
}

/* EVENTS for each line of input, each of which compresses to no less than 960 bytes. */
SCENARIO(noisy)
{
    static char noise[NOISE_BYTES + 1];
    uint64_t state = 1;
    for (long n = 0; scenario_pause();) {
        for (long i = 0; i < numbers[0]; i++) {
            fill_with_noise(noise, &state);
            TAILRACE_MARK_ATTRS("test", "numbered", tailrace_int("n", n++),
                                tailrace_str("noise", noise));
        }
    }
}

/* For each line of input, a span of MILLISECONDS. */
SCENARIO(slow)
{
    while (scenario_pause()) {
        TAILRACE_SCOPE("test", "slow");
        usleep((useconds_t)numbers[0] * 1000);
    }
}

/* Pauses inside three spans, and again once they have ended. */
SCENARIO(stuck)
{
    tailrace_span job = tailrace_span_start("jobs", "job", NULL);
    {
        TAILRACE_SCOPE("http", "request");
        REQUIRE(
            tailrace_traceparent_set("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"));
        tailrace_begin("db", "query");
        tailrace_attr_str("table", "carts");
        scenario_pause();
        tailrace_end();
    }
    tailrace_span_end(job);
    scenario_pause();
}

static pthread_barrier_t all_inside;

static void *wait_in_a_span(void *number)
{
    TAILRACE_SCOPE("test", "idle");
    pthread_barrier_wait(&all_inside);
    if (*(long *)number == 0) {
        scenario_pause();
    }
    pthread_barrier_wait(&all_inside);
    return NULL;
}

/* THREADS, each inside a span until a line of input. */
SCENARIO(idle_in_spans)
{
    REQUIRE(pthread_barrier_init(&all_inside, NULL, (unsigned)numbers[0]) == 0);
    scenario_threads(numbers[0], wait_in_a_span);
}
