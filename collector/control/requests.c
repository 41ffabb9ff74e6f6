#include "collector/control/requests.h"

#include "collector/control/emit.h"
#include "collector/drain/watch.h"
#include "common/base/clock.h"

enum {
    UNPACKED_BYTES_MAX = 16 << 20,
    /* Keeps the reply under 1 MiB, past which nanomsg by default drops the connection. */
    LISTED_BYTES_MAX = 900000,
};

static Tailrace__Status__Process *describe_pool(struct pool_file *pool, GArray *leases,
                                                struct arena *arena)
{
    Tailrace__Status__Process *process = arena_alloc(arena, sizeof *process);
    tailrace__status__process__init(process);
    uint64_t lost = 0;
    for (int cause = 0; cause < POOL_LOSSES; cause++) {
        lost += pool_file_lost(pool, cause);
    }
    pages_list(pool, leases);
    process->service = pool->identity.service;
    MESSAGE_SET(process, id, pool->id);
    MESSAGE_SET(process, pid, pool->identity.pid);
    MESSAGE_SET(process, alive, pool->is_alive);
    MESSAGE_SET(process, blocks, pool->identity.block_count);
    MESSAGE_SET(process, pool_bytes, pool->identity.block_count * POOL_BLOCK_BYTES);
    MESSAGE_SET(process, used_bytes, (uint64_t)leases->len * POOL_PAGE_BYTES);
    MESSAGE_SET(process, events, pool->events);
    MESSAGE_SET(process, lost, lost);
    struct reports reports;
    watch_reports(pool, &reports);
    process->profilers = reports_to_messages(&reports, arena, &process->n_profilers);
    return process;
}

static void list_processes(struct drain *drain, Tailrace__Status *status, struct arena *arena)
{
    GPtrArray *pools = drain->run_dir->pools;
    run_dir_scan(drain->run_dir);
    status->processes = arena_alloc(arena, pools->len * sizeof *status->processes);
    size_t bytes = protobuf_c_message_get_packed_size(&status->base);
    for (guint i = 0; i < pools->len && bytes < LISTED_BYTES_MAX; i++) {
        struct pool_file *pool = pools->pdata[i];
        pool_file_inspect(pool);
        if (pool->header != NULL) {
            Tailrace__Status__Process *process = describe_pool(pool, drain->harvest.leases, arena);
            bytes += protobuf_c_message_get_packed_size(&process->base);
            status->processes[status->n_processes++] = process;
        }
    }
}

static void list_losses(GHashTable *losses, Tailrace__Status *status, struct arena *arena)
{
    status->losses = arena_alloc(arena, g_hash_table_size(losses) * sizeof *status->losses);
    GHashTableIter causes;
    void *cause;
    void *count;
    g_hash_table_iter_init(&causes, losses);
    while (g_hash_table_iter_next(&causes, &cause, &count)) {
        Tailrace__Status__Loss *loss = arena_alloc(arena, sizeof *loss);
        tailrace__status__loss__init(loss);
        loss->cause = cause;
        MESSAGE_SET(loss, events, *(uint64_t *)count);
        status->losses[status->n_losses++] = loss;
    }
}

static void list_plan(const struct requests *requests, Tailrace__Status *status,
                      struct arena *arena)
{
    const struct recordings *recordings = requests->drain->run_dir->recordings;
    status->recordings = arena_alloc(arena, (1 + PLAN_RECORDINGS_MAX) * sizeof *status->recordings);
    const Tailrace__Recording *recording;
    while ((recording = recordings_at(recordings, status->n_recordings)) != NULL) {
        status->recordings[status->n_recordings++] = (Tailrace__Recording *)recording;
    }
    const Tailrace__Plan *plan = plan_message(requests->plan);
    status->triggers = arena_alloc(arena, plan->n_triggers * sizeof *status->triggers);
    for (size_t i = 0; i < plan->n_triggers; i++) {
        if (plan->triggers[i]->name != NULL) {
            status->triggers[status->n_triggers++] = plan->triggers[i]->name;
        }
    }
}

static Tailrace__Status *describe(struct requests *requests, const struct spool_status *spool,
                                  struct uplink_status *link, struct arena *arena)
{
    Tailrace__Status *status = arena_alloc(arena, sizeof *status);
    tailrace__status__init(status);
    status->host = (char *)requests->host->name;
    status->version = (char *)TAILRACE_VERSION;
    status->categories = (char *)requests->categories;
    status->url = (char *)requests->url;
    status->link_error = link->failure[0] == '\0' ? NULL : link->failure;
    MESSAGE_SET(status, connected, link->is_up);
    if (link->clock.is_known) {
        MESSAGE_SET(status, clock_offset_ns, link->clock.ns);
        MESSAGE_SET(status, clock_error_ns, (uint64_t)link->clock.error_ns);
    }
    MESSAGE_SET(status, spool_bytes, spool->bytes);
    MESSAGE_SET(status, spool_limit_bytes, spool->limit_bytes);
    MESSAGE_SET(status, spool_frames, spool->waiting_frames);
    MESSAGE_SET(status, spool_full, requests->drain->stalled_since_ns != 0);
    MESSAGE_SET(status, events, requests->outbox->events);
    MESSAGE_SET(status, frames, requests->outbox->frames);
    status->flight = arena_alloc(arena, sizeof *status->flight);
    *status->flight = flight_status(requests->flight).reach;
    list_plan(requests, status, arena);
    list_processes(requests->drain, status, arena);
    list_losses(requests->outbox->losses, status, arena);
    return status;
}

static char *describe_obstacle(const struct requests *requests, const struct uplink_status *link)
{
    if (!link->is_up && link->failure[0] != '\0') {
        return g_strdup_printf("cannot reach %s: %s", requests->url, link->failure);
    }
    return g_strdup(drain_obstacle(requests->drain));
}

void requests_answer(void *context, const uint8_t *data, size_t size, GByteArray *out)
{
    struct requests *requests = context;
    struct arena *arena = arena_new(UNPACKED_BYTES_MAX);
    const Tailrace__Request *request =
        message_unpack(arena, &tailrace__request__descriptor, data, size);
    struct uplink_status link = uplink_status(requests->uplink);
    Tailrace__Reply reply = TAILRACE__REPLY__INIT;
    Tailrace__Progress progress = TAILRACE__PROGRESS__INIT;
    struct error err;

    if (request == NULL && arena_has_run_out(arena)) {
        reply.error = (char *)"the request is past the limit of 16MiB decoded";
    } else if (request == NULL) {
        reply.error = (char *)"the request is malformed";
    } else if (request->emit != NULL && !emit_spool(request->emit, requests->outbox, requests->host,
                                                    requests->drain->run_dir->recordings, &err)) {
        reply.error = err.message;
        MESSAGE_SET(&reply, retry, err.code == ERROR_BUSY && link.is_up);
    } else if (request->drain) {
        int64_t mark_ns = request->flush_mark;
        MESSAGE_SET(&progress, drained, drain_flush(requests->drain, &mark_ns, clock_steady_ns()));
        MESSAGE_SET(&progress, flush_mark, mark_ns);
    }
    bool wants_status = request != NULL && request->status;
    if (!link.is_up && !wants_status) {
        uplink_hurry(requests->uplink);
    }

    struct spool_status spool = spool_status(requests->outbox->spool);
    g_autofree char *obstacle = describe_obstacle(requests, &link);
    progress.has_stream = true;
    progress.stream = (ProtobufCBinaryData){STREAM_ID_BYTES, spool.stream.bytes};
    MESSAGE_SET(&progress, spooled, spool.spooled_frames);
    MESSAGE_SET(&progress, acknowledged, spool_acknowledged_frames(&spool));
    progress.obstacle = obstacle;
    reply.progress = &progress;

    struct arena *reply_arena = arena_new(SIZE_MAX);
    reply.status = wants_status ? describe(requests, &spool, &link, reply_arena) : NULL;
    message_append(out, &reply.base);
    arena_free(reply_arena);
    arena_free(arena);
}
