#include "common/formats/readers.h"

#include "common/formats/chrome/reader.h"
#include "common/formats/encoding.h"
#include "common/formats/event_reader.h"
#include "common/formats/folded_reader.h"
#include "common/formats/ndjson_file.h"
#include "common/formats/nettrace/reader.h"
#include "common/formats/nettrace/stream.h"
#include "common/formats/otlp/reader.h"
#include "common/formats/pprof/reader.h"

enum {
    NDJSON,
    CHROME,
    PPROF,
    FOLDED,
    OTLP,
    NETTRACE,
};

static const struct input_format formats[] = {
    [NDJSON] = {"ndjson", ndjson_read_file, .is_own = true},
    [CHROME] = {"chrome", chrome_read, .follows_at = true},
    [PPROF] = {"pprof", pprof_read, .follows_at = true},
    [FOLDED] = {"folded", folded_read, .follows_at = true},
    [OTLP] = {"otlp", otlp_read_json, .follows_at = false},
    [NETTRACE] = {"nettrace", nettrace_read, .follows_at = true},
};

#define KNOWN                                                                                      \
    "import takes NDJSON events, Chrome traces, pprof, folded stacks, OTLP JSON and nettrace"
#define PACKED(with) "the file is packed with " with "; unpack it, or pack it with gzip alone"
#define LEGACY_PPROF                                                                               \
    "the file is in one of pprof's legacy formats; convert it with `go tool pprof -proto`"

/* Files that people are likely to try, by how they start. */
static const struct {
    const char *start;
    const char *refusal;
} strangers[] = {
    {"PK\x03\x04", PACKED("zip")},
    {"\x28\xb5\x2f\xfd", PACKED("zstd")},
    {"\xfd\x37zXZ", PACKED("xz")},
    {"BZh", PACKED("bzip2")},
    {"\x1f\x8b", PACKED("gzip twice")},
    {"--- ", LEGACY_PPROF},
    {"heap profile:", LEGACY_PPROF},
    {"goroutine profile:", LEGACY_PPROF},
    {"threadcreate profile:", LEGACY_PPROF},
    {"PERFILE2", "the file is perf.data; fold the stacks that `perf script` prints"},
    {"<!DOCTYPE", "the file is a web page; " KNOWN},
    {"<!doctype", "the file is a web page; " KNOWN},
    {"<?xml", "the file is XML or SVG; " KNOWN},
};

const struct input_format *input_format_named(const char *name, struct error *err)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_ascii_strcasecmp(name, formats[i].name) == 0) {
            return &formats[i];
        }
    }
    error_set(err, ERROR_INVALID,
              "format is '%.100s'; it must be ndjson, chrome, pprof, folded, otlp or nettrace",
              name);
    return NULL;
}

static bool is_binary(struct text head)
{
    for (size_t i = 0; i < MIN(head.size, SOURCE_HEAD_BYTES); i++) {
        if ((unsigned char)head.data[i] < '\t') {
            return true;
        }
    }
    return false;
}

/* Without its quotes. `rest` starts with the opening one. */
static struct text first_key(struct text rest)
{
    rest = text_after(rest, 1);
    const char *quote = memchr(rest.data, '"', rest.size);
    return (struct text){rest.data, quote == NULL ? rest.size : (size_t)(quote - rest.data)};
}

/* Whether the first line is one whole object, and not a trace. */
static bool has_object_as_line(struct text head)
{
    size_t size = 0;
    while (size < head.size && head.data[size] != '\n' && head.data[size] != '\r') {
        size++;
    }
    struct text line = text_trim((struct text){head.data, size});
    bool is_whole = size < head.size || head.size < SOURCE_HEAD_BYTES;
    return is_whole && line.data[line.size - 1] == '}' &&
           g_strstr_len(line.data, (gssize)line.size, "\"traceEvents\"") == NULL;
}

static const struct input_format *format_of_object(struct text head, struct text key,
                                                   struct error *err)
{
    if (event_reader_knows(key)) {
        return &formats[NDJSON];
    }
    if (otlp_is_request_key(key)) {
        return &formats[OTLP];
    }
    if (text_is(key, "events")) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the file is an answer of /api/v1/events; export its events as ndjson instead");
        return NULL;
    }
    /* A trace may have any keys before its events. */
    return &formats[has_object_as_line(head) ? NDJSON : CHROME];
}

/* A stack may start with a bracket too, as `[unknown];main 1` does. */
static const struct input_format *format_of_text(struct text head, struct error *err)
{
    if (head.size == 0) {
        return &formats[NDJSON];
    }
    struct text rest = text_trim(text_after(head, 1));
    const char *second = rest.size > 0 ? rest.data : "]";
    if (head.data[0] == '[' && strchr("{[]", *second) != NULL) {
        return &formats[CHROME];
    }
    if (head.data[0] == '{' && *second == '"') {
        return format_of_object(head, first_key(rest), err);
    }
    return &formats[head.data[0] == '{' && strchr("}]'", *second) != NULL ? NDJSON : FOLDED];
}

const struct input_format *input_format_of(struct text head, struct error *err)
{
    struct text text = text_without_bom(head);
    for (size_t i = 0; i < G_N_ELEMENTS(strangers); i++) {
        if (text_starts_with(text, strangers[i].start)) {
            error_set(err, ERROR_UNSUPPORTED, "%s", strangers[i].refusal);
            return NULL;
        }
    }
    /* A function of folded stacks may be called so too, and no NUL follows that. */
    if (text_starts_with(head, NETTRACE_MAGIC) && is_binary(head)) {
        return &formats[NETTRACE];
    }
    if (!encoding_check_not_utf16(head, ENCODING_OF_FILE, err)) {
        return NULL;
    }
    while (text.size > 0 && g_ascii_isspace(text.data[0])) {
        text = text_after(text, 1);
    }
    bool is_json = text_starts_with(text, "{\"") || text_starts_with(text, "[{");
    if (is_json || !is_binary(head)) {
        return format_of_text(text, err);
    }
    /* Words of 8 or 4 bytes: 0, then 3. */
    if (head.size > 8 && memcmp(head.data, "\0\0\0\0", 4) == 0 &&
        (head.data[4] == 3 || head.data[8] == 3)) {
        error_set(err, ERROR_UNSUPPORTED, LEGACY_PPROF);
        return NULL;
    }
    if (!pprof_may_start(head)) {
        error_set(err, ERROR_UNSUPPORTED,
                  "byte 1: the file is binary, and does not start as pprof does; " KNOWN);
        return NULL;
    }
    return &formats[PPROF];
}
