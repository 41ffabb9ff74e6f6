/* What every event of a file or a push goes through on its way to the store, and the account of
 * them. One thread at a time. */
#ifndef SERVER_IMPORT_INTAKE_H
#define SERVER_IMPORT_INTAKE_H

#include "common/formats/sink.h"
#include "proto/message.h"

#include <stdatomic.h>

/* A small body can describe far more than it holds. This is the most of `work_bytes` for a push,
 * and what any file may have. */
#define INTAKE_WORK_BYTES_MAX (UINT64_C(4) << 30)

/* Starts zeroed. */
struct intake {
    const atomic_bool *is_abandoned; /* Another thread sets it once the client has left. */
    struct skips skips;
    uint64_t events;
    uint64_t cut_events;
    uint64_t work_bytes; /* Their sizes, with all that they share counted for each. */
    bool has_mended;     /* The caller's to set: some text was not UTF-8. */
    struct arena *arena;
};

void intake_clear(struct intake *intake);

/* Counts the event, and cuts it if it is too large to store. Fails once the client has left. */
bool intake_take(struct intake *intake, struct event *event, struct error *err);

/* Adds a sentence, for g_free(), for each doubt and each way in which events were changed. */
void intake_add_warnings(const struct intake *intake, GPtrArray *warnings);
/* Where the first record with that cause is, such as `line 8`, for g_free(); or NULL. */
char *intake_place_of(const struct intake *intake, const struct skip *skip);

#endif
