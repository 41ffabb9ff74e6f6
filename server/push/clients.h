/* The addresses that have pushes under way: the memory that each holds, and whose turn it is at the
 * workers. So one that floods leaves room for the others, and does not stand in line before them.
 */
#ifndef SERVER_PUSH_CLIENTS_H
#define SERVER_PUSH_CLIENTS_H

#include "common/base/error.h"

#include <glib.h>
#include <pthread.h>

struct push_client;

/* The HTTP thread's, but for push_clients_take_turn(). */
struct push_clients {
    GQueue all;
    size_t held_bytes;

    pthread_mutex_t lock; /* For what follows, and the pushes that wait. */
    GQueue turns;         /* The clients that have one waiting. */
};

void push_clients_init(struct push_clients *clients);

/* For each push. A client is freed when its last push leaves, which must hold nothing by then. */
struct push_client *push_clients_join(struct push_clients *clients, const char *address);
void push_client_leave(struct push_client *client);

/* One of its pushes held `old_bytes`, and now holds `new_bytes`. */
void push_client_hold(struct push_client *client, size_t old_bytes, size_t new_bytes);
/* Fails if it holds more than its share, or all hold more than theirs. */
bool push_client_check_room(const struct push_client *client, struct error *err);

void push_client_wait(struct push_client *client, void *push);
/* On a worker, once for each push_client_wait(): the oldest push of the next client. */
void *push_clients_take_turn(struct push_clients *clients);

#endif
