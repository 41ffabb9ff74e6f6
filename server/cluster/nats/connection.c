#include "server/cluster/nats/connection.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "server/cluster/nats/connection_creds.h"
#include "server/cluster/nats/connection_urls.h"

#include <stdatomic.h>
#include <string.h>

#define DIALER "dialer"

enum {
    CONNECT_MS = 2000,
    PING_EVERY_MS = 1000,
    PINGS_OUT_MAX = 3,
    WRITE_MS = 3000, /* A write holds the lock that the pings need. */
    RECONNECT_PAUSE_MS = 250,
    REFUSAL_PAUSE_MS = 1000,
    NAP_MS = 50,
    SIGNATURES_MAX = 8,
};

/* What libnats's callbacks need. Both connection_close() and the last callback hold it, since
 * either may come later. */
struct dialer {
    struct connection_urls urls;
    natsOptions *settings; /* Without the callbacks that tell of the connection's state. */
    char *creds_path;
    struct connection_creds creds; /* The thread's that is connecting, */
    bool needs_new_nonce;          /* as is this. */
    atomic_bool was_refused;
    atomic_bool is_closing;
};

static void clear_dialer(void *item)
{
    struct dialer *dialer = item;
    connection_urls_clear(&dialer->urls);
    natsOptions_Destroy(dialer->settings);
    g_free(dialer->creds_path);
    connection_creds_clear(&dialer->creds);
}

static void release_dialer(struct dialer *dialer)
{
    g_atomic_rc_box_release_full(dialer, clear_dialer);
}

/* The calling thread's last failure in libnats, without the place in its source. */
static const char *last_failure(natsStatus status)
{
    natsStatus last = NATS_OK;
    const char *text = nats_GetLastError(&last);
    if (last != status || text == NULL || text[0] == '\0') {
        return natsStatus_GetText(status);
    }
    const char *place_end = strstr(text, "): ");
    return text[0] == '(' && place_end != NULL ? place_end + 3 : text;
}

static bool check(natsStatus status, const char *what, struct error *err)
{
    return status == NATS_OK ||
           error_set(err, ERROR_INVALID, "cannot use %s: %s", what, last_failure(status));
}

static bool check_all(const natsStatus *results, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!check(results[i], "libnats", err)) {
            return false;
        }
    }
    return true;
}

/* Credentials. */

/* JWTs expire, so each attempt takes the newest. */
static natsStatus give_jwt(char **jwt, char **failure G_GNUC_UNUSED, void *context)
{
    struct dialer *dialer = context;
    struct error err;
    if (!file_is_pipe(dialer->creds_path) &&
        !connection_creds_read(dialer->creds_path, &dialer->creds, &err)) {
        log_warn("%s; using what it had before", err.message);
    }
    *jwt = strdup(dialer->creds.jwt != NULL ? dialer->creds.jwt : "");
    return *jwt != NULL ? NATS_OK : NATS_NO_MEMORY;
}

static natsStatus sign(char **failure, unsigned char **signature, int *bytes, const char *nonce,
                       void *context)
{
    struct dialer *dialer = context;
    /* A NATS that knows no keys sends none, and judges the rest. */
    bool has_nonce = nonce != NULL && nonce[0] != '\0';
    natsStatus status = nats_Sign(dialer->creds.seed, has_nonce ? nonce : "-", signature, bytes);
    /* One signature in 256 starts with a zero. libnats takes that for an empty string and sends
     * none, so NATS would refuse good credentials. */
    if (status == NATS_OK && has_nonce && (*signature)[0] == 0) {
        g_clear_pointer(signature, free);
        *failure = strdup("libnats cannot send the signature of its nonce");
        dialer->needs_new_nonce = true;
        return NATS_ERR;
    }
    return status;
}

static bool set_creds(natsOptions *settings, struct dialer *dialer, struct error *err)
{
    if (dialer->creds_path == NULL) {
        return true;
    }
    unsigned char *signature = NULL;
    int bytes = 0;
    natsStatus status = sign(NULL, &signature, &bytes, NULL, dialer);
    free(signature);
    return check(status, "the seed in --nats-creds", err) &&
           check(dialer->creds.jwt != NULL
                     ? natsOptions_SetUserCredentialsCallbacks(settings, give_jwt, dialer, sign,
                                                               dialer)
                     : natsOptions_SetNKey(settings, dialer->creds.public_key, sign, dialer),
                 "--nats-creds", err);
}

/* libnats puts the text into JSON as it is. */
static char *escape(const char *text)
{
    GString *escaped = g_string_new(text);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    return g_string_free(escaped, false);
}

/* Apart from the URLs, so that libnats can quote none of it. */
static bool set_user(natsOptions *settings, const struct connection_urls *urls, struct error *err)
{
    g_autofree char *user = escape(urls->user);
    g_autofree char *password = escape(urls->password);
    return urls->user == NULL ||
           check(urls->password != NULL ? natsOptions_SetUserInfo(settings, user, password)
                                        : natsOptions_SetToken(settings, user),
                 "--nats", err);
}

/* TLS. */

/* libnats gives no cause for a file that is missing, and asks the terminal for a passphrase. */
static bool check_pem(const char *path, const char *kind, struct error *err)
{
    if (file_is_pipe(path)) {
        return error_set(err, ERROR_INVALID, "the %s '%s' must not be a pipe", kind, path);
    }
    g_autofree char *text = file_read_text(path, kind, err);
    if (text == NULL) {
        err->code = ERROR_INVALID;
        return false;
    }
    return (strstr(text, "ENCRYPTED PRIVATE KEY-") == NULL &&
            strstr(text, "4,ENCRYPTED") == NULL) ||
           error_set(err, ERROR_INVALID, "the %s '%s' has a passphrase; take it off", kind, path);
}

static bool set_ca(natsOptions *settings, const char *path, struct error *err)
{
    return path == NULL ||
           (check_pem(path, "file of --nats-ca", err) &&
            check(natsOptions_LoadCATrustedCertificates(settings, path), "--nats-ca", err));
}

static bool set_certificate(natsOptions *settings, const struct nats_options *options,
                            struct error *err)
{
    return options->certificate_path == NULL ||
           (check_pem(options->certificate_path, "file of --nats-cert", err) &&
            check_pem(options->key_path, "file of --nats-key", err) &&
            check(natsOptions_LoadCertificatesChain(settings, options->certificate_path,
                                                    options->key_path),
                  "--nats-cert and --nats-key", err));
}

/* libnats itself takes no notice of tls://. */
static bool set_tls(natsOptions *settings, const struct nats_options *options,
                    const struct connection_urls *urls, struct error *err)
{
    if (!urls->wants_tls && options->ca_path == NULL && options->certificate_path == NULL) {
        return true;
    }
    return check(natsOptions_SetSecure(settings, true), "TLS for --nats", err) &&
           set_ca(settings, options->ca_path, err) && set_certificate(settings, options, err);
}

/* Connecting. */

static bool set_timing(natsOptions *settings, struct error *err)
{
    const natsStatus results[] = {
        natsOptions_SetName(settings, "tailrace"),
        natsOptions_SetTimeout(settings, CONNECT_MS),
        natsOptions_SetPingInterval(settings, PING_EVERY_MS),
        natsOptions_SetMaxPingsOut(settings, PINGS_OUT_MAX),
        natsOptions_SetWriteDeadline(settings, WRITE_MS),
        natsOptions_SetMaxReconnect(settings, -1),
        natsOptions_SetReconnectBufSize(settings, 1), /* 0 means 8 MB. */
        natsOptions_SetFailRequestsOnDisconnect(settings, true),
        natsOptions_SetSendAsap(settings, true),
    };
    return check_all(results, G_N_ELEMENTS(results), err);
}

static bool make_settings(natsOptions **settings, const struct nats_options *options,
                          struct dialer *dialer, struct error *err)
{
    return check(natsOptions_Create(settings), "libnats", err) && set_timing(*settings, err) &&
           set_user(*settings, &dialer->urls, err) && set_creds(*settings, dialer, err) &&
           set_tls(*settings, options, &dialer->urls, err);
}

/* In TLS 1.3 the verdict on a client's certificate comes after the handshake, so it shows in
 * whatever libnats does next. */
static bool is_tls_broken_off(const char *cause)
{
    return g_regex_match_simple(" alert |^SSL_(read|write) |'PONG', got ''", cause, G_REGEX_RAW, 0);
}

static void explain(natsStatus status, struct error *err)
{
    const char *cause = last_failure(status);
    if (status == NATS_CONNECTION_AUTH_FAILED) {
        error_set(err, ERROR_INVALID, "%s; check the credentials in --nats or --nats-creds", cause);
    } else if (status == NATS_SECURE_CONNECTION_WANTED) {
        error_set(err, ERROR_INVALID,
                  "it has no TLS, which tls://, --nats-ca and --nats-cert ask for");
    } else if (is_tls_broken_off(cause)) {
        error_set(err, ERROR_INVALID, "it broke off TLS; check --nats-cert and --nats-key");
    } else if (status == NATS_SSL_ERROR && strstr(cause, ":cert=") != NULL) {
        error_set(err, ERROR_INVALID, "%s; check --nats-ca and the name in --nats", cause);
    } else if (status == NATS_PROTOCOL_ERROR) {
        error_set(err, ERROR_INVALID, "it does not speak NATS; check the port in --nats");
    } else if (status == NATS_NO_SERVER) {
        error_set(err, ERROR_BUSY, "the connection was refused, or there is no such host");
    } else if (status == NATS_TIMEOUT) {
        error_set(err, ERROR_BUSY, "it does not answer");
    } else {
        error_set(err, ERROR_BUSY, "%s", cause);
    }
}

static natsStatus connect_and_sign(struct dialer *dialer, natsOptions *settings,
                                   natsConnection **connection)
{
    for (int signatures = 1;; signatures++) {
        dialer->needs_new_nonce = false;
        natsStatus status = natsConnection_Connect(connection, settings);
        if (status == NATS_OK || !dialer->needs_new_nonce || signatures == SIGNATURES_MAX) {
            return status;
        }
    }
}

static natsConnection *dial(struct dialer *dialer, natsOptions *settings, void **nodes, guint count,
                            struct error *err)
{
    natsConnection *connection = NULL;
    natsStatus status = natsOptions_SetServers(settings, (const char **)nodes, (int)count);
    if (status == NATS_OK) {
        status = connect_and_sign(dialer, settings, &connection);
    }
    if (status != NATS_OK) {
        explain(status, err);
    }
    return connection;
}

/* Whether any node would take a connection now. Of several failures libnats tells only the last, so
 * this asks each in turn. A refusal says more than a node that is down. */
static bool is_welcome(struct dialer *dialer, struct error *err)
{
    const GPtrArray *nodes = dialer->urls.nodes;
    err->code = ERROR_NONE;
    for (guint i = 0; i < nodes->len; i++) {
        struct error failure = {0};
        natsConnection *trial = dial(dialer, dialer->settings, &nodes->pdata[i], 1, &failure);
        if (trial != NULL) {
            natsConnection_Destroy(trial);
            return true;
        }
        if (err->code == ERROR_NONE || (err->code == ERROR_BUSY && failure.code != ERROR_BUSY)) {
            *err = failure;
            error_prefix(err, "cannot connect to NATS at %s%s", (const char *)nodes->pdata[i],
                         nodes->len > 1 ? " or any other node" : "");
        }
    }
    return false;
}

/* Staying connected. */

/* Returns whether it is still open. */
static bool nap(natsConnection *connection, int ms)
{
    for (; ms > 0 && !natsConnection_IsClosed(connection); ms -= NAP_MS) {
        g_usleep(NAP_MS * 1000);
    }
    return !natsConnection_IsClosed(connection);
}

/* Comes between two rounds of attempts. libnats gives up for good when a node refuses it twice, so
 * after one refusal it is held here until it would be let in. */
static int64_t pause_attempts(natsConnection *connection, int round G_GNUC_UNUSED, void *context)
{
    struct dialer *dialer = context;
    bool is_open = nap(connection, g_random_int_range(RECONNECT_PAUSE_MS / 2, RECONNECT_PAUSE_MS));
    struct error err;
    while (is_open && dialer->was_refused && !is_welcome(dialer, &err)) {
        log_warn("%s", err.message);
        is_open = nap(connection, REFUSAL_PAUSE_MS);
    }
    return 0;
}

static void on_disconnected(natsConnection *connection, void *context G_GNUC_UNUSED)
{
    if (!natsConnection_IsClosed(connection)) {
        log_warn("lost the connection to NATS; trying its nodes");
    }
}

static void on_reconnected(natsConnection *connection, void *context)
{
    struct dialer *dialer = context;
    dialer->was_refused = false;
    char url[300] = "";
    (void)natsConnection_GetConnectedUrl(connection, url, sizeof url);
    log_info("connected to NATS again, at %s", url);
}

static void on_error(natsConnection *connection, natsSubscription *subscription G_GNUC_UNUSED,
                     natsStatus status, void *context)
{
    struct dialer *dialer = context;
    if (status == NATS_CONNECTION_AUTH_FAILED) {
        dialer->was_refused = true;
    }
    /* It names the subject that lacks a permission. */
    const char *text = NULL;
    bool has_text =
        status == NATS_NOT_PERMITTED && natsConnection_GetLastError(connection, &text) == status;
    log_warn("NATS says: %.255s", has_text ? text : natsStatus_GetText(status));
}

static void on_closed(natsConnection *connection G_GNUC_UNUSED, void *context)
{
    struct dialer *dialer = context;
    if (!dialer->is_closing) {
        log_warn("NATS has ended the connection for good; see its log, and restart this server");
    }
    release_dialer(dialer);
}

static bool set_callbacks(natsOptions *settings, struct dialer *dialer, struct error *err)
{
    const natsStatus results[] = {
        natsOptions_SetCustomReconnectDelay(settings, pause_attempts, dialer),
        natsOptions_SetDisconnectedCB(settings, on_disconnected, dialer),
        natsOptions_SetReconnectedCB(settings, on_reconnected, dialer),
        natsOptions_SetErrorHandler(settings, on_error, dialer),
        natsOptions_SetClosedCB(settings, on_closed, dialer),
    };
    return check_all(results, G_N_ELEMENTS(results), err);
}

static natsConnection *dial_all(natsOptions *settings, struct dialer *dialer, struct error *err)
{
    (void)g_atomic_rc_box_acquire(dialer); /* For on_closed(). */
    natsConnection *connection =
        dial(dialer, settings, dialer->urls.nodes->pdata, dialer->urls.nodes->len, err);
    if (connection == NULL) {
        error_prefix(err, "cannot connect to NATS");
        release_dialer(dialer);
    }
    return connection;
}

natsConnection *connection_open(const struct nats_options *options, struct error *err)
{
    struct dialer *dialer = g_atomic_rc_box_new0(struct dialer);
    dialer->creds_path = g_strdup(options->creds_path);
    natsOptions *settings = NULL;
    natsConnection *connection = NULL;
    if (connection_urls_parse(options->urls, &dialer->urls, err) &&
        (dialer->creds_path == NULL ||
         connection_creds_read(dialer->creds_path, &dialer->creds, err)) &&
        make_settings(&dialer->settings, options, dialer, err) &&
        make_settings(&settings, options, dialer, err) && set_callbacks(settings, dialer, err) &&
        is_welcome(dialer, err)) {
        connection = dial_all(settings, dialer, err);
    }
    natsOptions_Destroy(settings);
    if (connection == NULL) {
        release_dialer(dialer);
    } else {
        g_dataset_set_data(connection, DIALER, dialer);
    }
    return connection;
}

void connection_cancel(natsConnection *connection)
{
    if (connection != NULL) {
        struct dialer *dialer = g_dataset_get_data(connection, DIALER);
        dialer->is_closing = true;
        natsConnection_Close(connection);
    }
}

void connection_close(natsConnection *connection)
{
    if (connection != NULL) {
        connection_cancel(connection);
        release_dialer(g_dataset_get_data(connection, DIALER));
        g_dataset_destroy(connection);
        natsConnection_Destroy(connection);
    }
}
