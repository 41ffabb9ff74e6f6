/* The events of one entry of the log that a subscriber is to get. */
#ifndef SERVER_LIVE_MATCHES_H
#define SERVER_LIVE_MATCHES_H

#include "server/live/feed.h"

/* They borrow from the bench, until that reads again. */
struct matches {
    struct batch *batch; /* May be NULL if none is picked. */
    uint32_t total;      /* With those that a `rate` leaves out. */
    uint32_t count;
    uint32_t *rows;  /* Of those that are picked, ascending. */
    uint32_t *picks; /* With a `rate`: for each of them, how many matches come before it. */
};

/* Whether matches_find() needs all of the entry decoded. */
bool matches_need_whole(const struct feed *feed, const struct store_entry *entry);

/* For the entry that was just read. `matches` is zeroed, but for `batch` if the entry is decoded
 * already. Clear them afterwards, also after a failure.
 *
 * Otherwise it decodes the filter's columns and the type, and the rest only for the picks. An entry
 * that matches whole while no event may go is not decoded at all. */
bool matches_find(struct matches *matches, struct feed *feed, struct bench *bench,
                  struct store_entry *entry, struct error *err);
/* Spends for the first `sent` picks, and for the matches that are skipped before the next. */
void matches_settle(const struct matches *matches, struct feed *feed, uint32_t sent);
void matches_clear(struct matches *matches);

#endif
