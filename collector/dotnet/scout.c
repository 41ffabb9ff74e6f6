#include "collector/dotnet/scout.h"

#include "collector/dotnet/diagnostics.h"
#include "collector/dotnet/escort.h"
#include "collector/proc/maps.h"
#include "collector/proc/selector.h"
#include "collector/writer/claim.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/thread.h"

#include <sys/stat.h>

#define SEARCH_EVERY_NS (500 * NS_PER_MS)
#define REVIEW_MAX_NS (16 * NS_PER_SECOND)
/* The tracer of `run` has taken its process by then. */
#define RUN_GRACE_NS (2 * NS_PER_SECOND)

enum {
    ESCORTS_MAX = 256,
    LINKS_OF_ONE_THREAD = 3, /* Of /proc/PID/task. */
};

/* A process with several threads, as every runtime has. */
struct candidate {
    pid_t pid;
    uint64_t search; /* The last that saw it. */
    int64_t met_ns;
    int64_t review_ns;
    int64_t review_every_ns;
    struct escort *escort; /* NULL while it is not traced. */
};

struct scout {
    struct scout_options options;
    pthread_t thread;
    GMutex lock;
    GCond has_news;
    char **new_reach; /* Under the lock, as is the next. */
    bool is_stopping;

    /* The thread's. */
    struct selector *attach; /* May be NULL. */
    GPtrArray *reach;        /* Of struct selector. */
    GHashTable *candidates;
    uint64_t search;
    unsigned escorts;
};

static bool is_reached(const struct scout *scout, const struct identity *identity)
{
    bool is_any = false;
    for (guint i = 0; i < scout->reach->len && !is_any; i++) {
        is_any = selector_matches(scout->reach->pdata[i], identity);
    }
    return is_any;
}

static bool is_attached(const struct scout *scout, const struct identity *identity)
{
    return scout->attach != NULL && selector_matches(scout->attach, identity);
}

/* Its agent profiles it, or is about to have it traced. */
static bool is_agents(const struct candidate *candidate, int64_t now_ns)
{
    return maps_have_file(candidate->pid, CLAIM_AGENT_FILE) &&
           (now_ns - candidate->met_ns < RUN_GRACE_NS || claim_has_agents_pool(candidate->pid));
}

static void consider(struct scout *scout, struct candidate *candidate, int64_t now_ns)
{
    pid_t pid = candidate->pid;
    struct error err;
    struct identity identity;
    if (!diagnostics_is_open(pid, &err) || !identity_read(&identity, pid, NULL, NULL) ||
        !(is_attached(scout, &identity) || is_reached(scout, &identity)) ||
        !diagnostics_has_runtime(pid) || is_agents(candidate, now_ns)) {
        return;
    }
    if (scout->escorts == ESCORTS_MAX) {
        log_warn("not tracing '%s': %d .NET processes are traced already", identity.service,
                 ESCORTS_MAX);
        return;
    }
    struct tracer_options options = {
        .run_dir = scout->options.run_dir,
        .pool_owner = (uid_t)-1,
        .own = {.profilers = is_attached(scout, &identity) ? 1U << POOL_PROFILER_CPU : 0,
                .interval_ns = scout->options.interval_ns},
    };
    candidate->escort = escort_start(&options, &identity, &err);
    scout->escorts += candidate->escort != NULL;
    if (candidate->escort == NULL && err.code != ERROR_BUSY) {
        log_warn("not tracing '%s': %s", identity.service, err.message);
    }
}

static void reconsider(const struct scout *scout, struct candidate *candidate)
{
    const struct identity *identity = escort_identity(candidate->escort);
    struct identity fresh;
    bool is_renamed = identity->awaits_names && identity_read(&fresh, candidate->pid, NULL, NULL) &&
                      strcmp(fresh.labels, identity->labels) != 0;
    if (is_renamed || !(is_attached(scout, identity) || is_reached(scout, identity))) {
        escort_dismiss(candidate->escort);
    }
}

static void meet(struct scout *scout, pid_t pid, int64_t now_ns)
{
    struct candidate *candidate = g_hash_table_lookup(scout->candidates, GINT_TO_POINTER(pid));
    if (candidate == NULL) {
        candidate = g_new(struct candidate, 1);
        *candidate = (struct candidate){.pid = pid, .met_ns = now_ns};
        g_hash_table_insert(scout->candidates, GINT_TO_POINTER(pid), candidate);
    }
    candidate->search = scout->search;
    if (now_ns < candidate->review_ns) {
        return;
    }
    candidate->review_ns = now_ns + candidate->review_every_ns;
    candidate->review_every_ns =
        CLAMP(2 * candidate->review_every_ns, SEARCH_EVERY_NS / 2, REVIEW_MAX_NS);
    if (candidate->escort == NULL) {
        consider(scout, candidate, now_ns);
    } else {
        reconsider(scout, candidate);
    }
}

static void review_soon(void *pid G_GNUC_UNUSED, void *value, void *context G_GNUC_UNUSED)
{
    struct candidate *candidate = value;
    candidate->review_ns = 0;
    candidate->review_every_ns = 0;
}

static gboolean sweep(void *pid, void *value, void *context)
{
    struct scout *scout = context;
    struct candidate *candidate = value;
    if (candidate->escort != NULL && escort_has_ended(candidate->escort)) {
        g_clear_pointer(&candidate->escort, escort_free);
        scout->escorts--;
        review_soon(pid, candidate, NULL);
    }
    return candidate->escort == NULL && candidate->search != scout->search;
}

static void search(struct scout *scout)
{
    int64_t now_ns = clock_steady_ns();
    g_hash_table_foreach_remove(scout->candidates, sweep, scout);
    scout->search++;
    g_autoptr(GArray) pids = proc_list("/proc");
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        struct stat tasks;
        if (stat(proc_path(pid, "task").text, &tasks) == 0 &&
            tasks.st_nlink > LINKS_OF_ONE_THREAD) {
            meet(scout, pid, now_ns);
        }
    }
}

static void adopt_reach(struct scout *scout, char **filters)
{
    g_ptr_array_set_size(scout->reach, 0);
    for (char **filter = filters; *filter != NULL; filter++) {
        struct error checked;
        g_ptr_array_add(scout->reach, selector_new(*filter, scout->options.host, &checked));
    }
    g_hash_table_foreach(scout->candidates, review_soon, NULL);
}

static bool has_work(const struct scout *scout)
{
    return scout->attach != NULL || scout->reach->len > 0 || scout->escorts > 0;
}

/* Returns false when it is time to stop. */
static bool await_turn(struct scout *scout)
{
    gint64 deadline_us = g_get_monotonic_time() + SEARCH_EVERY_NS / NS_PER_US;
    g_mutex_lock(&scout->lock);
    while (!scout->is_stopping && scout->new_reach == NULL &&
           g_cond_wait_until(&scout->has_news, &scout->lock,
                             has_work(scout) ? deadline_us : G_MAXINT64)) {
    }
    g_auto(GStrv) filters = g_steal_pointer(&scout->new_reach);
    bool is_stopping = scout->is_stopping;
    g_mutex_unlock(&scout->lock);
    if (filters != NULL) {
        adopt_reach(scout, filters);
    }
    return !is_stopping;
}

static void dismiss(void *pid G_GNUC_UNUSED, void *value, void *context G_GNUC_UNUSED)
{
    const struct candidate *candidate = value;
    if (candidate->escort != NULL) {
        escort_dismiss(candidate->escort);
    }
}

static void free_candidate(void *value)
{
    struct candidate *candidate = value;
    escort_free(candidate->escort);
    g_free(candidate);
}

static void *run(void *context)
{
    struct scout *scout = context;
    const struct scout_options *options = &scout->options;
    struct error checked;
    scout->attach =
        options->attach == NULL ? NULL : selector_new(options->attach, options->host, &checked);
    scout->reach = g_ptr_array_new_with_free_func((GDestroyNotify)selector_free);
    scout->candidates = g_hash_table_new_full(NULL, NULL, NULL, free_candidate);
    do {
        if (has_work(scout)) {
            search(scout);
        }
    } while (await_turn(scout));
    /* All at once, so that their waits overlap. */
    g_hash_table_foreach(scout->candidates, dismiss, NULL);
    g_hash_table_unref(scout->candidates);
    g_ptr_array_unref(scout->reach);
    selector_free(scout->attach);
    return NULL;
}

struct scout *scout_start(const struct scout_options *options, struct error *err)
{
    struct scout *scout = g_new0(struct scout, 1);
    scout->options = *options;
    g_mutex_init(&scout->lock);
    g_cond_init(&scout->has_news);
    if (!thread_start(&scout->thread, "dotnet scout", run, scout, err)) {
        g_clear_pointer(&scout, scout_free);
    }
    return scout;
}

void scout_set_reach(struct scout *scout, char **filters)
{
    g_mutex_lock(&scout->lock);
    g_strfreev(scout->new_reach);
    scout->new_reach = filters;
    g_cond_signal(&scout->has_news);
    g_mutex_unlock(&scout->lock);
}

void scout_stop(struct scout *scout)
{
    if (scout != NULL) {
        g_mutex_lock(&scout->lock);
        scout->is_stopping = true;
        g_cond_signal(&scout->has_news);
        g_mutex_unlock(&scout->lock);
        (void)pthread_join(scout->thread, NULL);
    }
}

void scout_free(struct scout *scout)
{
    if (scout != NULL) {
        g_strfreev(scout->new_reach);
        g_cond_clear(&scout->has_news);
        g_mutex_clear(&scout->lock);
        g_free(scout);
    }
}
