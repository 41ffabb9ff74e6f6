#include "server/rules/deposit.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "server/cluster/cluster.h"

#include <inttypes.h>

#define PUT_EVERY_NS (60 * NS_PER_SECOND)
#define LOOK_EVERY_NS NS_PER_SECOND
#define STOP_PATIENCE_NS (5 * NS_PER_SECOND)

enum {
    COUNTS_BYTES_MAX = 256 << 20 /* Far more than fits the rules' share of /metrics. */
};

struct deposit {
    struct store *store;
    char *key;
    void (*fetched)(void *context, GPtrArray *counts);
    void *context;
    pthread_t thread;

    GMutex lock; /* For what follows. */
    GCond changed;
    GPtrArray *offer; /* NULL once it is in the bucket. */
    bool has_tried;
    bool is_stopping;
    bool has_ended;
};

/* With the lock. */
static void await_flag(struct deposit *deposit, const bool *flag, int64_t deadline_ns)
{
    while (!*flag &&
           g_cond_wait_until(&deposit->changed, &deposit->lock, deadline_ns / NS_PER_US)) {
    }
}

static void raise_flag(struct deposit *deposit, bool *flag)
{
    g_mutex_lock(&deposit->lock);
    *flag = true;
    g_cond_broadcast(&deposit->changed);
    g_mutex_unlock(&deposit->lock);
}

/* False if it is worth trying again. */
static bool fetch(const struct deposit *deposit)
{
    g_autoptr(GByteArray) data = g_byte_array_new();
    struct error err;
    bool is_read =
        bucket_get_all(cluster_bucket(deposit->store), deposit->key, COUNTS_BYTES_MAX, data, &err);
    if (!is_read && err.code != ERROR_NOT_FOUND && err.code != ERROR_LIMIT) {
        log_warn("rules are waiting for the cluster's counts: %s", err.message);
        return false;
    }
    struct kept kept = {.items = kept_list_new()};
    is_read =
        is_read && kept_decode(data->data, data->len, deposit->key, KEPT_RULE_COUNTS, &kept, &err);
    if (!is_read && err.code != ERROR_NOT_FOUND) {
        log_warn("counting the rules again, without the cluster's counts: %s", err.message);
    } else if (kept.is_damaged) {
        log_warn("'%s' in the bucket is damaged; going on with what is intact: %u items",
                 deposit->key, kept.items->len);
    }
    deposit->fetched(deposit->context, kept.items);
    return true;
}

/* Returns whether it tried. */
static bool put_offer(struct deposit *deposit)
{
    g_mutex_lock(&deposit->lock);
    g_autoptr(GPtrArray) offer = deposit->offer == NULL ? NULL : g_ptr_array_ref(deposit->offer);
    g_mutex_unlock(&deposit->lock);
    if (offer == NULL || !cluster_is_steward(deposit->store)) {
        return false;
    }
    g_autoptr(GByteArray) data = kept_encode(KEPT_RULE_COUNTS, offer);
    struct error err;
    if (!bucket_put(cluster_bucket(deposit->store), deposit->key, data->data, data->len, &err)) {
        log_warn("the rules' counts are not in the bucket for now: %s", err.message);
        return true;
    }
    g_mutex_lock(&deposit->lock);
    if (deposit->offer == offer) {
        g_clear_pointer(&deposit->offer, g_ptr_array_unref);
    }
    g_mutex_unlock(&deposit->lock);
    return true;
}

/* False if it is to stop. */
static bool rest(struct deposit *deposit)
{
    g_mutex_lock(&deposit->lock);
    await_flag(deposit, &deposit->is_stopping, clock_steady_ns() + LOOK_EVERY_NS);
    bool goes_on = !deposit->is_stopping;
    g_mutex_unlock(&deposit->lock);
    return goes_on;
}

static void *run(void *context)
{
    struct deposit *deposit = context;
    bool is_fetching = deposit->fetched != NULL && !fetch(deposit);
    raise_flag(deposit, &deposit->has_tried);
    for (int64_t due_ns = 0; rest(deposit);) {
        if (is_fetching) {
            is_fetching = !fetch(deposit);
        } else if (clock_steady_ns() >= due_ns && put_offer(deposit)) {
            due_ns = clock_steady_ns() + PUT_EVERY_NS;
        }
    }
    (void)put_offer(deposit);
    raise_flag(deposit, &deposit->has_ended);
    return NULL;
}

static void deposit_free(struct deposit *deposit)
{
    g_clear_pointer(&deposit->offer, g_ptr_array_unref);
    g_mutex_clear(&deposit->lock);
    g_cond_clear(&deposit->changed);
    g_free(deposit->key);
    g_free(deposit);
}

struct deposit *deposit_start(struct store *store,
                              void (*fetched)(void *context, GPtrArray *counts), void *context,
                              struct error *err)
{
    struct deposit *deposit = g_new(struct deposit, 1);
    *deposit = (struct deposit){
        .store = store,
        .key = g_strdup_printf("%016" PRIx64 "/%s", store_id(store), kept_name(KEPT_RULE_COUNTS)),
        .fetched = fetched,
        .context = context,
    };
    g_mutex_init(&deposit->lock);
    g_cond_init(&deposit->changed);
    if (!thread_start(&deposit->thread, "deposit", run, deposit, err)) {
        deposit_free(deposit);
        return NULL;
    }
    return deposit;
}

void deposit_stop(struct deposit *deposit)
{
    if (deposit == NULL) {
        return;
    }
    raise_flag(deposit, &deposit->is_stopping);
    g_mutex_lock(&deposit->lock);
    await_flag(deposit, &deposit->has_ended, clock_steady_ns() + STOP_PATIENCE_NS);
    bool has_ended = deposit->has_ended;
    g_mutex_unlock(&deposit->lock);
    if (!has_ended) {
        bucket_cancel(cluster_bucket(deposit->store));
    }
    pthread_join(deposit->thread, NULL);
    deposit_free(deposit);
}

void deposit_await_first_try(struct deposit *deposit, int64_t deadline_ns)
{
    g_mutex_lock(&deposit->lock);
    await_flag(deposit, &deposit->has_tried, deadline_ns);
    g_mutex_unlock(&deposit->lock);
}

void deposit_offer(struct deposit *deposit, GPtrArray *counts)
{
    g_mutex_lock(&deposit->lock);
    g_autoptr(GPtrArray) former G_GNUC_UNUSED = deposit->offer;
    deposit->offer = g_ptr_array_ref(counts);
    g_mutex_unlock(&deposit->lock);
}
