/* Sorts any number of records by a time, in bounded memory. Those with one time keep their order.
 * What does not fit goes to a file without a name, so a crash leaves nothing. */
#ifndef COMMON_FORMATS_SORTER_H
#define COMMON_FORMATS_SORTER_H

#include "common/formats/reader.h"

enum {
    SORTER_RECORD_BYTES_MAX = 3 << 20
};

struct record_sorter;

/* It writes a sorted run whenever it holds `run_bytes`. */
struct record_sorter *record_sorter_new(struct scratch scratch, size_t run_bytes);
void record_sorter_free(struct record_sorter *sorter);

/* Copies the record. */
bool record_sorter_add(struct record_sorter *sorter, int64_t time_ns, struct text record,
                       struct error *err);
/* After the last is added. The record is aligned to 8 bytes and lasts until the next call. Its data
 * is NULL from the end on. */
bool record_sorter_next(struct record_sorter *sorter, struct text *record, struct error *err);

#endif
