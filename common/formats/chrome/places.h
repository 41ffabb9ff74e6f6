/* The processes and threads of a trace, and the names that its metadata gives them. */
#ifndef COMMON_FORMATS_CHROME_PLACES_H
#define COMMON_FORMATS_CHROME_PLACES_H

#include "common/base/error.h"
#include "common/formats/chrome/record.h"

struct chrome_process {
    struct event_process process;
    int64_t last_ns; /* Its last sign of life, in the file's time. */
};

struct chrome_thread {
    struct chrome_process *process;
    bool has_tid;
    int64_t tid;
    struct text name;
};

struct chrome_places;

struct chrome_places *chrome_places_new(void);
void chrome_places_free(struct chrome_places *places);

/* Numbers threads from 0. A `pid` or `tid` that is no integer is the place's name. */
bool chrome_places_find(struct chrome_places *places, struct text pid, struct text tid,
                        uint32_t *number, struct error *err);
uint32_t chrome_places_count(const struct chrome_places *places);
const struct chrome_thread *chrome_places_thread(const struct chrome_places *places,
                                                 uint32_t number);

/* Takes a record of the phase M. Our own exports give more than names. */
bool chrome_places_name(struct chrome_places *places, const struct chrome_record *record,
                        bool is_own, struct error *err);

#endif
