/* The formats that import knows, by name and by how their files start. */
#ifndef COMMON_FORMATS_READERS_H
#define COMMON_FORMATS_READERS_H

#include "common/formats/reader.h"

struct input_format {
    const char *name;
    file_reader *read;
    bool follows_at; /* A file starts at `at`, whatever it says itself. */
    bool is_own;     /* Its events are Tailrace's: their size is checked, and none is cut to fit. */
};

/* Each is NULL, with the cause, for a format that cannot be read. */
const struct input_format *input_format_named(const char *name, struct error *err);
/* `head` is from source_peek_content(). */
const struct input_format *input_format_of(struct text head, struct error *err);

#endif
