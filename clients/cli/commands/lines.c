#include "clients/cli/commands/lines.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
    READ_BYTES = 256 << 10
};

struct lines {
    int fd;
    size_t line_bytes_max;
    char *buffer;
    size_t start;    /* What is unread lies from here to `end`. */
    size_t searched; /* No LF lies from `start` to here. */
    size_t end;
    bool is_skipping;
    bool has_ended;
};

struct lines *lines_new(int fd, size_t line_bytes_max)
{
    struct lines *lines = g_new0(struct lines, 1);
    lines->fd = fd;
    lines->line_bytes_max = line_bytes_max;
    lines->buffer = g_malloc(line_bytes_max + READ_BYTES);
    return lines;
}

void lines_free(struct lines *lines)
{
    if (lines != NULL) {
        g_free(lines->buffer);
        g_free(lines);
    }
}

static enum lines_result take_buffered(struct lines *lines, struct text *line)
{
    while (lines->start < lines->end) {
        const char *from = lines->buffer + lines->start;
        const char *feed =
            memchr(lines->buffer + lines->searched, '\n', lines->end - lines->searched);
        *line = (struct text){from, feed ? (size_t)(feed - from) : lines->end - lines->start};
        bool too_long = line->size > lines->line_bytes_max;
        bool was_skipping = lines->is_skipping;
        if (feed == NULL && !too_long && !was_skipping && !lines->has_ended) {
            lines->searched = lines->end;
            return LINES_PAUSE;
        }
        lines->start += line->size + (feed != NULL);
        lines->searched = lines->start;
        lines->is_skipping = feed == NULL;
        if (!was_skipping) {
            return too_long ? LINES_TOO_LONG : LINES_LINE;
        }
    }
    return lines->has_ended ? LINES_END : LINES_PAUSE;
}

static bool fill(struct lines *lines, int wait_ms)
{
    if (lines->start > 0) {
        memmove(lines->buffer, lines->buffer + lines->start, lines->end - lines->start);
        lines->end -= lines->start;
        lines->searched -= lines->start;
        lines->start = 0;
    }
    int ready = poll(&(struct pollfd){.fd = lines->fd, .events = POLLIN}, 1, wait_ms);
    if (ready <= 0) {
        return ready == 0 || errno == EINTR;
    }
    ssize_t got = read(lines->fd, lines->buffer + lines->end, READ_BYTES);
    if (got < 0) {
        return errno == EINTR || errno == EAGAIN;
    }
    lines->end += (size_t)got;
    lines->has_ended = got == 0;
    return true;
}

enum lines_result lines_next(struct lines *lines, int wait_ms, struct text *line)
{
    enum lines_result result = take_buffered(lines, line);
    if (result != LINES_PAUSE) {
        return result;
    }
    return fill(lines, wait_ms) ? take_buffered(lines, line) : LINES_FAILED;
}
