/* A real program for the system tests: `scenario NAME [NUMBER...]`. It talks to the test in lines,
 * on standard input and output. */
#ifndef TESTS_SYSTEM_PROGRAMS_SCENARIO_H
#define TESTS_SYSTEM_PROGRAMS_SCENARIO_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <tailrace.h>
#include <unistd.h>

/* `numbers` are the arguments after the name; missing ones are 0. */
typedef void scenario_function(const long *numbers);

#define SCENARIO(name)                                                                             \
    static scenario_function run_##name;                                                           \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        scenario_add(#name, run_##name);                                                           \
    }                                                                                              \
    static void run_##name(const long *numbers __attribute__((unused)))

void scenario_add(const char *name, scenario_function *function);

/* Ends the program with a message unless it holds. */
#define REQUIRE(condition) scenario_require((condition), #condition)
_Noreturn void scenario_fail(const char *what);

static inline void scenario_require(bool holds, const char *what)
{
    if (!holds) {
        scenario_fail(what);
    }
}

/* Prints "ready", and waits for a line. Returns false at the end of the input. */
bool scenario_pause(void);

/* Marks named test/numbered, whose attribute `n` runs from `first`. */
void scenario_write(long first, long count);

/* Runs `body` on that many threads, each with a pointer to its number, and waits for them. */
void scenario_threads(long count, void *(*body)(void *number));

#endif
