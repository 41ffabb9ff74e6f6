#include "common/http/mailbox.h"

#include <glib.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct mailbox {
    pthread_mutex_t lock;
    GQueue tasks;
    int fd;
};

struct mailbox *mailbox_new(struct error *err)
{
    int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (fd < 0) {
        error_from_errno(err, "cannot create an event descriptor");
        return NULL;
    }
    struct mailbox *mailbox = g_new0(struct mailbox, 1);
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->fd = fd;
    return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
    if (mailbox != NULL) {
        (void)close(mailbox->fd);
        pthread_mutex_destroy(&mailbox->lock);
        g_free(mailbox);
    }
}

int mailbox_fd(const struct mailbox *mailbox)
{
    return mailbox->fd;
}

void mailbox_post(struct mailbox *mailbox, struct task *task)
{
    pthread_mutex_lock(&mailbox->lock);
    bool was_empty = mailbox->tasks.length == 0;
    if (!task->is_queued) {
        task->is_queued = true;
        g_queue_push_tail(&mailbox->tasks, task);
    }
    pthread_mutex_unlock(&mailbox->lock);
    if (was_empty) {
        (void)eventfd_write(mailbox->fd, 1);
    }
}

void mailbox_run(struct mailbox *mailbox)
{
    eventfd_t ignored;
    (void)eventfd_read(mailbox->fd, &ignored);
    /* Only those here now, so that a task which others keep posting cannot starve the sockets. */
    pthread_mutex_lock(&mailbox->lock);
    GQueue tasks = mailbox->tasks;
    g_queue_init(&mailbox->tasks);
    pthread_mutex_unlock(&mailbox->lock);

    for (struct task *task; (task = g_queue_pop_head(&tasks)) != NULL;) {
        pthread_mutex_lock(&mailbox->lock);
        task->is_queued = false;
        pthread_mutex_unlock(&mailbox->lock);
        task->run(task->context);
    }
}
