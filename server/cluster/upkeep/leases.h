/* Which servers are alive, and which of them seals each partition. All of it is read off the board.
 * Any thread; only leases_renew() and leases_leave() wait.
 *
 * Time is counted in this server's own renewals as they come back. So no clocks are compared, and
 * nobody seems dead merely because NATS was away. */
#ifndef SERVER_CLUSTER_UPKEEP_LEASES_H
#define SERVER_CLUSTER_UPKEEP_LEASES_H

#include "server/cluster/nats/board.h"

struct leases;

/* Borrows the board. gained() is called when a lease has come to this server, and must not block.
 */
struct leases *leases_new(struct board *board, uint64_t server, size_t partitions,
                          void (*gained)(void *context), void *context);
/* Accepts NULL. */
void leases_free(struct leases *leases);

/* Each second, from one thread: says that it is alive, and takes or hands on what is due. A server
 * that cannot seal gets leases only if none can. */
bool leases_renew(struct leases *leases, bool can_seal, struct error *err);
/* Lets the others take over at once. */
void leases_leave(struct leases *leases);

bool leases_holds(struct leases *leases, size_t partition);
bool leases_is_alive(struct leases *leases, uint64_t server);
bool leases_is_steward(struct leases *leases);
size_t leases_count_servers(struct leases *leases);

#endif
