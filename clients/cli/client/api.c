#include "clients/cli/client/api.h"

#include "clients/cli/cli.h"
#include "clients/cli/output/output.h"
#include "clients/cli/output/progress.h"
#include "common/base/clock.h"
#include "common/base/file.h"

#include <curl/curl.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>
#include <yajl/yajl_tree.h>

#define QUIET_NS (10 * NS_PER_SECOND)

enum {
    CONNECT_SECONDS = 10,
    RECEIVE_BYTES = 256 << 10,
    SEND_BYTES = 1 << 20,
    REFUSAL_BYTES_MAX = 64 << 10,
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_TOO_LARGE = 413,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500,
    HTTP_BAD_GATEWAY = 502,
};

struct api {
    char *base;
    char *shown;
    bool has_token;
    bool has_asked; /* Until then, the token that api_open() read is fresh. */
    struct credentials credentials;
    CURLM *multi;
    CURL *easy;
    GString *body;
    GString *refusal; /* The body, if the status is not 200. */
    bool is_too_large;
    struct curl_slist *upload_headers;
    struct api_upload *upload; /* NULL for a GET. */
    bool awaits_upload;        /* Its file has nothing to read for now. */
    char cause[CURL_ERROR_SIZE];
};

static long http_status(const struct api *api)
{
    long status = 0;
    (void)curl_easy_getinfo(api->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_data(char *data, size_t size, size_t count, void *context)
{
    struct api *api = context;
    bool is_refusal = http_status(api) != HTTP_OK;
    GString *into = is_refusal ? api->refusal : api->body;
    if (into->len + size * count > (is_refusal ? REFUSAL_BYTES_MAX : API_MESSAGE_BYTES_MAX)) {
        api->is_too_large = true;
        return 0;
    }
    g_string_append_len(into, data, (gssize)(size * count));
    return size * count;
}

static size_t fail_upload(struct api_upload *upload, const char *cause)
{
    upload->trouble = cause;
    return CURL_READFUNC_ABORT;
}

/* It never blocks, so that a refusal is heard while a pipe is silent. */
static size_t on_read(char *into, size_t size, size_t count, void *context)
{
    struct api *api = context;
    struct api_upload *upload = api->upload;
    if (poll(&(struct pollfd){.fd = upload->fd, .events = POLLIN}, 1, 0) <= 0) {
        api->awaits_upload = true;
        return CURL_READFUNC_PAUSE;
    }
    uint64_t left_bytes = upload->bytes > 0 ? upload->bytes - upload->read_bytes : UINT64_MAX;
    ssize_t got = read(upload->fd, into, MIN(size * count, left_bytes));
    if (got < 0) {
        return fail_upload(upload, g_strerror(errno));
    }
    if (got == 0 && upload->read_bytes < upload->bytes) {
        return fail_upload(upload, "it became shorter meanwhile");
    }
    upload->read_bytes += (uint64_t)got;
    upload->has_ended = got == 0 || upload->read_bytes == upload->bytes;
    return (size_t)got;
}

/* For g_free(); NULL if the URL has no such part. */
static char *url_part(CURLU *url, CURLUPart which)
{
    char *part = NULL;
    (void)curl_url_get(url, which, &part, 0);
    char *copy = g_strdup(part);
    curl_free(part);
    return copy;
}

static char *url_without_slash(CURLU *url)
{
    char *whole = url_part(url, CURLUPART_URL);
    for (size_t size = strlen(whole); whole[size - 1] == '/'; size--) {
        whole[size - 1] = '\0';
    }
    return whole;
}

static bool is_loopback(CURLU *url)
{
    g_autofree char *typed = url_part(url, CURLUPART_HOST);
    g_autofree char *host = g_ascii_strdown(typed, -1);
    return strcmp(host, "localhost") == 0 || g_str_has_suffix(host, ".localhost") ||
           strcmp(host, "[::1]") == 0 || strcmp(host, "0.0.0.0") == 0 ||
           (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host));
}

static bool parse_url(CURLU *url, const char *typed)
{
    g_autofree char *whole = g_strconcat(strstr(typed, "://") ? "" : "http://", typed, NULL);
    if (strpbrk(whole, "?#") != NULL || curl_url_set(url, CURLUPART_URL, whole, 0) != CURLUE_OK) {
        return false;
    }
    g_autofree char *scheme = url_part(url, CURLUPART_SCHEME);
    return g_strcmp0(scheme, "http") == 0 || g_strcmp0(scheme, "https") == 0;
}

static void configure(struct api *api, CURLU *url)
{
    if (is_loopback(url)) {
        /* To a proxy, that address would mean the proxy's own machine. */
        (void)curl_easy_setopt(api->easy, CURLOPT_PROXY, "");
    }
    (void)curl_easy_setopt(api->easy, CURLOPT_USERAGENT, "tailrace/" TAILRACE_VERSION);
    (void)curl_easy_setopt(api->easy, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(api->easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    (void)curl_easy_setopt(api->easy, CURLOPT_TCP_KEEPALIVE, 1L);
    (void)curl_easy_setopt(api->easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
    (void)curl_easy_setopt(api->easy, CURLOPT_ERRORBUFFER, api->cause);
    (void)curl_easy_setopt(api->easy, CURLOPT_WRITEFUNCTION, on_data);
    (void)curl_easy_setopt(api->easy, CURLOPT_WRITEDATA, api);
    (void)curl_easy_setopt(api->easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)SEND_BYTES);
    (void)curl_easy_setopt(api->easy, CURLOPT_READFUNCTION, on_read);
    (void)curl_easy_setopt(api->easy, CURLOPT_READDATA, api);
}

static void use_token(struct api *api, const char *token)
{
    api->has_token = true;
    (void)curl_easy_setopt(api->easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    (void)curl_easy_setopt(api->easy, CURLOPT_XOAUTH2_BEARER, token);
}

static void use_credentials(struct api *api, struct credentials credentials, const char *token)
{
    api->credentials = credentials;
    api->has_token = strcmp(api->base, api->shown) != 0;
    if (token != NULL) {
        use_token(api, token);
    }
    if (credentials.ca_path != NULL) {
        (void)curl_easy_setopt(api->easy, CURLOPT_CAINFO, credentials.ca_path);
        (void)curl_easy_setopt(api->easy, CURLOPT_CAPATH, NULL);
    }
}

/* So that `tail` outlives a change of token. If the file is wrong for now, the old one serves. */
static void renew_token(struct api *api)
{
    const char *path = api->credentials.token_path;
    g_autofree char *token = NULL;
    struct error ignored;
    if (path != NULL && !file_is_pipe(path) &&
        credentials_read_token(&api->credentials, &token, &ignored)) {
        use_token(api, token);
    }
}

struct api *api_new(const struct options *options, struct error *err)
{
    return api_open(options_text(options, FLAG_URL), cli_credentials(options), err);
}

struct api *api_open(const char *url, struct credentials credentials, struct error *err)
{
    g_autofree char *token = NULL;
    if (!credentials_read_token(&credentials, &token, err)) {
        return NULL;
    }
    CURLU *parsed = curl_url();
    if (!parse_url(parsed, url)) {
        credentials_refuse_url(url, err);
        curl_url_cleanup(parsed);
        return NULL;
    }
    (void)curl_global_init(CURL_GLOBAL_DEFAULT);
    struct api *api = g_new0(struct api, 1);
    api->multi = curl_multi_init();
    api->easy = curl_easy_init();
    api->refusal = g_string_new(NULL);
    api->upload_headers = curl_slist_append(NULL, "Content-Type: application/octet-stream");
    api->base = url_without_slash(parsed);
    (void)curl_url_set(parsed, CURLUPART_USER, NULL, 0);
    (void)curl_url_set(parsed, CURLUPART_PASSWORD, NULL, 0);
    api->shown = url_without_slash(parsed);
    configure(api, parsed);
    use_credentials(api, credentials, token);
    curl_url_cleanup(parsed);
    return api;
}

void api_free(struct api *api)
{
    if (api == NULL) {
        return;
    }
    (void)curl_multi_remove_handle(api->multi, api->easy);
    curl_easy_cleanup(api->easy);
    (void)curl_multi_cleanup(api->multi);
    curl_slist_free_all(api->upload_headers);
    curl_global_cleanup();
    g_string_free(api->refusal, true);
    g_free(api->base);
    g_free(api->shown);
    g_free(api);
}

const char *api_url(const struct api *api)
{
    return api->shown;
}

void api_add_parameter(GString *target, const char *name, const char *value)
{
    if (value != NULL && *value != '\0') {
        g_string_append_printf(target, "%c%s=", strchr(target->str, '?') ? '&' : '?', name);
        /* libwebsockets ends the URL at a line break, even an escaped one. */
        g_autofree char *line = g_strdelimit(g_strdup(value), "\r\n", ' ');
        g_string_append_uri_escaped(target, line, NULL, false);
    }
}

/* With the old request removed, and its method set. */
static void start(struct api *api, const char *target, struct api_upload *upload, GString *body)
{
    g_autofree char *url = g_strconcat(api->base, target, NULL);
    if (api->has_asked) {
        renew_token(api);
    }
    api->has_asked = true;
    api->body = body;
    api->upload = upload;
    api->awaits_upload = false;
    api->is_too_large = false;
    g_string_truncate(api->refusal, 0);
    (void)curl_easy_setopt(api->easy, CURLOPT_URL, url);
    (void)curl_easy_setopt(api->easy, CURLOPT_HTTPHEADER,
                           upload != NULL ? api->upload_headers : NULL);
    (void)curl_multi_add_handle(api->multi, api->easy);
}

void api_start(struct api *api, const char *target, GString *body)
{
    api_stop(api);
    (void)curl_easy_setopt(api->easy, CURLOPT_HTTPGET, 1L);
    start(api, target, NULL, body);
}

void api_start_upload(struct api *api, const char *target, struct api_upload *upload, GString *body)
{
    api_stop(api);
    /* Without a length, libcurl sends chunks. */
    curl_off_t length = upload->bytes > 0 ? (curl_off_t)upload->bytes : -1;
    (void)curl_easy_setopt(api->easy, CURLOPT_POST, 1L);
    (void)curl_easy_setopt(api->easy, CURLOPT_POSTFIELDSIZE_LARGE, length);
    start(api, target, upload, body);
}

void api_stop(struct api *api)
{
    (void)curl_multi_remove_handle(api->multi, api->easy);
}

const char *api_header(const struct api *api, const char *name)
{
    struct curl_header *header = NULL;
    CURLHcode result = curl_easy_header(api->easy, name, 0, CURLH_HEADER, -1, &header);
    return result == CURLHE_OK ? header->value : NULL;
}

bool api_was_refused(const struct api *api)
{
    return http_status(api) >= HTTP_BAD_REQUEST;
}

bool api_lacks_access(const struct api *api)
{
    return http_status(api) == HTTP_UNAUTHORIZED || http_status(api) == HTTP_FORBIDDEN;
}

/* For an answer that is not Tailrace's own. */
static const char *guess_cause(long status)
{
    if (status == HTTP_TOO_LARGE) {
        return "a proxy in front of the server limits the size of uploads";
    }
    return status >= HTTP_BAD_GATEWAY ? "a proxy there may be unable to reach the server"
                                      : "does --url name a Tailrace server?";
}

static void explain_refusal(const struct api *api, long status, struct error *err)
{
    bool may_pass = status >= HTTP_SERVER_ERROR || status == HTTP_TOO_MANY_REQUESTS;
    enum error_code code = may_pass ? ERROR_BUSY : ERROR_IO;
    yajl_val document = yajl_tree_parse(api->refusal->str, NULL, 0);
    yajl_val message =
        yajl_tree_get(document, (const char *[]){"error", "message", NULL}, yajl_t_string);
    yajl_val kind = yajl_tree_get(document, (const char *[]){"error", "code", NULL}, yajl_t_string);
    if (status == HTTP_UNAUTHORIZED && !api->has_token) {
        error_set(err, code, "%s needs a token; set TAILRACE_TOKEN, or give --token-file",
                  api->shown);
    } else if (message != NULL) {
        if (status == HTTP_BAD_REQUEST) {
            bool is_limit = kind != NULL && strcmp(kind->u.string, "limit") == 0;
            code = is_limit ? ERROR_LIMIT : ERROR_INVALID;
        }
        /* Released servers give an unknown route the same code as an unknown id. */
        bool lacks_route = g_str_has_prefix(message->u.string, "there is no route");
        error_set(err, code, "the server says: %s%s", message->u.string,
                  lacks_route ? " (it may be an older Tailrace than this command)" : "");
    } else {
        error_set(err, code, "%s answered with status %ld; %s", api->shown, status,
                  guess_cause(status));
    }
    yajl_tree_free(document);
}

static enum api_state conclude(const struct api *api, CURLcode result, struct error *err)
{
    long status = http_status(api);
    if (status > HTTP_OK) {
        explain_refusal(api, status, err);
    } else if (api->upload != NULL && api->upload->trouble != NULL) {
        error_set(err, ERROR_IO, "cannot read it: %s", api->upload->trouble);
    } else if (api->is_too_large) {
        error_set(err, ERROR_LIMIT, "an answer from %s is larger than 1GiB", api->shown);
    } else if (result == CURLE_COULDNT_CONNECT) {
        error_set(err, ERROR_BUSY,
                  "cannot connect to %s; start a server with 'tailrace up', or check --url",
                  api->shown);
    } else if (result == CURLE_PEER_FAILED_VERIFICATION) {
        error_set(err, ERROR_BUSY,
                  "the certificate of %s is not trusted (%s); check --ca and --url", api->shown,
                  api->cause);
    } else if (result == CURLE_SSL_CACERT_BADFILE && api->credentials.ca_path != NULL) {
        error_set(err, ERROR_INVALID, "cannot read --ca '%s' as PEM certificates",
                  api->credentials.ca_path);
    } else if (result == CURLE_SSL_CONNECT_ERROR) {
        error_set(err, ERROR_BUSY, "the TLS handshake with %s failed (%s); does it serve TLS?",
                  api->shown, api->cause);
    } else if (result != CURLE_OK) {
        error_set(err, ERROR_BUSY, "the connection to %s failed: %s", api->shown,
                  *api->cause != '\0' ? api->cause : curl_easy_strerror(result));
    } else {
        return API_FINISHED;
    }
    return API_FAILED;
}

static CURLMcode wait_for_work(struct api *api, int wait_ms)
{
    if (!api->awaits_upload) {
        return curl_multi_poll(api->multi, NULL, 0, wait_ms, NULL);
    }
    struct curl_waitfd file = {.fd = api->upload->fd, .events = CURL_WAIT_POLLIN};
    CURLMcode trouble = curl_multi_poll(api->multi, &file, 1, wait_ms, NULL);
    /* Resuming makes libcurl due at once, so doing it for nothing would spin. While it is paused,
     * not even a refusal ends the request. */
    if (api_was_refused(api) || poll(&(struct pollfd){.fd = file.fd, .events = POLLIN}, 1, 0) > 0) {
        api->awaits_upload = false;
        (void)curl_easy_pause(api->easy, CURLPAUSE_CONT);
    }
    return trouble;
}

enum api_state api_step(struct api *api, int wait_ms, struct error *err)
{
    int count = 0;
    CURLMcode trouble = wait_for_work(api, wait_ms);
    if (trouble == CURLM_OK) {
        trouble = curl_multi_perform(api->multi, &count);
    }
    if (trouble != CURLM_OK) {
        error_set(err, ERROR_IO, "libcurl failed: %s", curl_multi_strerror(trouble));
        return API_FAILED;
    }
    const CURLMsg *message = curl_multi_info_read(api->multi, &count);
    return message == NULL ? API_RUNNING : conclude(api, message->data.result, err);
}

static bool await_answer(struct api *api, struct error *err)
{
    int64_t tell_ns = clock_steady_ns() + QUIET_NS;
    struct progress progress = progress_start(clock_steady_ns());
    enum api_state state = API_RUNNING;
    while ((state = api_step(api, PROGRESS_EVERY_MS, err)) == API_RUNNING) {
        int64_t now_ns = clock_steady_ns();
        if (api->body->len == 0 && now_ns > tell_ns && !progress.is_wanted) {
            output_note("still waiting for %s", api->shown);
            tell_ns = INT64_MAX;
        }
        progress_show(&progress, now_ns, 0, 0, "waiting for the server");
    }
    progress_clear(&progress);
    return state == API_FINISHED;
}

bool api_fetch(struct api *api, const char *target, GString *body, struct error *err)
{
    api_start(api, target, g_string_truncate(body, 0));
    return await_answer(api, err);
}

bool api_send(struct api *api, const char *method, const char *target, const char *request,
              GString *body, struct error *err)
{
    api_stop(api);
    (void)curl_easy_setopt(api->easy, CURLOPT_POSTFIELDSIZE, (long)strlen(request));
    (void)curl_easy_setopt(api->easy, CURLOPT_POSTFIELDS, request);
    (void)curl_easy_setopt(api->easy, CURLOPT_CUSTOMREQUEST, method);
    start(api, target, NULL, g_string_truncate(body, 0));
    bool is_answered = await_answer(api, err);
    (void)curl_easy_setopt(api->easy, CURLOPT_CUSTOMREQUEST, NULL);
    (void)curl_easy_setopt(api->easy, CURLOPT_POSTFIELDS, NULL);
    return is_answered;
}
