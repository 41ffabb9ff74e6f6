/* Reads the nettrace format, versions 4 to 6, from pieces of any size, and hands out each event as
 * soon as its block is whole. Microsoft's PerfView has the specification, in NetTraceFormat.md and
 * NetTraceFormat_v5.md. */
#ifndef COMMON_FORMATS_NETTRACE_STREAM_H
#define COMMON_FORMATS_NETTRACE_STREAM_H

#include "common/base/error.h"
#include "common/formats/nettrace/schema.h"
#include "proto/event.h"

#define NETTRACE_MAGIC "Nettrace"

/* Times stay this far from the ends of their range, and durations within it. */
#define NETTRACE_DURATION_MAX_NS (INT64_C(1) << 59)

enum {
    NETTRACE_DEPTH_MAX = 1024 /* Of a stack. The rest is left out. */
};

struct nettrace_header {
    unsigned version;
    /* The trace's start: by the calendar, to a millisecond, and by the machine's steady clock. */
    int64_t wall_ns;
    int64_t steady_ns;
    int64_t ticks;
    int64_t ticks_per_second;
    unsigned pointer_bytes;
    int64_t pid; /* 0 if it does not say. */
    int64_t sample_every_ns;
};

/* Leaf first. */
struct nettrace_stack {
    const uint64_t *addresses;
    size_t depth;
};

/* What version 6 may add to an event. */
struct nettrace_labels {
    uint64_t trace_high;
    uint64_t trace_low;
    uint64_t span;
    const struct event_attr *attrs;
    size_t attr_count;
};

/* It lasts for the call. */
struct nettrace_row {
    const struct nettrace_header *header;
    const struct schema *schema;
    uint64_t number; /* From 1. */
    int64_t time_ns;
    bool is_sorted; /* No later row has an earlier time. */
    int64_t pid;
    int64_t tid;
    struct text thread;
    struct nettrace_stack stack;
    struct nettrace_labels labels;
    struct text payload;
};

/* A failure stops the reading. */
struct nettrace_listener {
    /* Returns the time that the trace's start is to have. */
    int64_t (*begin)(void *context, const struct nettrace_header *header);
    bool (*take)(void *context, const struct nettrace_row *row, struct error *err);
    /* The writer dropped so many events before then. `where` has no schema. */
    bool (*lose)(void *context, const struct nettrace_row *where, uint32_t count,
                 struct error *err);
    void *context;
};

struct nettrace_stream;

struct nettrace_stream *nettrace_stream_new(struct nettrace_listener listener);
/* Accepts NULL. */
void nettrace_stream_free(struct nettrace_stream *stream);

/* A failure names its place, and is final. Bytes after the trace's end are a failure. */
bool nettrace_stream_feed(struct nettrace_stream *stream, struct text piece, struct error *err);
/* For when no more will come: hands out the whole events of a block that was cut. */
bool nettrace_stream_cut(struct nettrace_stream *stream, struct error *err);

bool nettrace_stream_has_begun(const struct nettrace_stream *stream);
/* Whether its writer has closed it in good order. */
bool nettrace_stream_has_ended(const struct nettrace_stream *stream);

#endif
