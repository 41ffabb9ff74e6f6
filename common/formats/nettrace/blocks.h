/* What the blocks of a trace hold, whichever version's framing they came in. */
#ifndef COMMON_FORMATS_NETTRACE_BLOCKS_H
#define COMMON_FORMATS_NETTRACE_BLOCKS_H

#include "common/formats/nettrace/tables.h"

/* The numbers of version 6. */
enum block_kind {
    BLOCK_END,
    BLOCK_TRACE,
    BLOCK_EVENTS,
    BLOCK_METADATA,
    BLOCK_SEQUENCE_POINT,
    BLOCK_STACKS,
    BLOCK_THREADS,
    BLOCK_ENDED_THREADS,
    BLOCK_LABELS,
    BLOCK_UNKNOWN,
};

struct trace_reader {
    struct nettrace_listener listener;
    struct nettrace_header header;
    bool has_begun;
    int64_t origin_ns;
    int64_t last_ns; /* The latest time so far. */
    uint64_t rows;
    struct trace_tables tables;
};

/* A malformed block fails the cursor, after its rows so far were handed out. */
bool blocks_read(struct trace_reader *reader, enum block_kind kind, struct byte_cursor *block,
                 struct error *err);

#endif
