#include "collector/recordings/recordings.h"

#include "collector/recordings/recording.h"
#include "common/base/log.h"
#include "proto/categories.h"

enum {
    LISTED_MAX = 8 * sizeof(unsigned __int128),
};

_Static_assert(1 + PLAN_RECORDINGS_MAX < LISTED_MAX, "an audience has a bit for each");

struct recordings {
    struct event_process host;
    /* The standing one, the others in force, and then those that have ended, the last first. These
     * switch nothing on, but their last events are still in the pools. */
    GPtrArray *list;
    guint in_force;
    uint64_t generation;
};

static struct recording *at(const struct recordings *recordings, guint index)
{
    return recordings->list->pdata[index];
}

struct recordings *recordings_new(const struct standing *standing, const struct host *host,
                                  struct error *err)
{
    struct recording *first = recording_of_flags(standing, err);
    if (first == NULL) {
        return NULL;
    }
    struct recordings *recordings = g_new(struct recordings, 1);
    *recordings = (struct recordings){
        .host = host_process(host),
        .list = g_ptr_array_new_with_free_func((GDestroyNotify)recording_free),
        .in_force = 1,
        .generation = 1,
    };
    g_ptr_array_add(recordings->list, first);
    return recordings;
}

void recordings_free(struct recordings *recordings)
{
    if (recordings != NULL) {
        g_ptr_array_unref(recordings->list);
        g_free(recordings);
    }
}

/* Puts it last of those in force. */
static void begin(struct recordings *recordings, struct recording *recording)
{
    for (guint i = recordings->list->len; i-- > recordings->in_force;) {
        if (recording_is_like(at(recordings, i), recording)) {
            g_ptr_array_remove_index(recordings->list, i);
        }
    }
    g_ptr_array_insert(recordings->list, (gint)recordings->in_force++, recording);
}

static void end_due(struct recordings *recordings, int64_t now_ns)
{
    for (guint i = recordings->in_force; i-- > 1;) {
        if (recording_end_ns(at(recordings, i)) <= now_ns) {
            struct recording *ended = g_ptr_array_steal_index(recordings->list, i);
            g_ptr_array_insert(recordings->list, (gint)--recordings->in_force, ended);
        }
    }
}

void recordings_set_plan(struct recordings *recordings, const Tailrace__Plan *plan, int64_t now_ns)
{
    const struct event_process unlabelled = {.host = recordings->host.host};
    recordings->in_force = 1;
    for (size_t i = 0; i < MIN(plan->n_recordings, PLAN_RECORDINGS_MAX); i++) {
        struct error err;
        struct recording *recording = recording_of_message(plan->recordings[i], &err);
        if (recording == NULL) {
            log_warn("the recording '%s' does not run on this host: %s",
                     plan->recordings[i]->name != NULL ? plan->recordings[i]->name : "",
                     err.message);
        } else if (where_may_match(recording->where, &unlabelled)) {
            recording->is_unlikely = !where_may_match(recording->where, &recordings->host);
            begin(recordings, recording);
        } else {
            recording_free(recording);
        }
    }
    g_ptr_array_set_size(recordings->list, (gint)MIN(recordings->list->len, LISTED_MAX));
    end_due(recordings, now_ns);
    recordings->generation++;
}

int64_t recordings_next_end_ns(const struct recordings *recordings)
{
    int64_t end_ns = INT64_MAX;
    for (guint i = 0; i < recordings->in_force; i++) {
        end_ns = MIN(end_ns, recording_end_ns(at(recordings, i)));
    }
    return end_ns;
}

const Tailrace__Recording *recordings_at(const struct recordings *recordings, size_t index)
{
    return index < recordings->in_force ? at(recordings, index)->message : NULL;
}

bool recordings_have_flight(const struct recordings *recordings)
{
    for (guint i = 0; i < recordings->in_force; i++) {
        if (at(recordings, i)->destination == TO_FLIGHT) {
            return true;
        }
    }
    return false;
}

struct pool_rule recordings_start_rule(const struct recordings *recordings)
{
    struct audience likely = {0};
    for (guint i = 0; i < recordings->in_force; i++) {
        likely.matches |= (unsigned __int128)!at(recordings, i)->is_unlikely << i;
    }
    struct wants wants;
    recordings_wants(recordings, &likely, &wants);
    return wants.categories;
}

static int64_t until_ns(int64_t end_ns)
{
    return end_ns == INT64_MAX ? 0 : end_ns;
}

GArray *recordings_start_wishes(const struct recordings *recordings)
{
    GArray *wishes = g_array_new(false, false, sizeof(struct pool_start_wish));
    for (guint i = 0; i < recordings->in_force; i++) {
        const struct recording *recording = at(recordings, i);
        if (recording->profilers == 0 || recording->is_unlikely) {
            continue;
        }
        struct pool_start_wish wish = {
            .wish = pool_wish(recording->profilers, recording->interval_ns),
            .until_wall_ns = until_ns(recording_end_ns(recording)),
        };
        const char *service = where_service(recording->where);
        g_strlcpy(wish.service, service != NULL ? service : "", sizeof wish.service);
        g_array_append_val(wishes, wish);
    }
    return wishes;
}

bool recordings_are_selective(const struct recordings *recordings)
{
    bool is_selective = false;
    for (guint i = 0; i < recordings->in_force; i++) {
        is_selective = is_selective || !where_is_everywhere(at(recordings, i)->where);
    }
    return is_selective;
}

char **recordings_reach(const struct recordings *recordings)
{
    g_autoptr(GStrvBuilder) filters = g_strv_builder_new();
    for (guint i = 1; i < recordings->in_force; i++) {
        const struct recording *recording = at(recordings, i);
        if (!where_is_everywhere(recording->where)) {
            g_strv_builder_add(filters, recording->message->where);
        } else if (recording->profilers != 0 || *recording->providers != '\0') {
            g_strv_builder_add(filters, "all");
        }
    }
    return g_strv_builder_end(filters);
}

bool recordings_are_current(const struct recordings *recordings, const struct audience *audience)
{
    return audience->generation == recordings->generation;
}

void recordings_match(const struct recordings *recordings, const struct event_process *process,
                      struct audience *audience)
{
    audience->generation = recordings->generation;
    audience->matches = 0;
    for (guint i = 0; i < recordings->list->len; i++) {
        audience->matches |= (unsigned __int128)where_matches(at(recordings, i)->where, process)
                             << i;
    }
}

static bool concerns(const struct audience *audience, guint index)
{
    return (audience->matches >> index & 1) != 0;
}

uint32_t recordings_sources_of(const struct audience *audience, enum pool_profiler profiler)
{
    bool is_paired = audience->is_dotnet && (POOL_THREAD_SAMPLERS & 1U << profiler) != 0;
    return is_paired ? POOL_THREAD_SAMPLERS : 1U << profiler;
}

void recordings_wants(const struct recordings *recordings, const struct audience *audience,
                      struct wants *wants)
{
    uint32_t profilers = 0;
    int64_t interval_ns = POOL_INTERVAL_MAX_NS;
    int64_t end_ns = 0;
    wants->categories = at(recordings, 0)->categories;
    for (guint i = 0; i < recordings->in_force; i++) {
        const struct recording *recording = at(recordings, i);
        if (!concerns(audience, i)) {
            continue;
        }
        if (i > 0) {
            categories_add(&wants->categories, &recording->categories);
        }
        profilers |= recording->profilers;
        if (recording->profilers != 0 || (audience->is_dotnet && *recording->providers != '\0')) {
            end_ns = MAX(end_ns, recording_end_ns(recording));
        }
        if ((recording->profilers & recordings_sources_of(audience, POOL_PROFILER_CPU)) != 0) {
            interval_ns = MIN(interval_ns, recording->interval_ns);
        }
    }
    wants->wish = pool_wish(profilers, interval_ns);
    wants->wish_until_ns = until_ns(end_ns);
}

bool recordings_providers(const struct recordings *recordings, const struct audience *audience,
                          char providers[POOL_PROVIDERS_BYTES])
{
    bool has_all = true;
    *providers = '\0';
    for (guint i = 0; i < recordings->in_force; i++) {
        const char *more = concerns(audience, i) ? at(recordings, i)->providers : "";
        if (strlen(providers) + strlen(more) < POOL_PROVIDERS_BYTES) {
            g_strlcat(providers, more, POOL_PROVIDERS_BYTES);
        } else {
            has_all = false;
        }
    }
    return has_all;
}

/* With no `profilers`, the event goes by its category. */
static bool asks_for(const struct recording *recording, uint32_t profilers, struct text category)
{
    return profilers == 0 ? !pool_rule_is_off(&recording->categories, category.data, category.size)
                          : (recording->profilers & profilers) != 0;
}

static enum destination route(const struct recordings *recordings, const struct audience *audience,
                              uint32_t profilers, struct text category)
{
    bool is_own = (audience->own_profilers & profilers) != 0;
    enum destination standing = at(recordings, 0)->destination;
    enum destination found = is_own ? standing : TO_NOWHERE;
    bool is_for_others = false;
    guint count = audience->is_emitted ? recordings->in_force : recordings->list->len;
    for (guint i = 0; i < count && found != TO_STREAM; i++) {
        if (i >= recordings->in_force && found != TO_NOWHERE) {
            break;
        }
        if (!asks_for(at(recordings, i), profilers, category)) {
            continue;
        }
        if (concerns(audience, i)) {
            found = at(recordings, i)->destination;
        } else {
            /* A .NET process's tracer may have providers of its own. */
            is_for_others = !audience->is_emitted && !audience->is_dotnet;
        }
    }
    return found == TO_NOWHERE && !is_for_others ? standing : found;
}

static uint32_t sources_of_named(const struct audience *audience, struct text name)
{
    enum pool_profiler profiler = pool_profiler_named(name.data, name.size);
    return profiler == POOL_PROFILERS ? 0 : recordings_sources_of(audience, profiler);
}

enum destination recordings_route(const struct recordings *recordings,
                                  const struct audience *audience, const struct event *event)
{
    if (event->kind == EVENT_LOSS) {
        return TO_STREAM;
    }
    if (recordings->list->len == 1) {
        return at(recordings, 0)->destination;
    }
    uint32_t profilers = event->kind == EVENT_SAMPLE ? sources_of_named(audience, event->name) : 0;
    struct text category = event->category.size > 0 ? event->category : text_of("");
    return route(recordings, audience, profilers, category);
}

enum destination recordings_route_profiler(const struct recordings *recordings,
                                           const struct audience *audience,
                                           enum pool_profiler profiler)
{
    return route(recordings, audience, recordings_sources_of(audience, profiler), text_of(""));
}
