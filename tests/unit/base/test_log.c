#include "common/base/log.h"

#include "common/base/clock.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

/* Runs `write_log` with standard error in a file, and returns its lines without their times. */
static char *capture(void (*write_log)(void))
{
    g_autofree char *path = g_build_filename(unit_directory(), "log", NULL);
    int saved = dup(STDERR_FILENO);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    CHECK(saved >= 0 && file >= 0 && dup2(file, STDERR_FILENO) >= 0);
    write_log();
    /* The first prints what is counted, and the second forgets it for the next test. */
    log_flush_repeats(INT64_MAX);
    log_flush_repeats(INT64_MAX);
    CHECK(dup2(saved, STDERR_FILENO) >= 0 && close(saved) == 0 && close(file) == 0);

    g_autofree char *text = NULL;
    CHECK(g_file_get_contents(path, &text, NULL, NULL));
    g_autoptr(GRegex) stamp = g_regex_new("^[-0-9]{10}T[:0-9]{8}Z ", G_REGEX_MULTILINE, 0, NULL);
    return g_regex_replace_literal(stamp, text, -1, 0, "", 0, NULL);
}

static void log_a_line_break(void)
{
    log_info("host %s", "a\nwarning forged");
}

TEST(a_message_stays_on_one_line)
{
    g_autofree char *lines = capture(log_a_line_break);
    CHECK_STRING(lines, "info host a\\nwarning forged\n");
}

static void warn_on_and_off(void)
{
    int64_t start_ns = clock_steady_ns();
    for (int i = 0; i < 3; i++) {
        log_warn("disk full");
        log_flush_repeats(start_ns);
    }
    log_flush_repeats(start_ns + 1000 * NS_PER_SECOND);
    log_warn("disk full");
    log_flush_repeats(start_ns + 2000 * NS_PER_SECOND);
    log_flush_repeats(start_ns + 3000 * NS_PER_SECOND);
    log_warn("disk full");
}

TEST(repeats_are_counted_until_they_stop)
{
    g_autofree char *lines = capture(warn_on_and_off);
    CHECK_STRING(lines, "warning disk full\n"
                        "warning disk full (repeated 2 more times)\n"
                        "warning disk full (repeated 1 more time)\n"
                        "warning disk full\n");
}

static void warn_with_varying_text(void)
{
    for (int i = 0; i < 1000; i++) {
        log_warn("bad frame %d", i);
    }
    log_warn("something else");
}

TEST(varying_text_cannot_flood_the_log)
{
    g_autofree char *lines = capture(warn_with_varying_text);
    CHECK_CONTAINS(lines, "bad frame 9\nwarning something else\n");
    CHECK_CONTAINS(lines, "(and 990 more like it)");
}
