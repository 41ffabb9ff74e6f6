/* Makes the bytes of one export, a little at a time. First it surveys the events, for as long as it
 * takes to learn what the headers and the start of the file must say; then it writes them.
 * One worker at a time, not always the same. Every call may wait for the disk. */
#ifndef SERVER_EXPORT_MAKER_H
#define SERVER_EXPORT_MAKER_H

#include "common/formats/file_format.h"
#include "server/profile/reports.h"
#include "server/query/sweep.h"

enum {
    MAKER_CHUNK_BYTES = 2 << 20
};

enum maker_stage {
    MAKER_SURVEYING,
    MAKER_WRITING, /* From here on, what the survey found stays as it is. */
    MAKER_ENDED,
    MAKER_FAILED,
};

/* Starts zeroed, but for the request. */
struct maker {
    /* The request. */
    const struct file_format *format;
    struct filter *filter; /* Owned. */
    bool may_have_regex;
    struct time_range range;
    bool with_frames;

    /* What the survey found. */
    struct sweep_outline outline;
    GPtrArray *warnings;

    enum maker_stage stage;
    struct error err;

    /* Private. */
    struct sweep *sweep;
    struct sweep *survey;
    uint64_t surveyed;
    int64_t earliest_ns;
    bool has_spans;
    bool has_samples;
    /* For a timeline, the survey goes on to the events of reports.h. */
    struct filter *sources;
    struct reports *reports;
    void *writer;
};

/* Appends to `out` for some milliseconds, or until that holds MAKER_CHUNK_BYTES. */
void maker_work(struct maker *maker, struct bench *bench, GString *out);

void maker_clear(struct maker *maker);

#endif
