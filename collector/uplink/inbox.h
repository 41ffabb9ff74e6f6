/* The server's orders, on their way from the uplink's thread to the drain thread. */
#ifndef COLLECTOR_UPLINK_INBOX_H
#define COLLECTOR_UPLINK_INBOX_H

#include "common/base/error.h"
#include "proto/orders.h"

struct inbox;

struct inbox *inbox_new(struct error *err);
/* Accepts NULL. */
void inbox_free(struct inbox *inbox);

/* Takes the message, which came from tailrace__orders__unpack(). Fails while 4 MiB are waiting: the
 * link then closes, and the next one repeats all that matters. */
bool inbox_put(struct inbox *inbox, Tailrace__Orders *orders);

/* Readable while there may be one. */
int inbox_fd(const struct inbox *inbox);
/* The oldest, for tailrace__orders__free_unpacked(); or NULL. */
Tailrace__Orders *inbox_take(struct inbox *inbox);

#endif
