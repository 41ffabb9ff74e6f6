/* Reads one side of a profile from the store. */
#ifndef SERVER_PROFILE_GATHER_H
#define SERVER_PROFILE_GATHER_H

#include "server/profile/reports.h"
#include "server/profile/stacker.h"
#include "server/query/query.h"

struct side {
    /* The request. */
    struct filter *filter; /* Borrowed. */
    struct time_range range;

    struct sample_facts facts;
    uint64_t lost;
    uint64_t own_lost;
    struct reports *reports;
};

/* What the sides of one query share. */
struct gathering {
    struct query *query;
    struct bench *bench;
    const char *type;
    struct profile *profile;
    size_t charged_bytes; /* For the profile. */
};

/* Adds the side's samples to the profile, and its warnings to the query's. Call side_clear() either
 * way. */
bool gather_side(struct gathering *gathering, enum profile_side which, struct side *side,
                 struct error *err);
void side_clear(struct side *side);

#endif
