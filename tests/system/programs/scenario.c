#include "tests/system/programs/scenario.h"

enum {
    SCENARIOS_MAX = 64,
    NUMBERS_MAX = 4,
    STACK_BYTES = 256 << 10,
};

static struct {
    const char *name;
    scenario_function *function;
} scenarios[SCENARIOS_MAX];
static int scenario_count;

void scenario_add(const char *name, scenario_function *function)
{
    REQUIRE(scenario_count < SCENARIOS_MAX);
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].function = function;
}

void scenario_fail(const char *what)
{
    perror(what);
    _exit(1);
}

bool scenario_pause(void)
{
    char line[16];
    puts("ready");
    REQUIRE(fflush(stdout) == 0);
    return fgets(line, sizeof line, stdin) != NULL;
}

void scenario_write(long first, long count)
{
    for (long n = first; n < first + count; n++) {
        TAILRACE_MARK_ATTRS("test", "numbered", tailrace_int("n", n));
    }
}

void scenario_threads(long count, void *(*body)(void *number))
{
    struct thread {
        pthread_t id;
        long number;
    } *threads = calloc((size_t)count, sizeof *threads);
    pthread_attr_t attributes;
    REQUIRE(threads != NULL && pthread_attr_init(&attributes) == 0);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (long i = 0; i < count; i++) {
        threads[i].number = i;
        REQUIRE(pthread_create(&threads[i].id, &attributes, body, &threads[i].number) == 0);
    }
    for (long i = 0; i < count; i++) {
        REQUIRE(pthread_join(threads[i].id, NULL) == 0);
    }
    free(threads);
}

int main(int argc, char **argv)
{
    long numbers[NUMBERS_MAX] = {0};
    REQUIRE(argc >= 2 && argc <= 2 + NUMBERS_MAX);
    for (int i = 2; i < argc; i++) {
        numbers[i - 2] = strtol(argv[i], NULL, 10);
    }
    for (int i = 0; i < scenario_count; i++) {
        if (strcmp(scenarios[i].name, argv[1]) == 0) {
            scenarios[i].function(numbers);
            return 0;
        }
    }
    scenario_fail("no such scenario");
}
