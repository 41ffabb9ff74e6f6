#include "collector/flight/snapshots.h"

#include "collector/flight/live_spans.h"
#include "collector/flight/shipper.h"
#include "collector/flight/throttle.h"
#include "common/base/log.h"

/* An event is published a moment after its time is read. */
#define GRACE_NS (10 * NS_PER_MS)
/* An attached process's samples wait in the kernel for its sampler's round, which may be late. */
#define ATTACHED_GRACE_NS (100 * NS_PER_MS)
#define WORK_NS (2 * NS_PER_MS)

enum {
    PARTS_MAX = 256,
    REMEMBERED_IDS = 1024,
    OPEN_MARKS_BYTES_MAX = 8 << 20, /* Of all parts together. */
};

struct snapshots {
    struct ring *ring;
    struct drain *drain;
    struct outbox *outbox;
    struct notices *notices;
    int64_t started_ns;
    int64_t cut_off_ns;
    size_t batch_bytes;

    GQueue parts; /* The one that has waited longest for its turn is first. */
    uint64_t ids[REMEMBERED_IDS];
    size_t id_count;
    struct shipper *shipper;
    struct batch_builder *span_builder;
    struct batch_builder *mark_builder;
};

struct snapshots *snapshots_new(struct ring *ring, struct drain *drain, struct notices *notices)
{
    struct spool_status spool = spool_status(drain->harvest.outbox->spool);
    struct snapshots *snapshots = g_new(struct snapshots, 1);
    *snapshots = (struct snapshots){
        .ring = ring,
        .drain = drain,
        .outbox = drain->harvest.outbox,
        .notices = notices,
        .started_ns = ring_reach(ring).since_ns,
        .cut_off_ns = INT64_MAX,
        .batch_bytes = throttle_batch_bytes(&spool),
        .shipper = shipper_new(ring, drain, notices),
        .span_builder = batch_builder_new(),
        .mark_builder = batch_builder_new(),
    };
    return snapshots;
}

static void part_free(void *element)
{
    struct part *part = element;
    where_free(part->where);
    open_marks_clear(&part->marks);
    g_free(part);
}

void snapshots_free(struct snapshots *snapshots)
{
    if (snapshots != NULL) {
        g_queue_clear_full(&snapshots->parts, part_free);
        shipper_free(snapshots->shipper);
        batch_builder_free(snapshots->span_builder);
        batch_builder_free(snapshots->mark_builder);
        g_free(snapshots);
    }
}

static bool is_known(const struct snapshots *snapshots, uint64_t id)
{
    for (size_t i = 0; i < MIN(snapshots->id_count, REMEMBERED_IDS); i++) {
        if (snapshots->ids[i] == id) {
            return true;
        }
    }
    for (const GList *item = snapshots->parts.head; item != NULL; item = item->next) {
        if (((const struct part *)item->data)->id == id) {
            return true;
        }
    }
    return notices_have_part(snapshots->notices, id);
}

void snapshots_add(struct snapshots *snapshots, uint64_t id, struct window window,
                   const char *where)
{
    if (id == 0 || is_known(snapshots, id)) {
        return;
    }
    snapshots->ids[snapshots->id_count++ % REMEMBERED_IDS] = id;
    struct error err;
    error_set(&err, ERROR_BUSY, "%d others are under way", PARTS_MAX);
    struct where *parsed = snapshots->parts.length < PARTS_MAX ? where_parse(where, &err) : NULL;
    if (parsed == NULL) {
        log_warn("cannot take the snapshot %s: %s", snapshot_id_text(id).text, err.message);
        Tailrace__Part nothing = {.snapshot = id, .complete_from_ns = window.to_ns};
        notices_add_part(snapshots->notices, &nothing,
                         spool_status(snapshots->outbox->spool).spooled_frames);
        return;
    }
    struct part *part = g_new(struct part, 1);
    *part = (struct part){
        .id = id,
        .window = window,
        .where = parsed,
        .excerpt = excerpt_begin(snapshots->ring, window, parsed),
    };
    g_queue_push_head(&snapshots->parts, part);
}

void snapshots_add_crash(struct snapshots *snapshots, uint64_t id, struct window window)
{
    snapshots_add(snapshots, id, window, NULL);
    struct part *part = g_queue_peek_head(&snapshots->parts);
    if (part != NULL && part->id == id && ring_start(snapshots->ring) == 0) {
        part->excerpt.complete_from_ns = MIN(part->excerpt.complete_from_ns, window.to_ns - 1);
    }
}

unsigned snapshots_count(const struct snapshots *snapshots)
{
    return snapshots->parts.length;
}

void snapshots_cut_off(struct snapshots *snapshots, int64_t last_ns)
{
    snapshots->cut_off_ns = last_ns;
}

struct closing {
    struct snapshots *snapshots;
    GPtrArray *parts;
};

static size_t marks_bytes(const struct snapshots *snapshots)
{
    size_t bytes = 0;
    for (const GList *item = snapshots->parts.head; item != NULL; item = item->next) {
        bytes += ((const struct part *)item->data)->marks.bytes;
    }
    return bytes;
}

static void mark_open_spans(void *context, struct batch *spans)
{
    const struct closing *closing = context;
    struct snapshots *snapshots = closing->snapshots;
    for (guint i = 0; i < closing->parts->len; i++) {
        struct part *part = closing->parts->pdata[i];
        /* Another start of the collector has made the marks then, or will. */
        if (part->is_cut_off || part->window.to_ns <= snapshots->started_ns) {
            continue;
        }
        if (marks_bytes(snapshots) >= OPEN_MARKS_BYTES_MAX) {
            log_warn("too many spans are open for all to be marked in a snapshot");
            return;
        }
        struct open_marks_order order = {part->id, part->window, part->where,
                                         snapshots->batch_bytes, snapshots->mark_builder};
        open_marks_add(&part->marks, &order, spans);
    }
}

/* Open spans are read before the pools are drained, so that one which ends meanwhile is found in
 * one place at least. */
static void close_windows(struct snapshots *snapshots, GPtrArray *parts)
{
    struct drain *drain = snapshots->drain;
    run_dir_scan(drain->run_dir);
    for (guint i = 0; i < drain->run_dir->pools->len; i++) {
        struct pool_file *pool = drain->run_dir->pools->pdata[i];
        if (pool->header == NULL) {
            pool_file_inspect(pool);
        }
    }
    live_spans_visit(drain, snapshots->span_builder, mark_open_spans,
                     &(struct closing){snapshots, parts});
    bool is_stopping = snapshots->cut_off_ns != INT64_MAX;
    (void)drain_round(drain, DRAIN_ALL, is_stopping ? DRAIN_KEEP_POOLS : DRAIN_GIVE_UP_LATER,
                      clock_steady_ns());
    for (guint i = 0; i < parts->len; i++) {
        struct part *part = parts->pdata[i];
        part->drained_ns = clock_steady_ns();
    }
}

static int64_t find_grace_ns(const struct drain *drain)
{
    const GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len; i++) {
        if (((const struct pool_file *)pools->pdata[i])->is_attached) {
            return ATTACHED_GRACE_NS;
        }
    }
    return GRACE_NS;
}

/* Returns how long it is until the next window has passed. */
static int64_t close_those_due(struct snapshots *snapshots)
{
    g_autoptr(GPtrArray) due = g_ptr_array_new();
    int64_t now_ns = clock_wall_ns();
    int64_t grace_ns = find_grace_ns(snapshots->drain);
    int64_t wait_ns = INT64_MAX;
    for (const GList *item = snapshots->parts.head; item != NULL; item = item->next) {
        struct part *part = item->data;
        if (part->drained_ns != 0) {
            continue;
        }
        int64_t left_ns = window_shift_ns(part->window.to_ns, grace_ns - now_ns);
        part->is_cut_off = part->window.to_ns > snapshots->cut_off_ns;
        if (left_ns <= 0 || part->is_cut_off) {
            g_ptr_array_add(due, part);
        } else {
            wait_ns = MIN(wait_ns, left_ns);
        }
    }
    if (due->len == 0) {
        return wait_ns;
    }
    close_windows(snapshots, due);
    return 0;
}

/* The first part that can take a step does, and goes to the back. Returns false if none could. */
static bool take_turn(struct snapshots *snapshots, bool is_paced, bool *needs_room)
{
    for (GList *item = snapshots->parts.head; item != NULL; item = item->next) {
        struct part *part = item->data;
        enum step outcome = shipper_step(snapshots->shipper, part, is_paced);
        *needs_room |= outcome == STEP_NEEDS_ROOM;
        if (outcome == STEP_FINISHED) {
            g_queue_delete_link(&snapshots->parts, item);
            part_free(part);
            return true;
        }
        if (outcome == STEP_TAKEN) {
            g_queue_unlink(&snapshots->parts, item);
            g_queue_push_tail_link(&snapshots->parts, item);
            return true;
        }
    }
    return false;
}

struct snapshots_wait snapshots_work(struct snapshots *snapshots, bool is_paced)
{
    if (snapshots->parts.length == 0) {
        return (struct snapshots_wait){.ns = INT64_MAX};
    }
    struct snapshots_wait wait = {.ns = close_those_due(snapshots)};
    int64_t deadline_ns = clock_steady_ns() + WORK_NS;
    while (take_turn(snapshots, is_paced, &wait.for_room)) {
        if (clock_steady_ns() >= deadline_ns) {
            return (struct snapshots_wait){.ns = 0};
        }
    }
    wait.ns = MIN(wait.ns, SHIPPER_RETRY_NS);
    return wait;
}
