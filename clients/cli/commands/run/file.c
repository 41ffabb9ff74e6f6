#include "clients/cli/commands/run/file.h"

#include "clients/cli/cli.h"
#include "clients/cli/commands/run/child.h"
#include "clients/cli/commands/run/pair.h"
#include "clients/cli/commands/run/program.h"
#include "clients/cli/output/destination.h"
#include "clients/cli/output/output.h"
#include "common/base/units.h"
#include "proto/pool_profile.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

struct run {
    const struct export_request *request;
    int stream_fd; /* Holds a FIFO or a device open, so that its reader waits; or -1. */
    struct child child;
    struct scratch scratch;
    struct pair *pair;
};

static bool choose_type(const char *type, uint32_t *profilers, struct export_request *request,
                        struct error *err)
{
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        const char *name = pool_profiler_name(profiler);
        bool is_wanted =
            type != NULL ? g_ascii_strcasecmp(type, name) == 0 : (*profilers & 1U << profiler) != 0;
        if (is_wanted && profiler != POOL_PROFILER_PROCESS) {
            *profilers |= 1U << profiler;
            request->type = name;
            return true;
        }
    }
    if (type != NULL) {
        return error_set(err, ERROR_INVALID,
                         "--type is '%.100s'; it takes cpu, contention, blocked, alloc, heap, "
                         "exception or wall",
                         type);
    }
    return error_set(err, ERROR_INVALID,
                     "--profile has nothing that takes samples, so a profile would be empty; add "
                     "cpu, or write a trace with --format chrome");
}

/* pprof is gzip, but a name such as x.json.gz does not mean it. */
static const char *format_of_path(const char *path)
{
    g_autofree char *name = g_ascii_strdown(path, -1);
    if (g_str_has_suffix(name, ".gz")) {
        *strrchr(name, '.') = '\0';
    }
    struct export_request request;
    struct error ignored;
    return export_choose(NULL, name, NULL, &request, &ignored) ? request.format : "pprof";
}

bool run_file_choose(const struct options *options, uint32_t *profilers,
                     struct export_request *request, struct error *err)
{
    const char *path = options_text(options, FLAG_RUN_OUTPUT);
    const char *format = options_text(options, FLAG_RUN_FORMAT);
    const char *type = options_text(options, FLAG_TYPE);
    if (!export_choose(format != NULL ? format : format_of_path(path), path, type, request, err)) {
        return false;
    }
    return !request->is_profile || choose_type(type, profilers, request, err);
}

/* The draft goes again, since the command may look at the directory. */
static bool try_destination(struct run *run, struct error *err)
{
    struct destination destination;
    bool is_open = destination_open(&destination, run->request->path, err);
    if (is_open && destination.draft_path == NULL) {
        run->stream_fd = fcntl(destination.fd, F_DUPFD_CLOEXEC, 0);
    }
    destination_close(&destination);
    return is_open;
}

static bool prepare(struct run *run, char *const *command, struct error *err)
{
    child_prepare(&run->child);
    if (!scratch_open(&run->scratch, err)) {
        return false;
    }
    (void)g_setenv("TAILRACE_RUN_DIR", run->scratch.run_dir, true);
    if (!child_fork(&run->child, command, err)) {
        return false;
    }
    run->pair = pair_start(&run->scratch, err);
    return run->pair != NULL;
}

static void tell(const struct export_request *request, const struct export_outcome *outcome)
{
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "wrote %s %s%s%s (%s, %s) to '%s'",
                    output_format_count(outcome->count).text,
                    request->is_profile ? request->type : "",
                    request->is_profile ? " sample" : "event", output_plural(outcome->count),
                    request->format, units_format_size(outcome->bytes).text, request->path);
    if (outcome->lost > 0) {
        g_string_append_printf(line, "; %s event%s lost", output_format_count(outcome->lost).text,
                               outcome->lost == 1 ? " was" : "s were");
    }
    for (guint i = 0; i < outcome->warnings->len; i++) {
        g_string_append_printf(line, "; %s", (const char *)outcome->warnings->pdata[i]);
    }
    output_note("%s", line->str);
}

/* For g_free(). The command has our limits. */
static char *explain_no_pool(void)
{
    struct rlimit size;
    if (getrlimit(RLIMIT_FSIZE, &size) == 0 && size.rlim_cur < pool_file_bytes(1)) {
        return g_strdup_printf("the command created no pool, which needs a higher limit on file "
                               "sizes (ulimit -f) than %s",
                               units_format_size(size.rlim_cur).text);
    }
    return g_strdup(
        "the command created no pool: it did not load the agent, or a limit (ulimit -f, "
        "-v or -n) or a full /dev/shm left no room for one");
}

static bool save(struct run *run)
{
    struct error err;
    bool had_no_pool = false;
    bool is_whole = pair_finish(run->pair, &had_no_pool, &err);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    if (!is_whole) {
        g_ptr_array_add(warnings, g_strconcat("it lacks the last events: ", err.message, NULL));
    }
    if (had_no_pool) {
        g_ptr_array_add(warnings, explain_no_pool());
    }
    /* A second Ctrl-C does not cost the file. But a stream's reader may never take it. */
    if (run->stream_fd >= 0) {
        child_release_signals(&run->child);
    }
    struct export_outcome outcome = {.warnings = warnings};
    struct export_request request = *run->request;
    request.outcome = &outcome;
    bool is_written = export_write(pair_api(run->pair), &request, &err);
    if (is_written) {
        tell(&request, &outcome);
    } else {
        output_note("%s", err.message);
    }
    return is_written && is_whole;
}

/* Our own status. */
static int run_and_save(struct run *run, char *const *command)
{
    struct error err;
    if (!prepare(run, command, &err)) {
        output_note("%s", err.message);
        return CLI_FAILED;
    }
    int cause = child_start(&run->child);
    if (cause != 0) {
        return run_program_refuse(command[0], cause);
    }
    child_wait(&run->child);
    return save(run) ? CLI_DONE : CLI_FAILED;
}

int run_file(char *const *command, const struct export_request *request)
{
    struct run run = {.request = request, .stream_fd = -1};
    struct error err;
    if (!try_destination(&run, &err)) {
        output_note("%s", err.message);
        return CLI_FAILED;
    }
    int status = run_and_save(&run, command);
    child_close(&run.child);
    pair_stop(run.pair);
    scratch_close(&run.scratch);
    if (run.stream_fd >= 0) {
        (void)close(run.stream_fd);
    }
    return run.child.status != 0 ? child_pass_on_status(&run.child) : status;
}
