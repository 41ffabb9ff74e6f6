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
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&inbox->lock);
    if (inbox->bytes >= WAITING_BYTES_MAX) {
        tailrace__orders__free_unpacked(orders, NULL);
        return false;
    }
    inbox->bytes += weigh(orders);
    g_queue_push_tail(&inbox->waiting, orders);
    (void)eventfd_write(inbox->fd, 1);
    return true;
}

int inbox_fd(const struct inbox *inbox)
{
    return inbox->fd;
}

Tailrace__Orders *inbox_take(struct inbox *inbox)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&inbox->lock);
    Tailrace__Orders *orders = g_queue_pop_head(&inbox->waiting);
    if (orders != NULL) {
        inbox->bytes -= weigh(orders);
    } else {
        eventfd_t count;
        (void)eventfd_read(inbox->fd, &count);
    }
    return orders;
}
