#include "collector/uplink/lookup.h"

#include "common/base/thread.h"

#include <glib.h>
#include <netdb.h>
#include <stdatomic.h>

/* Whichever of the thread and the caller lets go last frees it. */
struct lookup {
    char *host;
    GPtrArray *addresses;
    int failure;
    atomic_bool is_done; /* Publishes the two above. */
    guint taken;
};

static void clear(void *argument)
{
    struct lookup *lookup = argument;
    g_free(lookup->host);
    g_ptr_array_unref(lookup->addresses);
}

void lookup_free(struct lookup *lookup)
{
    if (lookup != NULL) {
        g_atomic_rc_box_release_full(lookup, clear);
    }
}

static void *resolve(void *argument)
{
    struct lookup *lookup = argument;
    struct addrinfo *found = NULL;
    lookup->failure =
        getaddrinfo(lookup->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next) {
        char digits[NI_MAXHOST];
        if (getnameinfo(each->ai_addr, each->ai_addrlen, digits, sizeof digits, NULL, 0,
                        NI_NUMERICHOST) == 0) {
            g_ptr_array_add(lookup->addresses, g_strdup(digits));
        }
    }
    g_clear_pointer(&found, freeaddrinfo);
    atomic_store(&lookup->is_done, true);
    lookup_free(lookup);
    return NULL;
}

struct lookup *lookup_start(const char *host)
{
    struct lookup *lookup = g_atomic_rc_box_new0(struct lookup);
    lookup->host = g_strdup(host);
    lookup->addresses = g_ptr_array_new_with_free_func(g_free);
    (void)g_atomic_rc_box_acquire(lookup);
    pthread_t thread;
    struct error err;
    if (!g_hostname_is_ip_address(host) && thread_start(&thread, "lookup", resolve, lookup, &err)) {
        (void)pthread_detach(thread);
    } else {
        (void)resolve(lookup);
    }
    return lookup;
}

bool lookup_is_done(const struct lookup *lookup)
{
    return atomic_load(&lookup->is_done);
}

const char *lookup_failure(const struct lookup *lookup)
{
    return lookup->addresses->len == 0 ? gai_strerror(lookup->failure) : NULL;
}

bool lookup_has_next(const struct lookup *lookup)
{
    return lookup->taken < lookup->addresses->len;
}

const char *lookup_next(struct lookup *lookup)
{
    return lookup->addresses->pdata[lookup->taken++];
}
