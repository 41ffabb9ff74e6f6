/* Which format a user means. */
#include "clients/cli/commands/export.h"

#include "common/formats/file_format.h"

#include <unistd.h>

#define CHOICES "chrome, pprof, folded, ndjson or csv"

/* The second of the pair whose first ends the path, or NULL. */
static const char *find_ending(const char *path, const char *const pairs[][2], size_t count)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    for (size_t i = 0; i < count; i++) {
        if (g_str_has_suffix(lower, pairs[i][0])) {
            return pairs[i][1];
        }
    }
    return NULL;
}

static const char *format_of_path(const char *path)
{
    static const char *const profiles[][2] = {
        {".pprof", "pprof"}, {".pprof.gz", "pprof"}, {".pb.gz", "pprof"},     {".pb", "pprof"},
        {".prof", "pprof"},  {".folded", "folded"},  {".collapsed", "folded"}};
    const struct file_format *format = file_format_of_path(path);
    return format != NULL ? format->name : find_ending(path, profiles, G_N_ELEMENTS(profiles));
}

/* A file's name must not promise a compression that it lacks. */
static bool check_compression(const char *path, bool is_gzipped, struct error *err)
{
    static const char *const programs[][2] = {
        {".gz", "gzip"}, {".zst", "zstd"}, {".xz", "xz"}, {".bz2", "bzip2"}};
    const char *program = find_ending(path, programs, G_N_ELEMENTS(programs));
    return program == NULL || (is_gzipped && strcmp(program, "gzip") == 0) ||
           error_set(err, ERROR_INVALID,
                     "export does not compress; leave out -o, give --format, and add '| %s > FILE'",
                     program);
}

static bool find_format(const char *name, struct export_request *request, struct error *err)
{
    if (name == NULL) {
        return error_set(err, ERROR_INVALID, "--format is missing; it must be " CHOICES);
    }
    const struct file_format *of_events = file_format_named("--format", name, err);
    request->is_profile = of_events == NULL;
    request->format = request->is_profile ? file_format_of_profiles(name) : of_events->name;
    return request->format != NULL ||
           error_set(err, ERROR_INVALID, "--format is '%.100s'; it must be " CHOICES, name);
}

bool export_choose(const char *format, const char *path, const char *type,
                   struct export_request *request, struct error *err)
{
    *request = (struct export_request){.type = type, .path = path};
    format = format == NULL && path != NULL ? format_of_path(path) : format;
    bool is_pprof = format != NULL && g_ascii_strcasecmp(format, "pprof") == 0;
    if ((path != NULL && !check_compression(path, is_pprof, err)) ||
        !find_format(format, request, err)) {
        return false;
    }
    if (is_pprof && (path == NULL || strcmp(path, "-") == 0) && isatty(STDOUT_FILENO)) {
        return error_set(err, ERROR_INVALID, "pprof is binary; name a file with -o, or use a pipe");
    }
    return type == NULL || request->is_profile ||
           error_set(err, ERROR_INVALID,
                     "--type is for pprof and folded; %s has samples of every type, unless the "
                     "filter has name=%.100s",
                     request->format, type);
}
