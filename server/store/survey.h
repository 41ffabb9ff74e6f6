/* A first look at a data directory, for recovery and verify: its small files, and the two ends of
 * each segment. It changes nothing. */
#ifndef SERVER_STORE_SURVEY_H
#define SERVER_STORE_SURVEY_H

#include "server/store/segment_ends.h"

#define SYNCED_FILE "synced"

enum survey_state {
    SURVEY_ABSENT,
    SURVEY_SOUND,
    SURVEY_CORRUPT,
    SURVEY_FOREIGN, /* It names another store than most of the files do. */
};

struct survey_file {
    enum survey_state state;
    uint64_t bytes;
};

struct survey_segment {
    char *path;
    const char *name; /* The end of `path`. */
    uint64_t first;
    uint64_t limit; /* The next segment's first position, or UINT64_MAX. */
    uint64_t bytes;
    struct segment_ends ends; /* Without an index that reaches past `limit`. */
};

struct survey {
    bool has_store;
    uint64_t store;
    uint64_t synced; /* All below is known to have been synced. */
    struct survey_file marks_file;
    struct survey_file synced_file;
    const Tailrace__Marks *marks; /* NULL unless the file is sound. */
    GPtrArray *segments;          /* Of struct survey_segment, in order. */
    GPtrArray *foreign;           /* Those of other stores. */
    struct arena *arena;
};

/* Fails if a file cannot be opened or is from a newer Tailrace. Call survey_clear() either way. */
bool survey_take(struct survey *survey, const char *path, struct error *err);
void survey_clear(struct survey *survey);

#endif
