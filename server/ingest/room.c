/* Backpressure on the links. ingest.h has the rules. */
#include "server/ingest/link.h"

#include "common/base/clock.h"

enum {
    LINK_WAITING_BYTES_MAX = 8 << 20,
    BUDGET_BYTES = 64 << 20,
    RESERVED_BYTES_MAX = 48 << 20,
    UNRESERVED_BYTES_MAX = 128 << 10, /* One read, which comes before a link can be paused. */
};

static bool has_budget(const struct ingest *ingest)
{
    return ingest->waiting_bytes + ingest->reserved_bytes < BUDGET_BYTES;
}

/* Whether the link may be read from. If so, it gets the reservation that it wants. */
static bool take_room(struct link *link)
{
    struct ingest *ingest = link->ingest;
    if (clock_steady_ns() < link->pace.rests_until_ns) {
        mailbox_post_at(ingest->mailbox, &ingest->resume, link->pace.rests_until_ns);
        return false;
    }
    if (link->waiting_bytes >= LINK_WAITING_BYTES_MAX || link->acks->len >= UNSENT_ACKS_MAX ||
        !has_budget(ingest) ||
        (link->wanted_bytes > 0 && ingest->reserved_bytes >= RESERVED_BYTES_MAX)) {
        return false;
    }
    ingest->reserved_bytes += link->wanted_bytes;
    link->reserved_bytes += link->wanted_bytes;
    link->wanted_bytes = 0;
    return true;
}

void room_pause_if_full(struct link *link)
{
    if (link->pause == NULL && !take_room(link)) {
        g_queue_push_tail(&link->ingest->paused, link);
        link->pause = link->ingest->paused.tail;
        http_pause(link->conn, true);
    }
}

void room_resume_links(struct ingest *ingest)
{
    GList *next = ingest->paused.head;
    while (next != NULL && has_budget(ingest)) {
        struct link *link = next->data;
        next = next->next;
        if (take_room(link)) {
            g_queue_delete_link(&ingest->paused, g_steal_pointer(&link->pause));
            http_pause(link->conn, false);
        }
    }
}

void room_end_message(struct link *link)
{
    size_t freed_bytes = link->reserved_bytes;
    g_clear_pointer(&link->message, g_free);
    link->message_bytes = link->message_room = link->wanted_bytes = link->reserved_bytes = 0;
    link->stalled_ticks = 0;
    if (freed_bytes > 0) {
        link->ingest->reserved_bytes -= freed_bytes;
        room_resume_links(link->ingest);
    }
}

void room_reserve(struct link *link, const struct http_fragment *fragment)
{
    size_t bytes = link->message_bytes + fragment->size + fragment->more_bytes;
    if (!fragment->is_last && link->reserved_bytes == 0 && bytes > UNRESERVED_BYTES_MAX) {
        link->wanted_bytes = fragment->is_open_ended ? UP_BYTES_MAX : bytes;
        room_pause_if_full(link);
    }
}

bool room_is_wanted(const struct ingest *ingest)
{
    return ingest->reserved_bytes >= RESERVED_BYTES_MAX && ingest->paused.length > 0;
}
