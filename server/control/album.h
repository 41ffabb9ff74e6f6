/* The snapshots that are remembered, which are also the record of when triggers fired. No I/O.
 *
 * When it is full, the oldest goes; but that of a crash, or of any other host alone, goes first
 * while such are more than half. The last firing of each trigger in the plan always stays. */
#ifndef SERVER_CONTROL_ALBUM_H
#define SERVER_CONTROL_ALBUM_H

#include "server/control/plan.h"
#include "server/control/snapshot.h"

enum {
    ALBUM_SNAPSHOTS_MAX = 1000,
    ALBUM_HOSTS_MAX = 100000, /* Summed over the snapshots. */
};

struct album {
    GPtrArray *list; /* Of struct snapshot, by their first revision. */
    GHashTable *by_id;
    size_t hosts;
    uint64_t revision;
};

void album_init(struct album *album);
void album_clear(struct album *album);

/* NULL if there is none. */
struct snapshot *album_find(const struct album *album, uint64_t id);
/* Takes a snapshot with a new id. It may free others. */
void album_add(struct album *album, struct snapshot *snapshot, const struct plan *plan);
/* Takes the messages out of a list that was saved, in any order. An id's last revision counts. */
void album_restore(struct album *album, GPtrArray *saved, const struct plan *plan);
/* Frees the snapshot, if there is one. */
void album_remove(struct album *album, uint64_t id);
/* Adds hosts to one of its snapshots, and frees none. False if that would take it past twice its
 * limit of hosts. */
bool album_add_hosts(struct album *album, struct snapshot *snapshot, const char *const *hosts,
                     size_t count);
/* After each change to a snapshot. */
void album_revise(struct album *album, struct snapshot *snapshot);

/* NULL if it has not fired. */
const struct snapshot *album_last_firing(const struct album *album, uint64_t trigger_id);
/* Whether it has fired less than its cooldown before or after that time. */
bool album_is_cooling(const struct album *album, const Tailrace__Trigger *trigger,
                      int64_t fired_ns);
/* What is left of its cooldown, or 0. */
int64_t album_quiet_ns(const struct album *album, const Tailrace__Trigger *trigger, int64_t now_ns);

#endif
