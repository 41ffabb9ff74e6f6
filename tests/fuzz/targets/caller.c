/* An input is what a program sends to a collector's local socket. */
#include "collector/control/caller.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

static void echo(void *context G_GNUC_UNUSED, const uint8_t *request, size_t size,
                 GByteArray *reply)
{
    g_byte_array_append(reply, request, size);
}

static void take_replies(int fd, GString *replies)
{
    char buffer[4096];
    for (ssize_t got; (got = read(fd, buffer, sizeof buffer)) > 0;) {
        g_string_append_len(replies, buffer, got);
    }
}

/* With an echo, all that comes back after the greeting is what was sent. */
FUZZ_TARGET(caller)
{
    enum {
        GREETING_BYTES = 8
    };
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    struct caller *caller = caller_new(pair[0]);
    g_autoptr(GString) replies = g_string_new(NULL);
    bool is_open = true;
    for (size_t at = 0; at < input.size && is_open;) {
        size_t size = MIN(1 + input.size % 11 + input.size / 32, input.size - at);
        REQUIRE(write(pair[1], input.data + at, size) == (ssize_t)size);
        at += size;
        for (bool has_answered = true; has_answered && is_open;) {
            is_open = caller_serve(caller, echo, NULL, &has_answered);
            take_replies(pair[1], replies);
        }
    }
    REQUIRE(replies->len <= MAX(input.size, GREETING_BYTES));
    REQUIRE(replies->len <= GREETING_BYTES ||
            memcmp(replies->str + GREETING_BYTES, input.data + GREETING_BYTES,
                   replies->len - GREETING_BYTES) == 0);
    caller_free(caller);
    (void)close(pair[1]);
}
