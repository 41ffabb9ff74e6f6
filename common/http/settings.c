/* Reads a port's settings and their files, at the start and on a reload. */
#include "common/http/conn.h"

#include "common/base/file.h"
#include "common/base/log.h"

#include <openssl/rand.h>

enum {
    OWN_TOKEN_BYTES = 24
};

static bool check(const struct http_options *options, bool is_loopback, struct error *err)
{
    if (options->tokens_path != NULL && options->no_auth) {
        return error_set(err, ERROR_INVALID, "give --tokens or --no-auth, not both");
    }
    if (!is_loopback && options->tokens_path == NULL && !options->no_auth) {
        return error_set(err, ERROR_INVALID,
                         "%s is '%s', which is beyond loopback; give --tokens FILE, or --no-auth "
                         "to let in anyone who can reach it",
                         options->listen_flag, options->listen);
    }
    if ((options->certificate_path == NULL) != (options->key_path == NULL)) {
        return error_set(err, ERROR_INVALID, "give both --tls-cert and --tls-key, or neither");
    }
    return true;
}

static struct tokens *load_tokens(const struct http *http, struct error *err)
{
    struct tokens *tokens = tokens_load(http->options.tokens_path, err);
    if (tokens != NULL) {
        tokens_add(tokens, ROLE_INGEST, http->own_token);
    }
    return tokens;
}

static bool start_tokens(struct http *http, struct error *err)
{
    uint8_t random[OWN_TOKEN_BYTES];
    if (RAND_bytes(random, sizeof random) != 1) {
        return error_set(err, ERROR_IO, "no random numbers: %s", certificate_take_failure());
    }
    http->own_token = g_base64_encode(random, sizeof random);
    http->tokens = load_tokens(http, err);
    return http->tokens != NULL;
}

static bool start_tls(struct http *http, struct error *err)
{
    http->certificate =
        certificate_load(http->options.certificate_path, http->options.key_path, err);
    http->tls = http->certificate == NULL ? NULL : tls_new(err);
    return http->tls != NULL;
}

static void warn_of_exposure(const struct http_options *options)
{
    if (options->no_auth) {
        log_warn("--no-auth lets in anyone who can reach %s", options->listen);
    } else if (options->certificate_path == NULL) {
        log_warn("without --tls-cert, tokens and answers cross the network to %s in the clear",
                 options->listen);
    }
}

bool settings_read(struct http *http, struct error *err)
{
    const struct http_options *options = &http->options;
    if (!listener_parse(options->listen, options->listen_flag, &http->address, err)) {
        return false;
    }
    bool is_loopback = listener_is_loopback(&http->address);
    http->site = site_new(options->allowed_origins, options->allowed_hosts, err);
    if (http->site == NULL || !check(options, is_loopback, err) ||
        (options->tokens_path != NULL && !start_tokens(http, err)) ||
        (options->certificate_path != NULL && !start_tls(http, err))) {
        return false;
    }
    site_add_host(http->site, g_get_host_name());
    site_add_host(http->site, http->address.name);
    /* On a network it has names that it cannot know, and a page that borrows one has no token. */
    http->takes_any_host = !is_loopback && http->tokens != NULL && options->allowed_hosts == NULL;
    if (!is_loopback) {
        warn_of_exposure(options);
    }
    return true;
}

void settings_free(struct http *http)
{
    tls_free(http->tls);
    certificate_free(http->certificate);
    tokens_free(http->tokens);
    site_free(http->site);
    g_free(http->own_token);
}

/* What a reload has read, on its way to the HTTP thread. What could not be read is NULL. */
struct reload {
    struct task task;
    struct http *http;
    struct tokens *tokens;
    struct certificate *certificate;
    bool has_failed;
};

static void apply_reload(void *context)
{
    struct reload *reload = context;
    struct http *http = reload->http;
    http->has_reload_failed = reload->has_failed;
    if (reload->certificate != NULL) {
        certificate_free(http->certificate);
        http->certificate = reload->certificate;
        log_info("reloaded the certificate %s", http->options.certificate_path);
    }
    if (reload->tokens != NULL) {
        tokens_free(http->tokens);
        http->tokens = reload->tokens;
        log_info("reloaded the tokens of %s; connections closed for want of one: %u",
                 http->options.tokens_path, gate_drop_withdrawn(http));
    }
    g_free(reload);
}

/* Not a warning, whose repeats would be held back from whoever is watching for the outcome. */
static void fail_reload(struct reload *reload, const char *what, const struct error *err)
{
    log_info("cannot reload the %s, and keeping the old: %s", what, err->message);
    reload->has_failed = true;
}

void http_reload(struct http *http)
{
    const struct http_options *options = &http->options;
    struct reload *reload = g_new(struct reload, 1);
    *reload = (struct reload){.task = {.run = apply_reload, .context = reload}, .http = http};
    struct error err;
    /* What came through a pipe stays as it is. */
    if (options->certificate_path != NULL && !file_is_pipe(options->certificate_path) &&
        !file_is_pipe(options->key_path)) {
        reload->certificate = certificate_load(options->certificate_path, options->key_path, &err);
        if (reload->certificate == NULL) {
            fail_reload(reload, "certificate", &err);
        }
    }
    if (options->tokens_path != NULL && !file_is_pipe(options->tokens_path)) {
        reload->tokens = load_tokens(http, &err);
        if (reload->tokens == NULL) {
            fail_reload(reload, "tokens", &err);
        }
    }
    mailbox_post(http->mailbox, &reload->task);
}

const char *http_own_token(const struct http *http)
{
    return http->own_token;
}
