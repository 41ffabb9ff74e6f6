#include "collector/recordings/plan.h"

#include "collector/state_file.h"
#include "common/base/log.h"
#include "proto/message.h"

/* Not synced, which would stall draining: after a power cut the server sends it again. */
static const struct state_file file = {"plan", RECORD_PLAN, &tailrace__plan__descriptor,
                                       FILE_ATOMIC};

struct plan {
    int state_fd;
    Tailrace__Plan *message; /* NULL for an empty one. */
};

struct plan *plan_open(int state_fd, struct error *err)
{
    void *message;
    if (!state_file_load(state_fd, &file, &message, err)) {
        return NULL;
    }
    struct plan *plan = g_new(struct plan, 1);
    *plan = (struct plan){state_fd, message};
    return plan;
}

void plan_free(struct plan *plan)
{
    if (plan != NULL) {
        tailrace__plan__free_unpacked(plan->message, NULL);
        g_free(plan);
    }
}

const Tailrace__Plan *plan_message(const struct plan *plan)
{
    static const Tailrace__Plan empty = TAILRACE__PLAN__INIT;
    return plan->message != NULL ? plan->message : &empty;
}

static GBytes *encode(const Tailrace__Plan *message)
{
    GByteArray *bytes = g_byte_array_new();
    message_append(bytes, &message->base);
    return g_byte_array_free_to_bytes(bytes);
}

bool plan_replace(struct plan *plan, const Tailrace__Plan *message)
{
    g_autoptr(GBytes) last = encode(plan_message(plan));
    g_autoptr(GBytes) next = encode(message);
    if (g_bytes_compare(last, next) == 0) {
        return false;
    }
    tailrace__plan__free_unpacked(plan->message, NULL);
    plan->message = message_copy(&message->base);
    struct error err;
    if (!state_file_save(plan->state_fd, &file, &message->base, &err)) {
        log_warn("the recordings and triggers will be missing from the next start until the "
                 "server answers: %s",
                 err.message);
    }
    return true;
}
