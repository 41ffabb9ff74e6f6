#include "server/import/import.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/formats/readers.h"
#include "server/import/answer.h"
#include "server/import/upload.h"
#include "server/query/parameters.h"

#include <pthread.h>

enum {
    IMPORTS_MAX = 12,
    ADDRESS_IMPORTS_MAX = 8, /* So that one client cannot hold them all. */
    NAME_BYTES_MAX = 255,
};

struct import {
    struct imports *imports;
    struct http_conn *conn; /* NULL once the client has left. */
    char *address;
    struct load_options options;
    char service[NAME_BYTES_MAX + 1];
    char type[NAME_BYTES_MAX + 1];
    char unit[NAME_BYTES_MAX + 1];
    struct upload *upload;
    struct task resume;
    struct task done; /* The thread's last task, so it may free the import. */
    pthread_t thread;
    bool is_joined;
    atomic_bool is_abandoned;

    /* The thread's, until it is done. */
    bool is_stored;
    struct load_result result;
    struct error err;
};

static bool parse_name(const struct http_conn *conn, const char *parameter,
                       char copy[NAME_BYTES_MAX + 1], struct text *name, struct error *err)
{
    struct text text = text_of(http_parameter(conn, parameter));
    if (text.size > NAME_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "%s is longer than the limit of %d bytes", parameter,
                         NAME_BYTES_MAX);
    }
    if (text.size > 0) {
        *name = (struct text){memcpy(copy, text.data, text.size), text.size};
    }
    return text_is_utf8(text) || error_set(err, ERROR_INVALID, "%s is not UTF-8", parameter);
}

static bool parse(struct import *import, const struct http_conn *conn, struct error *err)
{
    const char *type = http_content_type(conn);
    if (type != NULL && g_ascii_strncasecmp(type, "multipart/", strlen("multipart/")) == 0) {
        return error_set(err, ERROR_INVALID,
                         "the body is a form; send the file itself, as curl's --data-binary does");
    }
    const char *format = http_parameter(conn, "format");
    if (format != NULL) {
        import->options.format = input_format_named(format, err);
        if (import->options.format == NULL) {
            return false;
        }
    }
    struct read_options *read = &import->options.read;
    int64_t now_ns = clock_wall_ns();
    read->at_ns = now_ns;
    read->has_at = http_parameter(conn, "at") != NULL;
    return parameter_time(conn, "at", now_ns, &read->at_ns, err) &&
           parse_name(conn, "service", import->service, &import->options.service, err) &&
           parse_name(conn, "type", import->type, &read->type, err) &&
           parse_name(conn, "unit", import->unit, &read->unit, err);
}

static void *run(void *context)
{
    thread_give_way();
    struct import *import = context;
    struct source body = upload_source(import->upload);
    import->is_stored =
        load_file(import->imports->store, &body, &import->options, &import->result, &import->err);
    if (!import->is_stored && import->err.code == ERROR_IO) {
        log_warn("an import failed: %s", import->err.message);
    }
    mailbox_post(import->imports->mailbox, &import->done);
    return NULL;
}

static void join(void *context, void *unused G_GNUC_UNUSED)
{
    struct import *import = context;
    if (!import->is_joined) {
        pthread_join(import->thread, NULL);
        import->is_joined = true;
    }
}

static void count_result(const struct import *import)
{
    if (import->is_stored) {
        import->imports->stored++;
    } else if (import->err.code == ERROR_IO) {
        import->imports->failed++;
    } else {
        import->imports->refused++;
    }
}

static void on_done(void *context)
{
    struct import *import = context;
    join(import, NULL);
    if (import->is_stored && !sentry_fire(import->options.sentry, &import->done)) {
        return;
    }
    count_result(import);
    sentry_free(import->options.sentry);
    if (import->conn != NULL && import->is_stored) {
        http_reply(import->conn, HTTP_JSON, answer_write(&import->options, &import->result));
    } else if (import->conn != NULL) {
        http_reply_error(import->conn, &import->err);
    }
    g_queue_remove(&import->imports->running, import);
    upload_free(import->upload);
    intake_clear(&import->result.intake);
    g_free(import->address);
    g_free(import);
}

static void on_resume(void *context)
{
    struct import *import = context;
    if (import->conn != NULL) {
        http_pause(import->conn, false);
    }
}

static void on_received(void *state, const struct http_fragment *fragment)
{
    struct import *import = state;
    if (!upload_put(import->upload, fragment->data, fragment->size, fragment->is_last)) {
        http_pause(import->conn, true);
    }
}

static void on_closed(void *state)
{
    struct import *import = state;
    import->conn = NULL;
    import->is_abandoned = true;
    upload_abandon(import->upload);
}

static bool check_room(const struct imports *imports, const char *address, struct error *err)
{
    size_t own = 0;
    for (const GList *link = imports->running.head; link != NULL; link = link->next) {
        const struct import *import = link->data;
        own += strcmp(import->address, address) == 0;
    }
    if (own == ADDRESS_IMPORTS_MAX) {
        return error_set(err, ERROR_BUSY,
                         "%d imports are under way from %s, which is the limit for one address; "
                         "try again soon",
                         ADDRESS_IMPORTS_MAX, address);
    }
    return imports->running.length < IMPORTS_MAX ||
           error_set(err, ERROR_BUSY, "%d imports are under way; try again soon", IMPORTS_MAX);
}

static bool start(struct import *import, struct error *err)
{
    struct imports *imports = import->imports;
    import->resume = (struct task){.run = on_resume, .context = import};
    import->done = (struct task){.run = on_done, .context = import};
    import->upload = upload_new(imports->mailbox, &import->resume);
    import->options.is_abandoned = &import->is_abandoned;
    import->options.sentry = sentry_new(imports->control);
    if (!thread_start(&import->thread, "import", run, import, err)) {
        sentry_free(import->options.sentry);
        upload_free(import->upload);
        return false;
    }
    import->address = g_strdup(http_peer(import->conn));
    g_queue_push_tail(&imports->running, import);
    return true;
}

bool imports_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct http_handler handler = {.closed = on_closed, .received = on_received};
    struct import *import = g_new0(struct import, 1);
    import->imports = context;
    import->conn = conn;
    if (!parse(import, conn, err) || !check_room(context, http_peer(conn), err) ||
        !start(import, err)) {
        import->imports->refused++;
        g_free(import);
        return false;
    }
    http_attach(conn, &handler, import);
    return true;
}

void imports_stop(struct imports *imports)
{
    g_queue_foreach(&imports->running, join, NULL);
}
