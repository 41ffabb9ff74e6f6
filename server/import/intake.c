#include "server/import/intake.h"

#include "common/base/units.h"
#include "common/formats/fit.h"
#include "proto/batch_builder.h"

#include <inttypes.h>

enum {
    LARGE_EVENT_WEIGHT = 8 /* Fitting reads it again and again. */
};

void intake_clear(struct intake *intake)
{
    g_clear_pointer(&intake->arena, arena_free);
}

bool intake_take(struct intake *intake, struct event *event, struct error *err)
{
    if (atomic_load_explicit(intake->is_abandoned, memory_order_relaxed)) {
        return error_set(err, ERROR_INVALID, "the upload was broken off");
    }
    if (intake->arena == NULL) {
        intake->arena = arena_new(SIZE_MAX);
    }
    intake->events++;
    size_t bytes = batch_event_bytes(event);
    if (bytes > FIT_SAFE_BYTES) {
        intake->cut_events += fit_event(event, intake->arena);
        bytes *= LARGE_EVENT_WEIGHT;
    }
    intake->work_bytes += bytes;
    return true;
}

void intake_add_warnings(const struct intake *intake, GPtrArray *warnings)
{
    if (intake->skips.remark[0] != '\0') {
        g_ptr_array_add(warnings, g_strdup(intake->skips.remark));
    }
    if (intake->cut_events > 0) {
        g_ptr_array_add(warnings,
                        g_strdup_printf("events that were cut to the limit of %s, and have the "
                                        "attribute " FIT_ATTR ": %" PRIu64,
                                        units_format_size(BATCH_EVENT_BYTES_MAX).text,
                                        intake->cut_events));
    }
    if (intake->has_mended) {
        g_ptr_array_add(warnings, g_strdup("some text is not UTF-8, and has U+FFFD for each such "
                                           "byte; to keep its characters, save it as UTF-8"));
    }
}

char *intake_place_of(const struct intake *intake, const struct skip *skip)
{
    return skip->first == 0 ? NULL
                            : g_strdup_printf("%s %" PRIu64, intake->skips.record, skip->first);
}
