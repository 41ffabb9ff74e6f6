#include "clients/cli/api.h"

#include <curl/curl.h>
#include <yajl/yajl_tree.h>

enum {
    CONNECT_SECONDS = 10,
    RECEIVE_BYTES = 256 << 10,
    REFUSAL_BYTES_MAX = 64 << 10,
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500,
};

struct api {
    char *base;
    char *shown;
    CURLM *multi;
    CURL *easy;
    GString *body;
    GString *refusal; /* The body, if the status is not 200. */
    bool is_too_large;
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
}

struct api *api_new(const char *url, struct error *err)
{
    CURLU *parsed = curl_url();
    if (!parse_url(parsed, url)) {
        error_set(err, ERROR_INVALID, "--url: '%.200s' is not a URL like http://127.0.0.1:7717",
                  url);
        curl_url_cleanup(parsed);
        return NULL;
    }
    (void)curl_global_init(CURL_GLOBAL_DEFAULT);
    struct api *api = g_new0(struct api, 1);
    api->multi = curl_multi_init();
    api->easy = curl_easy_init();
    api->refusal = g_string_new(NULL);
    api->base = url_without_slash(parsed);
    (void)curl_url_set(parsed, CURLUPART_USER, NULL, 0);
    (void)curl_url_set(parsed, CURLUPART_PASSWORD, NULL, 0);
    api->shown = url_without_slash(parsed);
    configure(api, parsed);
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
        g_string_append_uri_escaped(target, value, NULL, false);
    }
}

void api_start(struct api *api, const char *target, GString *body)
{
    g_autofree char *url = g_strconcat(api->base, target, NULL);
    (void)curl_multi_remove_handle(api->multi, api->easy);
    api->body = body;
    api->is_too_large = false;
    g_string_truncate(api->refusal, 0);
    (void)curl_easy_setopt(api->easy, CURLOPT_URL, url);
    (void)curl_multi_add_handle(api->multi, api->easy);
}

static void explain_refusal(const struct api *api, long status, struct error *err)
{
    bool may_pass = status >= HTTP_SERVER_ERROR || status == HTTP_TOO_MANY_REQUESTS;
    enum error_code code = may_pass ? ERROR_BUSY : ERROR_IO;
    yajl_val document = yajl_tree_parse(api->refusal->str, NULL, 0);
    yajl_val message =
        yajl_tree_get(document, (const char *[]){"error", "message", NULL}, yajl_t_string);
    if (message != NULL) {
        error_set(err, status == HTTP_BAD_REQUEST ? ERROR_INVALID : code, "the server says: %s",
                  message->u.string);
    } else {
        error_set(err, code, "%s answered with status %ld; does --url name a Tailrace server?",
                  api->shown, status);
    }
    yajl_tree_free(document);
}

static enum api_state conclude(const struct api *api, CURLcode result, struct error *err)
{
    long status = http_status(api);
    if (status != 0 && status != HTTP_OK) {
        explain_refusal(api, status, err);
    } else if (api->is_too_large) {
        error_set(err, ERROR_LIMIT, "an answer from %s is larger than 1GiB", api->shown);
    } else if (result == CURLE_COULDNT_CONNECT) {
        error_set(err, ERROR_BUSY,
                  "cannot connect to %s; start a server with 'tailrace up', or check --url",
                  api->shown);
    } else if (result != CURLE_OK) {
        error_set(err, ERROR_BUSY, "the connection to %s failed: %s", api->shown,
                  *api->cause != '\0' ? api->cause : curl_easy_strerror(result));
    } else {
        return API_FINISHED;
    }
    return API_FAILED;
}

enum api_state api_step(struct api *api, int wait_ms, struct error *err)
{
    int count = 0;
    CURLMcode trouble = curl_multi_poll(api->multi, NULL, 0, wait_ms, NULL);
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
