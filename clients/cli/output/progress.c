#include "clients/cli/output/progress.h"

#include "clients/cli/output/output.h"
#include "common/base/clock.h"
#include "common/base/units.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DELAY_NS (500 * NS_PER_MS)

enum {
    BAR_COLUMNS = 20,
    USUAL_COLUMNS = 80,
};

struct progress progress_start(int64_t now_ns)
{
    return (struct progress){isatty(STDERR_FILENO), now_ns, now_ns + DELAY_NS, 0};
}

static void append_bar(GString *line, double share)
{
    g_string_append_c(line, '[');
    for (int i = 0; i < BAR_COLUMNS; i++) {
        g_string_append_c(line, i < (int)(share * BAR_COLUMNS) ? '#' : '.');
    }
    g_string_append_printf(line, "] %3d%%  ", (int)(share * 100));
}

/* A line that wraps cannot be drawn over. The last column is left free, as some terminals wrap as
 * soon as it is filled. */
static size_t room_columns(void)
{
    struct winsize size = {0};
    (void)ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return (size.ws_col > 0 ? size.ws_col : USUAL_COLUMNS) - 1;
}

/* Returns the columns that are left. */
static size_t cut_to_fit(GString *line, size_t room)
{
    size_t columns = 0;
    for (const char *at = line->str; *at != '\0'; at = g_utf8_next_char(at)) {
        size_t width = output_columns((struct text){at, 1});
        if (columns + width > room) {
            g_string_truncate(line, (size_t)(at - line->str));
            break;
        }
        columns += width;
    }
    return columns;
}

/* With spaces and not escapes, which any terminal can do. */
void progress_show(struct progress *progress, int64_t now_ns, uint64_t done, uint64_t total,
                   const char *format, ...)
{
    if (!progress->is_wanted || now_ns < progress->due_ns) {
        return;
    }
    progress->due_ns = now_ns + PROGRESS_EVERY_MS * NS_PER_MS;
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);

    g_autoptr(GString) line = g_string_new(NULL);
    if (total > 0) {
        append_bar(line, (double)MIN(done, total) / (double)total);
    }
    int64_t seconds = (now_ns - progress->start_ns) / NS_PER_SECOND;
    g_string_append_printf(line, "after %s  ", units_format_duration(seconds * NS_PER_SECOND).text);
    text_append_printable(line, text_of(text));
    size_t room = room_columns();
    size_t columns = cut_to_fit(line, room);
    progress->drawn_columns = CLAMP(progress->drawn_columns, columns, room);
    (void)fprintf(stderr, "\r%s%*s", line->str, (int)(progress->drawn_columns - columns), "");
}

void progress_clear(struct progress *progress)
{
    if (progress->drawn_columns > 0) {
        (void)fprintf(stderr, "\r%*s\r", (int)progress->drawn_columns, "");
        progress->drawn_columns = 0;
    }
}
