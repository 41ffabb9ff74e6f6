#include "server/import/format.h"

#include "common/formats/ndjson_file.h"

static const struct {
    const char *name;
    source_reader *read;  /* NULL if it is not supported. */
    const char *marks[4]; /* A file starts with one, or has it as its first key. */
} formats[] = {
    {"ndjson", ndjson_read_file, {NULL}},
    {"chrome", NULL, {"\"traceEvents\"", "\"displayTimeUnit\""}},
    {"pprof", NULL, {NULL}},
    {"folded", NULL, {NULL}},
    {"otlp", NULL, {"\"resourceSpans\"", "\"resourceLogs\"", "\"resourceMetrics\""}},
    {"nettrace", NULL, {"Nettrace"}},
};

static const struct {
    const char *name;
    const char *magic;
} packings[] = {
    {"zip", "PK\x03\x04"}, {"zstd", "\x28\xb5\x2f\xfd"}, {"xz", "\xfd\x37zXZ"},
    {"bzip2", "BZh"},      {"gzip twice", "\x1f\x8b"},
};

source_reader *format_by_name(const char *name, struct error *err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_ascii_strcasecmp(name, formats[i].name) == 0) {
            if (formats[i].read == NULL) {
                error_set(err, ERROR_UNSUPPORTED,
                          "the format %s is not supported yet; import takes ndjson",
                          formats[i].name);
            }
            return formats[i].read;
        }
    }
    error_set(err, ERROR_INVALID, "format is '%.100s'; it must be ndjson", name);
    return NULL;
}

static bool starts_with(struct text head, const char *start)
{
    return head.size >= strlen(start) && memcmp(head.data, start, strlen(start)) == 0;
}

/* Passes over what may come before a JSON file's first key. */
static struct text skip_opening(struct text head)
{
    static const char opening[] = "\xEF\xBB\xBF \t\r\n{";
    while (head.size > 0 && memchr(opening, head.data[0], sizeof opening - 1) != NULL) {
        head = (struct text){head.data + 1, head.size - 1};
    }
    return head;
}

source_reader *format_by_content(struct text head, struct error *err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(packings); i++) {
        if (starts_with(head, packings[i].magic)) {
            error_set(err, ERROR_UNSUPPORTED,
                      "the file is packed with %s; unpack it, or pack it with gzip alone",
                      packings[i].name);
            return NULL;
        }
    }
    head = skip_opening(head);
    if (starts_with(head, "\"events\":")) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the file is an answer of /api/v1/events; export its events as ndjson instead");
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        for (const char *const *mark = formats[i].marks; *mark != NULL; mark++) {
            if (starts_with(head, *mark)) {
                return format_by_name(formats[i].name, err);
            }
        }
    }
    return ndjson_read_file;
}
