/* One lane's groups: counts the events that it is shown by their keys, and measures them. */
#ifndef SERVER_QUERY_TALLY_H
#define SERVER_QUERY_TALLY_H

#include "server/query/query.h"
#include "server/query/selection.h"

enum {
    GROUPING_KEYS_MAX = 8
};

/* Borrows its fields. */
struct grouping {
    const struct named_field *by;
    size_t by_count;
    const struct named_field *of; /* NULL only counts. */
    int64_t step_ns;              /* 0 for none. */
};

/* The start of the bucket of `time_ns`, in steps since 1970. */
static inline int64_t grouping_step_of(const struct grouping *grouping, int64_t time_ns)
{
    return time_ns / grouping->step_ns - (time_ns % grouping->step_ns < 0);
}

struct group {
    struct measure measure;
    uint64_t unmeasured;
    struct text unit; /* As JSON; empty until a value is measured. Borrowed from a tally. */
    bool has_mixed_units;
};

static inline uint64_t group_count(const struct group *group)
{
    return measure_count(&group->measure) + group->unmeasured;
}

/* The group then stands for the events of both. */
void group_merge(struct group *group, const struct group *other, size_t *bytes);

struct tally;

/* Borrows both. Once the allowance is refused, the groups are wrong. */
struct tally *tally_new(const struct grouping *grouping, struct allowance *allowance);
/* Accepts NULL. */
void tally_free(struct tally *tally);

void tally_add(struct tally *tally, const struct selection *selection);
/* The selection is of the summary's types, whose events all lie in the step of `time_ns`. */
void tally_add_summary(struct tally *tally, const struct summary *summary,
                       const struct selection *selection, int64_t time_ns);

/* One of them may have no event. */
size_t tally_count(const struct tally *tally);

struct group_key {
    struct text
        values[GROUPING_KEYS_MAX]; /* As JSON, `null` if missing. Borrowed from the tally. */
    int64_t step;
};

struct group *tally_group(struct tally *tally, size_t index, struct group_key *key);

#endif
