/* Reads a descriptor line by line in bounded memory, and says when its input pauses. */
#ifndef CLIENTS_CLI_COMMANDS_LINES_H
#define CLIENTS_CLI_COMMANDS_LINES_H

#include "common/base/text.h"

struct lines;

struct lines *lines_new(int fd, size_t line_bytes_max);
/* Accepts NULL. */
void lines_free(struct lines *lines);

enum lines_result {
    LINES_LINE,
    LINES_TOO_LONG, /* Reported as soon as it is known; the rest of that line is skipped. */
    LINES_PAUSE,    /* No whole line yet; call again. */
    LINES_END,
    LINES_FAILED, /* See errno. */
};

/* Waits for input at most once, for `wait_ms` or, given -1, for ever. The line is without its LF
 * and lasts until the next call. The last line needs no LF. */
enum lines_result lines_next(struct lines *lines, int wait_ms, struct text *line);

#endif
