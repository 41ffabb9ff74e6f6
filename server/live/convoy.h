/* Encodes the next sealed blocks side by side, on idle cores, for a subscriber that wants all of
 * them as protobuf. It is only a short cut: at anything unusual it stops, and leaves that block to
 * parcel_add(). */
#ifndef SERVER_LIVE_CONVOY_H
#define SERVER_LIVE_CONVOY_H

#include "server/live/parcel.h"

/* Whether a convoy can start with the entry, and the parcel is likely to have room for several. */
bool convoy_suits(const struct parcel *parcel, const struct store_entry *entry);

/* Adds blocks from `first` on that start below `end`, and moves the feed's place past them. It uses
 * the bench's reader, and starts no block after the deadline. If it adds none, the same entry does
 * not suit again. */
void convoy_add(struct parcel *parcel, const struct store_entry *first, uint64_t end,
                int64_t deadline_ns);

#endif
