/* Work that other threads hand to the HTTP thread. A task is part of the object that it acts on
 * and is queued at most once, so the queue is never longer than there are such objects. */
#ifndef COMMON_HTTP_MAILBOX_H
#define COMMON_HTTP_MAILBOX_H

#include "common/base/error.h"

struct task {
    void (*run)(void *context);
    void *context;
    bool is_queued; /* The mailbox's. */
};

struct mailbox;

struct mailbox *mailbox_new(struct error *err);
/* Accepts NULL. It must be empty. */
void mailbox_free(struct mailbox *mailbox);

/* Readable when tasks are waiting. */
int mailbox_fd(const struct mailbox *mailbox);
/* Any thread; it does not block. Does nothing if the task is already waiting. */
void mailbox_post(struct mailbox *mailbox, struct task *task);
/* Runs the tasks that are waiting, in order. */
void mailbox_run(struct mailbox *mailbox);

#endif
