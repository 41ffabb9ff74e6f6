#include "server/push/framer.h"

#include "common/base/units.h"
#include "proto/frame.h"

bool framer_finish(struct framer *framer, struct error *err)
{
    if (batch_builder_count(framer->builder) == 0) {
        return true;
    }
    if (sentry_has_triggers(framer->sentry)) {
        sentry_inspect(framer->sentry, batch_builder_view(framer->builder));
    }
    (void)frame_encode(framer->frames, &(struct frame_name){0}, framer->builder);
    framer->frame_count++;
    return framer->frames->len <= framer->bytes_max ||
           error_set(err, ERROR_LIMIT,
                     "once stored, the request would take more than the limit of %s; send smaller "
                     "ones",
                     units_format_size(framer->bytes_max).text);
}

bool framer_add(void *context, struct event *event, struct error *err)
{
    struct framer *framer = context;
    if (!intake_take(&framer->intake, event, err) ||
        (batch_builder_is_full(framer->builder) && !framer_finish(framer, err))) {
        return false;
    }
    batch_builder_add(framer->builder, event);
    return framer->intake.work_bytes <= INTAKE_WORK_BYTES_MAX ||
           error_set(err, ERROR_LIMIT,
                     "with the labels and frames that each repeats, the events are past the limit "
                     "of %s; send fewer at once",
                     units_format_size(INTAKE_WORK_BYTES_MAX).text);
}
