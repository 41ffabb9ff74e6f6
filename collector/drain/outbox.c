#include "collector/drain/outbox.h"

#include "common/base/log.h"

enum {
    /* Causes come from `emit` too, so there could be any number. Only `status` is spared them. */
    COUNTED_CAUSES_MAX = 64,
    FRAMES_PER_SPOOL_MIN = 4,
};

static GHashTable *new_counts(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void add_count(GHashTable *counts, const char *cause, uint64_t events)
{
    uint64_t *count = g_hash_table_lookup(counts, cause);
    if (count == NULL) {
        if (g_hash_table_size(counts) == COUNTED_CAUSES_MAX) {
            return;
        }
        count = g_new0(uint64_t, 1);
        g_hash_table_insert(counts, g_strdup(cause), count);
    }
    *count += events;
}

struct outbox *outbox_new(struct spool *spool, struct memo *memo, struct timebase *timebase)
{
    struct outbox *outbox = g_new(struct outbox, 1);
    *outbox = (struct outbox){
        .builder = batch_builder_new(),
        .flight_builder = batch_builder_new(),
        .note = note_new(),
        .flight_full_bytes = BATCH_FULL_BYTES,
        .full_bytes = MIN(BATCH_FULL_BYTES, spool_status(spool).limit_bytes / FRAMES_PER_SPOOL_MIN),
        .spool = spool,
        .memo = memo,
        .timebase = timebase,
        .pending_losses = new_counts(),
        .losses = new_counts(),
    };
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    if (outbox != NULL) {
        batch_builder_free(outbox->builder);
        batch_builder_free(outbox->flight_builder);
        note_free(outbox->note);
        g_hash_table_unref(outbox->pending_losses);
        g_hash_table_unref(outbox->losses);
        g_free(outbox);
    }
}

void outbox_add(struct outbox *outbox, const struct event *event)
{
    batch_builder_add(outbox->builder, event);
    if (event->kind == EVENT_LOSS && event->value.type == VALUE_INT && event->name.size > 0) {
        g_autofree char *cause = g_strndup(event->name.data, MIN(event->name.size, 100));
        add_count(outbox->pending_losses, cause, event->value.bits);
        outbox->pending_lost[loss_of_name(event->name)] += (double)MAX(event->value.integer, 0);
    }
}

void outbox_add_to(struct outbox *outbox, enum destination destination, const struct event *event)
{
    if (destination == TO_STREAM) {
        outbox_add(outbox, event);
    } else if (destination == TO_FLIGHT) {
        struct event kept = *event;
        kept.flight = true;
        batch_builder_add(outbox->flight_builder, &kept);
    }
}

static void count_spooled(struct outbox *outbox, uint32_t events)
{
    outbox->events += events;
    outbox->frames++;
    for (int known = 0; known < LOSS_CAUSES; known++) {
        outbox->lost[known] += outbox->pending_lost[known];
    }
    GHashTableIter losses;
    void *cause;
    void *count;
    g_hash_table_iter_init(&losses, outbox->pending_losses);
    while (g_hash_table_iter_next(&losses, &cause, &count)) {
        add_count(outbox->losses, cause, *(uint64_t *)count);
        log_warn("events were lost (%s); `tailrace query kind=loss` says where and how many",
                 (const char *)cause);
    }
}

static Tailrace__Note *finish_note(struct outbox *outbox)
{
    Tailrace__Note *note = note_message(outbox->note);
    MESSAGE_SET(note, emit_id, outbox->emit_id);
    MESSAGE_SET(note, arrears_reported, outbox->arrears_reported);
    return note;
}

static void save_times(struct outbox *outbox)
{
    struct error err;
    if (!timebase_save(outbox->timebase, &err)) {
        log_warn("times may shift slightly at the next start: %s", err.message);
    }
}

static bool spool_and_apply(struct outbox *outbox, enum spool_room room, struct error *err)
{
    uint32_t events = batch_builder_count(outbox->builder);
    if (events > 0) {
        save_times(outbox);
        Tailrace__Note *note = finish_note(outbox);
        if (!spool_append(outbox->spool, outbox->builder, note, room, err)) {
            return false;
        }
        memo_apply_note(outbox->memo, note);
        count_spooled(outbox, events);
    } else if (outbox->emit_id != 0) {
        memo_apply_note(outbox->memo, finish_note(outbox));
    }
    note_apply(outbox->note);
    if (events > 0) {
        spool_release(outbox->spool);
    }
    return true;
}

bool outbox_commit(struct outbox *outbox, enum spool_room room, struct error *err)
{
    const struct outbox_watcher *watcher = &outbox->watcher;
    if (watcher->before_commit != NULL) {
        watcher->before_commit(watcher->context);
    }
    bool is_committed = spool_and_apply(outbox, room, err);
    if (watcher->after_commit != NULL) {
        watcher->after_commit(watcher->context, is_committed);
    }
    outbox_drop(outbox);
    return is_committed;
}

bool outbox_ship(struct outbox *outbox, const struct encoded_batch *batch, struct error *err)
{
    save_times(outbox);
    if (!spool_append_encoded(outbox->spool, batch, err)) {
        return false;
    }
    spool_release(outbox->spool);
    outbox->events += batch->summary.events;
    outbox->frames++;
    return true;
}

void outbox_drop(struct outbox *outbox)
{
    batch_builder_clear(outbox->builder);
    batch_builder_clear(outbox->flight_builder);
    note_drop(outbox->note);
    g_hash_table_remove_all(outbox->pending_losses);
    memset(outbox->pending_lost, 0, sizeof outbox->pending_lost);
    outbox->has_unclean_exit = false;
    outbox->emit_id = 0;
    outbox->arrears_reported = 0;
    outbox->batch_number++;
}
