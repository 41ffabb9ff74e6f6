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

/* What is read of the runtime's own provider. */
static const struct runtime_part {
    uint64_t keyword;
    unsigned level;
    uint32_t profilers;
    enum channel_kind channel;
} runtime_parts[] = {
    {KEYWORD_CONTENTION, LEVEL_INFORMATIONAL, 1U << POOL_PROFILER_CONTENTION, CHANNEL_CONTENTION},
    {KEYWORD_EXCEPTION, LEVEL_ERROR, 1U << POOL_PROFILER_EXCEPTION, CHANNEL_EXCEPTION},
    {KEYWORD_GC, LEVEL_VERBOSE, 1U << POOL_PROFILER_ALLOC, CHANNEL_ALLOC},
    {KEYWORD_GC, LEVEL_INFORMATIONAL, 0, CHANNEL_CATEGORIES},
    {0},
};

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
    if ((fresh.profilers & POOL_THREAD_SAMPLERS) != 0) {
        fresh.profilers |= POOL_THREAD_SAMPLERS;
    }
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

static void add_runtime(struct session_order *order, uint64_t keywords, unsigned level)
{
    providers_add(order->providers, PROVIDER_RUNTIME_NAME, keywords, level, "");
}

static void add_sampler(struct session_order *orders)
{
    providers_add(orders[CHANNEL_SAMPLER].providers, PROVIDER_SAMPLER_NAME, 0, LEVEL_VERBOSE, "");
}

static void order_profilers(uint32_t profilers, struct session_order *orders)
{
    if ((profilers & POOL_THREAD_SAMPLERS) != 0) {
        add_sampler(orders);
    }
    for (const struct runtime_part *part = runtime_parts; part->keyword != 0; part++) {
        if ((profilers & part->profilers) != 0) {
            add_runtime(&orders[part->channel], part->keyword, part->level);
        }
    }
}

/* A listener changes what StartActivity() costs and returns, so only wanted sources get one. */
static void order_activities(const struct pool_rule *categories, const GPtrArray *named,
                             struct session_order *order)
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
        providers_add(order->providers, PROVIDER_ACTIVITIES_NAME, KEYWORD_ACTIVITIES,
                      LEVEL_INFORMATIONAL, arguments);
    }
}

static void order_categories(const struct pool_rule *categories, const GPtrArray *named,
                             struct session_order *order)
{
    if (is_on(categories, NETTRACE_GC_CATEGORY)) {
        add_runtime(order, KEYWORD_GC, LEVEL_INFORMATIONAL);
    }
    order_activities(categories, named, order);
    if (is_on(categories, COUNTERS_PROVIDER)) {
        /* Its own events have keywords. Those of counters have none, and so always pass. */
        providers_add(order->providers, COUNTERS_PROVIDER, UINT64_C(1) << 40, LEVEL_ERROR,
                      COUNTERS_ARGUMENT);
    }
}

static void order_named_runtime(const struct provider *provider, struct session_order *orders)
{
    for (const struct runtime_part *part = runtime_parts; part->keyword != 0; part++) {
        if ((provider->keywords & part->keyword) != 0 && provider->level >= part->level) {
            add_runtime(&orders[part->channel], part->keyword, part->level);
        }
    }
}

/* In the session that may have it already, so that no event comes twice. */
static void order_named(const struct provider *provider, struct session_order *orders)
{
    enum provider_kind kind = provider_kind_of(provider->name);
    if (kind == PROVIDER_RUNTIME) {
        order_named_runtime(provider, orders);
        return;
    }
    if (kind == PROVIDER_SAMPLER) {
        add_sampler(orders);
        return;
    }
    bool is_shared = kind == PROVIDER_ACTIVITIES || strcmp(provider->name, COUNTERS_PROVIDER) == 0;
    bool gets_counters = kind == PROVIDER_OTHER && *provider->arguments == '\0';
    providers_add(orders[is_shared ? CHANNEL_CATEGORIES : CHANNEL_PROVIDERS].providers,
                  provider->name, provider->keywords, provider->level,
                  gets_counters ? COUNTERS_ARGUMENT : provider->arguments);
}

static bool needs_names(const struct session_order *orders)
{
    bool has_stacks = false;
    for (int channel = 0; channel < CHANNELS; channel++) {
        has_stacks |= orders[channel].has_stacks && orders[channel].providers->len > 0;
    }
    return has_stacks;
}

struct pool_rule demand_orders(const struct demand *demand, const struct own_demand *own,
                               struct session_order orders[CHANNELS])
{
    for (int channel = 0; channel < CHANNELS; channel++) {
        orders[channel] = (struct session_order){
            .providers = providers_new(),
            .has_events = channel != CHANNEL_NAMES && channel != CHANNEL_RUNDOWN,
            .has_stacks = channel >= CHANNEL_SAMPLER && channel <= CHANNEL_ALLOC,
            .has_rundown = channel == CHANNEL_RUNDOWN,
        };
    }
    struct error checked;
    g_autoptr(GPtrArray) named = providers_new();
    (void)providers_parse(own->providers, named, &checked);
    (void)providers_parse(demand->providers, named, &checked);

    order_profilers(demand->profilers, orders);
    order_categories(&demand->categories, named, &orders[CHANNEL_CATEGORIES]);
    for (guint i = 0; i < named->len; i++) {
        order_named(named->pdata[i], orders);
    }
    /* From the start, this spares the process a rundown, and shows how it ends. */
    if (own->is_from_start || needs_names(orders)) {
        add_runtime(&orders[CHANNEL_NAMES], KEYWORD_JIT | KEYWORD_ENTRY_POINTS, LEVEL_VERBOSE);
    }
    /* A session needs some provider. This one only says what the process is. */
    providers_add(orders[CHANNEL_RUNDOWN].providers, PROVIDER_EVENTPIPE_NAME, 0, LEVEL_ERROR, "");

    struct pool_rule categories = demand->categories;
    providers_add_categories(named, &categories);
    return categories;
}
