/* The reader's first pass: from JSON to records. */
#ifndef COMMON_FORMATS_CHROME_SCAN_H
#define COMMON_FORMATS_CHROME_SCAN_H

#include "common/formats/chrome/places.h"
#include "common/formats/sorter.h"

/* What the first pass leaves for the second. */
struct chrome_trace {
    const struct event_sink *sink;
    struct chrome_places *places;
    struct record_sorter *records;

    bool is_own;       /* Tailrace exported it. */
    int64_t origin_ns; /* The wall time at which `ts` is 0. */
    bool has_origin;
    int64_t first_ns; /* In the file's time. If there are no records, it is after `last_ns`. */
    int64_t last_ns;
};

bool chrome_scan(struct source *source, struct chrome_trace *trace, struct error *err);

#endif
