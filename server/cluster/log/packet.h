/* The packets of proto/cluster.proto. No I/O. */
#ifndef SERVER_CLUSTER_LOG_PACKET_H
#define SERVER_CLUSTER_LOG_PACKET_H

#include "proto/cluster.pb-c.h"
#include "proto/message.h"
#include "server/store/store.h"

enum {
    PACKET_BYTES_MAX = 1000000, /* One that has a single entry may be a little longer. */
};

/* The most that an append adds to a packet. */
size_t packet_append_bytes(const struct store_append *append);
void packet_encode_head(GByteArray *out, const Tailrace__Packet *head);
void packet_encode_append(GByteArray *out, const struct store_append *append);
void packet_encode_entry(GByteArray *out, const Tailrace__PacketEntry *entry);

/* `append` has a sender, for its host, and a name; but is only one if `says` has no segment and no
 * marks. */
struct packet_entry {
    const Tailrace__PacketEntry *says;
    struct store_append append;
};

/* Points into the arena and the bytes that it was read from. */
struct packet {
    const Tailrace__Packet *head;
    struct packet_entry *entries;
    size_t count;
};

/* Resets the arena, which needs PACKET_ARENA_BYTES. A newer version is ERROR_UNSUPPORTED, and any
 * other fault ERROR_INVALID. */
bool packet_decode(const uint8_t *data, size_t size, struct arena *arena, struct packet *packet,
                   struct error *err);

#define PACKET_ARENA_BYTES ((size_t)64 << 20)

#endif
