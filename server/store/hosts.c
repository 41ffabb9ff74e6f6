#include "server/store/hosts.h"

#include "common/base/hash.h"

#include <pthread.h>

enum {
    HOST_BYTES = 48,
    STRING_BYTES = 4,
};

struct hosts {
    pthread_mutex_t lock;
    GQueue by_use;       /* Of struct store_host, the longest silent first. */
    GHashTable *by_name; /* To the links of by_use. */
    uint64_t bytes;
    size_t limit;
    uint64_t limit_bytes;
};

static void host_free(void *item)
{
    struct store_host *host = item;
    g_free(host->name);
    g_free(host->version);
    g_strfreev(host->labels);
    g_free(host);
}

static uint64_t host_bytes(const struct store_host *host)
{
    uint64_t bytes = HOST_BYTES + strlen(host->name) + text_of(host->version).size;
    for (char **label = host->labels; *label != NULL; label++) {
        bytes += STRING_BYTES + strlen(*label);
    }
    return bytes;
}

struct hosts *hosts_new(size_t limit, uint64_t limit_bytes)
{
    struct hosts *hosts = g_new0(struct hosts, 1);
    pthread_mutex_init(&hosts->lock, NULL);
    hosts->by_name = g_hash_table_new(hash_str, g_str_equal);
    hosts->limit = limit;
    hosts->limit_bytes = limit_bytes;
    return hosts;
}

void hosts_free(struct hosts *hosts)
{
    if (hosts != NULL) {
        g_hash_table_unref(hosts->by_name);
        g_queue_clear_full(&hosts->by_use, host_free);
        pthread_mutex_destroy(&hosts->lock);
        g_free(hosts);
    }
}

/* Finds or adds the host, and makes it the most recently used. */
static struct store_host *use(struct hosts *hosts, const char *name)
{
    GList *link = g_hash_table_lookup(hosts->by_name, name);
    if (link != NULL) {
        g_queue_unlink(&hosts->by_use, link);
        g_queue_push_tail_link(&hosts->by_use, link);
        return link->data;
    }
    struct store_host *host = g_new0(struct store_host, 1);
    host->name = g_strdup(name);
    host->labels = g_new0(char *, 1);
    g_queue_push_tail(&hosts->by_use, host);
    g_hash_table_insert(hosts->by_name, host->name, hosts->by_use.tail);
    hosts->bytes += host_bytes(host);
    return host;
}

static void evict(struct hosts *hosts)
{
    while (hosts->by_use.length > hosts->limit ||
           (hosts->by_use.length > 1 && hosts->bytes > hosts->limit_bytes)) {
        struct store_host *host = g_queue_pop_head(&hosts->by_use);
        g_hash_table_remove(hosts->by_name, host->name);
        hosts->bytes -= host_bytes(host);
        host_free(host);
    }
}

static uint64_t add_capped(uint64_t total, uint64_t more)
{
    return total + MIN(more, INT64_MAX - total);
}

void hosts_note(struct hosts *hosts, const struct store_host *host)
{
    pthread_mutex_lock(&hosts->lock);
    struct store_host *known = use(hosts, host->name);
    known->seen_ns = MAX(known->seen_ns, host->seen_ns);
    known->events = add_capped(known->events, host->events);
    known->lost = add_capped(known->lost, host->lost);
    if (host->clock.is_known) {
        known->clock = host->clock;
    }
    if (host->labels != NULL) {
        hosts->bytes -= host_bytes(known);
        g_free(known->version);
        g_strfreev(known->labels);
        known->version = g_strdup(host->version);
        known->labels = g_strdupv(host->labels);
        hosts->bytes += host_bytes(known);
    }
    evict(hosts);
    pthread_mutex_unlock(&hosts->lock);
}

void hosts_add_all(struct hosts *hosts, struct hosts *from)
{
    pthread_mutex_lock(&from->lock);
    for (const GList *link = from->by_use.head; link != NULL; link = link->next) {
        struct store_host host = *(const struct store_host *)link->data;
        if (host.version == NULL && host.labels[0] == NULL) {
            host.labels = NULL; /* It is known only by its frames. */
        }
        hosts_note(hosts, &host);
    }
    pthread_mutex_unlock(&from->lock);
}

GPtrArray *hosts_list(struct hosts *hosts)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(host_free);
    pthread_mutex_lock(&hosts->lock);
    for (GList *link = hosts->by_use.head; link != NULL; link = link->next) {
        struct store_host *copy = g_memdup2(link->data, sizeof *copy);
        copy->name = g_strdup(copy->name);
        copy->version = g_strdup(copy->version);
        copy->labels = g_strdupv(copy->labels);
        g_ptr_array_add(list, copy);
    }
    pthread_mutex_unlock(&hosts->lock);
    return list;
}

uint64_t hosts_bytes(struct hosts *hosts)
{
    pthread_mutex_lock(&hosts->lock);
    uint64_t bytes = hosts->bytes;
    pthread_mutex_unlock(&hosts->lock);
    return bytes;
}
