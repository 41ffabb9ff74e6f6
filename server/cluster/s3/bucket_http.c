#include "server/cluster/s3/bucket_http.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/http/url.h"

#include <curl/curl.h>
#include <openssl/evp.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define SHA256_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define CANCELLED "the server is stopping"

enum {
    IDLE_LINES_MAX = 16,
    CHUNK_BYTES = 256 << 10,
    COMPLAINT_BYTES_MAX = 64 << 10,
    POLL_MS = 250,
    /* So that a trickle ends too, a request may take this long, and more for what it has moved. */
    TRICKLE_GRACE_MS = 15000,
    TRICKLE_BYTES_PER_MS = 32,
    /* S3 is silent while it stores an upload, which takes the longer the larger that is. */
    STORED_BYTES_PER_MS = 32 << 10,
};

struct bucket_http {
    const char *endpoint;
    const struct bucket_keys *keys;
    GAsyncQueue *idle_lines; /* Each is a CURLM, which keeps its connection. */
    atomic_bool is_cancelled;
    int cancel_fd; /* Readable from then on. */
};

struct transfer {
    const struct bucket_request *request;
    struct bucket_answer *answer;
    CURL *easy;
    uint64_t read_bytes;     /* Of the request's body. */
    uint64_t received_bytes; /* Of the answer's. */
    bool is_cut;             /* By this side, which has set the outcome. */
    char failure[CURL_ERROR_SIZE];
};

static void close_line(void *line)
{
    (void)curl_multi_cleanup(line);
}

struct bucket_http *bucket_http_new(const char *endpoint, const struct bucket_keys *keys,
                                    struct error *err)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        error_set(err, ERROR_IO, "cannot start libcurl");
        return NULL;
    }
    struct bucket_http *http = g_new0(struct bucket_http, 1);
    http->endpoint = endpoint;
    http->keys = keys;
    http->idle_lines = g_async_queue_new_full(close_line);
    http->cancel_fd = eventfd(0, EFD_CLOEXEC);
    if (http->cancel_fd < 0) {
        error_from_errno(err, "cannot make an eventfd for S3");
        bucket_http_free(http);
        return NULL;
    }
    return http;
}

void bucket_http_free(struct bucket_http *http)
{
    if (http == NULL) {
        return;
    }
    g_async_queue_unref(http->idle_lines);
    if (http->cancel_fd >= 0) {
        (void)close(http->cancel_fd);
    }
    curl_global_cleanup();
    g_free(http);
}

void bucket_http_cancel(struct bucket_http *http)
{
    http->is_cancelled = true;
    (void)eventfd_write(http->cancel_fd, 1);
}

void bucket_http_pause(struct bucket_http *http, int ms)
{
    (void)poll(&(struct pollfd){.fd = http->cancel_fd, .events = POLLIN}, 1, ms);
}

/* The request's body. */

static bool read_body(const struct bucket_body *body, uint64_t offset, void *to, size_t bytes,
                      struct error *err)
{
    if (body->data != NULL) {
        memcpy(to, (const char *)body->data + offset, bytes);
        return true;
    }
    ssize_t got = file_read_at(body->fd, to, bytes, (off_t)offset);
    if (got < 0) {
        return error_from_errno(err, "cannot read the file to upload");
    }
    return (size_t)got == bytes || error_set(err, ERROR_IO, "the file to upload ends early");
}

static void write_digests(struct bucket_body *body, EVP_MD_CTX *sha256, EVP_MD_CTX *md5)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    (void)EVP_DigestFinal(sha256, digest, &size);
    for (size_t i = 0; i < size; i++) {
        g_snprintf(body->sha256 + 2 * i, 3, "%02x", digest[i]);
    }
    (void)EVP_DigestFinal(md5, digest, &size);
    (void)EVP_EncodeBlock((unsigned char *)body->md5, digest, (int)size);
}

bool bucket_http_digest(struct bucket_http *http, struct bucket_body *body, struct error *err)
{
    EVP_MD_CTX *sha256 = EVP_MD_CTX_new();
    EVP_MD_CTX *md5 = EVP_MD_CTX_new();
    char *chunk = g_malloc(CHUNK_BYTES);
    bool is_fine = (sha256 != NULL && md5 != NULL && EVP_DigestInit(sha256, EVP_sha256()) == 1 &&
                    EVP_DigestInit(md5, EVP_md5()) == 1) ||
                   error_set(err, ERROR_IO, "OpenSSL has no SHA-256 or no MD5");
    for (uint64_t at = 0; is_fine && at < body->bytes; at += CHUNK_BYTES) {
        size_t bytes = MIN(body->bytes - at, CHUNK_BYTES);
        is_fine = http->is_cancelled ? error_set(err, ERROR_BUSY, CANCELLED)
                                     : read_body(body, at, chunk, bytes, err);
        if (is_fine) {
            (void)EVP_DigestUpdate(sha256, chunk, bytes);
            (void)EVP_DigestUpdate(md5, chunk, bytes);
        }
    }
    if (is_fine) {
        write_digests(body, sha256, md5);
    }
    g_free(chunk);
    EVP_MD_CTX_free(sha256);
    EVP_MD_CTX_free(md5);
    return is_fine;
}

static void cut(struct transfer *transfer, enum bucket_outcome outcome, const char *cause)
{
    transfer->is_cut = true;
    transfer->answer->outcome = outcome;
    g_strlcpy(transfer->answer->cause, cause, sizeof transfer->answer->cause);
}

static size_t on_read(char *to, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct bucket_body *body = transfer->request->body;
    size_t bytes = MIN(size * count, body->bytes - transfer->read_bytes);
    struct error err;
    if (!read_body(body, transfer->read_bytes, to, bytes, &err)) {
        cut(transfer, BUCKET_ABANDONED, err.message);
        return CURL_READFUNC_ABORT;
    }
    transfer->read_bytes += bytes;
    return bytes;
}

/* libcurl starts over when a kept connection turns out to be closed. */
static int on_seek(void *context, curl_off_t offset, int origin G_GNUC_UNUSED)
{
    struct transfer *transfer = context;
    transfer->read_bytes = (uint64_t)offset;
    return CURL_SEEKFUNC_OK;
}

/* The answer's body. Each returns whether to go on. */

static const char *find_header(struct transfer *transfer, const char *name)
{
    struct curl_header *header = NULL;
    return curl_easy_header(transfer->easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : "";
}

static bool take_complaint(struct transfer *transfer, const char *data, size_t bytes)
{
    if (transfer->received_bytes + bytes > COMPLAINT_BYTES_MAX) {
        cut(transfer, BUCKET_ANSWERED, "");
        return false;
    }
    g_string_append_len(transfer->answer->complaint, data, (gssize)bytes);
    return true;
}

static bool take_all(struct transfer *transfer, const char *data, size_t bytes)
{
    const struct bucket_request *request = transfer->request;
    if (transfer->received_bytes + bytes > MIN(request->bytes, G_MAXUINT)) {
        cut(transfer, BUCKET_TOO_LARGE, "the answer is larger than it may be");
        return false;
    }
    g_byte_array_append(request->out, (const guint8 *)data, (guint)bytes);
    return true;
}

static bool take_part(struct transfer *transfer, const char *data, size_t bytes)
{
    if (transfer->received_bytes == 0) {
        g_autofree char *start =
            g_strdup_printf("bytes %ju-", (uintmax_t)transfer->request->offset);
        if (!g_str_has_prefix(find_header(transfer, "Content-Range"), start)) {
            cut(transfer, BUCKET_BROKEN, "it sent another range than was asked for");
            return false;
        }
    }
    return take_all(transfer, data, bytes);
}

/* HTTP lets a server answer a range with the whole. */
static bool pick_part(struct transfer *transfer, const char *data, size_t bytes)
{
    const struct bucket_request *request = transfer->request;
    uint64_t at = transfer->received_bytes;
    uint64_t end = request->offset + request->bytes;
    uint64_t from = MAX(at, request->offset);
    uint64_t to = MIN(at + bytes, end);
    if (from < to) {
        g_byte_array_append(request->out, (const guint8 *)data + (from - at), (guint)(to - from));
    }
    if (at + bytes > end) {
        cut(transfer, BUCKET_ANSWERED, "");
    }
    return !transfer->is_cut;
}

static size_t on_write(const char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t bytes = size * count;
    long status = 0;
    (void)curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    bool goes_on = false;
    if (status / 100 != 2 || transfer->request->out == NULL) {
        goes_on = take_complaint(transfer, data, bytes);
    } else if (!transfer->request->is_range) {
        goes_on = take_all(transfer, data, bytes);
    } else if (status == 206) {
        goes_on = take_part(transfer, data, bytes);
    } else {
        goes_on = pick_part(transfer, data, bytes);
    }
    transfer->received_bytes += bytes;
    return goes_on ? bytes : 0;
}

/* The request. */

static struct curl_slist *add_header(struct curl_slist *headers, const char *name,
                                     const char *value)
{
    g_autofree char *line = g_strconcat(name, ": ", value, NULL);
    return curl_slist_append(headers, line);
}

/* libcurl signs all of these, and takes the body's hash from the first. */
static struct curl_slist *make_headers(const struct bucket_keys *keys,
                                       const struct bucket_body *body)
{
    struct curl_slist *headers =
        add_header(NULL, "x-amz-content-sha256", body != NULL ? body->sha256 : SHA256_OF_NOTHING);
    if (body != NULL) {
        headers = add_header(headers, "Content-MD5", body->md5);
    }
    if (keys->token != NULL) {
        headers = add_header(headers, "x-amz-security-token", keys->token);
    }
    return headers;
}

static void set_route(const struct bucket_http *http, CURL *easy, const char *target)
{
    g_autofree char *url = g_strconcat(http->endpoint, target, NULL);
    (void)curl_easy_setopt(easy, CURLOPT_URL, url);
    if (url_is_loopback(http->endpoint)) {
        /* To a proxy, that address would mean the proxy's own machine. */
        (void)curl_easy_setopt(easy, CURLOPT_PROXY, "");
    }
    if (http->keys->ca_path != NULL) {
        (void)curl_easy_setopt(easy, CURLOPT_CAINFO, http->keys->ca_path);
        (void)curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    if (http->keys->id != NULL) {
        g_autofree char *scope = g_strconcat("aws:amz:", http->keys->region, ":s3", NULL);
        (void)curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, scope);
        (void)curl_easy_setopt(easy, CURLOPT_USERNAME, http->keys->id);
        (void)curl_easy_setopt(easy, CURLOPT_PASSWORD, http->keys->secret);
    }
    (void)curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    (void)curl_easy_setopt(easy, CURLOPT_USERAGENT, "tailrace/" TAILRACE_VERSION);
    (void)curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Otherwise giving up waits for a name's lookup to end. */
    (void)curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
}

static void set_content(struct transfer *transfer)
{
    const struct bucket_request *request = transfer->request;
    CURL *easy = transfer->easy;
    (void)curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    (void)curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->failure);
    (void)curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_write);
    (void)curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    (void)curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)CHUNK_BYTES);
    if (request->is_range) {
        g_autofree char *range = g_strdup_printf("%ju-%ju", (uintmax_t)request->offset,
                                                 (uintmax_t)(request->offset + request->bytes - 1));
        (void)curl_easy_setopt(easy, CURLOPT_RANGE, range);
    }
    if (request->body != NULL) {
        (void)curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        (void)curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body->bytes);
        (void)curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)CHUNK_BYTES);
        (void)curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_read);
        (void)curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
        (void)curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
        (void)curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
    }
}

static void end(struct transfer *transfer, CURLcode result)
{
    if (transfer->is_cut) {
        return;
    }
    const char *cause =
        transfer->failure[0] != '\0' ? transfer->failure : curl_easy_strerror(result);
    if (result == CURLE_OK) {
        cut(transfer, BUCKET_ANSWERED, "");
    } else if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
        cut(transfer, BUCKET_UNTRUSTED, cause);
    } else {
        cut(transfer, BUCKET_BROKEN, cause);
    }
}

struct pace {
    uint64_t bytes;
    int64_t running_ms;
    int64_t silent_ms;
};

static void check_pace(struct transfer *transfer, struct pace *pace, int64_t passed_ms,
                       int silence_ms)
{
    uint64_t bytes = transfer->read_bytes + transfer->received_bytes;
    pace->running_ms += passed_ms;
    pace->silent_ms = bytes == pace->bytes ? pace->silent_ms + passed_ms : 0;
    pace->bytes = bytes;
    if (pace->silent_ms > silence_ms + (int64_t)(transfer->read_bytes / STORED_BYTES_PER_MS)) {
        cut(transfer, BUCKET_BROKEN, "it does not answer");
    } else if (pace->running_ms > TRICKLE_GRACE_MS + (int64_t)(bytes / TRICKLE_BYTES_PER_MS)) {
        cut(transfer, BUCKET_BROKEN, "it is too slow");
    }
}

static void run(struct bucket_http *http, CURLM *line, struct transfer *transfer, int silence_ms)
{
    struct pace pace = {0};
    int64_t then_ms = clock_steady_ns() / NS_PER_MS;
    while (!http->is_cancelled) {
        int count = 0;
        CURLMcode result = curl_multi_perform(line, &count);
        const CURLMsg *message = curl_multi_info_read(line, &count);
        int64_t now_ms = clock_steady_ns() / NS_PER_MS;
        if (result != CURLM_OK) {
            cut(transfer, BUCKET_BROKEN, curl_multi_strerror(result));
        } else if (message != NULL) {
            end(transfer, message->data.result);
        } else if (!transfer->is_cut) {
            /* A pause of this process is not S3's silence. */
            check_pace(transfer, &pace, MIN(now_ms - then_ms, 4 * POLL_MS), silence_ms);
        }
        if (transfer->is_cut) {
            return;
        }
        then_ms = now_ms;
        struct curl_waitfd cancel = {.fd = http->cancel_fd, .events = CURL_WAIT_POLLIN};
        (void)curl_multi_poll(line, &cancel, 1, POLL_MS, NULL);
    }
    cut(transfer, BUCKET_ABANDONED, CANCELLED);
}

static CURLM *take_line(struct bucket_http *http)
{
    CURLM *line = g_async_queue_try_pop(http->idle_lines);
    return line != NULL ? line : curl_multi_init();
}

/* The last one used is the least likely to have been closed, so it is taken first. */
static void give_back(struct bucket_http *http, CURLM *line)
{
    if (g_async_queue_length(http->idle_lines) < IDLE_LINES_MAX) {
        g_async_queue_push_front(http->idle_lines, line);
    } else {
        close_line(line);
    }
}

void bucket_http_send(struct bucket_http *http, const struct bucket_request *request,
                      int silence_ms, struct bucket_answer *answer)
{
    *answer = (struct bucket_answer){.complaint = g_string_truncate(answer->complaint, 0)};
    if (request->out != NULL) {
        g_byte_array_set_size(request->out, 0);
    }
    struct transfer transfer = {.request = request, .answer = answer, .easy = curl_easy_init()};
    CURLM *line = transfer.easy != NULL ? take_line(http) : NULL;
    if (line == NULL) {
        cut(&transfer, BUCKET_BROKEN, "cannot start libcurl");
        curl_easy_cleanup(transfer.easy);
        return;
    }
    struct curl_slist *headers = make_headers(http->keys, request->body);
    (void)curl_easy_setopt(transfer.easy, CURLOPT_HTTPHEADER, headers);
    set_route(http, transfer.easy, request->target);
    set_content(&transfer);
    (void)curl_multi_add_handle(line, transfer.easy);
    run(http, line, &transfer, silence_ms);
    (void)curl_easy_getinfo(transfer.easy, CURLINFO_RESPONSE_CODE, &answer->status);
    g_strlcpy(answer->region, find_header(&transfer, "x-amz-bucket-region"), sizeof answer->region);
    (void)curl_multi_remove_handle(line, transfer.easy);
    curl_easy_cleanup(transfer.easy);
    curl_slist_free_all(headers);
    give_back(http, line);
}
