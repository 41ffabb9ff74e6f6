#include "collector/monitor/roster.h"

#include "collector/drain/watch.h"
#include "common/base/clock.h"
#include "proto/profilers.h"

/* Short processes may come by the thousand. What is held back goes with the next tick. */
#define GAP_MIN_NS (100 * NS_PER_MS)
#define REFRESH_NS (5 * NS_PER_SECOND)

static bool is_listed(const struct pool_file *pool)
{
    return pool->is_alive && !pool->is_done && watch_changes(pool) > 0;
}

/* 0 for an empty list. Ids are random, so a sum tells one set from another. */
static uint64_t sign(const GPtrArray *pools)
{
    uint64_t signature = 0;
    for (guint i = 0; i < pools->len; i++) {
        const struct pool_file *pool = pools->pdata[i];
        signature += is_listed(pool) ? pool->id + watch_changes(pool) : 0;
    }
    return signature;
}

static Tailrace__ProfiledProcess *describe(struct pool_file *pool, struct arena *arena)
{
    Tailrace__ProfiledProcess *process = arena_alloc(arena, sizeof *process);
    tailrace__profiled_process__init(process);
    MESSAGE_SET(process, id, pool->id);
    MESSAGE_SET(process, pid, pool->identity.pid);
    process->service = pool->identity.service;
    struct reports reports;
    watch_reports(pool, &reports);
    process->profilers = reports_to_messages(&reports, arena, &process->n_profilers);
    return process;
}

static GBytes *encode(const GPtrArray *pools)
{
    struct arena *arena = arena_new(SIZE_MAX);
    Tailrace__Roster list = TAILRACE__ROSTER__INIT;
    list.processes = arena_alloc(arena, ROSTER_PROCESSES_MAX * sizeof *list.processes);
    size_t bytes = 0;
    for (guint i = 0; i < pools->len; i++) {
        struct pool_file *pool = pools->pdata[i];
        if (!is_listed(pool)) {
            continue;
        }
        /* The other half is far more than the last process and the framing can take. */
        if (list.n_processes == ROSTER_PROCESSES_MAX || bytes > ROSTER_BYTES_MAX / 2) {
            MESSAGE_SET(&list, unlisted, list.unlisted + 1);
            continue;
        }
        Tailrace__ProfiledProcess *process = describe(pool, arena);
        bytes += protobuf_c_message_get_packed_size(&process->base);
        list.processes[list.n_processes++] = process;
    }
    Tailrace__Up up = TAILRACE__UP__INIT;
    up.roster = &list;
    GByteArray *out = g_byte_array_new();
    message_append(out, &up.base);
    arena_free(arena);
    return g_byte_array_free_to_bytes(out);
}

GBytes *roster_update(struct roster *roster, const GPtrArray *pools, int64_t now_ns)
{
    uint64_t signature = sign(pools);
    int64_t age_ns = now_ns - roster->listed_ns;
    bool is_due = signature != roster->signature ? age_ns >= GAP_MIN_NS
                                                 : signature != 0 && age_ns >= REFRESH_NS;
    if (!is_due) {
        return NULL;
    }
    *roster = (struct roster){signature, now_ns};
    return encode(pools);
}
