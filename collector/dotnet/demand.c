#include "collector/dotnet/demand.h"

#include "common/base/clock.h"
#include "common/formats/nettrace/activities.h"
#include "common/formats/nettrace/providers.h"
#include "common/formats/nettrace/translator.h"

#define COUNTERS_PROVIDER "System.Runtime"
#define COUNTERS_ARGUMENT "EventCounterIntervalSec=1"

#define KEYWORD_GC UINT64_C(0x1)
#define KEYWORD_JIT UINT64_C(0x10)
#define KEYWORD_CONTENTION UINT64_C(0x4000)
#define KEYWORD_EXCEPTION UINT64_C(0x8000)
#define KEYWORD_ENTRY_POINTS UINT64_C(0x2000000000)
/* DiagnosticSource's for events; its other one is for messages about itself. */
#define KEYWORD_ACTIVITIES UINT64_C(0x2)

enum {
    NAMED_SOURCES_MAX = 32
};

static bool wants(uint32_t profilers, enum pool_profiler profiler)
{
    return (profilers & 1U << profiler) != 0;
}

static int64_t interval_for(const struct own_demand *own, uint64_t wish)
{
    if ((pool_wish_profilers(wish) & POOL_THREAD_SAMPLERS) == 0) {
        return own->interval_ns;
    }
    int64_t wished_ns = MIN(pool_wish_interval_ns(wish), POOL_INTERVAL_MAX_NS);
    return (own->profilers & POOL_THREAD_SAMPLERS) != 0 ? MIN(own->interval_ns, wished_ns)
                                                        : wished_ns;
}

bool demand_read(struct demand *demand, const struct own_demand *own,
                 const struct pool_writer *writer, const struct pool_rule *first)
{
    int64_t now_wall_ns = clock_wall_ns();
    uint64_t wish = pool_writer_wish(writer, now_wall_ns);
    const struct pool_header *header = pool_writer_header(writer);
    const struct pool_dotnet *dotnet = pool_writer_dotnet(writer);
    struct demand fresh = {
        .profilers = own->profilers | pool_wish_profilers(wish),
        /* The runtime's sampler has no shorter one. */
        .interval_ns = MAX(interval_for(own, wish), NS_PER_MS),
        .categories = wish != 0 ? header->rules[atomic_load(&header->rule_index) & 1] : *first,
    };
    fresh.categories.exceptions[sizeof fresh.categories.exceptions - 1] = '\0';
    int64_t until_ns = atomic_load(&pool_writer_profile(writer)->wish_until_wall_ns);
    if (until_ns == 0 || now_wall_ns < until_ns) {
        /* Pairs with the store in gates_give_providers(). */
        const char *providers = dotnet->providers[atomic_load(&dotnet->providers_index) & 1];
        memcpy(fresh.providers, providers, strnlen(providers, sizeof fresh.providers - 1));
    }
    bool is_same = fresh.profilers == demand->profilers &&
                   fresh.interval_ns == demand->interval_ns &&
                   memcmp(&fresh.categories, &demand->categories, sizeof fresh.categories) == 0 &&
                   strcmp(fresh.providers, demand->providers) == 0;
    *demand = fresh;
    return !is_same;
}

static bool is_on(const struct pool_rule *categories, const char *name)
{
    return !pool_rule_is_off(categories, name, strlen(name));
}

static void add_runtime(struct session_order *order, uint64_t keywords, unsigned level,
                        bool has_stacks)
{
    providers_add(order->providers, PROVIDER_RUNTIME_NAME, keywords, level, "");
    order->has_stacks |= has_stacks;
}

static void add_sampler(struct session_order *orders)
{
    providers_add(orders[CHANNEL_SAMPLER].providers, PROVIDER_SAMPLER_NAME, 0, LEVEL_VERBOSE, "");
}

static void order_profilers(const struct demand *demand, struct session_order *orders)
{
    struct session_order *runtime = &orders[CHANNEL_RUNTIME];
    if ((demand->profilers & POOL_THREAD_SAMPLERS) != 0) {
        add_sampler(orders);
    }
    if (wants(demand->profilers, POOL_PROFILER_CONTENTION)) {
        add_runtime(runtime, KEYWORD_CONTENTION, LEVEL_INFORMATIONAL, true);
    }
    if (wants(demand->profilers, POOL_PROFILER_EXCEPTION)) {
        add_runtime(runtime, KEYWORD_EXCEPTION, LEVEL_ERROR, true);
    }
    if (wants(demand->profilers, POOL_PROFILER_ALLOC)) {
        add_runtime(runtime, KEYWORD_GC, LEVEL_VERBOSE, true);
    }
    if (is_on(&demand->categories, NETTRACE_GC_CATEGORY)) {
        add_runtime(runtime, KEYWORD_GC, LEVEL_INFORMATIONAL, false);
    }
}

/* A listener changes what StartActivity() costs and returns, so only wanted sources get one. */
static void order_activities(const struct pool_rule *categories, const GPtrArray *named,
                             struct session_order *sources)
{
    g_auto(GStrv) names = g_strsplit(categories->exceptions, ",", -1);
    g_autoptr(GString) specs = g_string_new(NULL);
    bool takes_all = categories->others_off == 0 || g_strv_length(names) > NAMED_SOURCES_MAX;
    for (char **name = names; !takes_all && *name != NULL; name++) {
        if (**name != '\0' && strpbrk(*name, "\"\n\\") == NULL && text_is_utf8(text_of(*name)) &&
            strcmp(*name, NETTRACE_GC_CATEGORY) != 0 && strcmp(*name, COUNTERS_PROVIDER) != 0 &&
            providers_find(named, *name) == NULL) {
            g_string_append_printf(specs, "[AS]%s" ACTIVITIES_SPEC "\n",
                                   strcmp(*name, NETTRACE_ACTIVITY_CATEGORY) == 0 ? "" : *name);
        }
    }
    if (takes_all || specs->len > 0) {
        g_autofree char *arguments = g_strdup_printf(
            "FilterAndPayloadSpecs=\"%s\"", takes_all ? "[AS]*" ACTIVITIES_SPEC : specs->str);
        providers_add(sources->providers, PROVIDER_ACTIVITIES_NAME, KEYWORD_ACTIVITIES,
                      LEVEL_INFORMATIONAL, arguments);
    }
}

/* Beside what is there already, so that no event comes twice. */
static void order_named(const struct provider *provider, struct session_order *orders)
{
    enum provider_kind kind = provider_kind_of(provider->name);
    if (kind == PROVIDER_RUNTIME) {
        add_runtime(&orders[CHANNEL_RUNTIME], provider->keywords, provider->level, true);
        return;
    }
    if (kind == PROVIDER_SAMPLER) {
        add_sampler(orders);
        return;
    }
    bool gets_counters = kind == PROVIDER_OTHER && *provider->arguments == '\0';
    providers_add(orders[CHANNEL_SOURCES].providers, provider->name, provider->keywords,
                  provider->level, gets_counters ? COUNTERS_ARGUMENT : provider->arguments);
}

struct pool_rule demand_orders(const struct demand *demand, const struct own_demand *own,
                               struct session_order orders[CHANNELS])
{
    for (int channel = 0; channel < CHANNELS; channel++) {
        orders[channel] = (struct session_order){providers_new(), channel == CHANNEL_SAMPLER,
                                                 channel == CHANNEL_RUNDOWN};
    }
    struct error checked;
    g_autoptr(GPtrArray) named = providers_new();
    (void)providers_parse(own->providers, named, &checked);
    (void)providers_parse(demand->providers, named, &checked);

    order_profilers(demand, orders);
    order_activities(&demand->categories, named, &orders[CHANNEL_SOURCES]);
    if (is_on(&demand->categories, COUNTERS_PROVIDER)) {
        /* Its own events have keywords. Those of counters have none, and so always pass. */
        providers_add(orders[CHANNEL_SOURCES].providers, COUNTERS_PROVIDER, UINT64_C(1) << 40,
                      LEVEL_ERROR, COUNTERS_ARGUMENT);
    }
    for (guint i = 0; i < named->len; i++) {
        order_named(named->pdata[i], orders);
    }
    /* From the start, this spares the process a rundown, and shows how it ends. */
    if (own->is_from_start || orders[CHANNEL_SAMPLER].providers->len > 0 ||
        orders[CHANNEL_RUNTIME].has_stacks) {
        add_runtime(&orders[CHANNEL_NAMES], KEYWORD_JIT | KEYWORD_ENTRY_POINTS, LEVEL_VERBOSE,
                    false);
    }
    /* A session needs some provider. This one only says what the process is. */
    providers_add(orders[CHANNEL_RUNDOWN].providers, PROVIDER_EVENTPIPE_NAME, 0, LEVEL_ERROR, "");

    struct pool_rule categories = demand->categories;
    providers_add_categories(named, &categories);
    return categories;
}
