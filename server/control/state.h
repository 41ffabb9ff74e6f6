/* What the files of this folder share. */
#ifndef SERVER_CONTROL_STATE_H
#define SERVER_CONTROL_STATE_H

#include "server/control/control.h"
#include "server/control/keeper.h"
#include "server/control/ledger.h"
#include "server/control/webhook.h"

struct control {
    struct control_options options;
    char *public_url; /* May be NULL. */
    int64_t started_ns;
    int64_t stopped_ns; /* When a host was last seen before that. */

    /* These are NULL unless the store is shared. */
    struct ledger *ledger;
    struct answers *answers;

    struct definition_routes recordings;
    struct definition_routes triggers;
    struct task adopt;
    struct plan plan;

    struct album album;
    struct keeper keeper;
    struct webhooks *webhooks;
    GHashTable *peers; /* By host: an array, the newest link last. */
    GQueue requests;   /* For snapshots. They wait for the ledger, and then the keeper. */
    size_t matches;    /* Of sentries, that wait for the ledger. */

    uint64_t firings[FIRING_RESULTS];
    uint64_t snapshots[SNAPSHOT_CAUSES];
    uint64_t delivered_webhooks;
    uint64_t failed_webhooks;
};

/* Notes a change to that host's entry or, for NULL, to the webhook, and has it saved. */
void control_revise(struct control *control, struct snapshot *snapshot, snapshot_host *host);
/* `failure` is NULL if it was delivered. */
void control_settle_webhook(struct control *control, struct snapshot *snapshot,
                            const char *failure);
/* A server that is alone runs it at once, and once. */
void control_run(struct control *control, struct errand *errand);
void control_cancel(struct control *control, struct errand *errand);

/* peers.c */

/* Has each link that is owed something ask for it. */
void peers_wake(struct control *control);
struct snapshot_moment peers_moment(const struct control *control, int64_t now_ns);
/* Whether the host is connected, but by no collector that takes orders. */
bool peers_take_no_orders(const struct control *control, const char *host);

/* For a host that has been added to a snapshot which its links were told of without it. */
void peers_order_again(struct control *control, const char *host);
/* For a snapshot from the cluster's list, whose server may not have known all the links here. */
void peers_enlist(struct control *control, struct snapshot *snapshot);

/* take.c. Times are by the server's clock. Those that take a snapshot are for errands, and return
 * false if they must be called again, with the same id. */

/* One that no snapshot has. */
uint64_t take_new_id(const struct control *control);
/* Counts and logs a snapshot that this server has taken. */
void take_note(struct control *control, const struct snapshot *snapshot);

/* Of the time before now. `where` is valid, or NULL. */
bool take_request(struct control *control, uint64_t id, const char *where, int64_t before_ns,
                  int64_t now_ns);
/* Judges a host's firing, which is untrusted but for its times. */
bool take_firing(struct control *control, const char *host, const Tailrace__Firing *firing,
                 int64_t now_ns);
/* Judges an event that came by HTTP. */
bool take_match(struct control *control, uint64_t id, uint64_t trigger_id,
                const struct witness *witness, int64_t now_ns);

/* routes.c */

/* Answers the requests whose snapshots the keeper has tried to save. */
void snapshots_answer_requests(struct control *control);

#endif
