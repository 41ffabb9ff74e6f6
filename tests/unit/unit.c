#include "tests/unit/unit.h"

#include <CUnit/Basic.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static CU_pSuite suite;
static GRand *random_numbers;
static char *directory;

static guint32 seed(void)
{
    const char *given = getenv("TAILRACE_TEST_SEED");
    return given == NULL ? 1 : (guint32)strtoul(given, NULL, 10);
}

GRand *unit_random(void)
{
    if (random_numbers == NULL) {
        random_numbers = g_rand_new_with_seed(seed());
    }
    return random_numbers;
}

const char *unit_directory(void)
{
    if (directory == NULL) {
        directory = g_dir_make_tmp("tailrace-unit-XXXXXX", NULL);
    }
    return directory;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int kind G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
    return remove(path);
}

static void after_test(void)
{
    if (directory != NULL) {
        (void)nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    }
    g_clear_pointer(&directory, g_free);
    g_clear_pointer(&random_numbers, g_rand_free);
}

void unit_add(const char *name, CU_TestFunc test)
{
    if (suite == NULL) {
        CU_initialize_registry();
        suite = CU_add_suite_with_setup_and_teardown("unit", NULL, NULL, NULL, after_test);
    }
    CU_add_test(suite, name, test);
}

void unit_fail(const char *what, const char *file, int line)
{
    if (random_numbers != NULL) {
        printf("\nTAILRACE_TEST_SEED=%u\n", seed());
    }
    CU_assertImplementation(CU_FALSE, (unsigned)line, what, file, "", CU_TRUE);
    abort();
}

void unit_check_int(int64_t got, int64_t want, const char *file, int line)
{
    char what[80];
    (void)snprintf(what, sizeof what, "got %" PRId64 ", want %" PRId64, got, want);
    unit_check(got == want, what, file, line);
}

void unit_check_string(const char *got, const char *want, bool whole, const char *file, int line)
{
    bool holds = got != NULL && (whole ? strcmp(got, want) == 0 : strstr(got, want) != NULL);
    g_autofree char *what = g_strdup_printf("got '%s', want '%s'", got, want);
    unit_check(holds, what, file, line);
}

int main(void)
{
    CU_basic_set_mode(CU_BRM_VERBOSE);
    CU_basic_run_tests();
    bool failed = CU_get_number_of_failure_records() != 0 || CU_get_number_of_tests_run() == 0;
    CU_cleanup_registry();
    return failed;
}
