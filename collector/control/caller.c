#include "collector/control/caller.h"

#include "common/base/log.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define GREETING_OF_REQ "\0SP\0\0\x30\0\0"
#define GREETING_OF_REP "\0SP\0\0\x31\0\0"

enum {
    GREETING_BYTES = 8,
    MESSAGE_MARK = 1,
    HEAD_BYTES = 1 + sizeof(uint64_t),
    ID_BYTES = 4,
    MESSAGE_BYTES_MAX = 1 << 20,
};

/* A new array, so that an idle caller holds no large one. */
static void begin(struct caller *caller, size_t size)
{
    g_clear_pointer(&caller->bytes, g_byte_array_unref);
    caller->bytes = g_byte_array_set_size(g_byte_array_new(), size);
    caller->done_bytes = 0;
}

struct caller *caller_new(int fd)
{
    struct caller *caller = g_new(struct caller, 1);
    *caller = (struct caller){fd, CALLER_GREETING, .is_sending = true, .place.data = caller};
    begin(caller, GREETING_BYTES);
    memcpy(caller->bytes->data, GREETING_OF_REP, GREETING_BYTES);
    return caller;
}

void caller_free(struct caller *caller)
{
    (void)close(caller->fd);
    g_byte_array_unref(caller->bytes);
    g_free(caller);
}

/* False once the other end has left. */
static bool move_bytes(struct caller *caller)
{
    uint8_t *at = caller->bytes->data + caller->done_bytes;
    size_t size = caller->bytes->len - caller->done_bytes;
    ssize_t moved = caller->is_sending ? send(caller->fd, at, size, MSG_NOSIGNAL)
                                       : recv(caller->fd, at, size, 0);
    caller->done_bytes += (size_t)MAX(moved, 0);
    return moved > 0 || (moved < 0 && errno == EAGAIN);
}

static bool refuse(const char *cause)
{
    log_warn("closing a connection to the local socket: %s", cause);
    return false;
}

static bool take_greeting(struct caller *caller)
{
    if (memcmp(caller->bytes->data, GREETING_OF_REQ, GREETING_BYTES) != 0) {
        return refuse("it is not from a nanomsg REQ socket");
    }
    caller->stage = CALLER_HEAD;
    begin(caller, HEAD_BYTES);
    return true;
}

static bool take_head(struct caller *caller)
{
    uint64_t size;
    memcpy(&size, caller->bytes->data + 1, sizeof size);
    size = GUINT64_FROM_BE(size);
    if (caller->bytes->data[0] != MESSAGE_MARK || size < ID_BYTES) {
        return refuse("it sent something other than a request");
    }
    if (size > MESSAGE_BYTES_MAX) {
        return refuse("its request is past the limit of 1MiB");
    }
    caller->stage = CALLER_BODY;
    begin(caller, size);
    return true;
}

static void take_body(struct caller *caller, control_answer *answer, void *context)
{
    g_autoptr(GByteArray) request = g_steal_pointer(&caller->bytes);
    begin(caller, HEAD_BYTES);
    GByteArray *reply = g_byte_array_append(caller->bytes, request->data, ID_BYTES);
    answer(context, request->data + ID_BYTES, request->len - ID_BYTES, reply);
    uint64_t size = GUINT64_TO_BE(reply->len - HEAD_BYTES);
    reply->data[0] = MESSAGE_MARK;
    memcpy(reply->data + 1, &size, sizeof size);
    caller->stage = CALLER_HEAD;
    caller->is_sending = true;
}

bool caller_serve(struct caller *caller, control_answer *answer, void *context, bool *has_answered)
{
    *has_answered = false;
    while (!*has_answered || caller->is_sending) {
        if (!move_bytes(caller)) {
            return false;
        }
        if (caller->done_bytes < caller->bytes->len) {
            break;
        }
        if (caller->is_sending) {
            caller->is_sending = false;
            begin(caller, caller->stage == CALLER_GREETING ? GREETING_BYTES : HEAD_BYTES);
        } else if (caller->stage == CALLER_BODY) {
            take_body(caller, answer, context);
            *has_answered = true;
        } else if (!(caller->stage == CALLER_GREETING ? take_greeting : take_head)(caller)) {
            return false;
        }
    }
    return true;
}
