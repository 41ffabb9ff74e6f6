#include "server/cluster/connection.h"

#include "common/base/log.h"
#include "server/cluster/connection_urls.h"

#include <string.h>

enum {
    CONNECT_MS = 2000,
    PING_EVERY_MS = 1000,
    PINGS_OUT_MAX = 3,
    WRITE_MS = 3000, /* A write holds the lock that the pings need. */
    RECONNECT_PAUSE_MS = 250,
};

/* The calling thread's last failure in libnats, without the place in its source. */
static const char *last_failure(natsStatus status)
{
    const char *text = nats_GetLastError(NULL);
    if (text == NULL || text[0] == '\0') {
        return natsStatus_GetText(status);
    }
    const char *place_end = strstr(text, "): ");
    return text[0] == '(' && place_end != NULL ? place_end + 3 : text;
}

static void on_disconnected(natsConnection *connection, void *context G_GNUC_UNUSED)
{
    if (!natsConnection_IsClosed(connection)) {
        log_warn("lost the connection to NATS; trying its nodes");
    }
}

static void on_reconnected(natsConnection *connection, void *context G_GNUC_UNUSED)
{
    char url[300] = "";
    (void)natsConnection_GetConnectedUrl(connection, url, sizeof url);
    log_info("connected to NATS again, at %s", url);
}

/* Without a handler, libnats prints to standard error. */
static void on_error(natsConnection *connection, natsSubscription *subscription G_GNUC_UNUSED,
                     natsStatus status, void *context G_GNUC_UNUSED)
{
    const char *text = NULL;
    bool has_text = natsConnection_GetLastError(connection, &text) == status && text[0] != '\0';
    log_warn("NATS: %.255s", has_text ? text : natsStatus_GetText(status));
}

static bool set_behaviour(natsOptions *settings, struct error *err)
{
    const natsStatus results[] = {
        natsOptions_SetName(settings, "tailrace"),
        natsOptions_SetTimeout(settings, CONNECT_MS),
        natsOptions_SetPingInterval(settings, PING_EVERY_MS),
        natsOptions_SetMaxPingsOut(settings, PINGS_OUT_MAX),
        natsOptions_SetWriteDeadline(settings, WRITE_MS),
        natsOptions_SetMaxReconnect(settings, -1),
        natsOptions_SetReconnectWait(settings, RECONNECT_PAUSE_MS),
        natsOptions_SetReconnectBufSize(settings, 1), /* 0 means 8 MB. */
        natsOptions_SetFailRequestsOnDisconnect(settings, true),
        natsOptions_SetSendAsap(settings, true),
        natsOptions_SetDisconnectedCB(settings, on_disconnected, NULL),
        natsOptions_SetReconnectedCB(settings, on_reconnected, NULL),
        natsOptions_SetErrorHandler(settings, on_error, NULL),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(results); i++) {
        if (results[i] != NATS_OK) {
            return error_set(err, ERROR_IO, "cannot set up libnats: %s", last_failure(results[i]));
        }
    }
    return true;
}

static bool check(natsStatus status, const char *flags, struct error *err)
{
    return status == NATS_OK ||
           error_set(err, ERROR_INVALID, "cannot use %s: %s", flags, last_failure(status));
}

/* Apart from the URLs, so that libnats can quote none of them. */
static bool set_credentials(natsOptions *settings, const struct nats_options *options,
                            const struct connection_urls *urls, struct error *err)
{
    natsStatus status = urls->password != NULL
                            ? natsOptions_SetUserInfo(settings, urls->user, urls->password)
                            : natsOptions_SetToken(settings, urls->user);
    return check(status, "--nats", err) &&
           (options->creds_path == NULL ||
            check(natsOptions_SetUserCredentialsFromFiles(settings, options->creds_path, NULL),
                  "--nats-creds", err));
}

static bool set_tls(natsOptions *settings, const struct nats_options *options,
                    const struct connection_urls *urls, struct error *err)
{
    if (!urls->wants_tls && options->ca_path == NULL && options->certificate_path == NULL) {
        return true;
    }
    return check(natsOptions_SetSecure(settings, true), "TLS for --nats", err) &&
           (options->ca_path == NULL ||
            check(natsOptions_LoadCATrustedCertificates(settings, options->ca_path), "--nats-ca",
                  err)) &&
           (options->certificate_path == NULL ||
            check(natsOptions_LoadCertificatesChain(settings, options->certificate_path,
                                                    options->key_path),
                  "--nats-cert and --nats-key", err));
}

static natsConnection *connect_to(natsOptions *settings, const struct connection_urls *urls,
                                  struct error *err)
{
    natsConnection *connection = NULL;
    natsStatus status =
        natsOptions_SetServers(settings, (const char **)urls->nodes->pdata, (int)urls->nodes->len);
    if (status == NATS_OK) {
        status = natsConnection_Connect(&connection, settings);
    }
    if (status != NATS_OK) {
        bool is_silence = status == NATS_NO_SERVER || status == NATS_TIMEOUT ||
                          status == NATS_IO_ERROR || status == NATS_SYS_ERROR ||
                          status == NATS_CONNECTION_CLOSED;
        error_set(err, is_silence ? ERROR_BUSY : ERROR_INVALID, "cannot connect to NATS: %s",
                  last_failure(status));
    }
    return connection;
}

natsConnection *connection_open(const struct nats_options *options, struct error *err)
{
    struct connection_urls urls;
    natsOptions *settings = NULL;
    natsConnection *connection = NULL;
    if (connection_urls_parse(options->urls, &urls, err) &&
        check(natsOptions_Create(&settings), "libnats", err) && set_behaviour(settings, err) &&
        set_credentials(settings, options, &urls, err) && set_tls(settings, options, &urls, err)) {
        connection = connect_to(settings, &urls, err);
    }
    natsOptions_Destroy(settings);
    connection_urls_clear(&urls);
    return connection;
}

void connection_close(natsConnection *connection)
{
    natsConnection_Destroy(connection);
}
