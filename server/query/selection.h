/* The events of one entry of the log that a query wants. */
#ifndef SERVER_QUERY_SELECTION_H
#define SERVER_QUERY_SELECTION_H

#include "common/filter/filter.h"
#include "server/workers/workers.h"

struct selector {
    struct filter *filter; /* NULL wants no event, only the count of those lost. */
    struct time_range range;
    struct batch_parts parts; /* What is needed of those that match. */
    /* Also wants those that began before the range and whose `dur` reaches into it. */
    bool overlaps;
    uint32_t few; /* If no more match, they get all their parts. */
};

/* The times at which such events may start. */
static inline struct time_range selection_overlap_range(struct time_range range)
{
    bool is_empty = !time_range_meets(range, range.from_ns, range.from_ns);
    return is_empty ? range : (struct time_range){INT64_MIN, range.to_ns};
}

/* Whether an event starts at `from_ns` or later, or is still under way then. */
static inline bool selection_reaches(int64_t time_ns, int64_t dur_ns, int64_t from_ns)
{
    return time_ns >= from_ns || (__int128)time_ns + dur_ns > from_ns;
}

/* Borrowed from the bench, until it reads again. */
struct selection {
    struct bench *bench;
    struct batch *batch;
    uint64_t first; /* The position of row 0. */
    uint32_t *rows; /* Ascending. */
    uint32_t count;
    bool has_all_parts;
    bool is_hole;
    uint64_t lost; /* In the range, whatever the filter. */
};

/* As store_read(), but retention having overtaken the place is a failure. */
enum store_read selection_read(struct bench *bench, struct store_place *place, uint64_t end,
                               struct time_range range, struct store_entry *entry,
                               struct error *err);
/* Reads the next entry in that way, and selects from it. */
enum store_read selection_next(const struct selector *selector, struct bench *bench,
                               struct store_place *place, uint64_t end, struct selection *selection,
                               struct error *err);

/* Whether reading the extent can change neither the matches nor the filter's warnings. */
bool selection_can_pass_by(const struct filter *filter, const struct store_extent *extent);

#endif
