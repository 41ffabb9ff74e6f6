#include "clients/cli/commands/attach_dotnet.h"

#include "clients/cli/client/control.h"
#include "clients/cli/output/output.h"
#include "collector/dotnet/diagnostics.h"
#include "collector/writer/claim.h"
#include "common/base/clock.h"
#include "common/base/units.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define ANSWER_PATIENCE_NS (10 * NS_PER_SECOND)
/* A host may take long to find and load its runtime. */
#define START_PATIENCE_NS (30 * NS_PER_SECOND)

bool attach_is_dotnet(pid_t pid, struct error *why)
{
    why->code = ERROR_NONE;
    if (!diagnostics_has_runtime(pid)) {
        return false;
    }
    if (claim_has_agents_pool(pid)) {
        return error_set(why, ERROR_BUSY, "process %d is profiled by Tailrace's agent", pid);
    }
    return diagnostics_is_open(pid, why);
}

/* With ERROR_NONE if the process has ended, or the user has interrupted. */
static bool await_sessions(struct tracer *tracer, pid_t pid, bool is_starting, struct error *err)
{
    int64_t deadline_ns =
        clock_steady_ns() + (is_starting ? START_PATIENCE_NS : ANSWER_PATIENCE_NS);
    err->code = ERROR_NONE;
    while (!tracer_is_ready(tracer)) {
        if (output_is_interrupted() || !tracer_work(tracer, INT64_MAX)) {
            return false;
        }
        const struct error *trouble = tracer_trouble(tracer);
        bool is_late = clock_steady_ns() > deadline_ns;
        if (trouble != NULL && (is_late || !is_starting || trouble->code != ERROR_NOT_FOUND)) {
            return error_set(err, ERROR_IO, "%s", trouble->message);
        }
        if (is_late) {
            return error_set(err, ERROR_IO,
                             "process %d does not answer on its diagnostics socket; it may be "
                             "stopped, or busy with another tool's command",
                             pid);
        }
    }
    return true;
}

/* Returns whether the process still runs. */
static bool trace(struct tracer *tracer, int64_t for_ns)
{
    int64_t start_ns = clock_steady_ns();
    bool was_in_trouble = false;
    for (int64_t left_ns = for_ns; left_ns > 0 && !output_is_interrupted();
         left_ns = for_ns - (clock_steady_ns() - start_ns)) {
        if (!tracer_work(tracer, left_ns)) {
            return false;
        }
        const struct error *trouble = tracer_trouble(tracer);
        if (trouble != NULL && !was_in_trouble) {
            output_note("warning: %s", trouble->message);
        }
        was_in_trouble = trouble != NULL;
    }
    return true;
}

static void sum_up(pid_t pid, uint32_t profilers, struct tracer_totals totals, int64_t spent_ns)
{
    const struct scribe_totals *written = &totals.written;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "took %s event%s in %s", output_format_count(written->events).text,
                    output_plural(written->events), units_format_duration(spent_ns).text);
    const char *separator = "; samples:";
    const char *first_type = NULL;
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if (written->samples[profiler] > 0) {
            g_string_append_printf(line, "%s %s %s", separator,
                                   output_format_count(written->samples[profiler]).text,
                                   pool_profiler_name(profiler));
            separator = ",";
            if (first_type == NULL && (profilers >> profiler & 1) != 0) {
                first_type = pool_profiler_name(profiler);
            }
        }
    }
    if (totals.rundowns > 0) {
        g_string_append_printf(line, "; %u rundown%s", totals.rundowns,
                               output_plural(totals.rundowns));
    }
    if (written->unnamed_frames > written->frames / 100) {
        g_string_append_printf(line, "; %s of %s frames have no name",
                               output_format_count(written->unnamed_frames).text,
                               output_format_count(written->frames).text);
    }
    if (written->lost > 0) {
        g_string_append_printf(line, "; lost %s", output_format_count(written->lost).text);
    }
    output_note("%s", line->str);
    if (written->is_cut) {
        output_note("warning: process %d did not hand over all its events; it may be stopped", pid);
    } else if (totals.unheard[0] != '\0') {
        output_note("warning: '%s' wrote no event; check its keywords, its level and its name, in "
                    "which letter case counts",
                    totals.unheard);
    }
    /* Whole minutes, which leave time to type it. */
    long long minutes = spent_ns / NS_PER_MINUTE + 5;
    if (first_type != NULL) {
        output_note("see them with: tailrace top pid=%d --type %s --from %lldm", pid, first_type,
                    minutes);
    } else if (written->events > 0) {
        output_note("see them with: tailrace query pid=%d --from %lldm", pid, minutes);
    }
}

bool attach_dotnet(const struct tracer_options *options, const struct identity *identity,
                   int64_t for_ns, struct error *err)
{
    /* An exiting runtime waits until its last events are read. */
    (void)signal(SIGTSTP, SIG_IGN);
    (void)signal(SIGTTOU, SIG_IGN);
    struct tracer *tracer = tracer_start(options, identity, err);
    if (tracer == NULL) {
        return false;
    }
    bool is_ready = await_sessions(tracer, identity->pid, false, err);
    if (!is_ready && err->code != ERROR_NONE) {
        (void)tracer_stop(tracer);
        return false;
    }
    int64_t start_ns = clock_steady_ns();
    if (is_ready) {
        output_note("attached to %s (pid %d, .NET); Ctrl-C stops", identity->service,
                    identity->pid);
    }
    if (!trace(tracer, for_ns)) {
        output_note("process %d has ended", identity->pid);
    }
    int64_t spent_ns = clock_steady_ns() - start_ns;
    struct tracer_totals totals = tracer_stop(tracer);
    control_hasten(options->run_dir);
    sum_up(identity->pid, options->own.profilers, totals, spent_ns);
    return true;
}

static void drop_descriptor(int fd)
{
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_fd != fd) {
        (void)dup2(null_fd, fd);
        (void)close(null_fd);
    }
}

/* It must not hold the program's sockets, locks, pipes, directory or terminal. */
static void leave_program(void)
{
    (void)setsid();
    (void)close_range(STDERR_FILENO + 1, ~0U, 0);
    drop_descriptor(STDIN_FILENO);
    if (fcntl(STDERR_FILENO, F_GETFD) < 0) {
        drop_descriptor(STDERR_FILENO);
    }
    (void)!chdir("/");
    sigset_t none;
    sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    /* A service manager tells all of a unit's processes at once, and the program's end is wanted.
     */
    (void)signal(SIGTERM, SIG_IGN);
}

bool attach_dotnet_starting(const struct tracer_options *options, const struct identity *identity,
                            struct error *err)
{
    pid_t child = fork();
    if (child != 0) {
        return child > 0 || error_from_errno(err, "cannot start a process");
    }
    leave_program();
    struct tracer *tracer = tracer_start(options, identity, err);
    bool is_ready = tracer != NULL && await_sessions(tracer, identity->pid, true, err);
    if (!is_ready && err->code != ERROR_NONE) {
        output_note("warning: the .NET program runs untraced: %s", err->message);
    }
    drop_descriptor(STDERR_FILENO);
    drop_descriptor(STDOUT_FILENO);
    if (is_ready) {
        (void)trace(tracer, INT64_MAX);
    }
    if (tracer != NULL) {
        (void)tracer_stop(tracer);
    }
    return true;
}
