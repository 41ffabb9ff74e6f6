#include "common/base/log.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#define REPEAT_INTERVAL_NS (60 * NS_PER_SECOND)

enum {
    MESSAGES_PER_FORMAT = 10
};

/* A warning that has been printed in the current interval. */
struct warning {
    const char *format;
    char *message;
    uint64_t repeats;
    uint64_t similar; /* Others of its format that were past MESSAGES_PER_FORMAT. */
    int64_t due_ns;
};

static pthread_mutex_t warnings_lock = PTHREAD_MUTEX_INITIALIZER;
static GList *warnings;
static bool is_silent;

void log_silence(void)
{
    is_silent = true;
}

static void print_line(const char *level, const char *message)
{
    if (is_silent) {
        return;
    }
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *stamp = g_date_time_format(now, "%Y-%m-%dT%H:%M:%SZ");
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s %s ", stamp, level);
    text_append_printable(line, text_of(message));
    g_string_append_c(line, '\n');
    (void)fputs(line->str, stderr);
}

void log_info(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    print_line("info", message);
}

/* Counts the message against an earlier one, if it should not be printed itself. */
static bool count_repeat(const char *format, const char *message)
{
    struct warning *kin = NULL;
    int kin_count = 0;
    for (GList *item = warnings; item != NULL; item = item->next) {
        struct warning *warning = item->data;
        if (strcmp(warning->message, message) == 0) {
            warning->repeats++;
            return true;
        }
        if (warning->format == format) {
            kin = warning;
            kin_count++;
        }
    }
    if (kin_count < MESSAGES_PER_FORMAT) {
        return false;
    }
    kin->similar++;
    return true;
}

void log_warn(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);

    pthread_mutex_lock(&warnings_lock);
    if (!count_repeat(format, message)) {
        print_line("warning", message);
        struct warning *warning = g_new0(struct warning, 1);
        warning->format = format;
        warning->message = g_steal_pointer(&message);
        warning->due_ns = clock_steady_ns() + REPEAT_INTERVAL_NS;
        warnings = g_list_append(warnings, warning);
    }
    pthread_mutex_unlock(&warnings_lock);
}

static void print_counts(struct warning *warning)
{
    g_autoptr(GString) line = g_string_new(warning->message);
    if (warning->repeats > 0) {
        g_string_append_printf(line, " (repeated %" PRIu64 " more %s)", warning->repeats,
                               warning->repeats == 1 ? "time" : "times");
    }
    if (warning->similar > 0) {
        g_string_append_printf(line, " (and %" PRIu64 " more like it)", warning->similar);
    }
    print_line("warning", line->str);
    warning->repeats = 0;
    warning->similar = 0;
}

void log_flush_repeats(int64_t now_ns)
{
    pthread_mutex_lock(&warnings_lock);
    for (GList *item = warnings; item != NULL;) {
        GList *next = item->next;
        struct warning *warning = item->data;
        bool due = warning->due_ns <= now_ns;
        if (due && warning->repeats + warning->similar > 0) {
            print_counts(warning);
            warning->due_ns = MIN(now_ns, INT64_MAX - REPEAT_INTERVAL_NS) + REPEAT_INTERVAL_NS;
        } else if (due) {
            /* It has stopped, so the next one is news again. */
            g_free(warning->message);
            g_free(warning);
            warnings = g_list_delete_link(warnings, item);
        }
        item = next;
    }
    pthread_mutex_unlock(&warnings_lock);
}
