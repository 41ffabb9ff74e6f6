#include "collector/flight/notices.h"

#include "collector/state_file.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "proto/link.pb-c.h"
#include "proto/message.h"

#define REACH_EVERY_NS NS_PER_SECOND

enum {
    PARTS_MAX = 4 * NOTICES_PARTS_MAX
};

/* Not synced, which would stall draining. */
static const struct state_file file = {"notices", RECORD_NOTICES, &tailrace__notices__descriptor,
                                       FILE_ATOMIC};

struct held_part {
    Tailrace__Part part;
    uint64_t frames;
    bool is_delivered; /* The server has those frames. */
};

struct notices {
    int state_fd;
    GArray *firings;
    GArray *parts; /* In the order of their frames. */
    bool is_unsaved;
    bool has_news;
    Tailrace__Reach told_reach;
    int64_t told_ns;
};

static void clear_firing(void *element)
{
    firing_free(((struct held_firing *)element)->firing);
}

static struct held_part *part_at(const struct notices *notices, guint index)
{
    return &g_array_index(notices->parts, struct held_part, index);
}

struct notices *notices_open(int state_fd, const struct spool_status *spool, struct error *err)
{
    void *message;
    if (!state_file_load(state_fd, &file, &message, err)) {
        return NULL;
    }
    struct notices *notices = g_new(struct notices, 1);
    *notices = (struct notices){
        .state_fd = state_fd,
        .firings = g_array_new(false, false, sizeof(struct held_firing)),
        .parts = g_array_new(false, false, sizeof(struct held_part)),
        .has_news = true,
    };
    g_array_set_clear_func(notices->firings, clear_firing);
    Tailrace__Notices *saved = message;
    for (size_t i = 0; saved != NULL && i < saved->n_firings; i++) {
        notices_add_firing(notices, firing_copy(saved->firings[i]));
    }
    for (size_t i = 0; saved != NULL && i < saved->n_parts; i++) {
        notices_add_part(notices, saved->parts[i], spool->spooled_frames);
    }
    tailrace__notices__free_unpacked(saved, NULL);
    notices->is_unsaved = false;
    return notices;
}

void notices_free(struct notices *notices)
{
    if (notices != NULL) {
        g_array_unref(notices->firings);
        g_array_unref(notices->parts);
        g_free(notices);
    }
}

static void note_change(struct notices *notices)
{
    notices->is_unsaved = true;
    notices->has_news = true;
}

struct held_firing *notices_firing_at(struct notices *notices, size_t index)
{
    GArray *firings = notices->firings;
    return index < firings->len ? &g_array_index(firings, struct held_firing, index) : NULL;
}

void notices_add_firing(struct notices *notices, Tailrace__Firing *firing)
{
    struct held_firing held = {.firing = firing};
    g_array_append_val(notices->firings, held);
    if (notices->firings->len > NOTICES_FIRINGS_MAX) {
        guint dropped = 0;
        while (dropped < NOTICES_FIRINGS_MAX && !notices_firing_at(notices, dropped)->is_decided) {
            dropped++;
        }
        g_array_remove_index(notices->firings, dropped);
        log_warn("%d firings are waiting for the server; it will not hear of all",
                 NOTICES_FIRINGS_MAX);
    }
    note_change(notices);
}

void notices_set_saved(struct notices *notices, struct held_firing *held)
{
    if (!held->firing->is_saved) {
        MESSAGE_SET(held->firing, is_saved, true);
        note_change(notices);
    }
}

void notices_add_part(struct notices *notices, const Tailrace__Part *part, uint64_t frames)
{
    struct held_part held = {.part = TAILRACE__PART__INIT, .frames = frames};
    MESSAGE_SET(&held.part, snapshot, part->snapshot);
    MESSAGE_SET(&held.part, complete_from_ns, part->complete_from_ns);
    MESSAGE_SET(&held.part, events, part->events);
    if (notices->parts->len == PARTS_MAX) {
        g_array_remove_index(notices->parts, 0);
    }
    g_array_append_val(notices->parts, held);
    notices->is_unsaved = true;
}

bool notices_have_part(const struct notices *notices, uint64_t snapshot)
{
    for (guint i = 0; i < notices->parts->len; i++) {
        if (part_at(notices, i)->part.snapshot == snapshot) {
            return true;
        }
    }
    return false;
}

bool notices_await_frames(const struct notices *notices)
{
    return notices->parts->len > 0 && !part_at(notices, notices->parts->len - 1)->is_delivered;
}

bool notices_await_receipts(const struct notices *notices)
{
    return notices->firings->len > 0 ||
           (notices->parts->len > 0 && part_at(notices, 0)->is_delivered);
}

void notices_take_receipt(struct notices *notices, const Tailrace__Receipt *receipt)
{
    for (guint i = notices->parts->len; receipt->is_for_part && i-- > 0;) {
        if (part_at(notices, i)->part.snapshot == receipt->snapshot) {
            g_array_remove_index(notices->parts, i);
            note_change(notices);
        }
    }
    for (guint i = notices->firings->len; !receipt->is_for_part && i-- > 0;) {
        if (notices_firing_at(notices, i)->firing->snapshot == receipt->snapshot) {
            g_array_remove_index(notices->firings, i);
            note_change(notices);
        }
    }
}

static void save(struct notices *notices, const Tailrace__Notices *message)
{
    struct error err;
    if (!state_file_save(notices->state_fd, &file, &message->base, &err)) {
        log_warn("a restart would forget the newest firings and snapshots: %s", err.message);
    }
    notices->is_unsaved = false;
}

static GBytes *encode(Tailrace__Notices *message)
{
    Tailrace__Up up = TAILRACE__UP__INIT;
    up.notices = message;
    GByteArray *out = g_byte_array_new();
    message_append(out, &up.base);
    return g_byte_array_free_to_bytes(out);
}

static bool is_same_reach(const Tailrace__Reach *a, const Tailrace__Reach *b)
{
    return a->used_bytes == b->used_bytes && a->events == b->events && a->since_ns == b->since_ns;
}

GBytes *notices_update(struct notices *notices, const Tailrace__Reach *reach,
                       const struct spool_status *spool, int64_t steady_ns)
{
    Tailrace__Firing *firings[NOTICES_FIRINGS_MAX];
    Tailrace__Part *parts[PARTS_MAX];
    Tailrace__Notices message = TAILRACE__NOTICES__INIT;
    message.firings = firings;
    message.parts = parts;
    for (guint i = 0; i < notices->firings->len; i++) {
        firings[message.n_firings++] = notices_firing_at(notices, i)->firing;
    }
    size_t delivered = 0;
    for (guint i = 0; i < notices->parts->len; i++) {
        struct held_part *held = part_at(notices, i);
        if (!held->is_delivered && held->frames <= spool_acknowledged_frames(spool)) {
            held->is_delivered = true;
            notices->has_news = true;
        }
        delivered += held->is_delivered;
        parts[message.n_parts++] = &held->part;
    }
    if (notices->is_unsaved) {
        save(notices, &message);
    }
    if (!notices->has_news && (is_same_reach(reach, &notices->told_reach) ||
                               steady_ns - notices->told_ns < REACH_EVERY_NS)) {
        return NULL;
    }
    notices->has_news = false;
    notices->told_reach = *reach;
    notices->told_ns = steady_ns;
    message.reach = &notices->told_reach;
    message.n_parts = MIN(delivered, NOTICES_PARTS_MAX);
    return encode(&message);
}
