/* What all readers of files have in common. docs/import.md says what each makes of its format. */
#ifndef COMMON_FORMATS_READER_H
#define COMMON_FORMATS_READER_H

#include "common/formats/sink.h"
#include "common/formats/source.h"

/* Where a reader may keep what does not fit in memory. */
struct scratch {
    int dir_fd; /* Borrowed. */
    uint64_t bytes_max;
};

/* What a file may leave unsaid. */
struct read_options {
    int64_t at_ns; /* Its start if `has_at`, and else the moment of import. */
    bool has_at;
    bool is_format_named; /* It was not told from the content. */
    struct text type;     /* Of folded stacks, as is `unit`. Either may be empty. */
    struct text unit;
    struct scratch scratch;
};

/* Reads a whole file. A failure names its place. */
typedef bool file_reader(struct source *source, const struct read_options *options,
                         const struct event_sink *sink, struct error *err);

#endif
