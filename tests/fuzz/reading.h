/* Stands for the server behind a reader: whatever that accepts must make valid frames. */
#ifndef TESTS_FUZZ_READING_H
#define TESTS_FUZZ_READING_H

#include "common/formats/reader.h"
#include "server/import/intake.h"

struct reading {
    struct event_sink sink;
    struct intake intake;
    bool makes_frames;
    bool is_read;
    uint64_t digest; /* Of its events, in order. */
    struct error err;
};

/* It must not move until it ends. */
void reading_begin(struct reading *reading, bool makes_frames);
void reading_end(struct reading *reading, bool is_read);
void reading_require_same(const struct reading *first, const struct reading *second);

/* What a request may say about a file. It follows from the file's size. */
struct read_options reading_options(struct text file);

#endif
