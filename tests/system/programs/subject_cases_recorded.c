/* A program that goes on while recordings start and stop. */
#include "tests/system/programs/subject.h"

NAMED static void recorded_work(long ms)
{
    subject_burn_ms(ms);
}

/* A round at the start, and one for each line of input: an event in each of three categories, and
 * MILLISECONDS of work. It says what each round cost. */
SCENARIO(rounds)
{
    long round = 0;
    do {
        long start_ns = subject_cpu_ns();
        TAILRACE_MARK_ATTRS("db", "step", tailrace_int("round", round));
        TAILRACE_MARK_ATTRS("http", "step", tailrace_int("round", round));
        tailrace_begin("cache", "step");
        tailrace_attr_int("round", round);
        tailrace_end();
        recorded_work(numbers[0]);
        subject_report("cpu_ns", subject_cpu_ns() - start_ns);
        round++;
    } while (scenario_pause());
}
