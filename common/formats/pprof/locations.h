/* A profile's strings, and the frames of each of its locations. */
#ifndef COMMON_FORMATS_PPROF_LOCATIONS_H
#define COMMON_FORMATS_PPROF_LOCATIONS_H

#include "common/formats/protobuf/fields.h"
#include "proto/event.h"
#include "proto/pprof.pb-c.h"

bool pprof_string(const Tailrace__Pprof__Profile *profile, int64_t index, struct text *string,
                  struct error *err);

struct pprof_locations;

/* Checks all that they refer to. It borrows the profile, and takes its memory from the arena. */
struct pprof_locations *pprof_locations_new(const Tailrace__Pprof__Profile *profile,
                                            struct arena *arena, struct error *err);
/* Accepts NULL. */
void pprof_locations_free(struct pprof_locations *locations);

enum {
    /* More than fit in an event, so the sink notices the cut. */
    PPROF_FRAMES_MAX = 8192
};

/* Appends struct event_frame, the innermost first, until there are PPROF_FRAMES_MAX. */
bool pprof_locations_append(const struct pprof_locations *locations, uint64_t id, GArray *frames,
                            struct error *err);

#endif
