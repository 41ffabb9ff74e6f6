/* POSTs JSON from a thread of its own. All calls run at once, so a dead receiver delays no other.
 * Each is tried up to three times. */
#ifndef SERVER_CONTROL_WEBHOOK_H
#define SERVER_CONTROL_WEBHOOK_H

#include "common/http/mailbox.h"

#include <stdint.h>

#define WEBHOOK_STOPPED "the server stopped before it was delivered"

/* A call past either of these fails at once. */
enum {
    WEBHOOK_CALLS_MAX = 48,
    WEBHOOK_CALLS_TO_ONE_URL_MAX = 8,
};

struct webhook_call;

/* Copies both. The URL has passed url_check(). */
struct webhook_call *webhook_call_new(uint64_t id, const char *url, const char *body);
/* For one that was not sent. Accepts NULL. */
void webhook_call_free(struct webhook_call *call);

/* On the mailbox's thread, once for each call. `failure` is NULL if it was delivered. Of the URL,
 * neither text has more than the host. */
typedef void webhook_report(void *context, uint64_t id, const char *receiver, const char *failure);

struct webhooks;

struct webhooks *webhooks_start(struct mailbox *mailbox, webhook_report *report, void *context,
                                struct error *err);
/* Fails what is under way, without waiting for it, and every later call. */
void webhooks_stop(struct webhooks *webhooks);
/* After that, once the mailbox has run. Accepts NULL. */
void webhooks_free(struct webhooks *webhooks);

/* On the mailbox's thread. Takes the call, and may report it before it returns. */
void webhooks_send(struct webhooks *webhooks, struct webhook_call *call);

#endif
