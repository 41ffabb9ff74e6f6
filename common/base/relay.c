#include "common/base/relay.h"

#include "common/base/thread.h"

#include <glib.h>

struct relay {
    const char *name;
    relay_work *work;
    void *context;
    pthread_t thread;
    bool has_thread;

    GMutex lock; /* For the rest. */
    GCond changed;
    void *job; /* NULL unless one is under way. */
    bool is_ending;
    bool has_failed;
    struct error err;
};

struct relay *relay_new(const char *name, relay_work *work, void *context)
{
    struct relay *relay = g_new(struct relay, 1);
    *relay = (struct relay){name, work, .context = context};
    g_mutex_init(&relay->lock);
    g_cond_init(&relay->changed);
    return relay;
}

void relay_free(struct relay *relay)
{
    if (relay == NULL) {
        return;
    }
    if (relay->has_thread) {
        g_mutex_lock(&relay->lock);
        relay->is_ending = true;
        g_cond_broadcast(&relay->changed);
        g_mutex_unlock(&relay->lock);
        pthread_join(relay->thread, NULL);
    }
    g_mutex_clear(&relay->lock);
    g_cond_clear(&relay->changed);
    g_free(relay);
}

static void *run(void *context)
{
    struct relay *relay = context;
    g_mutex_lock(&relay->lock);
    while (relay->job != NULL || !relay->is_ending) {
        void *job = relay->job;
        if (job == NULL) {
            g_cond_wait(&relay->changed, &relay->lock);
            continue;
        }
        g_mutex_unlock(&relay->lock);
        bool is_done = relay->work(relay->context, job, &relay->err);
        g_mutex_lock(&relay->lock);
        relay->has_failed = !is_done;
        relay->job = NULL;
        g_cond_broadcast(&relay->changed);
    }
    g_mutex_unlock(&relay->lock);
    return NULL;
}

bool relay_wait(struct relay *relay, struct error *err)
{
    g_mutex_lock(&relay->lock);
    while (relay->job != NULL) {
        g_cond_wait(&relay->changed, &relay->lock);
    }
    g_mutex_unlock(&relay->lock);
    if (relay->has_failed) {
        *err = relay->err;
    }
    return !relay->has_failed;
}

bool relay_pass(struct relay *relay, void *job, struct error *err)
{
    if (!relay_wait(relay, err)) {
        return false;
    }
    relay->has_thread =
        relay->has_thread || thread_start(&relay->thread, relay->name, run, relay, err);
    if (relay->has_thread) {
        g_mutex_lock(&relay->lock);
        relay->job = job;
        g_cond_broadcast(&relay->changed);
        g_mutex_unlock(&relay->lock);
    }
    return relay->has_thread;
}
