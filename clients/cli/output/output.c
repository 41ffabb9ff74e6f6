#include "clients/cli/output/output.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    /* After an interrupt, how long a reader gets to take the rest of a write. */
    INTERRUPT_GRACE_SECONDS = 2
};

static volatile sig_atomic_t interrupted; /* By which signal first. */
static volatile sig_atomic_t grace_is_over;

static void on_signal(int number)
{
    grace_is_over = number == SIGALRM;
    if (interrupted == 0) {
        interrupted = number;
    }
    alarm(INTERRUPT_GRACE_SECONDS);
}

void output_catch_interrupts(void)
{
    /* No SA_RESTART: the alarm has to break a blocked write. */
    struct sigaction action = {.sa_handler = on_signal};
    (void)sigaction(SIGINT, &action, NULL);
    (void)sigaction(SIGTERM, &action, NULL);
    (void)sigaction(SIGALRM, &action, NULL);
}

void output_catch_hang_up(void)
{
    struct sigaction action;
    if (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
        (void)sigaction(SIGHUP, &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
}

bool output_is_interrupted(void)
{
    return interrupted != 0;
}

void output_die_if_interrupted(void)
{
    if (interrupted != 0) {
        (void)signal(interrupted, SIG_DFL);
        (void)raise(interrupted);
    }
}

enum output_result output_write_to(int fd, const char *name, struct text text, struct error *err)
{
    for (size_t done = 0; done < text.size;) {
        if (grace_is_over) {
            return OUTPUT_CLOSED;
        }
        ssize_t wrote = write(fd, text.data + done, text.size - done);
        if (wrote >= 0) {
            done += (size_t)wrote;
        } else if (errno == EPIPE) {
            return OUTPUT_CLOSED;
        } else if (errno == EAGAIN) {
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            error_from_errno(err, "cannot write %s", name);
            return OUTPUT_FAILED;
        }
    }
    return OUTPUT_WRITTEN;
}

enum output_result output_write(const GString *text, struct error *err)
{
    return output_write_to(STDOUT_FILENO, "the output", (struct text){text->str, text->len}, err);
}

bool output_is_closed(int fd)
{
    /* With no events asked for, only an error or a hang-up is reported. */
    return poll(&(struct pollfd){.fd = fd}, 1, 0) > 0;
}

bool output_is_terminal(void)
{
    return isatty(STDOUT_FILENO);
}

bool output_has_colour(void)
{
    const char *refusal = g_getenv("NO_COLOR");
    return output_is_terminal() && (refusal == NULL || *refusal == '\0') &&
           g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

void output_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    g_autoptr(GString) line = g_string_new("tailrace: ");
    if (interrupted && isatty(STDERR_FILENO)) {
        g_string_prepend_c(line, '\r'); /* Over the ^C that the terminal has echoed. */
    }
    text_append_printable(line, text_of(message));
    g_string_append_c(line, '\n');
    (void)fputs(line->str, stderr);
}

void output_note_losses(uint64_t lost)
{
    if (lost > 0) {
        output_note(
            "warning: %s event%s lost in this range; 'tailrace query kind=loss' says where and why",
            output_format_count(lost).text, lost == 1 ? " was" : "s were");
    }
}

size_t output_columns(struct text text)
{
    size_t columns = 0;
    for (size_t at = 0; at < text.size; at += (size_t)g_utf8_skip[(guchar)text.data[at]]) {
        gunichar c = g_utf8_get_char(text.data + at);
        if (c < 0x80) {
            columns++;
        } else if (!g_unichar_iszerowidth(c)) {
            columns += g_unichar_iswide(c) ? 2 : 1;
        }
    }
    return columns;
}

struct output_count output_format_count(uint64_t count)
{
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct output_count result = {{0}};
    char *to = result.text;
    for (int i = 0; i < size; i++) {
        if (i > 0 && (size - i) % 3 == 0) {
            *to++ = ',';
        }
        *to++ = digits[i];
    }
    return result;
}

const char *output_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
