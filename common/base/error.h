/* Failures. A function that can fail returns false or NULL and fills a `struct error` with what
 * failed, on which value, and what to try. Whoever handles the failure logs it, once. */
#ifndef COMMON_BASE_ERROR_H
#define COMMON_BASE_ERROR_H

#include <stdbool.h>

enum error_code {
    ERROR_NONE,
    ERROR_INVALID,     /* Malformed input or a wrong setting. */
    ERROR_LIMIT,       /* Well-formed, but past a stated limit. */
    ERROR_UNSUPPORTED, /* Written by a newer Tailrace. */
    ERROR_NOT_FOUND,
    ERROR_BUSY, /* Held by another process, or out of room for now. */
    ERROR_IO,
};

struct error {
    enum error_code code;
    char message[512];
};

/* Each returns false, so that a caller can `return error_set(...)`. */
bool error_set(struct error *err, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Appends ": " and the text of errno. The code is ERROR_NOT_FOUND for ENOENT, else ERROR_IO. */
bool error_from_errno(struct error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Puts the text and ": " in front of the message. */
bool error_prefix(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
