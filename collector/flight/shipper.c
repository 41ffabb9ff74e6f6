#include "collector/flight/shipper.h"

#include "collector/flight/throttle.h"
#include "common/base/log.h"

struct shipper {
    struct ring *ring;
    struct drain *drain;
    struct outbox *outbox;
    struct notices *notices;
    struct cutter *cutter;
    struct throttle throttle;
    int64_t retry_ns; /* On the steady clock. */
};

struct shipper *shipper_new(struct ring *ring, struct drain *drain, struct notices *notices)
{
    struct spool_status spool = spool_status(drain->harvest.outbox->spool);
    struct shipper *shipper = g_new(struct shipper, 1);
    *shipper = (struct shipper){
        .ring = ring,
        .drain = drain,
        .outbox = drain->harvest.outbox,
        .notices = notices,
        .cutter = cutter_new(ring, throttle_batch_bytes(&spool)),
    };
    return shipper;
}

void shipper_free(struct shipper *shipper)
{
    throttle_clear(&shipper->throttle);
    cutter_free(shipper->cutter);
    g_free(shipper);
}

/* Whether the pools have given up all that they held at that time. */
static bool is_drained(const struct drain *drain, int64_t time_ns)
{
    const GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len; i++) {
        const struct pool_file *pool = pools->pdata[i];
        if (!pool->is_done && waiting_has_older(pool, time_ns)) {
            return false;
        }
    }
    return drain->stalled_since_ns == 0;
}

static enum step pause_after(struct shipper *shipper, const struct error *err)
{
    log_warn("a snapshot has to wait: %s", err->message);
    shipper->retry_ns = clock_steady_ns() + SHIPPER_RETRY_NS;
    return STEP_NEEDS_ROOM;
}

/* ERROR_LIMIT is for good; after any other failure it is worth trying again. */
static bool ship(struct shipper *shipper, const struct encoded_batch *batch, struct error *err)
{
    if (!outbox_ship(shipper->outbox, batch, err)) {
        if (err->code == ERROR_LIMIT) {
            log_warn("a snapshot lacks events: %s", err->message);
        }
        return false;
    }
    struct spool_status spool = spool_status(shipper->outbox->spool);
    throttle_add(&shipper->throttle, &spool, batch->size);
    return true;
}

static enum step ship_events(struct shipper *shipper, struct part *part)
{
    struct encoded_batch batch;
    if (!excerpt_cut(&part->excerpt, shipper->cutter, &batch)) {
        return STEP_TAKEN;
    }
    struct error err;
    bool is_shipped = ship(shipper, &batch, &err);
    if (!is_shipped && err.code != ERROR_LIMIT) {
        return pause_after(shipper, &err);
    }
    excerpt_settle(&part->excerpt, shipper->cutter, is_shipped);
    return STEP_TAKEN;
}

static enum step ship_marks(struct shipper *shipper, struct part *part)
{
    const struct encoded_batch *batch = open_marks_first(&part->marks);
    struct error err;
    if (ship(shipper, batch, &err)) {
        part->excerpt.events += batch->summary.events;
    } else if (err.code != ERROR_LIMIT) {
        return pause_after(shipper, &err);
    }
    open_marks_drop_first(&part->marks);
    return STEP_TAKEN;
}

/* The spool is acknowledged in order. So once the server has this mark, it has all that the part
 * relies on, whichever snapshot shipped it. */
static enum step finish(struct shipper *shipper, const struct part *part)
{
    const struct excerpt *excerpt = &part->excerpt;
    struct snapshot_id_text id = snapshot_id_text(part->id);
    const struct event_attr attrs[] = {
        {text_of("snapshot"), {.type = VALUE_STRING, .string = text_of(id.text)}},
        {text_of("events"), {.type = VALUE_INT, .bits = excerpt->events}},
        {text_of("complete_from"), {.type = VALUE_INT, .integer = excerpt->complete_from_ns}},
    };
    struct event mark = {
        .time_ns = clock_wall_ns(),
        .kind = EVENT_MARK,
        .name = text_of(MARK_SNAPSHOT),
        .category = text_of(EVENT_OWN_CATEGORY),
        .process = host_process(shipper->drain->host),
        .attrs = attrs,
        .attr_count = G_N_ELEMENTS(attrs),
    };
    struct error err;
    outbox_add(shipper->outbox, &mark);
    if (!outbox_commit(shipper->outbox, SPOOL_EVENTS, &err)) {
        return pause_after(shipper, &err);
    }
    Tailrace__Part message = {
        .snapshot = part->id,
        .complete_from_ns = excerpt->complete_from_ns,
        .events = excerpt->events,
    };
    notices_add_part(shipper->notices, &message,
                     spool_status(shipper->outbox->spool).spooled_frames);
    return STEP_FINISHED;
}

enum step shipper_step(struct shipper *shipper, struct part *part, bool is_paced)
{
    if (clock_steady_ns() < shipper->retry_ns) {
        return STEP_NEEDS_ROOM;
    }
    if (part->drained_ns != 0 && part->excerpt.end == EXCERPT_OPEN_END &&
        is_drained(shipper->drain, part->drained_ns)) {
        part->excerpt.end = ring_end(shipper->ring);
    }
    enum excerpt_state state = excerpt_seek(&part->excerpt, shipper->cutter);
    if (state == EXCERPT_SEEKING) {
        return STEP_TAKEN;
    }
    if (state == EXCERPT_FOUND || open_marks_first(&part->marks) != NULL) {
        struct spool_status spool = spool_status(shipper->outbox->spool);
        if (!throttle_admits(&shipper->throttle, &spool, is_paced)) {
            /* Or a narrow snapshot would cross the ring only as fast as a wide one is sent. */
            bool has_moved =
                state == EXCERPT_FOUND && !excerpt_sift(&part->excerpt, shipper->cutter);
            return has_moved ? STEP_TAKEN : STEP_NEEDS_ROOM;
        }
        return state == EXCERPT_FOUND ? ship_events(shipper, part) : ship_marks(shipper, part);
    }
    if (state == EXCERPT_CAUGHT_UP) {
        return STEP_NEEDS_EVENTS;
    }
    return part->is_cut_off ? STEP_FINISHED : finish(shipper, part);
}
