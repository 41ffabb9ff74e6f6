#include "common/formats/file_format.h"

#include "common/formats/event_json.h"

#define CHOICES "chrome, ndjson or csv"

static void *open_ndjson(const struct file_preface *preface, GString *out G_GNUC_UNUSED)
{
    return event_json_new(preface->with_frames);
}

static void begin_ndjson(void *writer, struct batch *batch)
{
    event_json_begin(writer, batch);
}

static void append_ndjson(void *writer, uint32_t row, GString *out)
{
    event_json_append(writer, row, out);
    g_string_append_c(out, '\n');
}

static void release_ndjson(void *writer)
{
    event_json_free(writer);
}

const struct file_format ndjson_format = {
    .name = "ndjson",
    .extension = "ndjson",
    .content_type = "application/x-ndjson",
    .open = open_ndjson,
    .begin = begin_ndjson,
    .append = append_ndjson,
    .release = release_ndjson,
    .ending = "",
};

static const struct file_format *const formats[] = {&chrome_format, &ndjson_format, &csv_format};

const char *file_format_of_profiles(const char *name)
{
    static const char *const names[] = {"pprof", "folded"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_ascii_strcasecmp(name, names[i]) == 0) {
            return names[i];
        }
    }
    return NULL;
}

const struct file_format *file_format_named(const char *what, const char *name, struct error *err)
{
    if (name == NULL) {
        error_set(err, ERROR_INVALID, "%s is missing; it must be " CHOICES, what);
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_ascii_strcasecmp(name, formats[i]->name) == 0) {
            return formats[i];
        }
    }
    error_set(err, ERROR_INVALID, "%s is '%.100s'%s; it must be " CHOICES, what, name,
              file_format_of_profiles(name) != NULL ? ", which /api/v1/profile gives" : "");
    return NULL;
}

const struct file_format *file_format_of_path(const char *path)
{
    const char *dot = strrchr(path, '.');
    if (dot == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_ascii_strcasecmp(dot + 1, formats[i]->extension) == 0) {
            return formats[i];
        }
    }
    return g_ascii_strcasecmp(dot + 1, "jsonl") == 0 ? &ndjson_format : NULL;
}
