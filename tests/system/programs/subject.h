/* What the scenarios of the profilers' subject share. It prints its own measurements as lines of
 * `name number`. */
#ifndef TESTS_SYSTEM_PROGRAMS_SUBJECT_H
#define TESTS_SYSTEM_PROGRAMS_SUBJECT_H

#include "tests/system/programs/scenario.h"

#include <dlfcn.h>
#include <time.h>

#define NS_PER_MS 1000000L

/* A function that keeps its name and its frame. */
#ifdef __clang__
#define NAMED __attribute__((noinline))
#else
#define NAMED __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

static inline long subject_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

static inline long subject_cpu_ns(void)
{
    return subject_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static inline long subject_wall_ns(void)
{
    return subject_clock_ns(CLOCK_MONOTONIC);
}

static inline void subject_report(const char *name, long number)
{
    printf("%s %ld\n", name, number);
}

__attribute__((always_inline)) static inline void subject_spin(long rounds)
{
    for (unsigned long state = 1; rounds > 0; rounds--) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
}

/* Uses that much of the thread's CPU time, nearly all in user mode and in the caller. */
__attribute__((always_inline)) static inline void subject_burn_ms(long ms)
{
    for (long end_ns = subject_cpu_ns() + ms * NS_PER_MS; subject_cpu_ns() < end_ns;) {
        subject_spin(100000);
    }
}

static inline void subject_sleep_ms(long ms)
{
    REQUIRE(nanosleep(&(struct timespec){ms / 1000, ms % 1000 * NS_PER_MS}, NULL) == 0);
}

static inline void subject_keep(const void *pointer)
{
    __asm__ volatile("" : : "r"(pointer) : "memory");
}

typedef long plugin_function(long number);

/* Calls a function of subject_plugin.cc, loading it for the length of the call. */
static inline long subject_call_plugin(const char *name, long number)
{
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    REQUIRE(plugin != NULL);
    plugin_function *function = (plugin_function *)dlsym(plugin, name);
    REQUIRE(function != NULL);
    long result = function(number);
    REQUIRE(dlclose(plugin) == 0);
    return result;
}

#endif
