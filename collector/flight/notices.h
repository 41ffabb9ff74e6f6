/* The firings and parts that have no receipt yet. The state directory keeps them for the next
 * start. For the drain thread. */
#ifndef COLLECTOR_FLIGHT_NOTICES_H
#define COLLECTOR_FLIGHT_NOTICES_H

#include "collector/flight/firing.h"
#include "collector/spool/spool.h"

struct notices;

struct held_firing {
    Tailrace__Firing *firing;
    bool is_decided; /* This start has saved the host's own part, or found that it has none. */
};

/* Parts of an earlier start wait for the frames that `spool` has now. Borrows the descriptor. Fails
 * for a newer format. */
struct notices *notices_open(int state_fd, const struct spool_status *spool, struct error *err);
/* Accepts NULL. */
void notices_free(struct notices *notices);

/* Takes it. When there are too many, the oldest that is decided goes, or else this one. */
void notices_add_firing(struct notices *notices, Tailrace__Firing *firing);
/* NULL past the last. It holds until a firing or a receipt is added. */
struct held_firing *notices_firing_at(struct notices *notices, size_t index);
void notices_set_saved(struct notices *notices, struct held_firing *held);

/* It is told once the server has the spool's first so many frames. When there are too many the
 * oldest goes, and the server will order it again. */
void notices_add_part(struct notices *notices, const Tailrace__Part *part, uint64_t frames);
bool notices_have_part(const struct notices *notices, uint64_t snapshot);
/* Whether a part waits for frames. */
bool notices_await_frames(const struct notices *notices);
/* Whether the server has been told something for which it has given no receipt. */
bool notices_await_receipts(const struct notices *notices);

void notices_take_receipt(struct notices *notices, const Tailrace__Receipt *receipt);

/* Saves what has changed. Returns a message for uplink_set_notices(), or NULL if there is no news.
 * The reach alone is news only once a second. */
GBytes *notices_update(struct notices *notices, const Tailrace__Reach *reach,
                       const struct spool_status *spool, int64_t steady_ns);

#endif
