#include "collector/attach/refusal.h"
#include "collector/attach/weights.h"
#include "common/base/clock.h"
#include "tests/unit/unit.h"

#include <errno.h>

TEST(steady_work_weighs_one_interval_though_its_clock_lags)
{
    struct account thread = {0};
    struct account process = {0};
    for (int round = 1; round <= 100; round++) {
        int64_t lag_ns = g_rand_int_range(unit_random(), 0, 4 * NS_PER_MS);
        thread.cpu_ns = process.cpu_ns = round * 20 * NS_PER_MS - lag_ns;
        CHECK_INT(weights_share(&thread, &process, 20, 20, NS_PER_MS), NS_PER_MS);
        CHECK_INT(weights_take_rest(&process, NS_PER_MS), 0);
    }
}

TEST(unseen_time_goes_to_the_thread_that_spent_it)
{
    struct account computing = {.cpu_ns = 20 * NS_PER_MS};
    struct account calling = {.cpu_ns = 20 * NS_PER_MS};
    struct account process = {.cpu_ns = 40 * NS_PER_MS};
    CHECK_INT(weights_share(&computing, &process, 20, 22, NS_PER_MS), NS_PER_MS);
    CHECK_INT(weights_take_unseen(&computing, &process, 2, NS_PER_MS), 0);
    int64_t weight_ns = weights_share(&calling, &process, 2, 2, NS_PER_MS);
    CHECK(weight_ns >= NS_PER_MS && weight_ns < NS_PER_MS * 21 / 20);
    CHECK_INT(weights_take_unseen(&calling, &process, 0, NS_PER_MS),
              20 * NS_PER_MS - 2 * weight_ns);
    CHECK_INT(weights_take_rest(&process, NS_PER_MS), 0);
    process.cpu_ns = calling.cpu_ns = -1;
    CHECK_INT(weights_share(&calling, &process, 1, 1, NS_PER_MS), weight_ns);
}

TEST(time_that_was_given_to_no_thread_is_not_counted_again)
{
    struct account thread = {.cpu_ns = 101 * NS_PER_MS};
    struct account process = {.cpu_ns = 100 * NS_PER_MS};
    CHECK_INT(weights_take_rest(&process, NS_PER_MS), 100 * NS_PER_MS);
    process.cpu_ns += NS_PER_MS;
    CHECK_INT(weights_share(&thread, &process, 1, 1, NS_PER_MS), NS_PER_MS);
}

TEST(samples_that_fall_by_chance_add_up_to_the_clock)
{
    const int64_t interval_ns = 10 * NS_PER_MS;
    struct account process = {.cpu_ns = NS_PER_SECOND};
    CHECK_INT(weights_share_evenly(&process, 3, interval_ns), interval_ns);
    int64_t sum_ns = 0;
    for (int round = 0; round < 100; round++) {
        process.cpu_ns += g_rand_int_range(unit_random(), 4, 12) * NS_PER_MS;
        sum_ns += weights_share_evenly(&process, 1, interval_ns);
    }
    CHECK(llabs(sum_ns - (process.cpu_ns - NS_PER_SECOND)) <= 2 * interval_ns);
    process.cpu_ns = -1;
    CHECK_INT(weights_share_evenly(&process, 2, interval_ns), interval_ns);
}

TEST(the_time_of_lost_samples_does_not_go_to_those_that_were_kept)
{
    struct account process = {.cpu_ns = NS_PER_SECOND};
    CHECK_INT(weights_take_gap(&process, 20, NS_PER_MS), 0);
    CHECK_INT(weights_share_evenly(&process, 20, NS_PER_MS), NS_PER_MS);
    process.cpu_ns += NS_PER_SECOND;
    CHECK_INT(weights_take_gap(&process, 100, NS_PER_MS), 900 * NS_PER_MS);
    CHECK_INT(weights_share_evenly(&process, 100, NS_PER_MS), NS_PER_MS);
    process.cpu_ns += 8 * NS_PER_MS;
    CHECK_INT(weights_take_gap(&process, 1, NS_PER_MS), 0);
}

TEST(a_denial_is_put_down_to_the_setting_or_the_filter_that_caused_it)
{
    struct error err;
    refusal_explain((struct perf_rights){.paranoia = 3, .has_seccomp = true}, EACCES, &err);
    CHECK_CONTAINS(err.message, "kernel.perf_event_paranoid is 3");
    CHECK_CONTAINS(err.message, "sysctl kernel.perf_event_paranoid=2");
    refusal_explain((struct perf_rights){.paranoia = 4, .has_perfmon = true}, EACCES, &err);
    CHECK_CONTAINS(err.message, "even those with CAP_PERFMON");
    refusal_explain((struct perf_rights){.paranoia = 3, .has_seccomp = true}, EPERM, &err);
    CHECK_CONTAINS(err.message, "seccomp");
    refusal_explain((struct perf_rights){.paranoia = 2}, EACCES, &err);
    CHECK_CONTAINS(err.message, "SELinux");
    refusal_explain((struct perf_rights){.paranoia = 2}, ENOSYS, &err);
    CHECK_CONTAINS(err.message, "CONFIG_PERF_EVENTS");
}
