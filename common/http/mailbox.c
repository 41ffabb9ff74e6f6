#include "common/http/mailbox.h"

#include "common/base/clock.h"
#include "common/base/timer.h"

#include <glib.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

struct mailbox {
    pthread_mutex_t lock;
    GQueue tasks;
    int fd;
    GQueue put_off; /* The soonest first. */
    int timer_fd;
};

struct mailbox *mailbox_new(struct error *err)
{
    struct mailbox *mailbox = g_new0(struct mailbox, 1);
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    mailbox->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (mailbox->fd < 0 || mailbox->timer_fd < 0) {
        error_from_errno(err, "cannot create an event descriptor");
        g_clear_pointer(&mailbox, mailbox_free);
    }
    return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
    if (mailbox != NULL) {
        (void)close(mailbox->fd);
        (void)close(mailbox->timer_fd);
        g_queue_clear(&mailbox->put_off);
        pthread_mutex_destroy(&mailbox->lock);
        g_free(mailbox);
    }
}

int mailbox_fd(const struct mailbox *mailbox)
{
    return mailbox->fd;
}

int mailbox_timer_fd(const struct mailbox *mailbox)
{
    return mailbox->timer_fd;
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

static void set_timer(struct mailbox *mailbox)
{
    const struct task *next = g_queue_peek_head(&mailbox->put_off);
    timer_set(mailbox->timer_fd, next != NULL ? next->due_ns : TIMER_NEVER);
}

static int compare_due(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
    return ((const struct task *)a)->due_ns <= ((const struct task *)b)->due_ns ? -1 : 1;
}

void mailbox_post_at(struct mailbox *mailbox, struct task *task, int64_t due_ns)
{
    if (task->due_ns == 0 || due_ns < task->due_ns) {
        g_queue_remove(&mailbox->put_off, task);
        task->due_ns = due_ns;
        g_queue_insert_sorted(&mailbox->put_off, task, compare_due, NULL);
        set_timer(mailbox);
    }
}

void mailbox_cancel(struct mailbox *mailbox, struct task *task)
{
    if (task->due_ns != 0) {
        g_queue_remove(&mailbox->put_off, task);
        task->due_ns = 0;
        set_timer(mailbox);
    }
}

static void post_due(struct mailbox *mailbox)
{
    for (struct task *task; (task = g_queue_peek_head(&mailbox->put_off)) != NULL &&
                            task->due_ns <= clock_steady_ns();) {
        mailbox_cancel(mailbox, task);
        mailbox_post(mailbox, task);
    }
}

bool mailbox_has_tasks(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    bool has_tasks = mailbox->tasks.length > 0;
    pthread_mutex_unlock(&mailbox->lock);
    return has_tasks;
}

void mailbox_run(struct mailbox *mailbox)
{
    post_due(mailbox);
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
