#include "collector/dotnet/escort.h"

#include "common/base/log.h"
#include "common/base/thread.h"

struct escort {
    struct identity identity;
    struct tracer *tracer;
    pthread_t thread;
    atomic_bool is_dismissed;
    atomic_bool has_ended;
};

static void *run(void *context)
{
    struct escort *escort = context;
    bool was_in_trouble = false;
    while (!atomic_load(&escort->is_dismissed) && tracer_work(escort->tracer, INT64_MAX)) {
        const struct error *trouble = tracer_trouble(escort->tracer);
        if (trouble != NULL && !was_in_trouble) {
            log_warn("cannot trace '%s': %s", escort->identity.service, trouble->message);
        }
        was_in_trouble = trouble != NULL;
    }
    (void)tracer_stop(escort->tracer);
    atomic_store(&escort->has_ended, true);
    return NULL;
}

struct escort *escort_start(const struct tracer_options *options, const struct identity *identity,
                            struct error *err)
{
    struct tracer *tracer = tracer_start(options, identity, err);
    if (tracer == NULL) {
        return NULL;
    }
    struct escort *escort = g_new0(struct escort, 1);
    escort->identity = *identity;
    escort->tracer = tracer;
    if (!thread_start(&escort->thread, "dotnet", run, escort, err)) {
        (void)tracer_stop(tracer);
        g_clear_pointer(&escort, g_free);
    }
    return escort;
}

void escort_dismiss(struct escort *escort)
{
    atomic_store(&escort->is_dismissed, true);
}

void escort_free(struct escort *escort)
{
    if (escort != NULL) {
        (void)pthread_join(escort->thread, NULL);
        g_free(escort);
    }
}

bool escort_has_ended(const struct escort *escort)
{
    return atomic_load(&escort->has_ended);
}

const struct identity *escort_identity(const struct escort *escort)
{
    return &escort->identity;
}
