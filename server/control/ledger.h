/* In a cluster: keeps the album in step with the list of snapshots (proto/shared.proto), and lets
 * errands add to that list. For the HTTP thread.
 *
 * It works in rounds. It catches up with the other servers, runs the errands, and writes what they
 * propose, provided that the list is still the one that they saw. So what they have decided holds
 * for the whole cluster. A snapshot enters the album only as it comes back from the list. */
#ifndef SERVER_CONTROL_LEDGER_H
#define SERVER_CONTROL_LEDGER_H

#include "server/control/control.h"
#include "server/control/errand.h"
#include "server/control/snapshot.h"

struct ledger;

/* It waits for the network. */
struct ledger *ledger_start(struct control *control, struct error *err);
/* Fills the album, or fails if the list cannot be read. */
bool ledger_load(struct ledger *ledger, struct error *err);
/* Fails the errands. Accepts NULL. */
void ledger_stop(struct ledger *ledger);
/* Once the mailbox has run. Accepts NULL. */
void ledger_free(struct ledger *ledger);

/* Fails while the cluster has a list that this server cannot read. */
bool ledger_is_current(const struct ledger *ledger, struct error *err);

/* Does nothing if it is queued already. Callers bound how many they queue. */
void ledger_queue(struct ledger *ledger, struct errand *errand);
/* Takes it out of the queue, if it is there. */
void ledger_cancel(struct ledger *ledger, struct errand *errand);

/* While an errand runs. */

/* False if it must wait for the next round: this one is full, or has a snapshot with that id or,
 * unless that is 0, of that trigger. */
bool ledger_may_propose(const struct ledger *ledger, uint64_t id, uint64_t trigger_id);
/* Takes the snapshot. */
void ledger_propose(struct ledger *ledger, struct snapshot *snapshot);

#endif
