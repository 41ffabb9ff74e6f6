/* Splits a source into lines, in constant memory. They end in LF, CRLF or CR, and the last need
 * not. */
#ifndef COMMON_FORMATS_LINES_H
#define COMMON_FORMATS_LINES_H

#include "common/formats/source.h"

#include <stdint.h>

enum {
    /* Holds the JSON of the largest event, with each byte escaped and the stack written twice. */
    LINES_BYTES_MAX = 4 << 20
};

/* The line is borrowed, and has no ending. They are numbered from 1. The last is given even if it
 * is empty, so an empty file has one. */
typedef bool line_taker(void *context, struct text line, uint64_t number, struct error *err);

/* A failure names its line. `record` is what one holds, such as "event". */
bool lines_read(struct source *source, const char *record, line_taker *take, void *context,
                struct error *err);

#endif
