/* Reads a file of NDJSON events, in constant memory, and stops at the first bad line. */
#ifndef COMMON_FORMATS_NDJSON_FILE_H
#define COMMON_FORMATS_NDJSON_FILE_H

#include "common/formats/source.h"

enum {
    /* Holds the JSON of the largest event, with each byte escaped and the stack written twice. */
    NDJSON_FILE_LINE_BYTES_MAX = 4 << 20
};

/* A source_reader. Lines end in LF, CRLF or CR, and the last need not. */
bool ndjson_read_file(struct source *source, int64_t at_ns, struct event_sink *sink,
                      struct error *err);

#endif
