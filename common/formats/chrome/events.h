/* The reader's second pass: from sorted records to events. */
#ifndef COMMON_FORMATS_CHROME_EVENTS_H
#define COMMON_FORMATS_CHROME_EVENTS_H

#include "common/formats/chrome/scan.h"

/* Adds `shift_ns` to each time, which must fit then. */
bool chrome_make_events(const struct chrome_trace *trace, int64_t shift_ns, struct error *err);

#endif
