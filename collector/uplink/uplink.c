#include "collector/uplink/uplink.h"

#include "collector/uplink/backoff.h"
#include "collector/uplink/endpoint.h"
#include "collector/uplink/link.h"
#include "collector/uplink/lookup.h"
#include "common/base/log.h"
#include "common/base/thread.h"

#include <libwebsockets.h>
#include <pthread.h>
#include <stdatomic.h>

#define SUBPROTOCOL "tailrace.v1"

/* A connection that lasted this long was sound, even if it had nothing to carry. */
#define PROVEN_NS (10 * NS_PER_SECOND)
#define SYNC_AFTER_NS NS_PER_SECOND
#define HURRY_INTERVAL_NS (250 * NS_PER_MS)

enum {
    PING_AFTER_SECONDS = 5,
    HANG_UP_AFTER_SECONDS = 15,
    CONNECT_TIMEOUT_SECONDS = 10,
    DOWN_BYTES_MAX = 1 << 20,
    ROSTER_SPACING_BYTES = 1 << 20,
    DESCRIPTORS = 16,
    CLOSE_CODE_BYTES = 2,
    LOOKUP_POLL_US = 10000,
    ANSWER_HEADERS_BYTES_MAX = 32 << 10, /* A proxy may add more than the library's 4 KiB. */
};

/* A message of which only the newest matters. */
struct latest {
    GBytes *message;
    uint64_t count; /* How many there have been. */
};

struct uplink {
    struct endpoint endpoint;
    struct spool *spool;
    const struct host *host;
    struct inbox *inbox;
    struct lws_context *context;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;
    atomic_bool is_hurried;

    /* The thread's own. */
    struct lookup *lookup; /* Until one of its addresses takes the connection. */
    struct lws *socket;
    bool is_attempting; /* From the start of a connection until its end is handled. */
    bool is_open;
    int64_t attempted_ns;
    struct link link;
    struct backoff backoff;
    lws_sorted_usec_list_t connect_timer;
    lws_sorted_usec_list_t sync_timer;
    GByteArray *up;
    GByteArray *down;
    char close_reason[160];

    pthread_mutex_t lock;
    struct uplink_status status;
    struct latest roster;
    struct latest notices;
};

static void connect_now(lws_sorted_usec_list_t *timer);
static void try_next_address(lws_sorted_usec_list_t *timer);

static void set_status(struct uplink *uplink, bool is_up, const char *failure)
{
    pthread_mutex_lock(&uplink->lock);
    uplink->status.is_up = is_up;
    uplink->status.clock = is_up ? uplink->link.clock : (struct clock_offset){0};
    g_strlcpy(uplink->status.failure, failure, sizeof uplink->status.failure);
    pthread_mutex_unlock(&uplink->lock);
}

static void on_connection_end(struct uplink *uplink, const char *failure)
{
    if (!uplink->is_attempting || atomic_load(&uplink->is_stopping)) {
        return;
    }
    if (uplink->lookup != NULL && lookup_has_next(uplink->lookup)) {
        uplink->socket = NULL;
        lws_sul_schedule(uplink->context, 0, &uplink->connect_timer, try_next_address, 1);
        return;
    }
    g_clear_pointer(&uplink->lookup, lookup_free);
    if (uplink->is_open) {
        log_warn("lost the link to %s: %s; spooling until it is back", uplink->endpoint.url,
                 failure);
    } else {
        log_warn("cannot reach %s: %s; spooling until it answers", uplink->endpoint.url, failure);
    }
    set_status(uplink, false, failure);
    bool has_lasted = clock_steady_ns() - uplink->attempted_ns > PROVEN_NS;
    if (uplink->is_open && (uplink->link.has_progressed || has_lasted)) {
        uplink->backoff = (struct backoff){0};
    }
    uplink->socket = NULL;
    uplink->is_attempting = false;
    uplink->is_open = false;
    int64_t wait_ns = backoff_next_ns(&uplink->backoff, g_random_double());
    lws_sul_schedule(uplink->context, 0, &uplink->connect_timer, connect_now, wait_ns / NS_PER_US);
}

static void connect_to(struct uplink *uplink, const char *address)
{
    static const lws_retry_bo_t keep_alive = {
        .secs_since_valid_ping = PING_AFTER_SECONDS,
        .secs_since_valid_hangup = HANG_UP_AFTER_SECONDS,
    };
    bool is_tls = uplink->endpoint.trust != NULL;
    /* The name is checked by trust.c. */
    int tls_flags = is_tls ? LCCSCF_USE_SSL | LCCSCF_SKIP_SERVER_CERT_HOSTNAME_CHECK : 0;
    struct lws_client_connect_info info = {
        .context = uplink->context,
        .address = address,
        .port = uplink->endpoint.port,
        .path = uplink->endpoint.path,
        .host = uplink->endpoint.authority,
        .protocol = SUBPROTOCOL,
        .ssl_connection = LCCSCF_HTTP_NO_FOLLOW_REDIRECT | tls_flags,
        .alpn = "http/1.1",
        .retry_and_idle_policy = &keep_alive,
        .pwsi = &uplink->socket,
    };
    if (lws_client_connect_via_info(&info) == NULL) {
        on_connection_end(uplink, "no connection");
    }
}

static void try_next_address(lws_sorted_usec_list_t *timer)
{
    struct uplink *uplink = lws_container_of(timer, struct uplink, connect_timer);
    if (!lookup_is_done(uplink->lookup)) {
        lws_sul_schedule(uplink->context, 0, timer, try_next_address, LOOKUP_POLL_US);
    } else if (lookup_has_next(uplink->lookup)) {
        /* A copy, since the lookup may end before the library returns. */
        g_autofree char *address = g_strdup(lookup_next(uplink->lookup));
        connect_to(uplink, address);
    } else {
        g_autofree char *failure =
            g_strdup_printf("its name has no address (%s)", lookup_failure(uplink->lookup));
        on_connection_end(uplink, failure);
    }
}

static void connect_now(lws_sorted_usec_list_t *timer)
{
    struct uplink *uplink = lws_container_of(timer, struct uplink, connect_timer);
    uplink->is_attempting = true;
    uplink->attempted_ns = clock_steady_ns();
    uplink->close_reason[0] = '\0';
    struct error err;
    if (!endpoint_refresh(&uplink->endpoint, &err)) {
        on_connection_end(uplink, err.message);
    } else {
        uplink->lookup = lookup_start(uplink->endpoint.host);
        try_next_address(timer);
    }
}

static void sync_spool(lws_sorted_usec_list_t *timer)
{
    struct uplink *uplink = lws_container_of(timer, struct uplink, sync_timer);
    spool_sync(uplink->spool, clock_steady_ns() - SYNC_AFTER_NS);
    lws_sul_schedule(uplink->context, 0, timer, sync_spool, SYNC_AFTER_NS / NS_PER_US);
    if (uplink->is_open) {
        /* In case the spool could not be read a moment ago. */
        lws_callback_on_writable(uplink->socket);
    }
}

static bool append_latest(struct uplink *uplink, const struct latest *latest, uint64_t *sent)
{
    pthread_mutex_lock(&uplink->lock);
    bool is_due = uplink->link.is_welcome && *sent != latest->count;
    if (is_due) {
        g_byte_array_append(uplink->up, g_bytes_get_data(latest->message, NULL),
                            g_bytes_get_size(latest->message));
        *sent = latest->count;
    }
    pthread_mutex_unlock(&uplink->lock);
    return is_due;
}

static bool append_roster(struct uplink *uplink)
{
    bool is_due = append_latest(uplink, &uplink->roster, &uplink->link.rosters_sent);
    if (is_due) {
        uplink->link.bytes_since_roster = 0;
    }
    return is_due;
}

static bool append_next(struct uplink *uplink)
{
    struct link *link = &uplink->link;
    /* The clock's reading goes first, since the server converts the notices' times by it. */
    if (link->probe == 0 && append_latest(uplink, &uplink->notices, &link->notices_sent)) {
        return true;
    }
    /* Under a backlog a roster waits for some frames, so that it cannot crowd them out. */
    if (link->bytes_since_roster >= ROSTER_SPACING_BYTES && append_roster(uplink)) {
        return true;
    }
    if (link_next(link, clock_steady_ns(), uplink->up)) {
        link->bytes_since_roster += uplink->up->len;
        return true;
    }
    return append_roster(uplink);
}

static bool send_next(struct uplink *uplink)
{
    /* The library writes its header in front of the message. */
    g_byte_array_set_size(uplink->up, LWS_PRE);
    if (!append_next(uplink)) {
        return true;
    }
    lws_callback_on_writable(uplink->socket);
    return lws_write(uplink->socket, uplink->up->data + LWS_PRE, uplink->up->len - LWS_PRE,
                     LWS_WRITE_BINARY) >= 0;
}

static bool receive(struct uplink *uplink, const uint8_t *data, size_t size)
{
    lws_validity_confirmed(uplink->socket);
    if (uplink->down->len + size > DOWN_BYTES_MAX) {
        g_strlcpy(uplink->close_reason, "it sent a message over 1MiB", sizeof uplink->close_reason);
        return false;
    }
    g_byte_array_append(uplink->down, data, size);
    if (!lws_is_final_fragment(uplink->socket)) {
        return true;
    }
    bool was_welcome = uplink->link.is_welcome;
    const char *fault = link_receive(&uplink->link, uplink->down->data, uplink->down->len,
                                     clock_steady_ns(), clock_wall_ns());
    if (fault != NULL) {
        g_strlcpy(uplink->close_reason, fault, sizeof uplink->close_reason);
        return false;
    }
    g_byte_array_set_size(uplink->down, 0);
    if (uplink->link.is_welcome && !was_welcome) {
        log_info("connected to %s", uplink->endpoint.url);
        lws_callback_on_writable(uplink->socket);
    }
    if (uplink->link.is_welcome) {
        set_status(uplink, true, "");
    }
    if (uplink->link.probe != 0) {
        lws_callback_on_writable(uplink->socket);
    }
    return true;
}

static void on_wake(struct uplink *uplink)
{
    bool is_hurried = atomic_exchange(&uplink->is_hurried, false);
    if (uplink->is_open) {
        lws_callback_on_writable(uplink->socket);
    } else if (is_hurried && !uplink->is_attempting &&
               clock_steady_ns() - uplink->attempted_ns > HURRY_INTERVAL_NS) {
        lws_sul_schedule(uplink->context, 0, &uplink->connect_timer, connect_now, 1);
    }
}

static void on_connect_error(struct uplink *uplink, struct lws *socket, const char *words)
{
    g_autofree char *failure =
        endpoint_explain(&uplink->endpoint, lws_http_client_http_response(socket), words);
    on_connection_end(uplink, failure);
}

static int add_token(const struct uplink *uplink, struct lws *socket, unsigned char **at,
                     size_t room)
{
    if (uplink->endpoint.token == NULL) {
        return 0;
    }
    g_autofree char *value = g_strconcat("Bearer ", uplink->endpoint.token, NULL);
    return lws_add_http_header_by_token(socket, WSI_TOKEN_HTTP_AUTHORIZATION,
                                        (unsigned char *)value, (int)strlen(value), at, *at + room);
}

static int on_event(struct lws *socket, enum lws_callback_reasons reason, void *user G_GNUC_UNUSED,
                    void *data, size_t size)
{
    struct uplink *uplink = lws_context_user(lws_get_context(socket));
    switch (reason) {
    case LWS_CALLBACK_WSI_CREATE:
        /* For a client, this comes once TCP has connected. */
        g_clear_pointer(&uplink->lookup, lookup_free);
        return 0;
    case LWS_CALLBACK_CLIENT_APPEND_HANDSHAKE_HEADER:
        return add_token(uplink, socket, data, size);
    case LWS_CALLBACK_CLIENT_ESTABLISHED:
        uplink->socket = socket;
        uplink->is_open = true;
        uplink->link = link_begin(uplink->spool, uplink->host, uplink->inbox);
        g_byte_array_set_size(uplink->down, 0);
        lws_callback_on_writable(socket);
        return 0;
    case LWS_CALLBACK_CLIENT_WRITEABLE:
        return send_next(uplink) ? 0 : -1;
    case LWS_CALLBACK_CLIENT_RECEIVE:
        return receive(uplink, data, size) ? 0 : -1;
    case LWS_CALLBACK_WS_PEER_INITIATED_CLOSE:
        if (size > CLOSE_CODE_BYTES) {
            g_snprintf(uplink->close_reason, sizeof uplink->close_reason, "the server says: %.*s",
                       (int)size - CLOSE_CODE_BYTES, (const char *)data + CLOSE_CODE_BYTES);
        }
        return 0;
    case LWS_CALLBACK_CLIENT_CONNECTION_ERROR:
        on_connect_error(uplink, socket, data);
        return 0;
    case LWS_CALLBACK_CLIENT_CLOSED:
        on_connection_end(uplink, uplink->close_reason[0] != '\0' ? uplink->close_reason
                                                                  : "it closed or fell silent");
        return 0;
    case LWS_CALLBACK_WSI_DESTROY:
        /* Some failures come with no other notice. */
        if (socket == uplink->socket) {
            on_connection_end(uplink, "no connection");
        }
        return 0;
    case LWS_CALLBACK_EVENT_WAIT_CANCELLED:
        on_wake(uplink);
        return 0;
    default:
        return 0;
    }
}

static void *serve(void *argument)
{
    struct uplink *uplink = argument;
    connect_now(&uplink->connect_timer);
    sync_spool(&uplink->sync_timer);
    while (!atomic_load(&uplink->is_stopping)) {
        lws_service(uplink->context, 0);
    }
    spool_sync(uplink->spool, INT64_MAX);
    return NULL;
}

struct uplink *uplink_new(const char *url, const struct credentials *credentials, struct error *err)
{
    struct uplink *uplink = g_new0(struct uplink, 1);
    uplink->up = g_byte_array_new();
    uplink->down = g_byte_array_new();
    pthread_mutex_init(&uplink->lock, NULL);
    uplink->inbox = inbox_new(err);
    if (uplink->inbox == NULL || !endpoint_init(&uplink->endpoint, url, credentials, err)) {
        uplink_free(uplink);
        return NULL;
    }
    return uplink;
}

static void wake(void *uplink)
{
    lws_cancel_service(((struct uplink *)uplink)->context);
}

bool uplink_start(struct uplink *uplink, struct spool *spool, const struct host *host,
                  struct error *err)
{
    static const struct lws_protocols protocols[] = {
        {.name = SUBPROTOCOL, .callback = on_event, .tx_packet_size = FRAME_BYTES_MAX},
        {0},
    };
    uplink->spool = spool;
    uplink->host = host;
    /* Its log has other words for what we report ourselves. */
    lws_set_log_level(0, NULL);
    struct lws_context_creation_info info = {
        .port = CONTEXT_PORT_NO_LISTEN,
        .protocols = protocols,
        .user = uplink,
        .gid = -1,
        .uid = -1,
        .fd_limit_per_thread = DESCRIPTORS,
        .max_http_header_data = ANSWER_HEADERS_BYTES_MAX,
        .timeout_secs = CONNECT_TIMEOUT_SECONDS,
        /* Left unset, the library would send even loopback traffic to $http_proxy. */
        .http_proxy_address = "",
    };
    if (uplink->endpoint.trust != NULL) {
        info.options = LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT;
        info.provided_client_ssl_ctx = trust_context(uplink->endpoint.trust);
    }
    uplink->context = lws_create_context(&info);
    if (uplink->context == NULL) {
        return error_set(err, ERROR_IO, "cannot start libwebsockets");
    }
    spool_on_release(spool, wake, uplink);
    uplink->has_thread = thread_start(&uplink->thread, "uplink", serve, uplink, err);
    return uplink->has_thread;
}

void uplink_free(struct uplink *uplink)
{
    if (uplink == NULL) {
        return;
    }
    atomic_store(&uplink->is_stopping, true);
    if (uplink->has_thread) {
        wake(uplink);
        pthread_join(uplink->thread, NULL);
    }
    if (uplink->context != NULL) {
        spool_on_release(uplink->spool, NULL, NULL);
        lws_sul_cancel(&uplink->connect_timer);
        lws_sul_cancel(&uplink->sync_timer);
        lws_context_destroy(uplink->context);
    }
    g_byte_array_unref(uplink->up);
    g_byte_array_unref(uplink->down);
    g_clear_pointer(&uplink->roster.message, g_bytes_unref);
    g_clear_pointer(&uplink->notices.message, g_bytes_unref);
    lookup_free(uplink->lookup);
    inbox_free(uplink->inbox);
    endpoint_clear(&uplink->endpoint);
    g_free(uplink);
}

struct uplink_status uplink_status(struct uplink *uplink)
{
    pthread_mutex_lock(&uplink->lock);
    struct uplink_status status = uplink->status;
    pthread_mutex_unlock(&uplink->lock);
    return status;
}

void uplink_hurry(struct uplink *uplink)
{
    atomic_store(&uplink->is_hurried, true);
    wake(uplink);
}

static void set_latest(struct uplink *uplink, struct latest *latest, GBytes *message)
{
    pthread_mutex_lock(&uplink->lock);
    g_clear_pointer(&latest->message, g_bytes_unref);
    latest->message = message;
    latest->count++;
    pthread_mutex_unlock(&uplink->lock);
    wake(uplink);
}

void uplink_set_roster(struct uplink *uplink, GBytes *message)
{
    set_latest(uplink, &uplink->roster, message);
}

void uplink_set_notices(struct uplink *uplink, GBytes *message)
{
    set_latest(uplink, &uplink->notices, message);
}

struct inbox *uplink_inbox(struct uplink *uplink)
{
    return uplink->inbox;
}
