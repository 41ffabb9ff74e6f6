#include "common/base/bell.h"

void bell_init(struct bell *bell)
{
    *bell = (struct bell){0};
    g_mutex_init(&bell->lock);
    g_cond_init(&bell->rung);
}

void bell_clear(struct bell *bell)
{
    g_mutex_clear(&bell->lock);
    g_cond_clear(&bell->rung);
}

void bell_ring(struct bell *bell)
{
    g_mutex_lock(&bell->lock);
    if (!bell->has_rung) {
        bell->has_rung = true;
        g_cond_signal(&bell->rung);
    }
    g_mutex_unlock(&bell->lock);
}

void bell_stop(struct bell *bell)
{
    g_mutex_lock(&bell->lock);
    bell->is_stopped = true;
    g_cond_broadcast(&bell->rung);
    g_mutex_unlock(&bell->lock);
}

bool bell_wait(struct bell *bell, int64_t deadline_ns)
{
    g_mutex_lock(&bell->lock);
    while (!bell->has_rung && !bell->is_stopped && clock_steady_ns() < deadline_ns) {
        g_cond_wait_until(&bell->rung, &bell->lock, deadline_ns / NS_PER_US + 1);
    }
    bell->has_rung = false;
    bool goes_on = !bell->is_stopped;
    g_mutex_unlock(&bell->lock);
    return goes_on;
}

bool bell_is_running(struct bell *bell)
{
    g_mutex_lock(&bell->lock);
    bool is_running = !bell->is_stopped;
    g_mutex_unlock(&bell->lock);
    return is_running;
}
