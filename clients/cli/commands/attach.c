#include "clients/cli/cli.h"

#include "clients/cli/client/control.h"
#include "clients/cli/commands/attach_dotnet.h"
#include "clients/cli/output/output.h"
#include "collector/attach/sampler.h"
#include "collector/proc/proc.h"
#include "common/base/clock.h"
#include "common/base/units.h"
#include "common/formats/nettrace/providers.h"
#include "proto/labels.h"

#include <unistd.h>

enum {
    CHILDREN_NAMED_MAX = 8
};

/* What can be had of a kind of process from outside. */
struct offer {
    uint32_t profilers;
    const char *list;
    const char *obstacle; /* To the others. */
};

static const struct offer native_offer = {
    1 << POOL_PROFILER_CPU | 1 << POOL_PROFILER_PROCESS,
    "attach has cpu and process",
    "needs the agent inside the program, so start it with 'tailrace run'",
};

static const struct offer dotnet_offer = {
    POOL_THREAD_SAMPLERS | 1 << POOL_PROFILER_CONTENTION | 1 << POOL_PROFILER_ALLOC |
        1 << POOL_PROFILER_EXCEPTION | 1 << POOL_PROFILER_PROCESS,
    "it has cpu, wall, contention, alloc, exception and process",
    "has no events in .NET",
};

static bool read_pid(const char *word, pid_t *pid, struct error *err)
{
    g_autofree char *bare = g_strstrip(g_strdup(word));
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(bare, 10, 1, INT32_MAX, &number, NULL)) {
        return error_set(err, ERROR_INVALID,
                         "'%.100s' is not a process id; give one number, as 'pgrep -n NAME' prints",
                         word);
    }
    *pid = (pid_t)number;
    return true;
}

/* A variable or a config file is shared with `run`, so there the others are only reported. */
static bool read_profilers(const struct options *options, const struct offer *offer,
                           uint32_t *profilers, struct error *err)
{
    const char *list = options_text(options, FLAG_ATTACH_PROFILE);
    const char *unknown = pool_profilers_parse(list, profilers);
    if (unknown != NULL) {
        return error_set(err, ERROR_INVALID, "--profile: there is no profiler '%.*s'; %s",
                         (int)MIN(strcspn(unknown, ", \t\r\n"), 100), unknown, offer->list);
    }
    bool is_flag = options_is_flag(options, FLAG_ATTACH_PROFILE);
    g_autofree char *word = g_strstrip(g_strdup(list));
    if ((is_flag || options_is_default(options, FLAG_ATTACH_PROFILE)) &&
        g_ascii_strcasecmp(word, "all") == 0) {
        *profilers &= offer->profilers;
    }
    uint32_t others = *profilers & ~offer->profilers;
    /* Of .NET there are spans and counters all the same. */
    bool may_be_empty = offer == &dotnet_offer;
    if (others != 0 && (is_flag || (others == *profilers && !may_be_empty))) {
        enum pool_profiler other = g_bit_nth_lsf(others, -1);
        return error_set(err, ERROR_INVALID, "--profile: '%s' %s; %s", pool_profiler_name(other),
                         other == POOL_PROFILER_WALL ? "is for .NET" : offer->obstacle,
                         offer->list);
    }
    return *profilers != 0 || may_be_empty ||
           error_set(err, ERROR_INVALID, "--profile names nothing; %s", offer->list);
}

static bool check_names(const struct sampler_options *settings, struct error *err)
{
    const struct identity *room = NULL;
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct event_label));
    if (text_of(settings->service).size >= sizeof room->service) {
        return error_set(err, ERROR_INVALID, "--service is longer than %zu bytes",
                         sizeof room->service - 1);
    }
    if (text_of(settings->labels).size >= sizeof room->labels - 1) {
        return error_set(err, ERROR_INVALID, "--labels is longer than %zu bytes",
                         sizeof room->labels - 2);
    }
    return labels_parse(settings->labels, labels, err) || error_prefix(err, "--labels");
}

static bool read_settings(const struct options *options, struct sampler_options *settings,
                          struct error *err)
{
    *settings = (struct sampler_options){
        .run_dir = options_text(options, FLAG_RUN_DIR),
        .interval_ns = options_number(options, FLAG_SAMPLE_EVERY),
        .service = options_text(options, FLAG_PROCESS_SERVICE),
        .labels = options_text(options, FLAG_PROCESS_LABELS),
        .pool_owner = (uid_t)-1,
    };
    if (options_text(options, FLAG_FOR) != NULL && options_number(options, FLAG_FOR) <= 0) {
        return error_set(err, ERROR_INVALID, "--for must be longer than 0");
    }
    return read_pid(options_arguments(options)[0], &settings->pid, err) &&
           providers_check_flag(options_text(options, FLAG_PROCESS_PROVIDERS), err) &&
           sampler_check_interval(settings->interval_ns, err) && check_names(settings, err);
}

/* A pool is private to its owner, and `sudo tailrace attach` often meets a user's collector. */
static bool find_collector(struct sampler_options *settings, struct error *err)
{
    if (!control_is_listening(settings->run_dir, err)) {
        return false;
    }
    if (!control_is_foreign(settings->run_dir, &settings->pool_owner)) {
        return true;
    }
    return geteuid() == 0 ||
           error_set(err, ERROR_IO,
                     "the collector in '%s' belongs to another user (uid %u), who could not read "
                     "our samples; start one of your own with another --run-dir",
                     settings->run_dir, (unsigned)settings->pool_owner);
}

/* Returns whether the process still runs. */
static bool sample(struct sampler *sampler, int64_t for_ns)
{
    int64_t start_ns = clock_steady_ns();
    int64_t left_ns = for_ns;
    while (left_ns > 0 && !output_is_interrupted()) {
        if (!sampler_work(sampler, left_ns)) {
            return false;
        }
        left_ns = for_ns - (clock_steady_ns() - start_ns);
    }
    return true;
}

static void sum_up(const struct sampler_options *settings, struct target_totals totals,
                   int64_t spent_ns, bool is_by_cpu)
{
    /* Whole minutes, which leave time to type it. */
    long long minutes = spent_ns / NS_PER_MINUTE + 5;
    if ((settings->profilers & 1U << POOL_PROFILER_CPU) == 0) {
        output_note("see its counters with: tailrace query pid=%d kind=counter --from %lldm",
                    settings->pid, minutes);
        return;
    }
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "took %s sample%s in %s, for %s of CPU time",
                    output_format_count(totals.samples).text, output_plural(totals.samples),
                    units_format_duration(spent_ns).text,
                    units_format_duration(totals.weight_ns).text);
    if (totals.partial > 0) {
        g_string_append_printf(line, "; %s with a partial stack",
                               output_format_count(totals.partial).text);
    }
    if (totals.unseen_ns > totals.weight_ns / 100) {
        g_string_append_printf(line, "; %s of the time has no stack",
                               units_format_duration(totals.unseen_ns).text);
    }
    /* A CPU's ring holds other processes' samples too. */
    if (totals.lost > 0) {
        g_string_append_printf(line, "; lost %s%s", is_by_cpu ? "at most " : "",
                               output_format_count(totals.lost).text);
    }
    if (totals.samples + totals.lost == 0) {
        g_string_append(line, totals.execs > 0 ? "; it became another program" : "; it was idle");
    }
    output_note("%s", line->str);
    if (totals.samples > 0) {
        output_note("see them with: tailrace top pid=%d --from %lldm", settings->pid, minutes);
    }
}

/* The pid that a server publishes is often that of an idle parent, whose workers do the work. */
static void note_children(pid_t pid)
{
    g_autoptr(GString) children = proc_read(proc_path(pid, "task/%d/children", pid).text);
    if (children == NULL || children->len == 0) {
        return;
    }
    g_auto(GStrv) pids = g_strsplit(g_strstrip(children->str), " ", CHILDREN_NAMED_MAX + 1);
    bool has_more = g_strv_length(pids) > CHILDREN_NAMED_MAX;
    if (has_more) {
        g_clear_pointer(&pids[CHILDREN_NAMED_MAX], g_free);
    }
    g_autofree char *list = g_strjoinv(", ", pids);
    output_note("its children are not sampled: %s%s; attach to one, or to all with the collector's "
                "--attach FILTER",
                list, has_more ? " and more" : "");
}

static int64_t read_for_ns(const struct options *options)
{
    int64_t for_ns = options_number(options, FLAG_FOR);
    return for_ns > 0 ? for_ns : INT64_MAX;
}

static bool attach_native(const struct sampler_options *settings, int64_t for_ns, struct error *err)
{
    cli_raise_file_limit();
    struct sampler *sampler = sampler_start(settings, err);
    if (sampler == NULL) {
        return false;
    }
    int64_t start_ns = clock_steady_ns();
    output_note("attached to %s (pid %d); Ctrl-C stops", sampler_identity(sampler)->service,
                settings->pid);
    note_children(settings->pid);
    if (!sample(sampler, for_ns)) {
        output_note("process %d has ended", settings->pid);
    }
    int64_t spent_ns = clock_steady_ns() - start_ns;
    bool is_by_cpu = sampler_is_by_cpu(sampler);
    struct target_totals totals = sampler_stop(sampler);
    control_hasten(settings->run_dir);
    sum_up(settings, totals, spent_ns, is_by_cpu);
    return true;
}

static bool trace_dotnet(const struct options *options, const struct sampler_options *settings,
                         struct error *err)
{
    struct tracer_options tracing = {
        .run_dir = settings->run_dir,
        .pool_owner = settings->pool_owner,
        .own = {settings->profilers, settings->interval_ns,
                options_text(options, FLAG_PROCESS_PROVIDERS),
                options_number(options, FLAG_STARTING) != 0},
    };
    struct identity identity;
    if (!identity_read(&identity, settings->pid, settings->service, settings->labels)) {
        return tracing.own.is_from_start ||
               error_set(err, ERROR_NOT_FOUND, "process %d has ended", settings->pid);
    }
    return tracing.own.is_from_start
               ? attach_dotnet_starting(&tracing, &identity, err)
               : attach_dotnet(&tracing, &identity, read_for_ns(options), err);
}

/* `why` is from attach_is_dotnet(). Perf events still give such a process's native frames. */
static bool accept_native(const struct options *options, const struct error *why,
                          uint32_t *profilers, struct error *err)
{
    bool has_providers = options_is_flag(options, FLAG_PROCESS_PROVIDERS);
    if (read_profilers(options, &native_offer, profilers, err) && !has_providers) {
        if (why->code != ERROR_NONE) {
            output_note("warning: not tracing it as .NET: %s", why->message);
        }
        return true;
    }
    if (why->code != ERROR_NONE) {
        return error_set(err, ERROR_IO, "%s", why->message);
    }
    return has_providers &&
           error_set(err, ERROR_INVALID, "--providers is for .NET, and that is no such process");
}

static bool attach(const struct options *options, struct error *err)
{
    struct sampler_options settings;
    if (!read_settings(options, &settings, err)) {
        return false;
    }
    /* Its pool can wait for a collector, as the agent's would. */
    if (options_number(options, FLAG_STARTING) != 0) {
        return read_profilers(options, &dotnet_offer, &settings.profilers, err) &&
               trace_dotnet(options, &settings, err);
    }
    struct error why;
    bool is_dotnet = attach_is_dotnet(settings.pid, &why);
    if (!(is_dotnet ? read_profilers(options, &dotnet_offer, &settings.profilers, err)
                    : accept_native(options, &why, &settings.profilers, err)) ||
        !find_collector(&settings, err)) {
        return false;
    }
    output_catch_interrupts();
    output_catch_hang_up();
    return is_dotnet ? trace_dotnet(options, &settings, err)
                     : attach_native(&settings, read_for_ns(options), err);
}

static int run_attach(const struct options *options)
{
    struct error err;
    return attach(options, &err) ? CLI_DONE : cli_fail(options, &err);
}

const struct option_command attach_command = {
    .name = "attach",
    .summary = "Sample a running process's CPU, or trace a running .NET one",
    .arguments = "PID",
    .arguments_min = 1,
    .arguments_max = 1,
    .details = "It works from outside, through perf events, so static and Go programs do too. The\n"
               "process gets no signal and is never stopped. Samples go to the local collector.\n"
               "A .NET process is traced through its runtime instead, which gives more.\n"
               "It ends with the process, after --for, or on Ctrl-C.\n",
    .examples =
        "tailrace attach 812 --for 30s && tailrace top pid=812\n"
        "tailrace attach \"$(pgrep -n nginx)\" --service edge --sample-every 10ms\n"
        "tailrace attach 977 --profile contention,exception --providers Shop-Orders:0x1:4\n",
    .options = (const int[]){FLAG_PROCESS_SERVICE, FLAG_PROCESS_LABELS, FLAG_ATTACH_PROFILE,
                             FLAG_PROCESS_PROVIDERS, FLAG_SAMPLE_EVERY, FLAG_FOR, FLAG_STARTING,
                             FLAG_RUN_DIR, FLAG_CONFIG, FLAG_END},
    .run = run_attach,
};
