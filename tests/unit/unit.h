/* A thin layer on CUnit: a test is `TEST(the_promise_it_checks) { ... }`. */
#ifndef TESTS_UNIT_UNIT_H
#define TESTS_UNIT_UNIT_H

#include <CUnit/CUnit.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        unit_add(#name, name);                                                                     \
    }                                                                                              \
    static void name(void)

/* A failed check prints both sides and ends its test. */
#define CHECK(condition) unit_check((condition), #condition, __FILE__, __LINE__)
#define CHECK_INT(got, want) unit_check_int((int64_t)(got), (int64_t)(want), __FILE__, __LINE__)
#define CHECK_STRING(got, want) unit_check_string((got), (want), true, __FILE__, __LINE__)
#define CHECK_CONTAINS(got, part) unit_check_string((got), (part), false, __FILE__, __LINE__)

/* Seeded from TAILRACE_TEST_SEED, or 1, afresh for each test. A failure prints the seed. */
GRand *unit_random(void);
/* An empty directory that is removed when the test ends. */
const char *unit_directory(void);

void unit_add(const char *name, CU_TestFunc test);
_Noreturn void unit_fail(const char *what, const char *file, int line);
void unit_check_int(int64_t got, int64_t want, const char *file, int line);
void unit_check_string(const char *got, const char *want, bool whole, const char *file, int line);

static inline void unit_check(bool holds, const char *condition, const char *file, int line)
{
    if (!holds) {
        unit_fail(condition, file, line);
    }
    CU_PASS("");
}

#endif
