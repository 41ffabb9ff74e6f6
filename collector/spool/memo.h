/* What must outlive the spool's files, in one small file of fixed size that is rewritten in place,
 * and so can be written when the spool and its disk are full. state.proto has the format. */
#ifndef COLLECTOR_SPOOL_MEMO_H
#define COLLECTOR_SPOOL_MEMO_H

#include "common/base/error.h"
#include "proto/state.pb-c.h"

enum {
    MEMO_POOLS = 24
};

struct memo;

/* A file that is missing or damaged starts afresh. Fails for a newer format. `state_fd` must
 * outlast the memo. */
struct memo *memo_open(int state_fd, struct error *err);
void memo_free(struct memo *memo);

/* Takes in the note of a frame that is in the spool. Doing so twice changes nothing. */
void memo_apply_note(struct memo *memo, const Tailrace__Note *note);

/* Whether a recent note had this id. */
bool memo_has_emit(const struct memo *memo, uint64_t id);

/* Counts the events of up to MEMO_POOLS pools as lost. If it succeeds, the pools must be deleted
 * before the next call. */
bool memo_add_arrears(struct memo *memo, const uint64_t *pool_ids, size_t count, uint64_t events,
                      struct error *err);
/* The pools of the last such call, also after a restart, then zeros up to MEMO_POOLS. */
const uint64_t *memo_pool_ids(const struct memo *memo);

/* The events counted so far, and how many of them no frame has reported yet. */
uint64_t memo_arrears_total(const struct memo *memo);
uint64_t memo_arrears_due(const struct memo *memo);

#endif
