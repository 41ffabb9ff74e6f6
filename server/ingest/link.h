/* What ingest.c, which speaks on the links, shares with room.c, which holds them back, and
 * with hosts.c, which tells of them. */
#ifndef SERVER_INGEST_LINK_H
#define SERVER_INGEST_LINK_H

#include "server/control/peer.h"
#include "server/ingest/clock_gauge.h"
#include "server/ingest/ingest.h"
#include "server/ingest/lag_gauge.h"
#include "server/ingest/message.h"
#include "server/ingest/pace.h"
#include "server/ingest/rosters.h"

enum {
    UNSENT_ACKS_MAX = 1024
};

struct ingest {
    struct store *store;
    struct mailbox *mailbox;
    struct barrier *barrier;
    struct control *control;
    struct census *census; /* NULL unless the store is shared. */
    struct arena *arena;
    struct batch *batch;
    GHashTable *links_by_host; /* Arrays of the open ones, oldest first; none is empty. */
    struct rosters *rosters;
    GQueue paused;      /* Links, the longest paused first. */
    struct task resume; /* For those that only rest. */
    uint64_t host_rate;
    size_t waiting_bytes;
    size_t reserved_bytes;
    struct ingest_counts counts;
};

/* It lives until it has closed and the store has given back its appends. */
struct link {
    struct ingest *ingest;
    struct http_conn *conn;     /* NULL once closed. */
    struct store_sender sender; /* Has a host once Hello has come. */
    struct peer *peer;          /* From then until it closes. */
    uint8_t *message;           /* What has come of the current one. */
    size_t message_bytes;
    size_t message_room;
    size_t wanted_bytes;   /* The reservation that the message waits for, */
    size_t reserved_bytes; /* or has. */
    unsigned stalled_ticks;
    size_t waiting_bytes;
    GList *pause; /* Its place in ingest->paused, or NULL. */
    struct pace pace;
    unsigned ticks_without_hello;
    bool owes_welcome;
    bool owes_down; /* Even an empty one. */
    bool owes_offset;
    struct clock_gauge clock;
    struct lag_gauge lag;
    GArray *acks;
    struct up_fault fault; /* With a close code, it closes once all before that is answered. */
};

/* hosts.c: a bulletin_describe, whose context is the ingest. */
void ingest_describe_own(void *context, host_entry *entry, GByteArray *room);

/* Before a fragment is gathered: a long message waits for its share of the room. */
void room_reserve(struct link *link, const struct http_fragment *fragment);
/* Frees the current message, and gives back what it had reserved. */
void room_end_message(struct link *link);
void room_pause_if_full(struct link *link);
void room_resume_links(struct ingest *ingest);
/* Whether links wait for what others have reserved. */
bool room_is_wanted(const struct ingest *ingest);

#endif
