#include "collector/attach/attacher.h"

#include "collector/attach/sampler.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/base/units.h"

#include <unistd.h>

struct attacher {
    struct sampler_options options; /* With no selector, it does nothing. */
    struct sampler *sampler;
    pthread_t thread;
    atomic_bool is_stopping;
};

struct attacher *attacher_new(const char *filter, int64_t interval_ns, const char *run_dir,
                              const struct host *host, struct error *err)
{
    if (!sampler_check_interval(interval_ns, err)) {
        return NULL;
    }
    g_autofree char *word = g_strstrip(g_strdup(filter));
    struct selector *selector = NULL;
    /* A blank is more likely an unset variable than a wish to sample everything. */
    if (*word == '\0') {
        error_set(err, ERROR_INVALID, "--attach needs a filter, 'all' or 'none'");
        return NULL;
    }
    if (g_ascii_strcasecmp(word, "none") != 0) {
        selector = selector_new(filter, host, err);
        if (selector == NULL) {
            error_prefix(err, "--attach");
            return NULL;
        }
    }
    struct attacher *attacher = g_new0(struct attacher, 1);
    attacher->options = (struct sampler_options){
        .run_dir = run_dir,
        .interval_ns = interval_ns,
        .profilers = 1U << POOL_PROFILER_CPU,
        .pool_owner = (uid_t)-1,
        .selector = selector,
    };
    return attacher;
}

bool attacher_is_wanted(const struct attacher *attacher)
{
    return attacher->options.selector != NULL;
}

static void *sample_until_stopped(void *context)
{
    struct attacher *attacher = context;
    while (!atomic_load(&attacher->is_stopping)) {
        (void)sampler_work(attacher->sampler, INT64_MAX);
    }
    return NULL;
}

bool attacher_start(struct attacher *attacher, struct error *err)
{
    if (attacher->options.selector == NULL) {
        return true;
    }
    attacher->sampler = sampler_start(&attacher->options, err);
    if (attacher->sampler == NULL) {
        return error_prefix(err, "--attach");
    }
    log_info("sampling the matching processes every %s%s",
             units_format_duration(attacher->options.interval_ns).text,
             sampler_is_by_cpu(attacher->sampler) || geteuid() == 0
                 ? ""
                 : "; other users' need root with CAP_PERFMON and CAP_SYS_PTRACE");
    if (!thread_start(&attacher->thread, "attach", sample_until_stopped, attacher, err)) {
        (void)sampler_stop(g_steal_pointer(&attacher->sampler));
    }
    return attacher->sampler != NULL;
}

void attacher_free(struct attacher *attacher)
{
    if (attacher == NULL) {
        return;
    }
    if (attacher->sampler != NULL) {
        atomic_store(&attacher->is_stopping, true);
        (void)pthread_join(attacher->thread, NULL);
        (void)sampler_stop(attacher->sampler);
    }
    selector_free(attacher->options.selector);
    g_free(attacher);
}
