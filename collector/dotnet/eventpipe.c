#include "collector/dotnet/eventpipe.h"

#include "collector/dotnet/diagnostics.h"
#include "common/base/file.h"
#include "common/formats/nettrace/providers.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* The most that the process gives to events which wait. It takes only what it needs. */
    BUFFER_MB = 32,
    FORMAT_NETTRACE = 1,
    /* Methods that were compiled just in time and ahead of time, and nothing else. */
    RUNDOWN_KEYWORDS = 0x100 | 0x20 | 0x10,
    READ_BYTES = 64 << 10,
    READS_PER_TURN = 16,
};

struct eventpipe {
    pid_t pid;
    struct session_order order;
    enum diagnostics_command command;
    enum session_state state;
    bool is_to_stop;
    int fd;
    int stop_fd; /* Open so that the runtime's reply has somewhere to go. */
    uint64_t id;
    GString *reply;
    struct nettrace_stream *stream;
    struct error error;
};

static void append_number(GByteArray *out, uint64_t number, size_t bytes)
{
    g_byte_array_append(out, (const uint8_t *)&number, bytes);
}

static void append_string(GByteArray *out, const char *text)
{
    glong count = 0;
    g_autofree gunichar2 *units = g_utf8_to_utf16(text, -1, NULL, &count, NULL);
    count += count > 0; /* Its NUL. */
    append_number(out, count, 4);
    g_byte_array_append(out, (const uint8_t *)units, count * sizeof *units);
}

static void append_provider(GByteArray *out, const struct provider *provider)
{
    append_number(out, provider->keywords, 8);
    append_number(out, provider->level, 4);
    append_string(out, provider->name);
    /* As dotnet-trace does, for FilterAndPayloadSpecs, which has one item a line. */
    g_autoptr(GString) arguments = g_string_new(provider->arguments);
    g_string_replace(arguments, "\\r", "\r", 0);
    g_string_replace(arguments, "\\n", "\n", 0);
    append_string(out, arguments->str);
}

static bool ask_to_collect(struct eventpipe *session, struct error *err)
{
    const struct session_order *order = &session->order;
    g_autoptr(GByteArray) payload = g_byte_array_new();
    append_number(payload, BUFFER_MB, 4);
    append_number(payload, FORMAT_NETTRACE, 4);
    if (session->command == DIAGNOSTICS_COLLECT_4) {
        append_number(payload, order->has_rundown ? RUNDOWN_KEYWORDS : 0, 8);
    } else {
        append_number(payload, order->has_rundown, 1);
    }
    if (session->command != DIAGNOSTICS_COLLECT_2) {
        append_number(payload, order->has_stacks, 1);
    }
    append_number(payload, order->providers->len, 4);
    for (guint i = 0; i < order->providers->len; i++) {
        append_provider(payload, order->providers->pdata[i]);
    }
    file_close(&session->fd);
    session->fd = diagnostics_send(session->pid, session->command, payload, err);
    return session->fd >= 0;
}

struct eventpipe *eventpipe_start(pid_t pid, struct session_order order,
                                  struct nettrace_listener listener, struct error *err)
{
    struct eventpipe *session = g_new(struct eventpipe, 1);
    g_ptr_array_ref(order.providers);
    *session = (struct eventpipe){
        .pid = pid,
        .order = order,
        .command = DIAGNOSTICS_COLLECT_4,
        .fd = -1,
        .stop_fd = -1,
        .reply = g_string_new(NULL),
        .stream = nettrace_stream_new(listener),
    };
    if (!ask_to_collect(session, err)) {
        g_clear_pointer(&session, eventpipe_free);
    }
    return session;
}

void eventpipe_free(struct eventpipe *session)
{
    if (session != NULL) {
        file_close(&session->fd);
        file_close(&session->stop_fd);
        g_ptr_array_unref(session->order.providers);
        g_string_free(session->reply, true);
        nettrace_stream_free(session->stream);
        g_free(session);
    }
}

void eventpipe_stop(struct eventpipe *session)
{
    session->is_to_stop = true;
    if (session->state != SESSION_STREAMING) {
        return;
    }
    g_autoptr(GByteArray) payload = g_byte_array_new();
    append_number(payload, session->id, 8);
    session->stop_fd = diagnostics_send(session->pid, DIAGNOSTICS_STOP, payload, &session->error);
    session->state = SESSION_STOPPING;
    /* As when its socket was deleted. The runtime's next write then fails, which ends it too. */
    if (session->stop_fd < 0) {
        (void)shutdown(session->fd, SHUT_RD);
    }
}

static void feed(struct eventpipe *session, struct text piece)
{
    if (!nettrace_stream_feed(session->stream, piece, &session->error)) {
        error_prefix(&session->error, "cannot read its events");
        session->state = SESSION_FAILED;
    } else if (nettrace_stream_has_ended(session->stream)) {
        session->state = session->is_to_stop ? SESSION_STOPPED : SESSION_SHUT_DOWN;
    }
}

static void take_reply(struct eventpipe *session, struct text piece)
{
    GString *reply = g_string_append_len(session->reply, piece.data, (gssize)piece.size);
    enum diagnostics_reply answer = diagnostics_read_reply(reply, &session->id, &session->error);
    if (answer == DIAGNOSTICS_DONE) {
        session->state = SESSION_STREAMING;
        feed(session, (struct text){reply->str, reply->len});
        if (session->is_to_stop) {
            eventpipe_stop(session);
        }
    } else if (answer == DIAGNOSTICS_UNKNOWN_COMMAND && session->command > DIAGNOSTICS_COLLECT_2) {
        session->command--;
        g_string_truncate(reply, 0);
        if (!ask_to_collect(session, &session->error)) {
            session->state = SESSION_FAILED;
        }
    } else if (answer != DIAGNOSTICS_PENDING) {
        session->state = SESSION_FAILED;
    }
}

int eventpipe_fd(const struct eventpipe *session)
{
    return session->fd;
}

bool eventpipe_read(struct eventpipe *session)
{
    char buffer[READ_BYTES];
    for (int turn = 0; turn < READS_PER_TURN; turn++) {
        if (session->state >= SESSION_STOPPED) {
            return true;
        }
        ssize_t size = read(session->fd, buffer, sizeof buffer);
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
            return errno == EAGAIN;
        }
        if (size <= 0) {
            (void)nettrace_stream_cut(session->stream, &session->error);
            session->state = SESSION_BROKEN;
        } else if (session->state == SESSION_STARTING) {
            take_reply(session, (struct text){buffer, (size_t)size});
        } else {
            feed(session, (struct text){buffer, (size_t)size});
        }
    }
    return false;
}

enum session_state eventpipe_state(const struct eventpipe *session)
{
    return session->state;
}

const struct error *eventpipe_error(const struct eventpipe *session)
{
    return &session->error;
}
