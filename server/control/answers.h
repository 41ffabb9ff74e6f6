/* In a cluster: carries each change to a snapshot between the servers' albums, through the keys
 * `answers.*` of proto/shared.proto. For the HTTP thread. */
#ifndef SERVER_CONTROL_ANSWERS_H
#define SERVER_CONTROL_ANSWERS_H

#include "server/control/control.h"
#include "server/control/snapshot.h"

struct answers;

struct answers *answers_start(struct control *control, struct error *err);
/* It then hears no more, but still writes. Accepts NULL. */
void answers_stop(struct answers *answers);
/* Once the mailbox has run. Accepts NULL. */
void answers_free(struct answers *answers);

/* Merges what has come for a snapshot that is new to the album. */
void answers_recall(struct answers *answers, struct snapshot *snapshot);
/* Lets go of the answers to snapshots that the list of that revision lacks. `listed` has its ids.
 */
void answers_tidy(struct answers *answers, GHashTable *listed, uint64_t revision);

/* After this server has changed that host's entry or, for NULL, the webhook's outcome. */
void answers_note(struct answers *answers, const struct snapshot *snapshot, snapshot_host *host);
/* Makes all that was noted due for the next answers_write(). */
void answers_prepare(struct answers *answers);
/* On any one thread at a time. It waits for the network. What fails stays due. */
bool answers_write(struct answers *answers, struct error *err);

#endif
