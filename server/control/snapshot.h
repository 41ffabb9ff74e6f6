/* One snapshot: its hosts, their states, and its JSON (docs/triggers.md). No I/O. */
#ifndef SERVER_CONTROL_SNAPSHOT_H
#define SERVER_CONTROL_SNAPSHOT_H

#include "common/base/json.h"
#include "common/filter/where.h"
#include "proto/kept.pb-c.h"
#include "server/control/setting.h"
#include "server/control/witness.h"

/* These count from the end of the window, or from when the snapshot was taken if that is later. */
#define SNAPSHOT_ABSENCE_NS (3 * NS_PER_SECOND)
#define SNAPSHOT_SILENCE_NS (10 * NS_PER_SECOND)
#define SNAPSHOT_SHIPPING_NS (15 * NS_PER_MINUTE)
#define SNAPSHOT_ORDERED_FOR_NS NS_PER_DAY

#define SNAPSHOT_HOST_EVENTS_MAX (UINT64_C(1) << 44) /* So that those of all can be summed. */

#define KEPT(name) TAILRACE__KEPT_SNAPSHOT__##name

typedef Tailrace__KeptSnapshot__Host snapshot_host;

enum firing_result {
    FIRING_ACCEPTED,
    FIRING_COOLDOWN,
    FIRING_STALE,
    FIRING_RESULTS,
};

/* It owns all that it points at. */
struct snapshot {
    Tailrace__KeptSnapshot *kept;
    GBytes *packed;             /* NULL after a change. */
    struct where *where;        /* NULL until it is needed. */
    uint64_t server;            /* In a cluster, the one that took it. */
    enum firing_result verdict; /* On its firing, which counts once it is taken. */
    /* What waits for it to be saved. Either may be NULL. */
    struct witness *unmarked;
    struct webhook_call *uncalled;
};

/* Takes the message. */
struct snapshot *snapshot_new(Tailrace__KeptSnapshot *kept);
void snapshot_free(struct snapshot *snapshot);

/* Whether a host with that name and those labels may have a process in its `where`. The labels are
 * key, value, key, value, NULL. */
bool snapshot_concerns(struct snapshot *snapshot, const char *host, char **labels);
/* Adds hosts. The names are distinct, and new to it. */
void snapshot_expect(struct snapshot *snapshot, const char *const *hosts, size_t count);
/* NULL unless it is expected. */
snapshot_host *snapshot_find_host(const struct snapshot *snapshot, const char *host);
/* NULL unless the host is expected, and has not answered. */
snapshot_host *snapshot_find_awaited(const struct snapshot *snapshot, const char *host);
/* Takes a Part's members as they came. */
void snapshot_answer(const struct snapshot *snapshot, snapshot_host *host, int64_t complete_from_ns,
                     uint64_t events);
bool snapshot_is_still_ordered(const struct snapshot *snapshot, int64_t now_ns);

/* Borrowed until the next change. */
GBytes *snapshot_pack(struct snapshot *snapshot);

/* A host's link. */
struct presence {
    int64_t connected_ns;
    int64_t shipped_ns; /* When its last frame came. */
};

/* What states depend on, besides the answers. */
struct snapshot_moment {
    int64_t now_ns;
    /* False for a host that is not connected. */
    bool (*find)(const void *context, const char *host, struct presence *link);
    const void *context;
};

enum snapshot_state {
    SNAPSHOT_PENDING,
    SNAPSHOT_COMPLETE,
    SNAPSHOT_PARTIAL,
    SNAPSHOT_STATES,
};

enum {
    SNAPSHOT_CAUSES = KEPT(CAUSE__CRASH) + 1
};

enum snapshot_state snapshot_state(const struct snapshot *snapshot, struct snapshot_moment moment);
const char *snapshot_state_name(enum snapshot_state state);
const char *snapshot_cause_name(Tailrace__KeptSnapshot__Cause cause);
void snapshot_write(const struct snapshot *snapshot, struct snapshot_moment moment,
                    struct json *json);

#endif
