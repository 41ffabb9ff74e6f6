/* Work that other threads hand to the HTTP thread. A task is part of the object that it acts on
 * and is queued at most once, so the queue is never longer than there are such objects. */
#ifndef COMMON_HTTP_MAILBOX_H
#define COMMON_HTTP_MAILBOX_H

#include "common/base/error.h"

#include <stdint.h>

struct task {
    void (*run)(void *context);
    void *context;
    bool is_queued; /* The mailbox's, as is the next. */
    int64_t due_ns;
};

struct mailbox;

struct mailbox *mailbox_new(struct error *err);
/* Accepts NULL. It must be empty, but for tasks that are not due yet. */
void mailbox_free(struct mailbox *mailbox);

/* One or the other is readable when tasks are waiting. */
int mailbox_fd(const struct mailbox *mailbox);
int mailbox_timer_fd(const struct mailbox *mailbox);
/* Any thread; it does not block. Does nothing if the task is already waiting. */
void mailbox_post(struct mailbox *mailbox, struct task *task);
/* On the HTTP thread: posts it once the steady clock has reached `due_ns`. If it is put off
 * already, the sooner time counts. */
void mailbox_post_at(struct mailbox *mailbox, struct task *task, int64_t due_ns);
/* Takes back a task that is put off, if it is. */
void mailbox_cancel(struct mailbox *mailbox, struct task *task);
bool mailbox_has_tasks(struct mailbox *mailbox);
/* Runs the tasks that are waiting, in order. */
void mailbox_run(struct mailbox *mailbox);

#endif
