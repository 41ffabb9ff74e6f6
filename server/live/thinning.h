/* The events of one entry of the log that a subscriber with a `rate` is to get. Of a sealed block,
 * it decodes the filter's columns and the type, and the rest only for those. An entry
 * that matches whole while no event may go is not decoded at all. */
#ifndef SERVER_LIVE_THINNING_H
#define SERVER_LIVE_THINNING_H

#include "common/filter/filter.h"
#include "server/live/throttle.h"
#include "server/query/workers.h"

/* It borrows from the bench, until that reads again. */
struct thinning {
    struct batch *batch; /* May be NULL if none is picked. */
    uint32_t match_count;
    uint32_t count;
    const uint32_t *rows; /* Of those that are picked, ascending. */
    uint32_t *picks;      /* For each of them, how many matches come before it. */
};

/* For the entry that was just read. `thinning` is zeroed, but for `batch` if the entry is decoded
 * already. Clear it afterwards, also after a failure. */
bool thinning_select(struct thinning *thinning, struct throttle *throttle, struct filter *filter,
                     int64_t from_ns, struct bench *bench, struct store_entry *entry,
                     struct error *err);
/* Spends for the first `sent` picks, and for the matches that are skipped before the next. */
void thinning_settle(const struct thinning *thinning, struct throttle *throttle, uint32_t sent);
void thinning_clear(struct thinning *thinning);

#endif
