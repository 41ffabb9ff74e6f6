/* `run`: turns its settings into the agent's variables, and becomes the command or, with -o,
 * its parent. */
#include "clients/cli/cli.h"

#include "clients/cli/client/control.h"
#include "clients/cli/commands/run/agent.h"
#include "clients/cli/commands/run/file.h"
#include "clients/cli/commands/run/program.h"
#include "clients/cli/output/output.h"
#include "common/base/units.h"
#include "common/formats/nettrace/providers.h"
#include "proto/dotnet.h"
#include "proto/labels.h"
#include "proto/pool_profile.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static bool read_profilers(const struct options *options, uint32_t *profilers, struct error *err)
{
    const char *unknown = pool_profilers_parse(options_text(options, FLAG_PROFILE), profilers);
    return unknown == NULL ||
           error_set(err, ERROR_INVALID, "--profile has '%.*s', which is no profiler; it takes %s",
                     (int)MIN(strcspn(unknown, ", \t\r\n"), 100), unknown,
                     cli_flags[FLAG_PROFILE].help);
}

static bool check_interval(int64_t interval_ns, struct error *err)
{
    return (interval_ns >= POOL_INTERVAL_MIN_NS && interval_ns <= POOL_INTERVAL_MAX_NS) ||
           error_set(err, ERROR_INVALID, "--sample-every is %s; it must be from %s to %s",
                     units_format_duration(interval_ns).text,
                     units_format_duration(POOL_INTERVAL_MIN_NS).text,
                     units_format_duration(POOL_INTERVAL_MAX_NS).text);
}

static bool check_length(const struct options *options, enum flag flag, size_t room,
                         struct error *err)
{
    return text_of(options_text(options, flag)).size < room ||
           error_set(err, ERROR_INVALID, "--%s must be at most %zu bytes", cli_flags[flag].name,
                     room - 1);
}

static bool check_identity(const struct options *options, struct error *err)
{
    g_autoptr(GArray) labels = g_array_new(false, false, sizeof(struct event_label));
    if (!labels_parse(options_text(options, FLAG_PROCESS_LABELS), labels, err)) {
        return error_prefix(err, "--labels");
    }
    return check_length(options, FLAG_PROCESS_SERVICE,
                        G_SIZEOF_MEMBER(struct pool_identity, service), err) &&
           check_length(options, FLAG_PROCESS_LABELS, G_SIZEOF_MEMBER(struct pool_identity, labels),
                        err);
}

static bool check_file_flags(const struct options *options, struct error *err)
{
    const char *given =
        cli_find_given(options, (const enum flag[]){FLAG_RUN_FORMAT, FLAG_TYPE, FLAG_END});
    return given == NULL || options_is_flag(options, FLAG_RUN_OUTPUT) ||
           error_set(err, ERROR_INVALID, "--%s is for the file of -o", given);
}

static void set_variable(const char *name, const char *value)
{
    if (value != NULL && *value != '\0') {
        (void)g_setenv(name, value, true);
    } else {
        g_unsetenv(name);
    }
}

static void set_variables(const struct options *options, uint32_t profilers)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if ((profilers & 1U << profiler) != 0) {
            g_string_append_printf(names, "%s%s", names->len > 0 ? "," : "",
                                   pool_profiler_name(profiler));
        }
    }
    g_autofree char *interval =
        g_strdup_printf("%" PRId64 "ns", options_number(options, FLAG_SAMPLE_EVERY));
    set_variable("TAILRACE_PROFILE", names->len > 0 ? names->str : "none");
    set_variable("TAILRACE_SAMPLE_EVERY", interval);
    set_variable("TAILRACE_SERVICE", options_text(options, FLAG_PROCESS_SERVICE));
    set_variable("TAILRACE_LABELS", options_text(options, FLAG_PROCESS_LABELS));
    set_variable("TAILRACE_PROVIDERS", options_text(options, FLAG_PROCESS_PROVIDERS));
    /* With these, the agent hands each .NET program that it meets to a tracer. */
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    set_variable(DOTNET_TRACER_VARIABLE, self);
    (void)g_setenv(DOTNET_SUSPEND_VARIABLE, DOTNET_SUSPEND_OFF, false);
}

static bool use_run_dir(const char *run_dir, struct error *err)
{
    if (!control_is_listening(run_dir, err)) {
        return err->code == ERROR_NOT_FOUND &&
               error_set(err, ERROR_NOT_FOUND,
                         "no collector is running in '%s'; start one with 'tailrace up' or "
                         "'tailrace collector', check --run-dir, or give -o FILE, which needs none",
                         run_dir);
    }
    /* Absolute, since the command may change its directory before it starts another. */
    g_autofree char *path = realpath(run_dir, NULL);
    if (path == NULL || access(path, W_OK) != 0) {
        return error_from_errno(err, "cannot add a pool to the run directory '%s'", run_dir);
    }
    /* Only a warning, since the command may become that user. */
    uid_t owner = 0;
    if (control_is_foreign(path, &owner)) {
        output_note("warning: the collector in '%s' belongs to uid %u, and cannot read other "
                    "users' samples; run it as root, or give -o FILE, which needs none",
                    run_dir, (unsigned)owner);
    }
    set_variable("TAILRACE_RUN_DIR", path);
    return true;
}

static int run_run(const struct options *options)
{
    struct error err;
    uint32_t profilers = 0;
    if (!read_profilers(options, &profilers, &err) || !check_identity(options, &err) ||
        !check_interval(options_number(options, FLAG_SAMPLE_EVERY), &err) ||
        !providers_check_flag(options_text(options, FLAG_PROCESS_PROVIDERS), &err) ||
        !check_file_flags(options, &err)) {
        return cli_fail(options, &err);
    }
    char **command = options_arguments(options);
    bool has_file = options_is_flag(options, FLAG_RUN_OUTPUT);
    struct export_request request;
    bool has_outlet = has_file ? run_file_choose(options, &profilers, &request, &err)
                               : use_run_dir(options_text(options, FLAG_RUN_DIR), &err);
    if (!has_outlet || (run_program_check(command[0]) && !run_agent_preload(&err))) {
        return cli_fail(options, &err);
    }
    set_variables(options, profilers);
    if (has_file) {
        return run_file(command, &request);
    }
    (void)execvp(command[0], command);
    return run_program_refuse(command[0], errno);
}

const struct option_command run_command = {
    .name = "run",
    .summary = "Run a command under the profilers, with no recompiling",
    .arguments = "[--] COMMAND...",
    .arguments_min = 1,
    .arguments_max = SIZE_MAX,
    .takes_command_line = true,
    .details = "The command and its children are profiled, and the exit status is the command's.\n"
               "Samples go to this host's collector. With -o they go to a file instead: pprof,\n"
               "or a Chrome trace for .json. All from COMMAND on belongs to the command.\n"
               "A .NET program is traced through its runtime, from before Main.\n",
    .examples = "tailrace run -- python3 job.py\n"
                "tailrace run --profile all --service cache -- redis-server --port 7000\n"
                "tailrace run --profile cpu,exception -- dotnet Shop.dll\n"
                "tailrace run -o cpu.pprof -- xz -k big.tar\n",
    .options = (const int[]){FLAG_PROCESS_SERVICE, FLAG_PROCESS_LABELS, FLAG_PROFILE,
                             FLAG_PROCESS_PROVIDERS, FLAG_SAMPLE_EVERY, FLAG_RUN_OUTPUT,
                             FLAG_RUN_FORMAT, FLAG_TYPE, FLAG_RUN_DIR, FLAG_CONFIG, FLAG_END},
    .run = run_run,
};
