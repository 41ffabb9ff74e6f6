/* The range that a timeline shows, and its pixels. */
#ifndef SERVER_TIMELINE_SCALE_H
#define SERVER_TIMELINE_SCALE_H

#include "server/query/query.h"

struct scale {
    bool has_from;
    bool has_to;
    int64_t from_ns;
    int64_t to_ns;
    size_t width;
    uint64_t pixel_ns; /* A range may be longer than INT64_MAX. */
};

/* Takes the bounds that it lacks from the matching events, if there are any, and sets pixel_ns. */
bool scale_fit(struct scale *scale, struct query *query, struct bench *bench, struct error *err);

/* Earlier times count as `from`. */
static inline uint64_t scale_offset(const struct scale *scale, int64_t time_ns)
{
    return (uint64_t)MAX(time_ns, scale->from_ns) - (uint64_t)scale->from_ns;
}

static inline uint32_t scale_pixel(const struct scale *scale, int64_t time_ns)
{
    uint64_t pixel = scale_offset(scale, time_ns) / scale->pixel_ns;
    /* No `to` lies past an event at INT64_MAX. */
    return (uint32_t)MIN(pixel, scale->width - 1);
}

#endif
