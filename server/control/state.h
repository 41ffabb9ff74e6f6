/* What the files of this folder share. */
#ifndef SERVER_CONTROL_STATE_H
#define SERVER_CONTROL_STATE_H

#include "server/control/control.h"
#include "server/control/keeper.h"
#include "server/control/webhook.h"

enum firing_result {
    FIRING_ACCEPTED,
    FIRING_COOLDOWN,
    FIRING_STALE,
    FIRING_RESULTS,
};

struct control {
    struct control_options options;
    char *public_url; /* May be NULL. */
    int64_t started_ns;
    int64_t stopped_ns; /* When a host was last seen before that. */

    struct definition_routes recordings;
    struct definition_routes triggers;
    struct task adopt;
    struct plan plan;

    struct album album;
    struct keeper keeper;
    struct webhooks *webhooks;
    GHashTable *peers; /* By host: an array, the newest link last. */
    GQueue requests;   /* For snapshots. They wait for the keeper. */

    uint64_t firings[FIRING_RESULTS];
    uint64_t snapshots[SNAPSHOT_CAUSES];
    uint64_t delivered_webhooks;
    uint64_t failed_webhooks;
};

/* Notes a change to a snapshot, and has it saved. */
void control_revise(struct control *control, struct snapshot *snapshot);

/* peers.c */

/* Has each link that is owed something ask for it. */
void peers_wake(struct control *control);
struct snapshot_moment peers_moment(const struct control *control, int64_t now_ns);
/* Whether the host is connected, but by no collector that takes orders. */
bool peers_take_no_orders(const struct control *control, const char *host);

/* take.c. Times are by the server's clock. */

/* Of the time before now. `where` is valid, or NULL. */
const struct snapshot *take_request(struct control *control, const char *where, int64_t before_ns,
                                    int64_t now_ns);
/* Judges a host's firing, which is untrusted but for its times. */
void take_firing(struct control *control, const char *host, const Tailrace__Firing *firing,
                 int64_t now_ns);
/* Judges an event that came by HTTP. Takes the witness. */
void take_match(struct control *control, uint64_t trigger_id, struct witness *witness,
                int64_t now_ns);

/* routes.c */

/* Answers the requests whose snapshots the keeper has tried to save. */
void snapshots_answer_requests(struct control *control);

#endif
