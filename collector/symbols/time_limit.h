/* Ends a computation that has no other way to be stopped. Any thread. It takes over SIGVTALRM. */
#ifndef COLLECTOR_SYMBOLS_TIME_LIMIT_H
#define COLLECTOR_SYMBOLS_TIME_LIMIT_H

#include <stdint.h>

enum time_limit_outcome {
    TIME_LIMIT_KEPT,
    TIME_LIMIT_PASSED,
    TIME_LIMIT_NO_TIMER, /* The function was not called. */
};

/* Calls the function, and abandons it once it has used that much CPU time, which is under a second.
 * It must be linked into this program, and hold no lock between its calls to shared libraries. */
enum time_limit_outcome time_limit_call(void (*function)(void *), void *context, int64_t cpu_ns);

#endif
