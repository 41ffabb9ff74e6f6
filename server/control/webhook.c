#include "server/control/webhook.h"

#include "common/base/clock.h"
#include "common/base/thread.h"
#include "common/http/url.h"

#include <curl/curl.h>
#include <glib.h>
#include <stdatomic.h>
#include <string.h>

enum {
    TRIES_MAX = 3,
    TIMEOUT_MS = 5000,
    FIRST_PAUSE_MS = 1000, /* The second is twice that. */
    BUSY_POLL_MS = 100,
    IDLE_POLL_MS = 3600 * 1000,
};

struct webhook_call {
    uint64_t id;
    char *url;
    char *body;
    struct webhooks *webhooks;
    struct task done;
    /* The thread's, until it is done. */
    CURL *easy; /* NULL between tries. */
    int tries;
    int64_t next_try_ns;
    char failure[128]; /* Empty if it was delivered. */
};

struct webhooks {
    struct mailbox *mailbox;
    webhook_report *report;
    void *context;
    GQueue unreported; /* The mailbox's thread's. */
    GAsyncQueue *inbox;
    atomic_bool is_stopping;
    pthread_t thread;
    CURLM *multi;
    /* The thread's. */
    struct curl_slist *headers;
    GQueue running;
};

struct webhook_call *webhook_call_new(uint64_t id, const char *url, const char *body)
{
    struct webhook_call *call = g_new(struct webhook_call, 1);
    *call = (struct webhook_call){.id = id, .url = g_strdup(url), .body = g_strdup(body)};
    return call;
}

void webhook_call_free(struct webhook_call *call)
{
    if (call != NULL) {
        g_free(call->url);
        g_free(call->body);
        g_free(call);
    }
}

/* The thread. */

static size_t discard(const char *data G_GNUC_UNUSED, size_t size, size_t count,
                      void *context G_GNUC_UNUSED)
{
    return size * count;
}

static void begin_try(struct webhooks *webhooks, struct webhook_call *call)
{
    CURL *easy = call->easy = curl_easy_init();
    call->tries++;
    if (url_is_loopback(call->url)) {
        /* To a proxy, that address would mean the proxy's own machine. */
        (void)curl_easy_setopt(easy, CURLOPT_PROXY, "");
    }
    (void)curl_easy_setopt(easy, CURLOPT_URL, call->url);
    (void)curl_easy_setopt(easy, CURLOPT_POSTFIELDS, call->body);
    (void)curl_easy_setopt(easy, CURLOPT_HTTPHEADER, webhooks->headers);
    (void)curl_easy_setopt(easy, CURLOPT_USERAGENT, "tailrace/" TAILRACE_VERSION);
    (void)curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
    (void)curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    (void)curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
    (void)curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    /* Otherwise giving up waits for a name's lookup to end. */
    (void)curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    (void)curl_multi_add_handle(webhooks->multi, easy);
}

static void end_try(struct webhooks *webhooks, struct webhook_call *call)
{
    if (call->easy != NULL) {
        (void)curl_multi_remove_handle(webhooks->multi, call->easy);
        curl_easy_cleanup(g_steal_pointer(&call->easy));
    }
}

/* Returns whether another try may fare better. libcurl's longer messages may quote the URL. */
static bool judge(struct webhook_call *call, CURLcode result)
{
    long status = 0;
    (void)curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 == 2) {
        call->failure[0] = '\0';
        return false;
    }
    if (status < 200) {
        g_strlcpy(call->failure, curl_easy_strerror(result), sizeof call->failure);
        return true;
    }
    g_snprintf(call->failure, sizeof call->failure, "it answered with status %ld", status);
    return status >= 500 || status == 408 || status == 429;
}

static void take_results(struct webhooks *webhooks)
{
    int left = 0;
    for (CURLMsg *message; (message = curl_multi_info_read(webhooks->multi, &left)) != NULL;) {
        char *state = NULL;
        (void)curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &state);
        struct webhook_call *call = (struct webhook_call *)state;
        bool tries_again = judge(call, message->data.result) && call->tries < TRIES_MAX;
        end_try(webhooks, call);
        call->next_try_ns = clock_steady_ns() + NS_PER_MS * FIRST_PAUSE_MS * call->tries;
        if (!tries_again) {
            g_queue_remove(&webhooks->running, call);
            mailbox_post(webhooks->mailbox, &call->done);
        }
    }
}

static void take_calls(struct webhooks *webhooks)
{
    for (void *call; (call = g_async_queue_try_pop(webhooks->inbox)) != NULL;) {
        g_queue_push_tail(&webhooks->running, call);
    }
}

static void *run(void *context)
{
    struct webhooks *webhooks = context;
    while (!webhooks->is_stopping) {
        take_calls(webhooks);
        for (GList *place = webhooks->running.head; place != NULL; place = place->next) {
            struct webhook_call *call = place->data;
            if (call->easy == NULL && call->next_try_ns <= clock_steady_ns()) {
                begin_try(webhooks, call);
            }
        }
        int active = 0;
        (void)curl_multi_perform(webhooks->multi, &active);
        take_results(webhooks);
        int wait_ms = webhooks->running.length > 0 ? BUSY_POLL_MS : IDLE_POLL_MS;
        (void)curl_multi_poll(webhooks->multi, NULL, 0, wait_ms, NULL);
    }
    take_calls(webhooks);
    for (struct webhook_call *call; (call = g_queue_pop_head(&webhooks->running)) != NULL;) {
        end_try(webhooks, call);
        g_strlcpy(call->failure, WEBHOOK_STOPPED, sizeof call->failure);
        mailbox_post(webhooks->mailbox, &call->done);
    }
    return NULL;
}

/* The mailbox's thread. */

struct webhooks *webhooks_start(struct mailbox *mailbox, webhook_report *report, void *context,
                                struct error *err)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        error_set(err, ERROR_IO, "cannot start libcurl");
        return NULL;
    }
    struct webhooks *webhooks = g_new0(struct webhooks, 1);
    webhooks->mailbox = mailbox;
    webhooks->report = report;
    webhooks->context = context;
    webhooks->inbox = g_async_queue_new();
    webhooks->multi = curl_multi_init();
    webhooks->headers = curl_slist_append(NULL, "Content-Type: application/json");
    bool is_ready = webhooks->multi != NULL || error_set(err, ERROR_IO, "cannot start libcurl");
    if (!is_ready || !thread_start(&webhooks->thread, "webhook", run, webhooks, err)) {
        webhooks_free(webhooks);
        return NULL;
    }
    return webhooks;
}

void webhooks_stop(struct webhooks *webhooks)
{
    webhooks->is_stopping = true;
    (void)curl_multi_wakeup(webhooks->multi);
    pthread_join(webhooks->thread, NULL);
}

void webhooks_free(struct webhooks *webhooks)
{
    if (webhooks != NULL) {
        (void)curl_multi_cleanup(webhooks->multi);
        curl_slist_free_all(webhooks->headers);
        curl_global_cleanup();
        g_async_queue_unref(webhooks->inbox);
        g_free(webhooks);
    }
}

static void on_done(void *context)
{
    struct webhook_call *call = context;
    struct webhooks *webhooks = call->webhooks;
    g_autofree char *receiver = url_hide_secrets(call->url);
    g_queue_remove(&webhooks->unreported, call);
    webhooks->report(webhooks->context, call->id, receiver,
                     call->failure[0] != '\0' ? call->failure : NULL);
    webhook_call_free(call);
}

static bool has_room(const struct webhooks *webhooks, const char *url)
{
    size_t same = 0;
    for (GList *place = webhooks->unreported.head; place != NULL; place = place->next) {
        same += strcmp(((const struct webhook_call *)place->data)->url, url) == 0;
    }
    return webhooks->unreported.length < WEBHOOK_CALLS_MAX && same < WEBHOOK_CALLS_TO_ONE_URL_MAX;
}

void webhooks_send(struct webhooks *webhooks, struct webhook_call *call)
{
    call->webhooks = webhooks;
    call->done = (struct task){.run = on_done, .context = call};
    if (webhooks->is_stopping || !has_room(webhooks, call->url)) {
        g_strlcpy(call->failure,
                  webhooks->is_stopping ? WEBHOOK_STOPPED : "too many calls are under way",
                  sizeof call->failure);
        on_done(call);
        return;
    }
    g_queue_push_tail(&webhooks->unreported, call);
    g_async_queue_push(webhooks->inbox, call);
    (void)curl_multi_wakeup(webhooks->multi);
}
