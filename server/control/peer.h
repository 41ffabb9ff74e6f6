/* One link's share of recordings and snapshots (proto/orders.proto). For the HTTP thread. */
#ifndef SERVER_CONTROL_PEER_H
#define SERVER_CONTROL_PEER_H

#include "proto/clock_offset.h"
#include "proto/link.pb-c.h"
#include "server/control/control.h"

struct peer;

/* Copies the host's name and labels. wake() asks for a call of peer_append_orders() soon. */
struct peer *peer_open(struct control *control, const struct store_host *host, bool takes_orders,
                       void (*wake)(void *context), void *context);
void peer_close(struct peer *peer);

/* Orders and notices wait for the first of these, or for a tick. */
void peer_set_clock(struct peer *peer, struct clock_offset offset);
/* Every few seconds. */
void peer_tick(struct peer *peer);
void peer_note_frame(struct peer *peer);
/* They are untrusted, but within the counts of orders.h. */
void peer_take_notices(struct peer *peer, const Tailrace__Notices *notices);

/* Appends a Down with any orders that are due. Joined to another Down, the two read as one. */
void peer_append_orders(struct peer *peer, GByteArray *out);

#endif
