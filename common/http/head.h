/* A request's line and headers, on their way from the socket to libwebsockets' parser. No I/O. */
#ifndef COMMON_HTTP_HEAD_H
#define COMMON_HTTP_HEAD_H

#include "common/base/error.h"
#include "common/base/text.h"

enum {
    HEAD_BYTES_MAX = 64 << 10
};

struct head {
    GString *text;
    bool is_whole;
    bool is_upgrade; /* To a WebSocket. Known once it is tidy. */
};

/* Takes bytes up to the end of the head, and sets `taken` to how many. Too long a head is
 * ERROR_LIMIT. */
bool head_add(struct head *head, struct text bytes, size_t *taken, struct error *err);
/* Refuses a whole head, or leaves out of it, what the library would misread. */
bool head_tidy(struct head *head, struct error *err);

#endif
