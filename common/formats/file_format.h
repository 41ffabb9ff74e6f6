/* The formats that events are exported in (docs/export.md). A writer takes rows of batches in any
 * order, and its memory does not grow with their number. One thread at a time. */
#ifndef COMMON_FORMATS_FILE_FORMAT_H
#define COMMON_FORMATS_FILE_FORMAT_H

#include "proto/batch.h"

/* What is known before the first event. Each format takes what it has a place for. */
struct file_preface {
    bool with_frames;
    uint64_t lost;
    const GPtrArray *warnings; /* Of strings; or NULL. */

    /* For a timeline. */
    int64_t origin_ns; /* The earliest time in it. */
    bool has_spans;
    bool has_samples;      /* That chrome_stacks_takes(). */
    const char *profilers; /* JSON members that say how those were doing; or NULL. */
};

struct file_format {
    const char *name;
    const char *extension;
    const char *content_type;
    bool is_timeline; /* It needs an origin, and takes the spans that overlap a range. */

    /* An event is one line, so that a reader can count them without parsing. */
    unsigned other_lines;
    bool quotes_newlines; /* Those between double quotes end no line. */

    /* Appends the start of the file, and returns a writer. */
    void *(*open)(const struct file_preface *preface, GString *out);
    /* Call after each decode. The batch is borrowed until the next call. */
    void (*begin)(void *writer, struct batch *batch);
    void (*append)(void *writer, uint32_t row, GString *out);
    /* Before the ending. May be NULL. */
    void (*finish)(void *writer, GString *out);
    void (*release)(void *writer);
    const char *ending;
};

extern const struct file_format chrome_format;
extern const struct file_format csv_format;
extern const struct file_format ndjson_format;

/* The name in lower case, if it is that of one of profile_files.h instead; else NULL. */
const char *file_format_of_profiles(const char *name);
/* Ignores case. `what` is the parameter or flag that gave the name, which may be NULL. */
const struct file_format *file_format_named(const char *what, const char *name, struct error *err);
/* By its extension. NULL if that is not one of ours. */
const struct file_format *file_format_of_path(const char *path);

#endif
