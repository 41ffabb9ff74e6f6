#include "server/export/export.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "server/export/maker.h"
#include "server/query/parameters.h"

#include <pthread.h>

enum {
    EXPORTS_MAX = 16,
    SEND_BYTES = 256 << 10,
};

/* A worker fills one buffer while the other is sent. */
struct download {
    struct exports *exports;
    struct http_conn *conn; /* NULL once it has ended. */
    bool has_started;
    bool is_cut;
    GString *sending;
    size_t sent_bytes;

    /* The workers', while there are jobs. */
    struct maker maker;
    GString *filling;

    unsigned jobs;
    struct job fill;
    /* It does not wait for `fill` to be done: when the server stops, the workers are gone by then.
     * The lock keeps the two apart. */
    struct job release;
    pthread_mutex_t lock;
    bool is_released;
};

static void fill(void *context, struct bench *bench)
{
    struct download *download = context;
    pthread_mutex_lock(&download->lock);
    if (!download->is_released) {
        maker_work(&download->maker, bench, download->filling);
    }
    pthread_mutex_unlock(&download->lock);
}

static void release(void *context, struct bench *bench G_GNUC_UNUSED)
{
    struct download *download = context;
    pthread_mutex_lock(&download->lock);
    maker_clear(&download->maker);
    download->is_released = true;
    pthread_mutex_unlock(&download->lock);
}

static void submit(struct download *download, struct job *job)
{
    download->jobs++;
    workers_submit(download->exports->workers, job);
}

static void end(void *state)
{
    struct download *download = state;
    download->conn = NULL;
    submit(download, &download->release);
}

static void start_stream(struct download *download)
{
    const struct maker *maker = &download->maker;
    add_file_headers(download->conn, maker->format->extension, maker->outline.lost,
                     maker->warnings);
    add_count_header(download->conn, "Tailrace-Events-Most", maker->outline.events_most);
    http_start_stream(download->conn, maker->format->content_type);
    download->has_started = true;
}

static void fail(struct download *download)
{
    const struct error *err = &download->maker.err;
    struct http_conn *conn = download->conn;
    log_warn("an export failed: %s", err->message);
    if (download->has_started) {
        download->is_cut = true;
        http_close(conn, CLOSE_SERVER_FAILED, err->message);
    } else {
        http_reply_error(conn, err);
        end(download);
    }
}

/* Does what is due. While a job is out, nothing is. */
static void advance(struct download *download)
{
    if (download->jobs > 0) {
        return;
    }
    enum maker_stage stage = download->maker.stage;
    if (stage == MAKER_FAILED) {
        fail(download);
        return;
    }
    if (stage != MAKER_SURVEYING && !download->has_started) {
        start_stream(download);
    }
    if (download->sending->len == 0 && download->filling->len > 0) {
        GString *empty = download->sending;
        download->sending = download->filling;
        download->filling = empty;
        http_want_write(download->conn);
    }
    if (stage == MAKER_ENDED && download->sending->len == 0) {
        http_finish_stream(download->conn);
        end(download);
    } else if (stage != MAKER_ENDED && download->filling->len < MAKER_CHUNK_BYTES) {
        submit(download, &download->fill);
    }
}

static void on_writable(void *state)
{
    struct download *download = state;
    GString *sending = download->sending;
    if (download->is_cut || sending->len == 0) {
        return;
    }
    size_t size = MIN(sending->len - download->sent_bytes, SEND_BYTES);
    http_send(download->conn, sending->str + download->sent_bytes, size, true);
    download->sent_bytes += size;
    if (download->sent_bytes < sending->len) {
        http_want_write(download->conn);
    } else {
        download->sent_bytes = 0;
        g_string_truncate(sending, 0);
        advance(download);
    }
}

static void on_job_done(void *context)
{
    struct download *download = context;
    download->jobs--;
    if (download->conn != NULL) {
        advance(download);
    } else if (download->jobs == 0) {
        download->exports->count--;
        pthread_mutex_destroy(&download->lock);
        g_string_free(download->sending, TRUE);
        g_string_free(download->filling, TRUE);
        g_free(download);
    }
}

static bool parse(const struct http_conn *conn, struct maker *maker, struct error *err)
{
    int64_t now_ns = clock_wall_ns();
    *maker = (struct maker){.range = {INT64_MIN, INT64_MAX}, .with_frames = true};
    maker->format = file_format_named("format", http_parameter(conn, "format"), err);
    if (maker->format == NULL || !parameter_flag(conn, "frames", &maker->with_frames, err) ||
        !parameter_time(conn, "from", now_ns, &maker->range.from_ns, err) ||
        !parameter_time(conn, "to", now_ns, &maker->range.to_ns, err)) {
        return false;
    }
    if (http_parameter(conn, "frames") != NULL && maker->with_frames &&
        maker->format != &ndjson_format) {
        return error_set(err, ERROR_INVALID, "frames is true, but only ndjson has them");
    }
    const char *source = http_parameter(conn, "q");
    maker->may_have_regex = source != NULL && strchr(source, '~') != NULL;
    maker->filter = parameter_filter(conn, now_ns, err);
    return maker->filter != NULL;
}

bool export_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct http_handler handler = {.closed = end, .writable = on_writable};
    struct exports *exports = context;
    if (exports->count >= EXPORTS_MAX) {
        return error_set(err, ERROR_BUSY, "%d exports are under way; try again when one has ended",
                         EXPORTS_MAX);
    }
    struct maker maker;
    if (!parse(conn, &maker, err)) {
        return false;
    }
    struct download *download = g_new(struct download, 1);
    *download = (struct download){
        .exports = exports,
        .conn = conn,
        .sending = g_string_new(NULL),
        .maker = maker,
        .filling = g_string_new(NULL),
        .fill = {.work = fill, .done = {.run = on_job_done, .context = download}},
        .release = {.work = release, .done = {.run = on_job_done, .context = download}},
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    exports->count++;
    http_attach(conn, &handler, download);
    advance(download);
    return true;
}
