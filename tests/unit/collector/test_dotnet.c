#include "collector/dotnet/demand.h"

#include "collector/dotnet/rundowns.h"
#include "common/base/clock.h"
#include "common/formats/nettrace/providers.h"
#include "proto/categories.h"
#include "tests/unit/unit.h"

#define RUNTIME "Microsoft-Windows-DotNETRuntime"

static void check_order(uint32_t profilers, const char *categories, const char *providers,
                        enum channel_kind channel, const char *want)
{
    struct demand demand = {.profilers = profilers};
    struct error err;
    CHECK(categories_parse(categories, "categories", &demand.categories, &err));
    struct session_order orders[CHANNELS];
    (void)demand_orders(&demand, &(struct own_demand){.providers = providers}, orders);
    g_autofree char *got = providers_format(orders[channel].providers);
    for (int each = 0; each < CHANNELS; each++) {
        g_ptr_array_unref(orders[each].providers);
    }
    CHECK_STRING(got, want);
}

TEST(the_sampler_runs_only_for_cpu_or_wall)
{
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        bool needs_it = profiler == POOL_PROFILER_CPU || profiler == POOL_PROFILER_WALL;
        check_order(1U << profiler, "all", NULL, CHANNEL_SAMPLER,
                    needs_it ? "Microsoft-DotNETCore-SampleProfiler:0:5:," : "");
    }
}

TEST(the_runtime_writes_no_more_than_is_wanted)
{
    for (int channel = 0; channel < CHANNEL_RUNDOWN; channel++) {
        check_order(0, "none", NULL, channel, "");
        check_order(0, "gc", NULL, channel, channel == CHANNEL_CATEGORIES ? RUNTIME ":1:4:," : "");
    }
    check_order(0, "all", NULL, CHANNEL_NAMES, "");
    check_order(UINT32_MAX, "all", NULL, CHANNEL_ALLOC, RUNTIME ":1:5:,");
    check_order(UINT32_MAX, "all", NULL, CHANNEL_EXCEPTION, RUNTIME ":8000:2:,");
    check_order(UINT32_MAX, "all", NULL, CHANNEL_CONTENTION, RUNTIME ":4000:4:,");
}

TEST(a_named_provider_joins_the_session_that_has_it_already)
{
    const char *named = RUNTIME ":4001:4,Shop:1:4,System.Runtime:2:4:A=B";
    check_order(0, "none", named, CHANNEL_CONTENTION, RUNTIME ":4000:4:,");
    check_order(0, "none", named, CHANNEL_ALLOC, "");
    check_order(0, "gc,System.Runtime", named, CHANNEL_CATEGORIES,
                RUNTIME ":1:4:,System.Runtime:10000000002:4:A=B,");
    check_order(0, "none", named, CHANNEL_PROVIDERS, "Shop:1:4:EventCounterIntervalSec=1,");
}

/* In an hour in which some address always lacks a name. */
static int64_t time_in_rundowns_ns(int64_t each_ns, unsigned *count)
{
    struct rundowns rundowns = {0};
    for (int64_t now_ns = 1; now_ns < 3600 * NS_PER_SECOND; now_ns += 100 * NS_PER_MS) {
        if (rundowns_are_due(&rundowns, true, now_ns)) {
            rundowns_begin(&rundowns, now_ns);
            now_ns += each_ns;
            CHECK(!rundowns_are_due(&rundowns, true, now_ns));
            rundowns_end(&rundowns, true, now_ns);
        }
    }
    *count = rundowns.count;
    return rundowns.count * each_ns;
}

TEST(rundowns_grow_rare_however_much_they_are_needed)
{
    unsigned count = 0;
    (void)time_in_rundowns_ns(10 * NS_PER_MS, &count);
    CHECK_INT(count, 15);
    CHECK(time_in_rundowns_ns(10 * NS_PER_SECOND, &count) <= 3600 * NS_PER_SECOND / 20);
}

TEST(one_rundown_is_enough_while_methods_are_followed)
{
    struct rundowns rundowns = {0};
    CHECK(rundowns_are_due(&rundowns, false, 1));
    rundowns_begin(&rundowns, 1);
    rundowns_end(&rundowns, true, 2);
    CHECK(!rundowns_are_due(&rundowns, false, INT64_MAX));
    rundowns_forget(&rundowns);
    CHECK(rundowns_are_due(&rundowns, false, 3));
}

TEST(one_that_began_before_a_gap_in_the_names_does_not_count)
{
    struct rundowns rundowns = {0};
    rundowns_begin(&rundowns, 1);
    rundowns_forget(&rundowns);
    rundowns_end(&rundowns, true, 2);
    CHECK(rundowns_are_due(&rundowns, false, INT64_MAX));
}
