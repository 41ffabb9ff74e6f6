#include "server/push/clients.h"

#include "common/base/units.h"

enum {
    HELD_BYTES_MAX = 256 << 20,
    /* Most of it, since a whole fleet may be behind the address of one proxy. */
    CLIENT_BYTES_MAX = 192 << 20,
};

struct push_client {
    struct push_clients *clients;
    GList link;
    char *address;
    size_t push_count;
    size_t held_bytes;
    GQueue waiting;
};

void push_clients_init(struct push_clients *clients)
{
    *clients = (struct push_clients){0};
    pthread_mutex_init(&clients->lock, NULL);
}

static struct push_client *find(const struct push_clients *clients, const char *address)
{
    for (const GList *link = clients->all.head; link != NULL; link = link->next) {
        struct push_client *client = link->data;
        if (strcmp(client->address, address) == 0) {
            return client;
        }
    }
    return NULL;
}

struct push_client *push_clients_join(struct push_clients *clients, const char *address)
{
    struct push_client *client = find(clients, address);
    if (client == NULL) {
        client = g_new(struct push_client, 1);
        *client = (struct push_client){clients, {.data = client}, .address = g_strdup(address)};
        g_queue_push_head_link(&clients->all, &client->link);
    }
    client->push_count++;
    return client;
}

void push_client_leave(struct push_client *client)
{
    if (--client->push_count == 0) {
        g_queue_unlink(&client->clients->all, &client->link);
        g_free(client->address);
        g_free(client);
    }
}

void push_client_hold(struct push_client *client, size_t old_bytes, size_t new_bytes)
{
    client->held_bytes += new_bytes - old_bytes;
    client->clients->held_bytes += new_bytes - old_bytes;
}

bool push_client_check_room(const struct push_client *client, struct error *err)
{
    if (client->held_bytes > CLIENT_BYTES_MAX) {
        return error_set(err, ERROR_BUSY,
                         "the pushes under way from %s are past the limit of %s for one address; "
                         "send it again soon",
                         client->address, units_format_size(CLIENT_BYTES_MAX).text);
    }
    return client->clients->held_bytes <= HELD_BYTES_MAX ||
           error_set(err, ERROR_BUSY,
                     "the pushes under way are past the limit of %s; send it again soon",
                     units_format_size(HELD_BYTES_MAX).text);
}

void push_client_wait(struct push_client *client, void *push)
{
    struct push_clients *clients = client->clients;
    pthread_mutex_lock(&clients->lock);
    if (client->waiting.length == 0) {
        g_queue_push_tail(&clients->turns, client);
    }
    g_queue_push_tail(&client->waiting, push);
    pthread_mutex_unlock(&clients->lock);
}

void *push_clients_take_turn(struct push_clients *clients)
{
    pthread_mutex_lock(&clients->lock);
    struct push_client *client = g_queue_pop_head(&clients->turns);
    void *push = g_queue_pop_head(&client->waiting);
    if (client->waiting.length > 0) {
        g_queue_push_tail(&clients->turns, client);
    }
    pthread_mutex_unlock(&clients->lock);
    return push;
}
