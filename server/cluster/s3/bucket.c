#include "server/cluster/s3/bucket.h"

#include "common/base/clock.h"
#include "common/base/metrics.h"
#include "server/cluster/s3/bucket_http.h"
#include "server/cluster/s3/bucket_url.h"
#include "server/cluster/s3/bucket_xml.h"

#include <stdatomic.h>

#define PROBE_KEY "probe"

enum {
    TRIES_MAX = 4,
    FIRST_PAUSE_MS = 100, /* The most; each later one may be twice as long. */
    /* All the tries together wait about this long for an S3 that is silent. */
    PATIENCE_MS = 10000,
    /* A kept connection may be dead, so a read leaves time for a second try. */
    FIRST_READ_SILENCE_MS = 4000,
    SILENCE_MS_MIN = 2000,
    PAGE_BYTES_MAX = 8 << 20,
    LISTING_PAGES_MAX = 10000,
    QUOTE_BYTES_MAX = 200,
};

struct bucket {
    struct bucket_url url;
    struct bucket_keys keys;
    struct bucket_http *http;
    char *location;
    atomic_uint_fast64_t requests;
    atomic_uint_fast64_t failures;
    atomic_uint_fast64_t read_bytes;
    atomic_uint_fast64_t written_bytes;
};

enum verdict {
    VERDICT_DONE,
    VERDICT_TRY_AGAIN,
    VERDICT_FAILED,
    VERDICT_NO_BUCKET,
    VERDICT_EXISTS, /* The bucket that was to be made. */
};

struct bucket *bucket_new(const char *url, struct error *err)
{
    struct bucket *bucket = g_new0(struct bucket, 1);
    if (bucket_url_parse(url, &bucket->url, err) && bucket_keys_read(&bucket->keys, err)) {
        bucket->http = bucket_http_new(bucket->url.endpoint, &bucket->keys, err);
    }
    if (bucket->http == NULL) {
        bucket_free(bucket);
        return NULL;
    }
    bucket->location = g_strconcat(bucket->url.name, "/", bucket->url.prefix, NULL);
    bucket->location[strlen(bucket->location) - 1] = '\0';
    return bucket;
}

void bucket_free(struct bucket *bucket)
{
    if (bucket != NULL) {
        bucket_http_free(bucket->http);
        bucket_keys_clear(&bucket->keys);
        bucket_url_clear(&bucket->url);
        g_free(bucket->location);
        g_free(bucket);
    }
}

const char *bucket_location(const struct bucket *bucket)
{
    return bucket->location;
}

void bucket_cancel(struct bucket *bucket)
{
    bucket_http_cancel(bucket->http);
}

/* Answers. */

static void append_quote(const struct bucket *bucket, GString *out, const char *before,
                         const char *foreign)
{
    if (foreign != NULL && foreign[0] != '\0') {
        g_autoptr(GString) text = g_string_new(foreign);
        bucket_keys_hide(&bucket->keys, text);
        g_string_append(out, before);
        text_append_printable(out, text_cut(text_of(text->str), QUOTE_BYTES_MAX));
    }
}

static void append_advice(const struct bucket *bucket, GString *out,
                          const struct bucket_answer *answer, const struct bucket_xml *xml)
{
    const char *region = xml->region != NULL ? xml->region : answer->region;
    bool is_redirect = answer->status / 100 == 3;
    if (region[0] != '\0' && strcmp(region, bucket->keys.region) != 0 &&
        (is_redirect || answer->status == 400)) {
        append_quote(bucket, out, "; set AWS_REGION, and the endpoint in --s3, to the region ",
                     region);
    } else if (is_redirect) {
        append_quote(bucket, out, "; no redirect is followed, so give --s3 the endpoint of region ",
                     bucket->keys.region);
    } else if (answer->status == 401 || answer->status == 403) {
        g_string_append(out, bucket->keys.id == NULL
                                 ? "; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                                 : "; check the keys in AWS_* and what they may do");
    }
}

static bool may_pass(long status, const char *code)
{
    static const char *const codes[] = {"BadDigest",
                                        "IncompleteBody",
                                        "OperationAborted",
                                        "RequestTimeout",
                                        "SlowDown",
                                        "XAmzContentSHA256Mismatch",
                                        NULL};
    return (status >= 500 && status != 501) || status == 408 || status == 429 ||
           g_strv_contains(codes, code);
}

static enum verdict judge_refusal(const struct bucket *bucket, const struct bucket_answer *answer,
                                  struct error *err)
{
    struct bucket_xml xml =
        bucket_xml_parse((struct text){answer->complaint->str, answer->complaint->len});
    g_autoptr(GString) cause = g_string_new(NULL);
    append_quote(bucket, cause, " ", xml.code);
    append_quote(bucket, cause, ": ", xml.message);
    if (g_str_has_suffix(cause->str, ".")) {
        g_string_truncate(cause, cause->len - 1);
    }
    append_advice(bucket, cause, answer, &xml);
    error_set(err, ERROR_INVALID, "it answered %ld%s", answer->status, cause->str);

    const char *code = xml.code != NULL ? xml.code : "";
    enum verdict verdict = VERDICT_FAILED;
    if (may_pass(answer->status, code)) {
        err->code = ERROR_BUSY;
        verdict = VERDICT_TRY_AGAIN;
    } else if (strcmp(code, "NoSuchBucket") == 0) {
        verdict = VERDICT_NO_BUCKET;
    } else if (g_str_has_prefix(code, "BucketAlready")) {
        verdict = VERDICT_EXISTS;
    } else if (strcmp(code, "NoSuchKey") == 0 || answer->status == 416) {
        err->code = ERROR_NOT_FOUND;
    } else if (answer->status == 404) {
        /* A proxy says so while it has no route, which does not mean that an object is gone. */
        err->code = ERROR_BUSY;
    }
    bucket_xml_clear(&xml);
    return verdict;
}

static enum verdict judge(const struct bucket *bucket, const struct bucket_request *request,
                          const struct bucket_answer *answer, struct error *err)
{
    switch (answer->outcome) {
    case BUCKET_ANSWERED:
        break;
    case BUCKET_BROKEN:
        error_set(err, ERROR_BUSY, "%s", answer->cause);
        return VERDICT_TRY_AGAIN;
    case BUCKET_TOO_LARGE:
        error_set(err, request->is_range ? ERROR_BUSY : ERROR_LIMIT, "%s", answer->cause);
        return VERDICT_FAILED;
    case BUCKET_UNTRUSTED:
        error_set(err, ERROR_INVALID, "%s; AWS_CA_BUNDLE names the certificates to trust",
                  answer->cause);
        return VERDICT_FAILED;
    case BUCKET_ABANDONED:
        error_set(err, ERROR_BUSY, "%s", answer->cause);
        return VERDICT_FAILED;
    }
    if (answer->status / 100 != 2) {
        return judge_refusal(bucket, answer, err);
    }
    if (request->is_range && request->out->len != request->bytes) {
        error_set(err, ERROR_NOT_FOUND, "the object ends before byte %ju",
                  (uintmax_t)(request->offset + request->bytes));
        return VERDICT_FAILED;
    }
    return VERDICT_DONE;
}

/* Requests. */

static void count(struct bucket *bucket, const struct bucket_request *request, bool is_done)
{
    bucket->requests++;
    if (is_done) {
        bucket->read_bytes += request->out != NULL ? request->out->len : 0;
        bucket->written_bytes += request->body != NULL ? request->body->bytes : 0;
    } else {
        bucket->failures++;
    }
}

/* Each of these requests can be repeated without harm. */
static enum verdict ask(struct bucket *bucket, const struct bucket_request *request,
                        struct error *err)
{
    g_autoptr(GString) complaint = g_string_new(NULL);
    struct bucket_answer answer = {.complaint = complaint};
    int64_t end_ms = clock_steady_ns() / NS_PER_MS + PATIENCE_MS;
    int silence_ms = request->body == NULL ? FIRST_READ_SILENCE_MS : PATIENCE_MS;
    for (int tries = 1;; tries++) {
        bucket_http_send(bucket->http, request, silence_ms, &answer);
        enum verdict verdict = judge(bucket, request, &answer, err);
        count(bucket, request, verdict == VERDICT_DONE);
        silence_ms = (int)(end_ms - clock_steady_ns() / NS_PER_MS);
        if (verdict != VERDICT_TRY_AGAIN || tries == TRIES_MAX || silence_ms < SILENCE_MS_MIN) {
            return verdict;
        }
        int pause_ms = FIRST_PAUSE_MS << (tries - 1);
        bucket_http_pause(bucket->http, g_random_int_range(pause_ms / 2, pause_ms));
    }
}

static bool explain(const struct bucket *bucket, const char *verb, const char *key,
                    struct error *err)
{
    /* A long prefix must leave room for the cause. */
    struct text location = text_cut(text_of(bucket->location), 80);
    return error_prefix(err, "cannot %s '%.*s/%s' in S3 at %s", verb, (int)location.size,
                        location.data, key, bucket->url.endpoint);
}

static bool ask_object(struct bucket *bucket, const char *key, struct bucket_request request,
                       struct error *err)
{
    g_autofree char *path = g_strconcat("/", bucket->location, "/", key, NULL);
    g_autofree char *target = g_uri_escape_string(path, "/", false);
    request.target = target;
    return ask(bucket, &request, err) == VERDICT_DONE;
}

static bool put(struct bucket *bucket, const char *key, struct bucket_body body, struct error *err)
{
    return (bucket_http_digest(bucket->http, &body, err) &&
            ask_object(bucket, key, (struct bucket_request){.method = "PUT", .body = &body},
                       err)) ||
           explain(bucket, "write", key, err);
}

bool bucket_put(struct bucket *bucket, const char *key, const void *data, size_t size,
                struct error *err)
{
    return put(bucket, key, (struct bucket_body){.data = size > 0 ? data : "", .bytes = size}, err);
}

bool bucket_put_file(struct bucket *bucket, const char *key, int fd, uint64_t bytes,
                     struct error *err)
{
    return put(bucket, key, (struct bucket_body){.fd = fd, .bytes = bytes}, err);
}

bool bucket_get(struct bucket *bucket, const char *key, uint64_t offset, size_t bytes,
                GByteArray *out, struct error *err)
{
    struct bucket_request request = {
        .method = "GET", .out = out, .is_range = true, .offset = offset, .bytes = bytes};
    g_byte_array_set_size(out, 0);
    return bytes == 0 || ask_object(bucket, key, request, err) || explain(bucket, "read", key, err);
}

bool bucket_get_all(struct bucket *bucket, const char *key, size_t bytes_max, GByteArray *out,
                    struct error *err)
{
    struct bucket_request request = {.method = "GET", .out = out, .bytes = bytes_max};
    return ask_object(bucket, key, request, err) || explain(bucket, "read", key, err);
}

bool bucket_delete(struct bucket *bucket, const char *key, struct error *err)
{
    return ask_object(bucket, key, (struct bucket_request){.method = "DELETE"}, err) ||
           err->code == ERROR_NOT_FOUND || explain(bucket, "delete", key, err);
}

/* Listings. */

/* `token` may be NULL. On success, clear `page`. */
static enum verdict list_page(struct bucket *bucket, const char *start, const char *token,
                              int keys_max, struct bucket_xml *page, struct error *err)
{
    /* libcurl signs the query as it stands, so it must be in order and wholly encoded. */
    g_autoptr(GString) target = g_string_new(NULL);
    g_string_printf(target, "/%s?", bucket->url.name);
    if (token != NULL) {
        g_string_append(target, "continuation-token=");
        g_string_append_uri_escaped(target, token, NULL, false);
        g_string_append_c(target, '&');
    }
    g_string_append_printf(target, "list-type=2&max-keys=%d&prefix=", keys_max);
    g_string_append_uri_escaped(target, bucket->url.prefix, NULL, false);
    g_string_append_uri_escaped(target, start, NULL, false);

    g_autoptr(GByteArray) body = g_byte_array_new();
    struct bucket_request request = {
        .method = "GET", .target = target->str, .out = body, .bytes = PAGE_BYTES_MAX};
    enum verdict verdict = ask(bucket, &request, err);
    if (verdict != VERDICT_DONE) {
        return verdict;
    }
    *page = bucket_xml_parse((struct text){(const char *)body->data, body->len});
    if (!page->is_listing) {
        bucket_xml_clear(page);
        error_set(err, ERROR_INVALID, "the answer is no listing; is --s3 an S3 endpoint?");
        return VERDICT_FAILED;
    }
    return VERDICT_DONE;
}

static bool take_keys(const struct bucket *bucket, const char *start, const struct bucket_xml *page,
                      GPtrArray *keys, struct error *err)
{
    size_t prefix_bytes = strlen(bucket->url.prefix);
    for (guint i = 0; i < page->keys->len; i++) {
        const char *key = page->keys->pdata[i];
        if (!g_str_has_prefix(key, bucket->url.prefix) ||
            !g_str_has_prefix(key + prefix_bytes, start)) {
            return error_set(err, ERROR_BUSY, "it lists a key that was not asked for");
        }
        g_ptr_array_add(keys, g_strdup(key + prefix_bytes));
    }
    return true;
}

static bool list_pages(struct bucket *bucket, const char *start, GPtrArray *keys, struct error *err)
{
    g_autofree char *token = NULL;
    for (int pages = 0; pages < LISTING_PAGES_MAX; pages++) {
        struct bucket_xml page;
        if (list_page(bucket, start, token, 1000, &page, err) != VERDICT_DONE) {
            return false;
        }
        bool is_fine = take_keys(bucket, start, &page, keys, err);
        bool is_last = !page.is_truncated;
        bool moves_on = page.next_token != NULL && g_strcmp0(page.next_token, token) != 0;
        g_free(token);
        token = g_steal_pointer(&page.next_token);
        bucket_xml_clear(&page);
        if (!is_fine || is_last) {
            return is_fine;
        }
        if (!moves_on) {
            return error_set(err, ERROR_BUSY, "the listing breaks off with no way to go on");
        }
    }
    return error_set(err, ERROR_LIMIT, "the listing has more than %d pages", LISTING_PAGES_MAX);
}

GPtrArray *bucket_list(struct bucket *bucket, const char *start, struct error *err)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    if (!list_pages(bucket, start, keys, err)) {
        explain(bucket, "list", start, err);
        return NULL;
    }
    return g_steal_pointer(&keys);
}

/* The first use. */

static bool make_bucket(struct bucket *bucket, struct error *err)
{
    /* AWS wants to be told any region but its first, and refuses to be told that one. */
    g_autofree char *settings =
        strcmp(bucket->keys.region, BUCKET_DEFAULT_REGION) == 0
            ? g_strdup("")
            : g_strconcat("<CreateBucketConfiguration "
                          "xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"><LocationConstraint>",
                          bucket->keys.region, "</LocationConstraint></CreateBucketConfiguration>",
                          NULL);
    g_autofree char *target = g_strconcat("/", bucket->url.name, NULL);
    struct bucket_body body = {.data = settings, .bytes = strlen(settings)};
    struct bucket_request request = {.method = "PUT", .target = target, .body = &body};
    enum verdict verdict =
        bucket_http_digest(bucket->http, &body, err) ? ask(bucket, &request, err) : VERDICT_FAILED;
    return verdict == VERDICT_DONE || verdict == VERDICT_EXISTS ||
           error_prefix(err, "S3 at %s has no bucket '%s', and cannot make it",
                        bucket->url.endpoint, bucket->url.name);
}

bool bucket_check(struct bucket *bucket, struct error *err)
{
    struct bucket_xml page;
    enum verdict verdict = list_page(bucket, PROBE_KEY, NULL, 1, &page, err);
    if (verdict == VERDICT_DONE) {
        bucket_xml_clear(&page);
    } else if (verdict != VERDICT_NO_BUCKET) {
        return explain(bucket, "list", "", err);
    } else if (!make_bucket(bucket, err)) {
        return false;
    }
    /* Keys that may only list would otherwise show when the first segment is due. Another server
     * may delete the probe at any moment. */
    g_autoptr(GByteArray) content = g_byte_array_new();
    return bucket_put(bucket, PROBE_KEY, "", 0, err) &&
           (bucket_get_all(bucket, PROBE_KEY, 0, content, err) || err->code == ERROR_NOT_FOUND) &&
           bucket_delete(bucket, PROBE_KEY, err);
}

void bucket_write_metrics(struct bucket *bucket, GString *out)
{
    metrics_counter(out, "tailrace_s3_requests_total", "Requests to S3, counting each try.",
                    (double)bucket->requests);
    metrics_counter(out, "tailrace_s3_failures_total", "Those that failed or were refused.",
                    (double)bucket->failures);
    metrics_counter(out, "tailrace_s3_read_bytes_total", "Bytes read from S3.",
                    (double)bucket->read_bytes);
    metrics_counter(out, "tailrace_s3_written_bytes_total", "Bytes written to S3.",
                    (double)bucket->written_bytes);
}
