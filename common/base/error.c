#include "common/base/error.h"

#include <errno.h>
#include <glib.h>
#include <stdarg.h>
#include <stdio.h>

static void set_message(struct error *err, const char *format, va_list args, const char *cause)
    __attribute__((format(printf, 2, 0)));

static void set_message(struct error *err, const char *format, va_list args, const char *cause)
{
    g_autoptr(GString) message = g_string_new(NULL);
    g_string_vprintf(message, format, args);
    if (cause != NULL) {
        g_string_append_printf(message, ": %s", cause);
    }
    g_strlcpy(err->message, message->str, sizeof err->message);
}

bool error_set(struct error *err, enum error_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    set_message(err, format, args, NULL);
    va_end(args);
    err->code = code;
    return false;
}

bool error_from_errno(struct error *err, const char *format, ...)
{
    int cause = errno;
    va_list args;
    va_start(args, format);
    set_message(err, format, args, g_strerror(cause));
    va_end(args);
    err->code = cause == ENOENT ? ERROR_NOT_FOUND : ERROR_IO;
    return false;
}

bool error_prefix(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    set_message(err, format, args, err->message);
    va_end(args);
    return false;
}
