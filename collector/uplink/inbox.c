#include "collector/uplink/inbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
    WAITING_BYTES_MAX = 4 << 20,
    MESSAGE_BYTES_MIN = 256,
};

struct inbox {
    int fd;
    GMutex lock;
    GQueue waiting;
    size_t bytes;
};

struct inbox *inbox_new(struct error *err)
{
    int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (fd < 0) {
        error_from_errno(err, "cannot start the link");
        return NULL;
    }
    struct inbox *inbox = g_new0(struct inbox, 1);
    inbox->fd = fd;
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    if (inbox == NULL) {
        return;
    }
    for (Tailrace__Orders *orders; (orders = inbox_take(inbox)) != NULL;) {
        tailrace__orders__free_unpacked(orders, NULL);
    }
    (void)close(inbox->fd);
    g_free(inbox);
}

static size_t weigh(const Tailrace__Orders *orders)
{
    return MESSAGE_BYTES_MIN + tailrace__orders__get_packed_size(orders);
}

bool inbox_put(struct inbox *inbox, Tailrace__Orders *orders)
{
    g_mutex_lock(&inbox->lock);
    bool has_room = inbox->bytes < WAITING_BYTES_MAX;
    if (has_room) {
        inbox->bytes += weigh(orders);
        g_queue_push_tail(&inbox->waiting, orders);
        (void)eventfd_write(inbox->fd, 1);
    } else {
        tailrace__orders__free_unpacked(orders, NULL);
    }
    g_mutex_unlock(&inbox->lock);
    return has_room;
}

int inbox_fd(const struct inbox *inbox)
{
    return inbox->fd;
}

Tailrace__Orders *inbox_take(struct inbox *inbox)
{
    g_mutex_lock(&inbox->lock);
    Tailrace__Orders *orders = g_queue_pop_head(&inbox->waiting);
    if (orders != NULL) {
        inbox->bytes -= weigh(orders);
    } else {
        eventfd_t count;
        (void)eventfd_read(inbox->fd, &count);
    }
    g_mutex_unlock(&inbox->lock);
    return orders;
}
